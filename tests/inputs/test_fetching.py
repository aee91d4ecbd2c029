"""``--fetch-light-curves``, against a mock of ALeRCE on loopback."""

import os
import subprocess
import time

import polars as pl
import pytest
from mock_alerce import M101_POSITION, RUBIN_ID, ZTF_NAME, make_ztf_response, serve_alerce  # noqa: F401

import hostcast
from hostcast.inputs.fetching import MAX_FETCH_ROW_COUNT, LightCurveFetcher

NIGHT = ("--site", "palomar", "--date", "2027-01-03")


def fetch_names(*names):
    return LightCurveFetcher().fetch_light_curves({"name": list(names)})


def test_names_alone_are_planned(alerce, command, tmp_path):
    (tmp_path / "names.txt").write_text(f"{ZTF_NAME.lower()}\n{RUBIN_ID}\nZTF27zzzzzzz\n2027abc\n")
    code, stdout, stderr = command("plan", "names.txt", "--fetch-light-curves", *NIGHT)
    ztf, rubin = pl.read_csv(stdout.encode()).sort("name", descending=True).iter_rows(named=True)
    assert code == 0
    assert (ztf["host_id"], ztf["lc_detection_count"], ztf["lc_latest_band"]) == ("M101", 8, "r")
    assert (ztf["ra"], ztf["dec"], ztf["lc_latest_mag"]) == pytest.approx((*M101_POSITION, 17.1), abs=1e-3)
    assert ztf["lc_last_nondetection_mjd"] == pytest.approx(61402.4)
    assert (rubin["name"], rubin["lc_detection_count"], rubin["lc_latest_band"]) == (RUBIN_ID, 3, "u")
    assert (rubin["lc_latest_mag"], rubin["lc_last_nondetection_mjd"]) == pytest.approx((22.5, 61401.3), abs=1e-3)
    assert "Fetched 2 of 4" in stderr
    assert "ALeRCE has no detection of ZTF27zzzzzzz" in stderr


def test_a_list_without_any_light_curve_gives_an_empty_plan(alerce, command, tmp_path):
    (tmp_path / "names.txt").write_text("ZTF27zzzzzzz\n")
    code, _, stderr = command("plan", "names.txt", "--fetch-light-curves", *NIGHT, "-o", "plan.html")
    assert code == 0
    assert "Planned 0 of 1 as SN.\nRemoved: 1 without probabilities." in stderr


def test_a_table_of_names_can_be_piped(alerce, process):
    child = process("plan", "-", "--fetch-light-curves", *NIGHT, stdin=subprocess.PIPE)
    stdout, _ = child.communicate(f"name,redshift\n{ZTF_NAME},0.0008\n")
    assert pl.read_csv(stdout.encode()).select("host_id", "redshift_source").rows() == [("M101", "input")]


def test_classify_fetches_in_the_command_and_in_python(alerce, command, tmp_path):
    (tmp_path / "names.txt").write_text(f"{ZTF_NAME}\nZTF27zzzzzzz\n")
    from_command = pl.read_csv(command("classify", "names.txt", "--fetch-light-curves")[1].encode())
    names = from_command.select("name").to_pandas().set_axis(["a", "b"])
    from_python = hostcast.classify(names, fetch_light_curves=True)
    assert from_command["status"].to_list() == from_python["status"].tolist() == ["ok", "invalid_input"]
    assert from_python.loc["a", "p_ia"] == pytest.approx(from_command["p_ia"][0])


def test_python_plan_fetches_and_keeps_the_table_type(alerce):
    names = pl.DataFrame({"diaObjectId": [int(RUBIN_ID)]}).to_pandas()
    result = hostcast.plan(names, "rubin", "2027-01-03", fetch_light_curves=True, survey="rubin")
    assert result.table.loc[0, ["name", "lc_detection_count"]].tolist() == [RUBIN_ID, 3]
    with pytest.raises(hostcast.HostcastError, match="choose one"):
        hostcast.plan(names, "rubin", fetch_light_curves=True, light_curves={})


def test_a_failure_costs_only_its_row(alerce):
    failures = {
        "HTTP status 500": (500, b'{"detail": "An error occurred"}', {}),
        "HTTP status 400": (400, b'{"detail": "Invalid oid"}', {}),
        "timed out": None,
        "(JSONDecodeError)": b"<html>Bad gateway</html>",
        "(KeyError)": {"detections": [{"mjd": 61400.0}], "non_detections": []},
        "(TypeError)": b"[]",
        "no detection": {"detections": [], "non_detections": []},
    }
    names = [f"ZTF27bbbbbb{letter}" for letter in "abcdefg"]
    alerce.responses |= zip(names, failures.values(), strict=True)
    fetched = fetch_names(ZTF_NAME, *names, "123456789012345678")
    results = hostcast.classify(fetched.rows, light_curves=fetched.photometry)
    assert results["status"].to_list() == ["ok"] + ["invalid_input"] * 8
    for message, expected in zip(results["message"][1:], [*failures, "no detection"], strict=True):
        assert expected in message
    assert fetched.has_failed.to_list() == [False] + [True] * 6 + [False] * 2
    assert [alerce.requested_ids.count(name) for name in names[:2]] == [3, 1]


def test_responses_are_cached_for_an_hour_and_failures_never(alerce, tmp_path):
    response, alerce.responses[ZTF_NAME] = alerce.responses[ZTF_NAME], (403, b"", {})
    assert fetch_names(ZTF_NAME).has_failed.all()
    alerce.responses[ZTF_NAME] = response
    first, second = fetch_names(ZTF_NAME, ZTF_NAME), fetch_names(ZTF_NAME)
    assert (len(alerce.requested_ids), len(first.photometry)) == (2, 10)
    assert first.photometry.equals(second.photometry)
    (path,) = (tmp_path / "cache").iterdir()
    os.utime(path, (0, time.time() - 3601))
    fetch_names(ZTF_NAME)
    path.write_bytes(b"corrupt")
    assert fetch_names(ZTF_NAME).photometry.equals(first.photometry)
    assert len(alerce.requested_ids) == 4


def test_an_outage_stops_the_requests(alerce):
    names = [f"ZTF27ccccc{first}{second}" for first in "abcdefgh" for second in "abcde"]
    alerce.responses |= dict.fromkeys(names, (403, b"", {}))
    fetched = fetch_names(*names, RUBIN_ID)
    assert fetched.has_failed.to_list() == [True] * 40 + [False]
    assert len(alerce.requested_ids) <= 13


def test_given_positions_are_kept_and_blank_ones_filled(alerce):
    alerce.responses["ZTF27aaaaaac"] = response = make_ztf_response((359.99999, -5.0))
    for detection in response["detections"][:4]:
        detection["ra"] = 0.00003
    response["detections"][0]["isdiffpos"] = -1
    response["non_detections"][0]["diffmaglim"] = -999.0
    table = {
        "name": ["2027a", "2027b", "2027c"],
        "internal_names": [f"ATLAS27x, {ZTF_NAME}, LSST-AP-DO-{RUBIN_ID}", "ZTF27aaaaaac", "ZTF27zzzzzzz"],
        "RA": ["01:00:00", "", "30.0"],
        "Dec": ["+10:00:00", None, "20.0"],
    }
    fetched = LightCurveFetcher().fetch_light_curves(table)
    results = hostcast.classify(fetched.rows, light_curves=fetched.photometry)
    assert results["ra"].to_list() == pytest.approx([15, 0.00001, 30], abs=1e-7)
    assert results["status"].to_list() == ["ok"] * 3
    assert results["fetch_message"].is_null().to_list() == [True, True, False]
    assert fetched.photometry["name"].value_counts(sort=True).rows() == [("2027a", 15), ("2027b", 9)]
    assert (fetched.photometry.filter(name="2027b")["flux"] < 0).sum() == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"ra": [1.0], "dec": [1.0]}, "needs a name column"),
        ({"name": [ZTF_NAME], "ra": [1.0]}, "only one of the columns"),
        ({"name": [ZTF_NAME] * (MAX_FETCH_ROW_COUNT + 1)}, "up to 20,000 rows"),
    ],
)
def test_unusable_tables_are_refused_before_any_request(alerce, table, message):
    with pytest.raises(hostcast.HostcastError, match=message):
        LightCurveFetcher().fetch_light_curves(table)
    assert not alerce.requested_ids


def test_real_detections_give_the_same_result_as_their_file(alerce, shared):
    path = shared.parent / "inputs" / "real" / "alerce_SN2021aaxs_detections.csv"
    if not path.exists():
        pytest.skip(f"needs {path}")
    detections = pl.read_csv(path, infer_schema_length=None)
    alerce.responses[ZTF_NAME] = {"detections": detections.to_dicts(), "non_detections": []}
    fetched = fetch_names(ZTF_NAME)
    assert fetched.rows.table.select("ra", "dec").row(0) == pytest.approx((128.39658, 19.74171), abs=3e-5)
    expected = hostcast.classify(fetched.rows, light_curves=path)
    actual = hostcast.classify(fetched.rows, light_curves=fetched.photometry)
    for name in ("p_ia", "p_ii", "lc_detection_count", "lc_peak_mag"):
        assert actual[name][0] == pytest.approx(expected[name][0], abs=1e-4)
