"""The resolver: pairs of values and errors, ambiguous names, overrides, and what is reported."""

import io
from collections import Counter

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities
from format_writers import NAME, Transient

import hostcast
from hostcast.inputs.descriptions import describe_layout, describe_photometry
from hostcast.inputs.photometry import read_photometry
from hostcast.inputs.transients import read_transients, resolve_layout
from hostcast.io.column_roles import PHOTOMETRY, TRANSIENTS

TRANSIENT = Transient(ra=210.91067, dec=54.31167, redshift=0.001, peak_mag=12.0)
POSITION = {"ra": 210.91067, "dec": 54.31167}
COMMON_NAMES = (
    "index id ID row notes comment type class status flag priority date time mjd jd band filter mag magnitude err "
    "error sigma x y X Y z g r i b l V B rmag gmag mag_r peak_mag flux snr S/N sn SN separation offset distance "
    "radius size depth limit source target score prob phase epoch velocity ebv host delta alpha de pa zp system "
    "detected quality"
)


def parse_row(row):
    table = pl.DataFrame([row])
    return read_transients(table.get_column, resolve_layout(tuple(table.columns)), 1, dereddened=True)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"z_spec": 0.05, "z_phot": 0.2, "z_phot_err": 0.1}, (0.05, 0.001)),
        ({"z_spec": None, "z_phot": 0.2, "z_phot_err": 0.1}, (0.2, 0.1)),
        ({"z": 0.05, "z_phot": 0.3}, (0.05, 0.001)),
        ({"z": 0.3, "z_phot": 0.3, "e_z_phot": 0.06}, (0.3, 0.06)),
        ({"z": 0.25, "z_type": "phot"}, (0.25, 0.05)),
        ({"photoz": 0.25}, (0.25, 0.05)),
        ({"photoz": 0.25, "z_err": 0.02}, (0.25, 0.02)),
        ({"redshift": 0.2, "redshift_sigma": 0.1, "host_redshift": 0.15}, (0.15, 0.001)),
        ({"redshift": -9, "z_host": 0.05}, (0.05, 0.001)),
        ({"z": "0.25 ± 0.02"}, (0.25, 0.02)),
        ({"zCMB": 0.05}, (0.05, 0.001)),
        ({"cz": "14,990", "e_cz": 600}, (0.05, 0.002)),
    ],
)
def test_redshift_is_chosen_with_its_own_error(row, expected):
    hosts = parse_row(row).hosts
    assert (hosts.redshift[0], hosts.redshift_err[0]) == pytest.approx(expected, rel=1e-3)


def test_error_is_not_assumed_beside_a_column_that_may_hold_it(classifier):
    row = {"z_spec": None, "z_phot": 0.2, "z_err_68": 0.08}
    with pytest.raises(hostcast.HostcastError, match=r"z_err_68 may be the error.*--column redshift_spec_err="):
        classifier.classify(row)
    result = classifier.classify(row, columns={"redshift_phot_err": "z_err_68"})
    assert result["redshift_used_err"][0] == pytest.approx(0.08)
    points = TRANSIENT.points.rename({"mag_err": "stat_unc"})
    with pytest.raises(hostcast.HostcastError, match="--light-curve-column mag_err=stat_unc"):
        hostcast.LightCurves(points)
    result = classifier.classify(POSITION, light_curves=points, light_curve_columns={"mag_err": "stat_unc"})
    assert get_probabilities(result) == pytest.approx(
        get_probabilities(classifier.classify(POSITION, light_curves=TRANSIENT.points))
    )


@pytest.mark.parametrize("columns", [{"rmag": 15.0}, {"separation": 0.3}, dict.fromkeys("griz", 15.0)])
def test_ambiguous_column_does_not_replace_the_host_search(command, tmp_path, columns):
    pl.DataFrame([POSITION | columns]).write_csv(tmp_path / "in.csv")
    _, out, err = command("classify", "in.csv")
    assert pl.read_csv(io.StringIO(out)).select("host_id", "redshift_source").row(0) == ("M101", "catalog_spec")
    assert f"Columns not used: {', '.join(columns)}. To use one: --column " in err


def test_column_option_assigns_a_role(command, tmp_path):
    (tmp_path / "in.csv").write_text("lon,lat,rmag,depth\n210.91067,54.31167,15,3\n")
    assert "--column ROLE=NAME" in command("classify", "in.csv")[0]
    options = ["--column", "ra=lon", "--column", "dec=lat", "--column", "host_r=rmag", "--column", "depth="]
    result = pl.read_csv(io.StringIO(command("classify", "in.csv", *options)[1]))
    assert get_probabilities(result) == pytest.approx(get_probabilities(hostcast.classify(POSITION | {"host_r": 15})))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--column", "colour=ra"], "has no role 'colour'"),
        (["--column", "redshift=zz"], "matches no column"),
        (["--column", "ra"], "takes ROLE=NAME"),
        (["--format", "mine"], "unknown format"),
        (["--format", "bts"], "needs the columns peakt"),
        (["--light-curve-column", "mag=ra"], "needs light curves"),
    ],
)
def test_invalid_reading_option_is_refused(command, tmp_path, arguments, expected):
    pl.DataFrame([POSITION]).write_csv(tmp_path / "in.csv")
    assert expected in command("classify", "in.csv", *arguments)[0]


def list_added_names(vocabulary, table):
    aliases = (alias for role in vocabulary.roles.values() for alias in role.aliases.split()[:1])
    return [name for name in {*COMMON_NAMES.split(), *aliases} if name not in table.columns]


def test_unrelated_list_column_changes_nothing_or_is_reported(classifier):
    table = pl.DataFrame([TRANSIENT.row])
    expected = classifier.classify(table).select(classifier.schema.names())
    for name in list_added_names(TRANSIENTS, table):
        extended = table.with_columns(pl.lit(17.0).alias(name))
        try:
            result = classifier.classify(extended).select(expected.columns)
            report = "" if result.equals(expected) else describe_layout(resolve_layout(tuple(extended.columns)), "")[0]
        except hostcast.HostcastError as error:
            report = str(error)
        assert not report or name in report
        assert not report or name not in COMMON_NAMES.split() or name == "depth"


def test_unrelated_light_curve_column_changes_nothing_or_is_reported():
    table, names = TRANSIENT.points.with_columns(name=pl.lit(NAME)), pl.Series([NAME])
    expected = hostcast.LightCurves(table).get_points(names, 1)
    for name in list_added_names(PHOTOMETRY, table):
        try:
            curves = hostcast.LightCurves(table.with_columns((pl.int_range(pl.len()) + 17.0).alias(name)))
            points = curves.get_points(names, 1)
            is_same = all(np.array_equal(values, vars(points)[key]) for key, values in vars(expected).items())
            report = "" if is_same else describe_photometry(next(iter(curves.layouts)), "")[0]
        except hostcast.HostcastError as error:
            report = f"{name}: {error}"
        assert not report or name in report
        assert not report or name not in COMMON_NAMES.split()


@pytest.mark.parametrize(
    "row",
    [
        {"RAh": 14, "RAm": 3, "RAs": 38.56, "DE-": "-", "DEd": 0, "DEm": 30, "DEs": 0.0},
        {"RAh": "14", "RAm": "03", "RAs": "38.56", "DEd": "-00", "DEm": "30"},
        {"ra_rad": 3.681086674, "dec_rad": -0.008726646},
        {"Coordinates": "14:03:38.56 -00:30:00"},
        {"R.A. (hh:mm:ss)": "14:03:38.56", "Decl. [deg]": -0.5},
    ],
)
def test_position_is_read_from_any_columns(row):
    positions = parse_row(row).positions
    assert (positions.ra[0], positions.dec[0]) == pytest.approx((210.910667, -0.5))


def test_kron_columns_are_converted_to_total_magnitudes_and_half_light_radii():
    hosts = parse_row({"rKronMag": 17.12, "rKronMagErr": 0.02, "rKronRad": 7.0}).hosts
    assert (hosts.mags[1, 0], hosts.mag_errs[1, 0], hosts.radius_arcsec[0]) == pytest.approx((17, 0.02, 2))


@pytest.mark.parametrize(
    ("columns", "expected_flux"),
    [
        ({"FLUXCAL": 1000.0, "FLUXCALERR": 50.0, "ZPT": 31.0}, 1000),
        ({"Flux (µJy)": 36.308, "Flux error (µJy)": 1.0, "zp": 31.0}, 1000),
        ({"magnitude": 20.0, "magnitude_error": None}, 0),
        ({"mag": 20.0, "dmag": 0.2, "nondet": True}, 0),
        ({"mag": ">20.0", "mag_err": 0.2}, 0),
        ({"mag": 20.0, "mag_err": 0.0}, 1000),
        ({"mag": 19.84, "magerr": 0.1, "magsys": "Vega"}, 1000),
    ],
)
def test_point_gives_expected_flux(columns, expected_flux):
    points = read_photometry(pl.DataFrame([{"mjd": 60_000.0, "band": "r"} | columns]), Counter())
    assert points.flux.item() == pytest.approx(expected_flux, rel=1e-3)


@pytest.mark.parametrize("band", ["p48r", "rp", "r'", "PS1-r/g", "sdssr", "ZTF_r", "zr"])
def test_band_is_known_in_any_spelling(band):
    assert read_photometry(pl.DataFrame({"mjd": 6e4, "band": band, "mag": 19.0}), Counter()).wavelength_nm == [625]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("mjd", "60,486.5"),
        ("mjd", "60.486,5"),
        ("mjd", "60 486,5"),
        ("jd", "2,460,487"),
        ("JD-2450000", "10487"),
        ("date", "2024-06-25T14:00:00+02:00"),
        ("date", "2024/06/25.5"),
    ],
)
def test_time_is_read_in_any_form(name, time):
    assert read_photometry(pl.DataFrame({name: time, "band": "r", "mag": 19.0}), Counter()).mjd == [60_486.5]


def test_as_of_refuses_relative_times(classifier):
    with pytest.raises(hostcast.HostcastError, match="JD-2450000"):
        classifier.classify(POSITION, light_curves=TRANSIENT.points.with_columns(pl.col("mjd") - 50_000), as_of=60_990)


@pytest.mark.parametrize("name", ["id", "S/N", "SN"])
def test_per_point_number_is_not_the_transients_name(classifier, name):
    points = TRANSIENT.points.with_columns(pl.int_range(pl.len()).alias(name))
    assert classifier.classify(TRANSIENT.row, light_curves=points)["lc_detection_count"][0] == 16


def test_limits_are_found_by_their_cells_or_the_column_is_reported():
    table = pl.DataFrame({"mjd": [6e4, 6.1e4], "band": "r", "mag": 20.0, "mag_err": 0.1})
    curves = hostcast.LightCurves(table.with_columns(what=pl.Series(["upper limit", "detection"])))
    assert curves.get_points(None, 1).flux == pytest.approx([0, 1000])
    (layout,) = hostcast.LightCurves(table.with_columns(what=pl.Series([True, False]))).layouts
    assert layout.unused_columns == {"what": "is_limit"}


def test_position_in_another_equinox_is_invalid_input(classifier):
    result = classifier.classify(pl.DataFrame(POSITION | {"equinox": ["J2000", "1950", None]}))
    assert result["status"].to_list() == ["ok", "invalid_input", "ok"]


def test_wide_light_curve_matches_the_long_one(classifier):
    long = TRANSIENT.points
    wide = long.pivot("band", index="mjd", values=["mag", "mag_err"]).with_columns(z=0.001)
    expected = get_probabilities(classifier.classify(POSITION, light_curves=long))
    assert get_probabilities(classifier.classify(POSITION, light_curves=wide)) == pytest.approx(expected)


def test_unmatched_and_misaligned_light_curves_are_reported(command, tmp_path):
    pl.DataFrame([TRANSIENT.row]).write_csv(tmp_path / "in.csv")
    other = TRANSIENT.points.with_columns(name=pl.lit("other"))
    text = pl.concat([other.with_columns(name=pl.lit(NAME)), other]).write_csv()
    (tmp_path / "both.csv").write_text(f"{text}61000,r,9,5,0.1,{NAME}\n")
    summary = command("classify", "in.csv", "--light-curves", "both.csv")[2]
    assert "1 light curves matched no row: other" in summary
    assert "1 in rows whose cells do not line up" in summary
    for table, message in ((other, "no light curve has the name of a row"), (other.clear(), "has none")):
        table.write_csv(tmp_path / "curves.csv")
        assert message in command("classify", "in.csv", "--light-curves", "curves.csv", "-o", "out.csv")[0]
        assert not (tmp_path / "out.csv").exists()


def test_inspect_lists_roles_units_and_unused_columns(command, tmp_path):
    (tmp_path / "in.csv").write_text("SN,RA_hours,Dec,rmag,notes\na,1,2,3,x\n")
    lines = [" ".join(line.split()) for line in command("inspect", "in.csv")[1].splitlines()]
    assert {"Format: text, one row per transient.", "RA_hours ra hours", "Unused: rmag, notes."} <= set(lines)
    (tmp_path / "lc.txt").write_text("###MJD uJy duJy F\n60000 50 5 o\n60001 5 5 o\n")
    report = " ".join(command("inspect", "lc.txt")[1].split())
    for phrase in ("atlas-forced (text), one row per observation", "uJy flux zero point 23.9", "2 points, 1 of them"):
        assert phrase in report
