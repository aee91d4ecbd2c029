"""Edge cases that have caused errors in similar tools."""

import numpy as np
import polars as pl
import pytest
from factories import HOST, classify_one, get_probabilities, make_galaxy, make_mixed_rows, make_position
from polars.testing import assert_frame_equal

import hostcast
from hostcast.io.result_schema import COLUMN_TYPES
from hostcast.io.table_reader import open_table

SPIRAL = make_galaxy("spiral", 0, 0, 12.0, 25.0, redshift=0.01)


def test_knot_is_not_selected_over_its_galaxy():
    row = classify_one(make_position(30, 1), [SPIRAL, make_galaxy("knot", 30, 0, 18.5, 1.0)])
    assert row["host_id"] == "spiral"
    assert row["offset_arcsec"] == pytest.approx(30, abs=0.1)
    assert row["log_mass"] == pytest.approx(classify_one(make_position(30, 1), [SPIRAL])["log_mass"])


def test_search_radius_scales_with_galaxy_size():
    row = classify_one({"ra": 10.85, "dec": 41.43, "redshift": -0.001})
    assert row["host_id"] == "M31"
    assert row["offset_arcsec"] > 600
    assert classify_one({"ra": 10.85, "dec": 41.43, "redshift": 0.15})["host_id"] is None


def test_background_galaxy_is_selected_inside_large_galaxy():
    galaxies = [
        make_galaxy("giant", 0, 0, 6.0, 900.0, redshift=0.0005),
        make_galaxy("behind", 700, 0, 17.0, 3.0, redshift=0.08),
    ]
    assert classify_one(make_position(701, 1), galaxies)["host_id"] == "behind"


def test_large_disc_outranks_nearer_small_galaxy():
    disc = make_galaxy("disc", 0, 0, 13.0, 20.0, axis_ratio=0.3, position_angle_deg=90.0)
    assert classify_one(make_position(25, 0), [make_galaxy("small", 25, 8, 20.0, 1.0), disc])["host_id"] == "disc"


@pytest.mark.parametrize("is_star", [False, True])
def test_central_point_source_does_not_veto_host(is_star):
    row = classify_one(
        make_position(0.1, 0), [SPIRAL | {"is_star": False}, make_galaxy("core", 0, 0.1, 15.0, 0.3, is_star=is_star)]
    )
    assert (row["status"], row["host_id"]) == ("ok", "spiral")
    assert "nuclear" in row["flags"]
    assert ("near_star" in row["flags"]) == is_star


def test_transient_without_candidates_gets_probabilities():
    galaxies = [
        make_galaxy("bright", 80, 0, 14.0, 6.0, is_star=False),
        make_galaxy("star", 0, 80, 9.0, 1.0, is_star=True),
    ]
    row = classify_one(make_position() | {"redshift": 0.05}, galaxies)
    assert (row["host_id"], row["host_status"], row["log_mass"]) == (None, "not_in_catalog", None)
    assert get_probabilities(row).sum() == pytest.approx(1)


@pytest.mark.parametrize("inputs", [{}, {"redshift": 0.08}])
def test_cataloged_redshift_does_not_outrank_smaller_offset(inputs):
    galaxies = [make_galaxy("far", 20, 0, 18.0, 3.0, redshift=0.08), make_galaxy("near", 1, 0, 18.0, 3.0)]
    assert classify_one(make_position() | inputs, galaxies)["host_id"] == "near"


def test_redshift_separates_overlapping_galaxies_within_its_error():
    galaxies = [make_galaxy("a", -3.3, 0, 15.5, 6.0, redshift=0.030), make_galaxy("b", 3, 0, 15.5, 6.0, redshift=0.040)]
    precise = classify_one(make_position() | {"redshift": 0.030}, galaxies)
    imprecise = classify_one(make_position() | {"redshift": 0.030, "redshift_err": 0.03}, galaxies)
    assert precise["host_id"] == "a"
    assert precise["p_host"] > 0.9 > 0.7 > imprecise["p_host"]
    assert "ambiguous_host" in imprecise["flags"]


def test_conflicting_redshifts_follow_documented_precedence():
    spectroscopic = [make_galaxy("a", 0, 0, 16.0, 5.0, redshift=0.03)]
    with_input = classify_one(make_position(1, 1) | {"redshift": 0.06}, spectroscopic)
    assert (with_input["redshift_source"], with_input["redshift_used"]) == ("input", pytest.approx(0.06))
    assert "redshift_conflict" in with_input["flags"]
    photometric = pl.DataFrame([make_galaxy("p", 0, 0.2, 16.0, 5.0, redshift=0.12, redshift_err=0.01)])
    merged = hostcast.classify(make_position(1, 1), catalog=[photometric, pl.DataFrame(spectroscopic)])
    assert (merged["host_id"][0], merged["redshift_source"][0]) == ("p", "catalog_spec")
    assert merged["redshift_used"][0] == pytest.approx(0.03)
    assert "redshift_conflict" in merged["flags"][0]


def test_nearby_host_uses_direct_distance():
    near = make_galaxy("near", 0, 0, 9.0, 80.0, redshift=-0.0004)
    rows = [classify_one(make_position(30, 0), [near | {"distance_mpc": mpc}]) for mpc in (4.0, 12.6)]
    assert rows[1]["log_mass"] - rows[0]["log_mass"] == pytest.approx(1, abs=0.25)
    assert rows[0]["redshift_used_err"] >= 0.00099
    assert classify_one(make_position(30, 0), [near])["log_mass_err"] > rows[0]["log_mass_err"]


def test_non_positive_redshifts_are_missing(classifier):
    table = pl.DataFrame([HOST | {"redshift": z} for z in (None, 0.0, -0.2, -9.0, float("nan"), 0.05)])
    result = classifier.classify(table)
    assert result["redshift_source"].to_list() == ["estimated"] * 5 + ["input"]
    assert np.ptp(get_probabilities(result)[:5], axis=0).max() < 1e-6
    assert_frame_equal(result[5], classifier.classify(table[5]))


def test_sentinel_magnitudes_are_missing(classifier):
    result = classifier.classify(pl.DataFrame([HOST | {"host_g": g} for g in (None, -999.0, 99.0, 9999.0, 17.6)]))
    assert np.ptp(get_probabilities(result)[:4], axis=0).max() < 1e-6
    assert result["log_mass_err"][0] > result["log_mass_err"][4]
    masked = classifier.classify(HOST | {"host_g": np.ma.masked_array([17.6], [True])})
    assert masked["log_mass"][0] == result["log_mass"][0]


@pytest.mark.parametrize(
    ("column", "value"), [("dec", 91.0), ("ra", float("nan")), ("ra", 400.0), ("dec", float("inf"))]
)
def test_invalid_coordinate_affects_only_its_row(classifier, column, value):
    table = make_mixed_rows(3000)
    result = classifier.classify(table.with_columns(table[column].clone().scatter(1234, value)))
    assert result["status"][1234] == "invalid_input"
    assert column in result["message"][1234]
    assert result["p_ia"][1234] is None
    is_other_row = pl.int_range(pl.len()) != 1234
    assert_frame_equal(result.filter(is_other_row), classifier.classify(table).filter(is_other_row))


@pytest.mark.parametrize(
    ("host", "transient"),
    [
        ((359.9998, 5.0), (0.0003, 5.0)),
        ((0.0, -40.0), (360.0, -40.0005)),
        ((10.0, 89.9998), (190.0, 89.9997)),
    ],
)
def test_host_is_matched_across_ra_wrap_and_pole(host, transient):
    galaxies = [{"id": "a", "ra": host[0], "dec": host[1], "r": 17.0, "radius_arcsec": 3.0}]
    row = classify_one({"ra": transient[0], "dec": transient[1]}, galaxies)
    assert (row["host_id"], row["offset_arcsec"]) == ("a", pytest.approx(1.8, abs=0.02))


def test_zero_offset_gives_finite_results():
    for row in (classify_one(make_position(), [SPIRAL]), classify_one(HOST | {"offset_arcsec": 0.0})):
        assert np.isfinite([*get_probabilities(row)[0], row["log_mass"], row["offset_arcsec"]]).all()


def test_classify_is_independent_of_batch_composition():
    classifier, table = hostcast.Classifier(survey="unknown"), make_mixed_rows(400)
    batch_result = classifier.classify(table)
    assert_frame_equal(classifier.classify(table.reverse()).reverse(), batch_result, rel_tol=1e-5)
    single_row_results = pl.concat([classifier.classify(table[row]) for row in range(150)])
    assert_frame_equal(single_row_results, batch_result.head(150), rel_tol=1e-4, abs_tol=1e-5)


def test_names_are_preserved_verbatim(command, tmp_path):
    names = ["007", "007", "1e5", "170019695992242795", "NA", " padded"]
    (tmp_path / "in.csv").write_text("name,ra,dec\n" + "".join(f"{name},210.91067,54.31167\n" for name in names))
    assert command("classify", "in.csv", "-o", "out.parquet")[0] == 0
    result = pl.read_parquet("out.parquet")
    assert result["name"].to_list() == names
    assert set(result["host_id"]) == {"M101"}


@pytest.mark.parametrize("text", ["", "name,ra,dec\n", "name,ra,dec"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "fits", "ecsv"])
def test_empty_input_file_gives_all_output_columns(command, tmp_path, text, suffix):
    (tmp_path / "in.csv").write_text(text)
    assert command("classify", "in.csv", "-o", f"out.{suffix}")[0] == 0
    with open_table(tmp_path / f"out.{suffix}") as table:
        assert table.column_names[: len(COLUMN_TYPES)] == list(COLUMN_TYPES)
        assert sum(map(len, table.iterate_batches())) == 0


def test_empty_catalog_gives_not_in_catalog():
    empty = pl.DataFrame(schema={"id": pl.String, "ra": pl.Float64, "dec": pl.Float64})
    assert hostcast.classify(make_position(), catalog=empty)["host_status"][0] == "not_in_catalog"
