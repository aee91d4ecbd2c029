"""Decoding of alerts, and their classification."""

import gzip
import io
import json
import tarfile

import fastavro
import numpy as np
import polars as pl
import pytest
from factories import get_probabilities
from simulated_alerts import ZTF_KEY, encode_container, encode_schemaless, make_rubin_alert, make_ztf_alert

import hostcast
from hostcast.brokers.alert_table import build_alert_table
from hostcast.brokers.decoding import AlertDecodeError, decode_message
from hostcast.brokers.files import iterate_alerts


def classify_messages(*messages, key=None):
    return hostcast.classify(
        build_alert_table([alert for message in messages for alert in decode_message(message, key)])
    )


def test_corrupt_message_is_classified_or_raises_decode_error():
    rng, outcomes = np.random.default_rng(0), set()
    for message in (
        encode_container([make_ztf_alert()]),
        encode_container([make_ztf_alert()], codec="deflate"),
        make_rubin_alert(),
        json.dumps(make_ztf_alert() | {"cutout": 0}).encode(),
    ):
        for _ in range(150):
            data = bytearray(message)
            data[-rng.integers(1, min(len(data), 250))] = rng.integers(256)
            try:
                outcomes.add(classify_messages(bytes(data[: len(data) - rng.choice([0, 0, 9])]))["status"][0])
            except AlertDecodeError:
                outcomes.add("rejected")
    assert {"ok", "rejected"} <= outcomes


def test_each_wire_format_matches_table_input():
    alert = make_ztf_alert()
    curve = pl.DataFrame([alert["candidate"], *alert["prv_candidates"]]).select("jd", "fid", "magpsf", "sigmapsf")
    expected = hostcast.classify({"ra": 150.0, "dec": 20.0}, light_curves=curve, survey="ztf")
    messages = [
        encode_container([alert]),
        encode_container([alert], codec="deflate"),
        json.dumps(alert | {"cutout": None}).encode(),
    ]
    for result in (classify_messages(*messages), classify_messages(encode_schemaless(alert), key=ZTF_KEY)):
        assert set(result.select("name", "alert_id", "mjd").rows()) == {("ZTF27sim0", str(10**18), 61412.0)}
        assert get_probabilities(result) == pytest.approx(
            get_probabilities(expected).repeat(len(result), axis=0), abs=1e-5
        )


@pytest.mark.parametrize("encode", [encode_container, lambda alerts: json.dumps(alerts, default=repr).encode()])
def test_alert_gives_its_limits_forced_photometry_and_first_detection(encode):
    forced = {"fid": 2, "forcediffimfluxunc": 10.0, "magzpsci": 25.0, "procstatus": "0"}
    alert = make_ztf_alert(jdstarthist=2461399.5)
    alert["prv_candidates"][0]["diffmaglim"] = 20.0
    alert["fp_hists"] = [
        forced | {"jd": 2461395.5, "forcediffimflux": -8.0},
        forced | {"jd": 2461396.5, "forcediffimflux": 500.0, "procstatus": "56"},
        forced | {"jd": 2461397.5, "forcediffimflux": -99999.0},
    ]
    result = classify_messages(encode([alert]))
    points = result["light_curve"][0].struct.unnest().sort("mjd")
    assert len(points) == 7
    expected = np.array([[61_390, 0, 400], [61_395, -80, 100]])
    assert points.select("mjd", "flux", "flux_err").head(2).to_numpy() == pytest.approx(expected, rel=1e-5)
    assert result.select("lc_first_detection_mjd", "lc_last_nondetection_mjd").row(0) == (61_399, 61_395)


@pytest.mark.parametrize(
    ("make_message", "expected_reason"),
    [
        (lambda: make_rubin_alert(has_object=False), "Solar System"),
        (lambda: make_rubin_alert({"diaObjectId": 0, "ssObjectId": 9}), "Solar System"),
        (lambda: make_rubin_alert({"reliability": 0.01}), "bogus"),
        (lambda: make_rubin_alert({"psfFlux": -3000.0}), "fainter"),
        (lambda: encode_container([make_ztf_alert(ssdistnr=0.5) | {"prv_candidates": None}]), "Solar System"),
        (lambda: encode_container([make_ztf_alert(drb=0.05)]), "bogus"),
        (lambda: encode_container([make_ztf_alert(sgscore1=0.99, distpsnr1=0.2)]), "star"),
    ],
)
def test_vetoed_alert_reports_reason(make_message, expected_reason):
    result = classify_messages(
        make_message(), make_rubin_alert({"ssObjectId": 0}), encode_container([make_ztf_alert(ssdistnr=0.5)])
    )
    assert result["status"].to_list() == ["not_supernova", "ok", "ok"]
    assert expected_reason in result["message"][0]
    assert result["p_ia"][0] is None


def test_alert_neighbor_is_used_only_without_cataloged_host():
    neighbor = {"sgscore1": 0.02, "distpsnr1": 1.5, "sgmag1": 19.9, "srmag1": 19.2, "simag1": 18.9}
    alerts = [
        make_ztf_alert(),
        make_ztf_alert(**neighbor),
        make_ztf_alert(**neighbor | {"distpsnr1": 20.0}),
        make_ztf_alert(ra=210.91067, dec=54.31167, magpsf=14.0, **neighbor) | {"prv_candidates": None},
    ]
    result = classify_messages(encode_container(alerts))
    assert result["evidence"].str.contains("host").to_list() == [False, True, False, True]
    assert result["host_id"][3] == "M101"


def test_directory_and_tar_archive_give_same_output(command, tmp_path):
    (night_directory := tmp_path / "night").mkdir()
    assert command("classify", "night")[1].count("\n") == 1
    for name, data in {
        "a": encode_container([make_ztf_alert(1), make_ztf_alert(2)]),
        "b": encode_container([make_ztf_alert(3)])[:-30],
        "c": make_rubin_alert(),
    }.items():
        (night_directory / f"{name}.avro").write_bytes(data)
    with tarfile.open(tmp_path / "night.tar.gz", "w:gz") as archive:
        archive.add(night_directory, "night")
    output = command("classify", "night")[1]
    assert command("classify", "night.tar.gz")[1] == output
    result = pl.read_csv(output.encode())
    assert result["status"].to_list() == ["ok", "ok", "invalid_input", "ok"]
    (tmp_path / "out.csv").write_text(output)
    reclassified = pl.read_csv(command("classify", "out.csv")[1].encode())
    assert get_probabilities(reclassified) == pytest.approx(get_probabilities(result), abs=1e-5, nan_ok=True)
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "night.tar.gz").read_bytes()[:-200])
    assert "cut short" in command("classify", "cut.tar.gz")[0]


def test_real_alerts_match_fastavro(shared, command, tmp_path):
    alert_directory = shared / "formats" / "alerts"
    assert command("classify", alert_directory, "-o", "out.parquet")[0] == 0
    result = pl.read_parquet(tmp_path / "out.parquet")
    assert (len(result), set(result["status"])) == (48, {"ok", "not_supernova"})
    for name in ("fink_rubin_v10.avro", "fink_ztf_v4.avro", "ztf_2695378462115010012.avro"):
        with (alert_directory / name).open("rb") as file:
            records = [json.loads(json.dumps(record, default=lambda _: None)) for record in fastavro.reader(file)]
        expected = classify_messages(json.dumps(records).encode())
        actual = expected.select("alert_id").join(result, on="alert_id", maintain_order="left")
        assert actual["light_curve"].list.len().equals(expected["light_curve"].list.len())
        assert get_probabilities(actual) == pytest.approx(get_probabilities(expected), abs=1e-5, nan_ok=True)


def test_well_formed_message_with_invalid_values_raises_decode_error():
    schema = {
        "type": "record",
        "name": "a",
        "fields": [{"name": name, "type": "string"} for name in ("objectId", "ra")],
    }
    invalid_messages = [(encode_schemaless({"objectId": "x", "ra": "north"}, schema), json.dumps(schema).encode())]
    invalid_messages += [
        (text, None) for text in (b'{"objectId": "\\ud800"}', b'{"objectId": "x", "candidate": 3}', b"[1]")
    ]
    for message, key in invalid_messages:
        with pytest.raises(AlertDecodeError):
            classify_messages(message, key=key)


def build_tar_without_end_blocks():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for index in range(3):
            member, data = tarfile.TarInfo(f"{index}.avro"), encode_container([make_ztf_alert(index)])
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        return buffer.getvalue()


def test_compressed_tar_without_end_blocks_is_complete(command, tmp_path):
    (tmp_path / "night.tar.gz").write_bytes(gzip.compress(build_tar_without_end_blocks()))
    code, output, _ = command("classify", "night.tar.gz")
    assert (code, pl.read_csv(output.encode())["status"].to_list()) == (0, ["ok"] * 3)


@pytest.mark.parametrize(
    "encode",
    [
        pytest.param(lambda data: data, id="uncompressed"),
        pytest.param(lambda data: gzip.compress(data)[:-8], id="no checksum"),
        pytest.param(lambda data: gzip.compress(data)[:-8] + bytes(8), id="wrong checksum"),
        pytest.param(lambda data: gzip.compress(data + bytes(500_000))[:-8] + bytes(8), id="wrong after end blocks"),
        pytest.param(lambda data: gzip.compress(data[:-600]), id="truncated member"),
        pytest.param(lambda data: gzip.compress(data + b"3.avro"), id="truncated header"),
    ],
)
def test_tar_without_proof_of_completeness_is_refused(command, tmp_path, encode):
    (tmp_path / "night.tar").write_bytes(encode(build_tar_without_end_blocks()))
    assert "cut short or damaged" in command("classify", "night.tar")[0]


def test_json_layouts_match_and_invalid_line_costs_one_row(command, tmp_path):
    alerts = [make_ztf_alert(index) | {"cutout": None} for index in range(3)]
    lines = [json.dumps(alert) for alert in alerts]
    layouts = {
        "indented.json": json.dumps(alerts, indent=1),
        "array.json": "[\n" + ",\n".join(lines) + "\n]",
        "lines.jsonl": "\n".join(lines),
        "windows.json": "\r\n\r\n".join(lines) + "\r\n",
        "damaged.jsonl": "\n".join([lines[0], lines[1][:-20], lines[2]]),
    }
    outputs = []
    for name, text in layouts.items():
        (tmp_path / name).write_bytes(text.encode())
        outputs.append(pl.read_csv(command("classify", name)[1].encode()).select("status", "message", "p_ia").rows())
        (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
        assert len(list(iterate_alerts(tmp_path / name))) == 3
    *valid_outputs, damaged_output = outputs
    assert [status for status, _, _ in outputs[0]] == ["ok"] * 3
    assert valid_outputs == [outputs[0]] * 4
    assert [status for status, _, _ in damaged_output] == ["ok", "invalid_input", "ok"]
    assert damaged_output[1][1].startswith("line 2: ")
