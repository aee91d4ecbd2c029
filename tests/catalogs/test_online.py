"""Online lookups against mock servers. Only ``test_live_services``, which is skipped by default, uses the network."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from deep_hosts import load_mosthosts
from factories import get_probabilities, make_galaxy, make_position
from mock_servers import TAP_ERROR, SkyServices, make_legacy_table, make_stack_table, start_mock_server

import hostcast
from hostcast.catalogs.online import OnlineSource
from hostcast.io.table_reader import open_table
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.options import Options

HOST = make_galaxy("", 2, 0, 18.0, 2.0, redshift=0.08)
FIELD_GALAXY = make_galaxy("", 40, 30, 23.0, 0.5)
M101 = {"ra": 210.80227, "dec": 54.34895}


@pytest.fixture
def services(tmp_path, monkeypatch):
    mock_services = SkyServices()
    with start_mock_server(mock_services) as base_url:
        monkeypatch.setenv("HOSTCAST_LEGACY_URL", f"{base_url}/tap/sync")
        monkeypatch.setenv("HOSTCAST_PANSTARRS_URL", f"{base_url}/dr2")
        monkeypatch.setenv("HOSTCAST_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HOSTCAST_TIMEOUT_SECONDS", "0.5")
        yield mock_services


def classify_online(*rows, **options):
    return hostcast.classify(pl.DataFrame(rows or [make_position()]), online=True, survey="ztf", **options)


def test_no_request_is_sent_without_online_option(services):
    assert hostcast.classify(make_position())["host_status"][0] == "not_in_catalog"
    assert not services.requests


def test_host_has_legacy_id_and_panstarrs_photometry(services):
    services.legacy, services.stack = make_legacy_table([FIELD_GALAXY, HOST]), make_stack_table([HOST])
    result = classify_online().row(0, named=True)
    assert (result["host_id"], result["host_catalog"]) == ("10995000000000002", "legacy")
    assert (result["redshift_source"], result["redshift_used"]) == ("catalog_phot", pytest.approx(0.08))
    bands = dict(zip("grizy", (18.6, 18.0, 17.7, 17.6, 17.5), strict=True))
    expected_galaxy = HOST | bands | {f"{band}_err": 0.02 for band in bands} | {"redshift_err": 0.0216}
    expected = hostcast.classify(make_position(), catalog=pl.DataFrame([expected_galaxy]), survey="ztf")
    assert result["log_mass"] == pytest.approx(expected["log_mass"][0], abs=0.005)


def test_panstarrs_is_one_request_and_excludes_stars_and_duplicates(services):
    rng = np.random.default_rng(0)
    stars = [make_galaxy("", east, north, 20.0, 0.0) for east, north in rng.uniform(10, 40, (600, 2))]
    duplicates = [HOST | {"primary": 0}, HOST, make_galaxy("", 2.2, 0, 18.0, 2.0), make_galaxy("", -0.5, 0, 17.0, 0.0)]
    services.stack = make_stack_table(stars + duplicates)
    candidates = hostcast.associate(pl.DataFrame([make_position()]), online=True)
    assert candidates["host_id"].to_list() == ["132001500000000602"]
    assert ["page" in fields for service, fields in services.requests if service == "stack"] == [False]
    assert "near_star" in classify_online()["flags"][0]


def test_large_galaxy_keeps_id_and_brightness_and_takes_shred_colors(services):
    sn_2023ixf = {"ra": 210.91067, "dec": 54.31167}
    services.stack = make_stack_table(
        [M101 | {"r": 9.0, "radius_arcsec": 30.0}, sn_2023ixf | {"r": 19.0, "radius_arcsec": 1.0}]
    )
    offline, result = hostcast.classify(pl.DataFrame([sn_2023ixf]), survey="ztf"), classify_online(sn_2023ixf)
    assert result["host_id"].equals(offline["host_id"])
    assert result["log_mass"][0] == pytest.approx(offline["log_mass"][0], abs=0.5)
    assert result["log_mass_err"][0] < offline["log_mass_err"][0]


def test_online_result_is_independent_of_batch_composition(services):
    services.legacy = make_legacy_table([HOST, FIELD_GALAXY, make_galaxy("", 90, 0, 15.0, 12.0)])
    assert get_probabilities(classify_online(make_position(80), make_position())[1:]) == pytest.approx(
        get_probabilities(classify_online()), abs=1e-6
    )


def test_query_wraps_at_zero_right_ascension(services):
    services.legacy = make_legacy_table([HOST | {"ra": 359.9997, "dec": -40.0}])
    assert classify_online({"ra": 0.0002, "dec": -40.0})["host_catalog"][0] == "legacy"


def test_only_legacy_is_queried_south_of_panstarrs_limit(services):
    services.legacy = make_legacy_table([FIELD_GALAXY | {"ra": 30.01, "dec": -50.0}])
    result = classify_online({"ra": 30.0, "dec": -50.0}, {"ra": 130.0, "dec": -50.0})
    assert result["host_status"].to_list() == ["hostless", "outside_coverage"]
    assert {service for service, _ in services.requests} == {"tap"}


@pytest.mark.parametrize("response", [(500, b"", {}), (422, b"{}", {}), TAP_ERROR, b"<html>busy</html>", None])
def test_failed_lookup_is_reported_and_not_cached(services, response):
    services.legacy, services.failures["tap"] = make_legacy_table([HOST]), [response] * 3
    failed = classify_online().row(0, named=True)
    assert (failed["status"], failed["host_status"]) == ("ok", "lookup_failed")
    assert "Legacy Surveys failed" in failed["message"]
    services.failures.clear()
    assert classify_online()["host_status"][0] == "found"


def test_retry_waits_for_retry_after_header(services, monkeypatch):
    services.legacy, services.failures["tap"] = make_legacy_table([HOST]), [(429, b"", {"Retry-After": 1})]
    delays = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=delays.append))
    assert classify_online()["host_status"][0] == "found"
    assert max(delays) == 1


def test_circuit_breaker_stops_requests_to_failing_service(services):
    services.failures["stack"] = [(503, b"", {})] * 1000
    assert set(classify_online(*(make_position(0, 200 * index) for index in range(60)))["host_status"]) == {
        "lookup_failed"
    }
    assert sum(service == "stack" for service, _ in services.requests) < 60


def test_cache_avoids_requests_and_refetches_corrupt_entry(services, command, tmp_path):
    services.legacy = make_legacy_table([HOST])
    pl.DataFrame([make_position(0, 200 * index) for index in range(12)] + [make_position()]).write_csv(
        tmp_path / "in.csv"
    )
    first_output = command("classify", "in.csv", "--online")[1]
    assert len(services.requests) == 24
    assert services.max_concurrency <= 4
    assert command("classify", "in.csv", "--online")[1] == first_output
    assert len(services.requests) == 24
    next((tmp_path / "cache").iterdir()).write_bytes(b"\x1f\x8b cut")
    assert command("classify", "in.csv", "--online")[1] == first_output
    assert len(services.requests) == 25


def test_row_limit_is_checked_before_any_request(services):
    with pytest.raises(hostcast.HostcastError, match="20,000"):
        hostcast.classify({"ra": np.zeros(20_001), "dec": np.zeros(20_001)}, online=True)
    assert not services.requests


def test_online_hosts_match_file_catalog_for_real_legacy_rows(services, shared):
    rows, legacy, _ = load_mosthosts(shared / "hosts")
    columns = pl.read_csv(shared / "formats" / "mast" / "ps1_dr2_stack_columns.csv")["name"]
    assert set(services.stack.columns) <= set(columns)
    served = legacy.with_row_index("ls_id").with_columns(
        flux_i=0.0, flux_ivar_i=0.0, z_spec=-99.0, z_phot_median="photoz", z_phot_std=0.02
    )
    services.legacy = served.select(services.legacy.columns)
    transients = rows.filter(origin="dr9").select(ra="sn_ra", dec="sn_dec").unique(maintain_order=True).head(60)
    online, offline = (
        classify_online(*transients.to_dicts()),
        hostcast.classify(transients, catalog=["nearby", services.legacy], survey="ztf"),
    )
    assert (online["host_catalog"] == "legacy").sum() > 25
    # The footprint that is inferred from the file is less complete, so a few rows can differ.
    assert online["host_id"].eq_missing(offline["host_id"]).mean() > 0.95


@pytest.mark.skipif(not os.environ.get("HOSTCAST_LIVE"), reason="set HOSTCAST_LIVE=1 to query the real services")
@pytest.mark.parametrize(("position", "catalog"), [("243.71550 22.45780", "legacy"), ("20.0 62.0", "panstarrs")])
def test_live_services(tmp_path, position, catalog):
    ra, dec = np.array(position.split(), float)[:, None]
    result = OnlineSource(hostcast.Services(cache=tmp_path)).query_positions(ra, dec, ra[:0], dec[:0])
    assert not result.lookup_errors
    assert catalog in result.galaxies["catalog"]


def test_positions_within_shared_radius_use_one_cone(services):
    services.legacy = make_legacy_table([HOST])
    result = classify_online(*(make_position(*jitter) for jitter in np.random.default_rng(0).normal(0, 0.2, (50, 2))))
    assert set(result["host_id"]) == {"10995000000000001"}
    assert len(services.requests) == 2


def test_chain_of_positions_does_not_share_one_cone(services):
    classify_online(*(make_position(0, 2 * index) for index in range(5)))
    declinations = [float(fields["dec"]) for service, fields in services.requests if service == "stack"]
    assert abs(make_position(0, 8)["dec"] - max(declinations)) < 3 / 3600


@pytest.mark.parametrize(("row_count", "is_refused"), [(5, False), (6, True)])
def test_the_row_limit_counts_rows_and_not_lines(row_count, is_refused, monkeypatch, tmp_path):
    monkeypatch.setattr("hostcast.pipeline.engine.MAX_ONLINE_ROW_COUNT", 5)
    (path := tmp_path / "in.csv").write_text("# targets\nra,dec\n" + "10,5\n" * row_count)
    engine = Engine(Options(online=hostcast.Services(cache=tmp_path)))
    with (
        open_table(path) as table,
        pytest.raises(hostcast.HostcastError, match="6 rows") if is_refused else nullcontext(),
    ):
        engine.check_table_size(table)
