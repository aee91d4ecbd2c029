"""``hostcast annotate``, against mocks on loopback."""

import polars as pl
import pytest
from annotation_mocks import start_annotation_services

from hostcast.brokers import annotations

RUBIN_NAME, ZTF_NAME = "170000000000000001", "ZTF27aaaaaaa"


@pytest.fixture
def services(monkeypatch):
    with start_annotation_services(monkeypatch) as services:
        yield services


@pytest.fixture
def results(command, tmp_path):
    """The output in out.csv. Its first row is the latest of one object, and its last is invalid."""
    pl.DataFrame(
        {
            "name": [RUBIN_NAME, RUBIN_NAME, ZTF_NAME, "../groups", "170000000000000002"],
            "mjd": [61401.0, 61400.0, 61400.0, 61400.0, 61400.0],
            "redshift": [0.3, 0.01, 0.05, 0.05, 50.0],
            "p_private": 0.5,
        }
    ).write_csv(tmp_path / "in.csv")
    assert command("classify", "in.csv", "--survey", "rubin", "-o", "out.csv")[0] == 0
    return pl.read_csv(tmp_path / "out.csv", schema_overrides={"name": pl.String})


def test_lasair_receives_only_the_latest_classification(services, results, command):
    code, _, log = command("annotate", "out.csv", "--lasair", "classes")
    assert (code, log) == (0, "Lasair: 2 sent; 1 not named by ZTF or Rubin; 1 rows without a name or a class\n")
    assert services.lasair_annotations.keys() == {int(RUBIN_NAME), ZTF_NAME}
    sent_columns = services.lasair_annotations[int(RUBIN_NAME)]["classdict"]
    assert sent_columns["p_ia"] == pytest.approx(results["p_ia"][0], abs=1e-4)
    assert abs(results["p_ia"][0] - results["p_ia"][1]) > 0.01
    assert not sent_columns.keys() & {"p_private", "p_host", "redshift", "redshift_used", "ra"}
    assert services.lasair_annotations[ZTF_NAME]["classification"] == f"SN {results['best_class'][2]}"


def test_lasair_batches_rubin_objects_and_names_other_types(services, command, tmp_path):
    columns = {"name": range(10**17, 10**17 + 1500), "p_sn": 0.1, "best_class": "II", "best_type": "AGN"}
    pl.DataFrame(columns | {"status": "ok"}).write_parquet(tmp_path / "out.parquet")
    assert command("annotate", "out.parquet", "--lasair", "classes")[0] == 0
    assert (len(services.requests), len(services.lasair_annotations)) == (2, 1500)
    assert {message["classification"] for message in services.lasair_annotations.values()} == {"AGN"}


def test_skyportal_creates_and_then_updates_only_its_own_origin(services, results, command):
    services.source_ids = {ZTF_NAME}
    services.skyportal_annotations = [{"id": 0, "obj_id": ZTF_NAME, "origin": "other", "data": {"score": 1}}]
    assert "2 not found; 1 created" in command("annotate", "out.csv", "--skyportal", "--skyportal-group", 7)[2]
    other, own = services.skyportal_annotations
    assert (own["origin"], own["group_ids"]) == ("hostcast", [7])
    own["data"] = {}
    assert "1 updated" in command("annotate", "out.csv", "--skyportal")[2]
    assert own["data"]["p_ia"] == pytest.approx(results["p_ia"][2], abs=1e-4)
    assert (other["data"], len(services.skyportal_annotations)) == ({"score": 1}, 2)
    own["is_read_only"] = True
    assert "1 not editable" in command("annotate", "out.csv", "--skyportal")[2]
    assert all(path.startswith("/api/sources/") and "groups" not in path for _, path in services.requests)


def test_skyportal_retry_after_lost_response_creates_no_duplicate(services, results, command):
    services.source_ids, services.lost_responses = {RUBIN_NAME}, ["POST"]
    assert command("annotate", "out.csv", "--skyportal")[0] == 0
    assert len(services.skyportal_annotations) == 1


@pytest.mark.parametrize(
    ("arguments", "environment", "expected_message", "expected_request_count"),
    [
        (["out.csv"], {}, "name a service", 0),
        (["out.csv", "--lasair", "classes", "--skyportal-group", 1], {}, "needs --skyportal", 0),
        (["in.csv", "--skyportal"], {}, "output of classify", 0),
        (["out.csv", "--lasair", "classes", "--skyportal"], {"SKYPORTAL_TOKEN": ""}, "set SKYPORTAL_TOKEN", 0),
        (["out.csv", "--skyportal"], {"SKYPORTAL_TOKEN": "mock-token\nx"}, "set SKYPORTAL_TOKEN", 0),
        (["out.csv", "--skyportal"], {"HOSTCAST_SKYPORTAL_URL": ""}, "set HOSTCAST_SKYPORTAL_URL", 0),
        (["out.csv", "--lasair", "classes"], {"LASAIR_TOKEN": "mock-token-bad"}, "401: check LASAIR_TOKEN", 1),
        (["out.csv", "--lasair", "other"], {}, "topic other does not exist", 1),
    ],
)
def test_failure_names_its_cause_and_not_the_token(
    services, results, command, monkeypatch, arguments, environment, expected_message, expected_request_count
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    message, output, log = command("annotate", *arguments)
    assert expected_message in message
    assert "mock-token" not in message + output + log
    assert len(services.requests) == expected_request_count


def test_token_is_not_sent_over_plain_http(services, results, command, monkeypatch):
    monkeypatch.setattr(annotations, "_LOOPBACK_HOSTS", ())
    assert "https://" in command("annotate", "out.csv", "--skyportal")[0]
    assert services.requests == []
