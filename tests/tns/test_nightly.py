"""The nightly run, from dumps and against a mock TNS server on loopback."""

import json
import random
import re
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from factories import get_probabilities
from mock_alerce import ZTF_NAME, make_ztf_response, serve_alerce  # noqa: F401
from mock_servers import start_mock_server
from simulated_tns import TODAY, make_tns_dump, make_tns_row

from hostcast.inputs.photometry import as_mjd
from hostcast.io.text_tables import MISALIGNED_ROW_ERROR
from hostcast.tns.archive import FORMAT_VERSION, open_archive
from hostcast.tns.scorecard import compute_scorecard

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "regression" / "version_1"


def read_page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text(), re.S)[1])


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def tns(monkeypatch):
    """A mock TNS that serves ``files`` by the suffix of their names, after any queued ``error_responses``."""

    def handle_request(path, fields, headers):
        suffix = re.fullmatch(r"/system/files/tns_public_objects/tns_public_objects(.*)\.csv\.zip", path)[1]
        if fields != {"api_key": "s3cret-key"} or '"tns_id":"987654"' not in headers["User-Agent"]:
            return 403, b"", {}
        return (
            handle_request.error_responses.pop()
            if handle_request.error_responses
            else handle_request.files.get(suffix, (404, b"", {}))
        )

    handle_request.files, handle_request.error_responses = (
        {"": make_tns_dump([make_tns_row(0, 4), make_tns_row(1, 4)])},
        [],
    )
    with start_mock_server(handle_request) as address:
        environment = {"HOSTCAST_TNS_URL": address, "HOSTCAST_TIMEOUT_SECONDS": "1", "TNS_API_KEY": "s3cret-key"}
        for name, value in (environment | {"TNS_BOT_ID": "987654", "TNS_BOT_NAME": "night_bot"}).items():
            monkeypatch.setenv(name, value)
        yield handle_request


def test_missed_days_are_fetched_and_first_predictions_kept(tns, command, tmp_path):
    assert command("tns", "-o", "site")[0] == 0
    first = read_page_data(tmp_path / "site" / "index.html")["table"]
    labeled_row = make_tns_row(0, 4, type="SN II", redshift=0.0008, lastmodified=f"{TODAY - timedelta(2)} 05:00:00")
    days = {4: [], 3: [make_tns_row(2)], 2: [labeled_row, make_tns_row(3, 2, type="SN Ia")]}
    tns.files = {f"_{TODAY - timedelta(ago):%Y%m%d}": make_tns_dump(rows) for ago, rows in days.items()}
    code, _, log = command("tns", "-o", "site")
    data, stored = read_page_data(tmp_path / "site" / "index.html"), read_directory(tmp_path / "site")
    assert (code, sorted(data["table"]["name"])) == (0, ["2027a", "2027b", "2027c", "2027d"])
    assert (data["scorecard"]["count"], data["scorecard"]["classes"][2]["observed"]) == (1, 1)
    assert data["table"]["first_p_ia"][-1] == pytest.approx(first["p_ia"][-1], abs=1e-3)
    assert data["table"]["redshift_source"][-1] == "input"
    assert command("tns", "-o", "site")[0] == 0
    assert read_directory(tmp_path / "site") == stored
    assert not re.search(rb"s3cret|987654|night_bot|Reporter", b"".join(stored.values()) + log.encode())


def test_rate_limit_delays_the_retry(tns, command, monkeypatch):
    tns.error_responses, delays = [(429, b"{}", {"x-rate-limit-reset": 7})], []
    monkeypatch.setattr(time, "sleep", delays.append)
    assert command("tns", "-o", "site")[0] == 0
    assert max(delays) >= 7


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (b"<!DOCTYPE html><html>s3cret-key</html>", "a page"),
        ((401, b"", {}), "Check the credentials"),
        ((403, b"", {}), "refuses this machine's address"),
        (
            make_tns_dump([{("kind" if key == "type" else key): value for key, value in make_tns_row(5).items()}]),
            "lacks type",
        ),
        (make_tns_dump([make_tns_row(5)])[:-40], "damaged"),
    ],
)
def test_download_error_preserves_the_site(tns, command, tmp_path, response, expected):
    command("tns", "-o", "site")
    stored, tns.error_responses = read_directory(tmp_path / "site"), [response] * 3
    message = command("tns", "-o", "site")[0]
    assert expected in message
    assert "s3cret" not in message
    assert read_directory(tmp_path / "site") == stored


def test_empty_and_stale_dumps_are_accepted_and_foreign_archives_rejected(command, tmp_path):
    dumps = {"empty": [], "new": [make_tns_row(0, 1, type="SN Ia")], "old": [make_tns_row(0, 5)]}
    for name, rows in dumps.items():
        (tmp_path / name).write_bytes(make_tns_dump(rows))
        assert command("tns", "-o", "site", "--from", name)[0] == 0
    assert read_page_data(tmp_path / "site" / "index.html")["table"]["type"] == ["SN Ia"]
    with closing(sqlite3.connect(tmp_path / "site" / "archive.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    assert "newer hostcast" in command("tns", "-o", "site", "--from", "old")[0]
    assert "cannot use the archive" in command("tns", "-o", "site", "--from", "old", "--archive", "new")[0]
    assert (tmp_path / "new").read_bytes()[:2] == b"PK"


def test_sigkill_leaves_a_consistent_site_and_archive(command, process, tmp_path):
    (tmp_path / "old").write_bytes(make_tns_dump([make_tns_row(0)]))
    (tmp_path / "new").write_bytes(make_tns_dump([make_tns_row(number) for number in range(8000)]))
    command("tns", "-o", "site", "--from", "old")
    started = time.monotonic()
    assert process("tns", "-o", "complete", "--from", "new").communicate()[1].startswith("8,000 new objects")
    seconds, rng = time.monotonic() - started, random.Random(0)
    for fraction in sorted(rng.uniform(0.3, 1) for _ in range(5)):
        child = process("tns", "-o", "site", "--from", "new")
        time.sleep(fraction * seconds)
        child.kill()
        child.communicate()
        database = sqlite3.connect(tmp_path / "site" / "archive.sqlite")
        counts = [
            database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("objects", "first_predictions")
        ]
        database.close()
        assert counts in ([1, 1], [8000, 8000])
        assert len(read_page_data(tmp_path / "site" / "index.html")["table"]["name"]) in (1, 8000)


def test_resolved_names_page_and_dump_have_equal_probabilities(command, tmp_path):
    rows = [make_tns_row(2), make_tns_row(1, name_prefix="FRB", name="20270101A"), make_tns_row(0, name="2023ixf")]
    (tmp_path / "dump.zip").write_bytes(make_tns_dump(rows))
    (tmp_path / "names.txt").write_text("PS27y2\nFRB 20270101A\n\nSN 2023IXF\n2099zz\n")
    command("tns", "-o", "site", "--from", "dump.zip")
    direct = pl.read_csv(command("classify", "dump.zip")[1].encode())
    assert direct.select("status", "message").row(1) == ("not_supernova", "TNS lists it as FRB")
    expected = pytest.approx(get_probabilities(direct), abs=1e-4, nan_ok=True)
    assert get_probabilities(read_page_data(tmp_path / "site" / "index.html")["table"]) == expected
    for source in ("site", "dump.zip"):
        resolved = pl.read_csv(command("classify", "names.txt", "--tns", source)[1].encode())
        assert get_probabilities(resolved[:3]) == expected
        assert resolved["host_id"][2] == "M101"
        assert "no such name" in resolved["message"][3]


def test_misaligned_row_in_a_name_table_is_invalid_input(command, tmp_path):
    (tmp_path / "dump.zip").write_bytes(make_tns_dump([make_tns_row(0), make_tns_row(1)]))
    (tmp_path / "names.csv").write_text("name,redshift\n2027a,0.05\n2027b,1,05\n2099zz,0.05\n")
    result = pl.read_csv(command("classify", "names.csv", "--tns", "dump.zip")[1].encode())
    assert result["message"].to_list() == [None, MISALIGNED_ROW_ERROR, "dump.zip has no such name"]


def test_real_dump_is_read_and_real_error_page_rejected(shared, command):
    directory = shared / "formats" / "tns"
    assert command("tns", "-o", "site", "--from", directory / "excerpt.csv")[2].startswith("4 new objects")
    assert "web page" in command("tns", "-o", "site", "--from", directory / "error_page.csv.zip")[0]


def test_light_curves_are_fetched_for_recent_objects(alerce, command, tmp_path):
    names = [ZTF_NAME, "ZTF27failing", "ZTF27ancient"]
    rows = [make_tns_row(index, (3, 3, 90)[index], internal_names=name) for index, name in enumerate(names)]
    (tmp_path / "dump.zip").write_bytes(make_tns_dump([*rows, make_tns_row(3)]))
    response = make_ztf_response(first_mjd=as_mjd(TODAY) - 4)
    alerce.responses |= {ZTF_NAME: response, "ZTF27failing": (403, b"", {})}

    def run_and_read_evidence():
        assert command("tns", "-o", "site", "--from", "dump.zip", "--fetch-light-curves")[0] == 0
        with open_archive(tmp_path / "site" / "archive.sqlite", write=False) as archive:
            predictions = archive.read_first_predictions()
        return dict(predictions.select("objid", pl.col("evidence").str.starts_with("curve")).rows())

    assert run_and_read_evidence() == {"0": True, "2": False, "3": False}
    assert sorted(alerce.requested_ids) == names[:2]
    page_rows = pl.DataFrame(read_page_data(tmp_path / "site" / "index.html")["table"], strict=False).sort("name")
    assert page_rows["status"].to_list() == ["ok"] * 3
    assert page_rows["lc_detection_count"].cast(int).to_list() == [8, 0, 0]
    assert "HTTP status 403" in page_rows["fetch_message"][1]
    alerce.responses["ZTF27failing"] = response
    assert run_and_read_evidence() == {"0": True, "1": True, "2": False, "3": False}


def test_version_1_archive_is_migrated_only_by_a_successful_write(command, tmp_path):
    path = Path(shutil.copy(VERSION_1_DIRECTORY / "archive.sqlite", tmp_path))
    original = path.read_bytes()
    with closing(sqlite3.connect(path)) as database:
        before = pl.read_database("SELECT * FROM first_predictions", database)
    with open_archive(path, write=False) as archive:
        assert len(archive.read_objects()) >= len(before) > 0
    with pytest.raises(KeyboardInterrupt), open_archive(path, write=True):
        raise KeyboardInterrupt
    assert path.read_bytes() == original

    assert command("tns", "-o", "site", "--archive", path, "--from", VERSION_1_DIRECTORY / "later_dump.csv")[0] == 0
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        after = pl.read_database("SELECT * FROM first_predictions", database, infer_schema_length=None)
    kept, added = (after.join(before, on="objid", how=how) for how in ("semi", "anti"))
    assert sorted(kept.select(before.columns).rows()) == sorted(before.rows())
    assert kept["best_type"].is_null().all()
    assert added["best_type"].to_list() == ["SN", "SN"]
    total = added.select(pl.sum_horizontal("p_sn", "p_tde", "p_agn", "p_star", "p_nova")).to_series()
    assert total.to_list() == pytest.approx([1, 1], abs=1e-5)


def test_scorecard_counts_types_only_where_one_was_predicted():
    objects = pl.DataFrame({"objid": list("abcde"), "type": ["SN Ia", "TDE-H-He", "CV", "SLSN-I", "FRB"]})
    probabilities = dict.fromkeys(
        ["p_ia", "p_ibc", "p_ii", "p_iin", "p_slsn", "p_sn", "p_tde", "p_agn", "p_star", "p_nova"], 0.2
    )
    predictions = pl.DataFrame(
        {"objid": list("abcde"), "type": None, "best_class": "Ia", "best_type": ["SN", "TDE", "SN", None, "SN"]}
        | probabilities
    )
    scorecard = compute_scorecard(objects, predictions)
    assert [scorecard[key] for key in ("count", "right", "others")] == [2, 1, 3]
    assert [scorecard["types"][key] for key in ("count", "right", "others")] == [3, 2, 1]
    assert scorecard["types"]["classes"][0] == {"name": "SN", "expected": 0.6, "observed": 1, "called": 2, "right": 1}
