"""HATS catalogs and Dask, compared with the same catalog in memory and in one process."""

import functools
import shutil
from collections import Counter
from http.server import SimpleHTTPRequestHandler
from types import SimpleNamespace

import dask.dataframe as dd
import lsdb
import numpy as np
import polars as pl
import pytest
from deep_sky import simulate_deep_sky
from factories import get_probabilities, make_galaxy
from hats.io.validation import is_valid_catalog
from mock_servers import make_legacy_table, serve_handler
from polars import testing

import hostcast

assert_frame_equal = functools.partial(testing.assert_frame_equal, abs_tol=1e-5)


@pytest.fixture(scope="module")
def sky():
    """Three patches, each with a large galaxy: across RA 0, on a corner of the base tiles, and at a pole."""
    galaxies, transients = simulate_deep_sky(12_000, 500)

    def move_to_patch(table, ra, dec):
        east, north = pl.col("ra") - 150.14, pl.col("dec")
        if dec == 90:
            return table.with_columns(ra=pl.arctan2(east, north).degrees() % 360, dec=90 - (east**2 + north**2).sqrt())
        return table.with_columns(ra=(ra + east / np.cos(np.radians(dec))) % 360, dec=north + dec)

    giant = pl.DataFrame([{"id": "giant", "ra": 150.17, "dec": 0.02, "r": 11.0, "radius_arcsec": 40.0}])
    galaxies, patches = pl.concat([galaxies, giant], how="diagonal"), [(0, 0), (90, 41.81), (0, 90)]
    return (
        pl.concat(move_to_patch(galaxies, *patch).with_columns(pl.col("id") + str(patch)) for patch in patches),
        pl.concat(move_to_patch(transients, *patch) for patch in patches).sample(fraction=1, shuffle=True, seed=0),
    )


@pytest.fixture(scope="module")
def hats_directory(sky, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hats")
    sky[0][:9000].write_csv(directory / "a.csv")
    sky[0][9000:].write_parquet(directory / "b.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hostcast.catalogs.hats_builder._RUN_ROWS", 7000)
        patch.setattr("hostcast.catalogs.hats_builder._MERGE_ROWS", 10_000)
        patch.setattr("hostcast.catalogs.hats_builder._ROW_GROUP_ROWS", 200)
        patch.setattr("hostcast.catalogs.hats_builder._SAMPLE_STRIDE", 3)
        hostcast.build_catalog([directory / "a.csv", directory / "b.parquet"], directory / "sky", tile_rows=2500)
    return directory / "sky"


def list_candidates(transients, catalog, method="bayes"):
    candidates = hostcast.associate(transients, catalog=catalog, survey="rubin", method=method)
    return candidates.select("row", "host_id", "offset_arcsec").sort("row", "host_id")


@pytest.mark.parametrize("method", ["bayes", "pcc"])
def test_hats_candidates_match_in_memory_catalog(sky, hats_directory, method):
    assert_frame_equal(list_candidates(sky[1], hats_directory, method), list_candidates(sky[1], sky[0], method))


def test_classify_with_hats_is_independent_of_batch_composition(sky, hats_directory, monkeypatch):
    classifier = hostcast.Classifier(catalog=hats_directory, survey="rubin")
    table = pl.concat([sky[1], pl.DataFrame({"ra": [20.0, 400.0], "dec": [-50.0, 0.0]})], how="diagonal")
    expected = classifier.classify(table)
    assert expected["host_status"].tail(2).to_list() == ["outside_coverage", None]
    assert "hostless" in expected["host_status"]
    for row in range(0, 1500, 150):
        assert_frame_equal(classifier.classify(table[row]), expected[row])
    monkeypatch.setattr("hostcast.classifier.BATCH_ROW_COUNT", 200)
    monkeypatch.setattr("hostcast.pipeline.batching.SORT_ROW_COUNT", 700)
    assert_frame_equal(classifier.classify(table), expected)
    combined = hostcast.classify(table, catalog=[hats_directory, "nearby"], survey="rubin")
    assert (combined["host_id"] == expected["host_id"]).mean() > 0.98


def test_lsdb_reads_built_catalog(sky, hats_directory, command):
    assert is_valid_catalog(hats_directory, strict=True)
    cone = lsdb.open_catalog(hats_directory).cone_search(0, 0, 60).compute()
    inside = sky[0].filter(((pl.col("ra") + 180) % 360 - 180) ** 2 + pl.col("dec") ** 2 < (1 / 60) ** 2)
    assert sorted(cone["id"]) == sorted(inside["id"])
    assert "rows: 36,003" in command("catalog", "info", hats_directory)[1]


def test_catalog_written_by_lsdb_with_survey_columns_is_readable(tmp_path):
    rng = np.random.default_rng(0)
    rows = [make_galaxy("", *offset, rng.uniform(19, 23), 1.0) for offset in rng.uniform(-400, 400, (3000, 2))]
    table, transients = (
        make_legacy_table(rows).rename(str.upper),
        pl.DataFrame(rows[:200]).select("ra", pl.col("dec") + 2e-4),
    )
    lsdb.from_dataframe(
        table.to_pandas(), ra_column="RA", dec_column="DEC", partition_rows=1500, highest_order=10
    ).write_catalog(tmp_path / "public")
    assert_frame_equal(list_candidates(transients, tmp_path / "public"), list_candidates(transients, table))


def test_remote_catalog_fetches_only_required_tiles(sky, hats_directory):
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.append(self.path)

    with serve_handler(functools.partial(Handler, directory=hats_directory.parent)) as url:
        assert_frame_equal(list_candidates(sky[1][:1], f"{url}/sky"), list_candidates(sky[1][:1], hats_directory))
    assert 0 < len({path for path in requested_paths if "Npix" in path}) <= 4 < len(list(hats_directory.rglob("Npix*")))


def test_remote_tile_is_retried_and_read_once_beside_another_catalog(sky, hats_directory, monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=lambda _: None))
    tile_requests = []

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if "Npix" in self.path:
                tile_requests.append(self.path)
                if len(tile_requests) <= 2:  # fsspec tries HEAD and then GET
                    return self.send_error(503)
            return super().send_head()

        def log_message(self, *_):
            pass

    max_request_counts = []
    with serve_handler(functools.partial(Handler, directory=hats_directory.parent)) as url:
        for others in ([], [], ["nearby"]):
            start = len(tile_requests)
            result = hostcast.classify(sky[1][:1], catalog=[f"{url}/sky", *others])
            max_request_counts.append(max(Counter(tile_requests[start:]).values()))
    assert result["host_id"].equals(hostcast.classify(sky[1][:1], catalog=hats_directory)["host_id"])
    assert max_request_counts[0] > max_request_counts[1] == max_request_counts[2]


def test_build_and_read_errors_are_reported_without_partial_output(sky, hats_directory, command, tmp_path):
    (tmp_path / "bad.csv").write_text("ra,dec,r\n1,2,bright\n")
    assert "bad.csv" in command("catalog", "build", hats_directory.parent / "a.csv", "bad.csv", "-o", "new")[0]
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]
    assert "already exists" in command("catalog", "build", hats_directory.parent / "a.csv", "-o", hats_directory)[0]
    copy = shutil.copytree(hats_directory, tmp_path / "copy")
    sky[1].write_csv(tmp_path / "in.csv")
    for tile in copy.rglob("Npix*"):
        tile.write_bytes(tile.read_bytes()[:100])
    assert "cannot read copy" in command("classify", "in.csv", "--catalog", "copy")[0]
    properties = copy / "hats.properties"
    properties.write_text(properties.read_text().replace("hostcast_format=1", "hostcast_format=2"))
    assert "newer hostcast" in command("catalog", "info", "copy")[0]


def test_classify_preserves_dask_and_lsdb_table_types(sky, hats_directory):
    table = sky[1].rename({"ra": "RA", "dec": "DEC"}).with_row_index().to_pandas()
    expected = get_probabilities(hostcast.classify(table, catalog=hats_directory))
    frame = hostcast.classify(dd.from_pandas(table, npartitions=3), catalog=hats_directory)
    assert isinstance(frame, dd.DataFrame)
    assert get_probabilities(frame.compute()) == pytest.approx(expected, abs=1e-6)
    catalog = hostcast.classify(lsdb.from_dataframe(table, margin_threshold=None), catalog=hats_directory)
    assert isinstance(catalog, lsdb.Catalog)
    reordered = catalog.compute()  # LSDB sorts by position, so the depth is fitted to another sample of the rows
    expected = get_probabilities(hostcast.classify(table.iloc[reordered["index"].to_numpy()], catalog=hats_directory))
    assert get_probabilities(reordered) == pytest.approx(expected, abs=1e-6)


def test_local_workers_match_single_process(sky, hats_directory, process, tmp_path):
    sky[1].write_parquet(tmp_path / "in.parquet")
    running = process("classify", "in.parquet", "--catalog", hats_directory, "--workers", 2, "-o", "out.parquet")
    assert running.communicate()[1].startswith("Classified 1,500")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), hostcast.classify(sky[1], catalog=hats_directory))


def test_generated_ids_are_unique_across_sources(sky, tmp_path):
    hostcast.build_catalog([part.drop("id") for part in sky[0].head(200).iter_slices(100)], tmp_path / "sky")
    assert pl.read_parquet(tmp_path / "sky" / "dataset" / "**" / "Npix*")["id"].n_unique() == 200


def test_associate_in_tile_order_matches_the_untiled_catalog(sky, hats_directory, monkeypatch):
    monkeypatch.setattr("hostcast.pipeline.association.BATCH_ROW_COUNT", 100)
    tiled, untiled = (
        hostcast.associate(sky[1], catalog=catalog, survey="rubin").select("row", "rank", "host_id")
        for catalog in (hats_directory, sky[0])
    )
    assert tiled.equals(untiled)
