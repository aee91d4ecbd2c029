"""Conversion of each survey's table format to a catalog."""

import numpy as np
import polars as pl
import pytest
from astropy.table import Table
from deep_hosts import load_mosthosts, score_legacy_hosts, score_simulated_sky
from factories import make_galaxy, make_position
from mock_servers import make_legacy_table

import hostcast
from hostcast.catalogs.tables import iterate_galaxy_batches


def read_survey_table(source):
    ((survey, galaxies),) = iterate_galaxy_batches(source, dereddened=True)
    return survey.name, galaxies


@pytest.mark.parametrize("name", ["sweep-310m005-320p000", "tractor-3301m002"])
def test_real_legacy_files_give_expected_magnitudes_and_radii(shared, name):
    path = shared / "formats" / f"legacy_dr8_{name}.fits"
    table, (survey, galaxies) = Table.read(path), read_survey_table(path)
    assert survey == "legacy"
    for row in galaxies.iter_rows(named=True):
        (source_row,) = table[table["OBJID"] == int(row["id"].rpartition("_")[2])]
        assert row["r"] == pytest.approx(22.5 - 2.5 * np.log10(source_row["FLUX_R"]), abs=0.25)
        if (object_type := source_row["TYPE"].strip()) != "PSF":
            radius = source_row["SHAPEDEV_R" if object_type == "DEV" else "SHAPEEXP_R"]
            assert row["radius_arcsec"] == pytest.approx(max(radius, 0.2))
    assert len(galaxies) >= 4


def test_legacy_angles_agree_with_the_siena_atlas(shared):
    rows, legacy, _ = load_mosthosts(shared / "hosts")
    matched = read_survey_table(legacy)[1].join(rows.filter(pl.col("ba_sga") < 0.6), left_on="dec", right_on="dec_dr9")
    assert len(matched) > 100
    assert ((matched["position_angle_deg"] - matched["pa_sga"] + 90) % 180 - 90).abs().median() < 3


def test_panstarrs_star_flag_matches_fleet_labels(cache):
    table = pl.read_csv(
        cache.read_wheel_member("fleet-pipe", "fleet/classification_catalog.dat"),
        separator=" ",
        infer_schema_length=None,
    )
    table = table.rename(lambda name: name.removesuffix("_3pi")).filter(pl.col("iKronMag").is_between(10, 20.5))
    galaxies = read_survey_table(table.with_row_index("objID").with_columns(raMean=1.0, decMean=1.0))[1]
    is_star = table["Nature"].gather(galaxies["id"].cast(int)) == 0
    assert galaxies["is_star"].filter(is_star).mean() > 0.9
    assert galaxies["is_star"].filter(~is_star).mean() < 0.05


def test_rubin_object_converts_to_expected_values():
    row = {"objectId": 611253698252788430, "coord_ra": 53.1, "coord_dec": -28.1, "refExtendedness": 1.0}
    row |= {"r_cModelFlux": 3630.78, "r_cModelFluxErr": 36.3, "g_cModelFlux": -5.0, "g_cModelFluxErr": 30.0}
    survey, result = read_survey_table(
        pl.DataFrame([row | {"sersic_reff_x": 10.0, "sersic_reff_y": 5.0, "sersic_rho": 0.0}])
    )
    assert (survey, *result.select("id", "g", "is_star").row(0)) == ("rubin", "611253698252788430", None, False)
    assert result.select("r", "radius_arcsec", "axis_ratio", "position_angle_deg").row(0) == pytest.approx(
        (22.5, 2 * 2 * np.log(2), 0.5, 90), abs=1e-3
    )


def test_glade_text_is_read_without_header(tmp_path):
    def format_line(number, object_type, flag):
        cells = {0: number, 7: object_type, 8: 150.0, 9: 20.0, 10: 16.0, 27: 0.03, 28: 0.031, 32: 135, 34: flag}
        return " ".join(str(cells.get(index, "null")) for index in range(40)) + "\n"

    (tmp_path / "GLADE+.txt").write_text(format_line(7, "G", 3) + format_line(8, "Q", 3) + format_line(9, "G", 1))
    survey, result = read_survey_table(tmp_path / "GLADE+.txt")
    assert (survey, result["id"].to_list()) == ("glade", ["GLADE+7", "GLADE+9"])
    assert result["redshift_err"].to_list() == pytest.approx([0.001, 0.01545])


def test_regalade_z_column_is_read_as_redshift():
    row = {"gal_ra": 150.0, "gal_dec": 20.0, "D": 450.0, "D_err": 45.0, "z": 0.1, "R1": 8.0, "R2": 4.0, "PA": 30.0}
    result = hostcast.classify(make_position(1, 2), catalog=pl.DataFrame([row]))
    assert (result["host_id"][0], result["redshift_source"][0]) == ("150.0 20.0", "catalog_phot")


def test_survey_footprint_separates_hostless_from_outside_coverage():
    field = make_legacy_table([make_galaxy("", east, north, 23.0, 0.5) for east in (-20, 20) for north in (-20, 20)])
    result = hostcast.classify(pl.DataFrame([make_position(), make_position(0, 600)]), catalog=field)
    assert result["host_status"].to_list() == ["hostless", "outside_coverage"]


def test_visually_identified_hosts_rank_first_among_legacy_rows(shared):
    scores = score_legacy_hosts(shared / "hosts", odd_rows=False)
    assert scores["hostcast"]["all"].mean() >= 0.97 > scores["Nearest"]["all"].mean()


def test_association_is_accurate_and_calibrated_at_rubin_density():
    scores, calibration_error = score_simulated_sky(60_000, 4000, seed=0)
    assert scores["hostcast"] > max(0.92, scores["Nearest"], scores["Nearest in light radii"])
    assert calibration_error < 0.05


def test_regalade_text_gives_errors_sizes_and_reliability(tmp_path):
    def format_line(name, reference, radius, is_unreliable):
        start = f"{name:<32}{150:10.6f} {20:10.6f} {450:12.6f} {0.1:12.5e}"
        sizes = f"{radius:13.7f} {3:13.7f} {30:12.7f}"
        cells = {0: start, 106: f"{1:12.5e}", 132: f"{45:12.5e}", 164: sizes, 311: f"{is_unreliable} {reference:2}"}
        line = ""
        for offset, text in cells.items():
            line = line.ljust(offset) + text
        return line.ljust(347) + "0\n"

    lines = [format_line("A 1", 4, 6, 0), format_line("B", 13, 3, 0), format_line("C", 4, 6, 1)]
    (tmp_path / "regalade.dat").write_text("".join(lines))
    survey, result = read_survey_table(tmp_path / "regalade.dat")
    assert (survey, result.select("id", "radius_arcsec").rows()) == ("regalade", [("A 1", 3), ("B", None)])
    assert result["redshift_err"].to_list() == pytest.approx([0.001, 0.01])


@pytest.mark.parametrize(("columns", "expected"), [({"Gmag": 15.0, "gmag": 17.0}, 17), ({"Gmag": 15.0}, None)])
def test_gaia_magnitude_is_not_the_g_band(columns, expected):
    row = {"RAJ2000": 1.0, "DEJ2000": 2.0, "R1": 8.0, "R2": 4.0, "PA": 30.0} | columns
    assert read_survey_table(pl.DataFrame([row]))[1]["g"][0] == expected


def test_odd_legacy_releases_have_northern_color_terms():
    table = make_legacy_table([make_galaxy("", 0, 0, 18.0, 2.0)] * 4).with_columns(
        release=pl.Series([9011, 11001, 10000, 11000])
    )
    dr9_north, dr11_north, dr10_south, dr11_south = read_survey_table(table)[1]["g"]
    assert dr9_north == dr11_north != dr10_south == dr11_south


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ra,dec,rmag,z,photoz\n1,2,17,0.05,0.2\n", {"r": 17, "redshift": 0.05, "redshift_err": 0.001}),
        ("ra,dec,z_phot\n1,2,0.25\n", {"redshift": 0.25, "redshift_err": 0.05}),
        ("_r,RAJ2000,DEJ2000,Bmag,cz\n4.5,1,2,17.9,14989.6\n", {"B": 17.9, "redshift": 0.05}),
        ("RA,DEC,MAG_AUTO_G,MAG_AUTO_R,MAGERR_AUTO_R\n1,2,36.2,24,0.1\n", {"g": None, "r": 24, "r_err": 0.1}),
    ],
)
def test_plain_catalog_columns_are_resolved(tmp_path, text, expected):
    (tmp_path / "galaxies.csv").write_text(text)
    ((_, galaxies),) = iterate_galaxy_batches(tmp_path / "galaxies.csv", dereddened=True)
    assert galaxies.select(list(expected)).row(0, named=True) == {
        name: value and pytest.approx(value, rel=1e-4) for name, value in expected.items()
    }
    assert ("r" in galaxies.columns) == ("r" in expected)


@pytest.mark.parametrize(("text", "message"), [("", "no rows"), ("ra,dec,r\n1,2,17\n1,5,2,17\n", "row 2.*line up")])
def test_empty_or_misaligned_catalog_is_refused(tmp_path, text, message):
    (tmp_path / "galaxies.csv").write_text(text)
    with pytest.raises(hostcast.HostcastError, match=message):
        hostcast.Classifier(catalog=tmp_path / "galaxies.csv")


def test_catalog_rows_without_a_position_are_reported(caplog):
    hostcast.Classifier(catalog=pl.DataFrame({"ra": ["1", "north"], "dec": 2.0}))
    assert "Left out 1 catalogue rows: in row 2, ra 'north'" in caplog.text
