"""Classification with simulated light curves, in every supported input format."""

import numpy as np
import polars as pl
import pytest
from astropy.table import Table
from factories import get_probabilities, make_mixed_rows
from hypothesis import given
from hypothesis import strategies as st
from simulated_curves import DAYS, FLUXES, IA, PLATEAU, ROW, append_point

import hostcast
from hostcast.lightcurves.events import clean_light_curves
from hostcast.lightcurves.points import Points, convert_to_flux
from hostcast.models.published.curve_shapes import compute_peak_abs_mag, fit_shapes
from hostcast.sky.cosmology import compute_distance_modulus

EQUIVALENT_IA_INPUTS = {
    "JD": IA.select("name", "band", "mag", "mag_err", JD=pl.col("mjd") + 2_400_000.5),
    "dates": IA.with_columns(mjd=pl.from_epoch(((pl.col("mjd") - 40_587) * 86_400).round().cast(int)).cast(pl.String)),
    "ZTF's spellings": IA.with_columns(pl.col("band").replace({"g": "ZTF_g", "r": "R"})).rename(
        {"mag": "magpsf", "mag_err": "sigmapsf"}
    ),
    "filter numbers": IA.select(pl.exclude("band"), fid=pl.col("band").replace_strict({"g": 1, "r": 2})),
    "another spelling of the name": IA.with_columns(name=pl.lit("AT2027a")),
    "a no-break space in the name": IA.with_columns(name=pl.lit("SN\N{NO-BREAK SPACE}2027a")),
    "shuffled": IA.sample(fraction=1, shuffle=True, seed=0),
    "repeated": pl.concat([IA, IA]),
    "fluxes": FLUXES,
    "an outlier": append_point(IA, mjd=60_011.8, mag=16.0, mag_err=0.05),
    "an unknown band": append_point(IA, mjd=60_003.0, band="UVW2", mag=21.0, mag_err=0.1),
    "other objects": pl.concat([PLATEAU.with_columns(name=pl.lit("other")), IA]).sort("mjd"),
    "no names": IA.drop("name"),
    "a dict of tables": {"SN 2027a": IA.drop("name").to_pandas()},
    "lists": IA.group_by("name").all(),
}


@pytest.fixture(scope="module")
def expected(classifier):
    return get_probabilities(classifier.classify(ROW, light_curves=IA))


@pytest.mark.parametrize("model", ["default", "whxe"])
@pytest.mark.parametrize("row", [ROW, {"name": "SN 2027a"}])
def test_light_curve_determines_class(model, row):
    results = [hostcast.classify(row, light_curves=points, model=model) for points in (IA, PLATEAU)]
    assert results[0]["p_ia"][0] > 0.9
    assert results[1]["best_class"][0] in ("II", "IIn")
    assert results[0]["evidence"][0] == ("curve+host+redshift" if "redshift" in row else "curve")


def test_type_ia_light_curve_gives_redshift_estimate():
    assert hostcast.classify({"name": "SN 2027a"}, light_curves=IA)["redshift_used"][0] == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("variant", EQUIVALENT_IA_INPUTS)
def test_equivalent_light_curve_inputs_give_same_probabilities(classifier, expected, variant):
    result = classifier.classify(ROW, light_curves=EQUIVALENT_IA_INPUTS[variant])
    assert np.log(get_probabilities(result)) == pytest.approx(np.log(expected), abs=0.01)


def test_detection_years_before_is_not_part_of_the_event(classifier, expected):
    result = classifier.classify(ROW, light_curves=append_point(IA, mjd=59_000.0, mag=19.5, mag_err=0.1))
    assert get_probabilities(result) == pytest.approx(expected, abs=0.01)
    assert result["lc_first_detection_mjd"][0] == pytest.approx(IA["mjd"].min(), abs=1e-6)


def test_light_curves_are_read_from_nested_columns(classifier, expected, command, tmp_path):
    lists = pl.DataFrame([ROW]).join(IA.group_by("name").all(), on="name")
    records = pl.DataFrame([ROW]).with_columns(light_curve=pl.lit(IA.drop("name").to_struct()).implode())
    for table in (
        lists,
        records,
        lists.to_pandas(),
        records.to_pandas(),
        lists.to_arrow(),
        lists.to_dict(as_series=False),
    ):
        assert get_probabilities(classifier.classify(table)) == pytest.approx(expected, rel=1e-4)
    lists.write_parquet(tmp_path / "in.parquet")
    command("classify", "in.parquet", "-o", "out.csv", "--survey", "ztf-bts")
    assert get_probabilities(pl.read_csv(command("classify", "out.csv")[1].encode())) == pytest.approx(
        expected, rel=1e-4
    )


def test_light_curves_are_read_from_files_directories_and_snana(expected, command, tmp_path):
    pl.DataFrame([ROW]).write_csv(tmp_path / "in.csv")
    IA.write_csv(tmp_path / "long.csv", separator=";", decimal_comma=True)
    (tmp_path / "directory").mkdir()
    IA.drop("name").write_csv(tmp_path / "directory" / "SN 2027a.csv")
    scaled = FLUXES.select(MJD="mjd", BAND="band", FLUXCAL=pl.col("flux") * 10, FLUXCALERR=pl.col("flux_err") * 10)
    header = (
        "SURVEY: X\nSNID: 2027a\nFILTERS: gri\nREDSHIFT_HELIO: 0.05 +- 0.0001\nHOSTGAL_MAG: 17.6 17.0 "
        "16.7\nHOSTGAL_SNSEP: 3.0 arcsec\n"
    )
    rows = "".join(f"OBS: {' '.join(map(str, row))}\n" for row in scaled.rows())
    (tmp_path / "sn.dat").write_text(f"{header}NOBS: {len(scaled)}\nVARLIST: MJD FLT FLUXCAL FLUXCALERR\n{rows}END:\n")
    head = {
        "SNID": "2027a",
        "REDSHIFT_HELIO": 0.05,
        "HOSTGAL_SNSEP": 3.0,
        "PTROBS_MIN": 1,
        "PTROBS_MAX": len(scaled),
    }
    Table([head | {f"HOSTGAL_MAG_{band}": ROW[f"host_{band}"] for band in "gri"}]).write(
        tmp_path / "X_HEAD.FITS", format="fits"
    )
    Table(scaled.to_dict(as_series=False)).write(tmp_path / "X_PHOT.FITS", format="fits")
    separate_file_arguments = [
        ["in.csv", "--light-curves", source] for source in ("long.csv", "directory", "sn.dat", "X_HEAD.FITS")
    ]
    for arguments in [*separate_file_arguments, ["sn.dat"], ["X_HEAD.FITS"]]:
        exit_code, stdout, stderr = command("classify", *arguments, "--survey", "ztf-bts")
        assert exit_code == 0
        assert get_probabilities(pl.read_csv(stdout.encode())) == pytest.approx(expected, rel=1e-3)
        assert "1 had a light curve" in stderr


@pytest.mark.parametrize("model", ["default", "whxe"])
def test_curves_with_zero_to_two_points_are_classified(model):
    classifier, table = hostcast.Classifier(model=model, survey="unknown"), make_mixed_rows(60)
    assert classifier.classify(table, light_curves=IA.clear()).drop("^lc_.*$").equals(classifier.classify(table))
    sparse_points = pl.concat([IA.head(1).with_columns(name=pl.lit("T0")), IA.head(2).with_columns(name=pl.lit("T1"))])
    result = classifier.classify(table, light_curves=sparse_points)
    assert result["evidence"].str.starts_with("curve").to_list() == [True] * 2 + [False] * 58
    assert get_probabilities(result).sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert get_probabilities(result)[2:] == pytest.approx(get_probabilities(classifier.classify(table))[2:], abs=1e-6)


@given(
    st.lists(
        st.tuples(st.floats(59_000, 59_400), st.sampled_from("ugrizy"), st.floats(8, 30), st.floats(1e-4, 1)),
        max_size=25,
    ),
    st.sampled_from([None, 0.001, 0.3, 5.0]),
)
def test_arbitrary_points_give_normalized_probabilities(classifier, points, redshift):
    table = pl.DataFrame(points, {"mjd": float, "band": str, "mag": float, "mag_err": float}, orient="row")
    assert get_probabilities(classifier.classify({"redshift": redshift}, light_curves=table)).sum() == pytest.approx(
        1, abs=1e-5
    )


def test_curve_at_the_galactic_center_gives_normalized_probabilities(classifier):
    result = classifier.classify(ROW | {"ra": 266.417, "dec": -29.008}, light_curves=IA)
    assert get_probabilities(result).sum() == pytest.approx(1, abs=1e-5)
    assert result["lc_peak_mag"][0] == pytest.approx(IA["mag"].min(), abs=1e-3)


def test_as_of_excludes_later_points(classifier):
    early = get_probabilities(classifier.classify(ROW, light_curves=IA.filter(pl.col("mjd") < 59_993)))
    for as_of in (59_993, 2_459_993.5, "2023-02-18"):
        assert get_probabilities(classifier.classify(ROW, light_curves=IA, as_of=as_of)) == pytest.approx(early)
    with pytest.raises(hostcast.HostcastError, match="needs light curves"):
        classifier.classify(ROW, as_of=59_993)


@pytest.mark.parametrize("redshift", [0.01, 0.025, 0.035, 0.05])
@pytest.mark.parametrize("points", [IA, PLATEAU.with_columns(pl.col("mag") - 1.5)])
def test_result_with_measured_peak_is_independent_of_depth(points, redshift):
    row = ROW | {"redshift": redshift, "discovery_mag": 19.0}
    shallow, deep = (get_probabilities(hostcast.classify(row, light_curves=points, depth=depth)) for depth in (19, 24))
    assert shallow == pytest.approx(deep, abs=0.02)


def test_rest_frame_shape_is_independent_of_redshift():
    results = []
    for redshift in (0.03, 0.35):
        wavelength = np.where(IA["band"] == "g", 465.0, 605.0) * (1 + redshift)
        mag = IA["mag"].to_numpy() - 36.8 + compute_distance_modulus(redshift) - 2.5 * np.log10(1 + redshift)
        mjd = (IA["mjd"].to_numpy() - 60_000) * (1 + redshift)
        flux = convert_to_flux(mag)
        points = Points(
            transient_index=np.zeros(len(IA), int), mjd=mjd, wavelength_nm=wavelength, flux=flux, flux_err=0.046 * flux
        )
        shapes = fit_shapes(clean_light_curves(points, 1), np.array([redshift]))
        results.append(
            np.r_[compute_peak_abs_mag(shapes, np.array([redshift])), shapes.colors[:, 0], np.diff(shapes.mags[:, 0])]
        )
    assert results[0] == pytest.approx(results[1], abs=0.01)
    assert results[0][0] == pytest.approx(17.6 - 36.8, abs=0.08)


def test_history_explanation_and_plot_of_one_transient(classifier, expected, command, tmp_path):
    history = classifier.history(ROW, light_curves=IA)
    assert len(history) == len(DAYS) + 1
    assert get_probabilities(history)[[0, -1]] == pytest.approx(
        np.vstack([get_probabilities(classifier.classify(ROW)), expected])
    )
    pl.DataFrame([ROW, ROW | {"name": "other"}]).write_csv(tmp_path / "in.csv")
    IA.write_csv(tmp_path / "curves.csv")
    arguments = ["classify", "in.csv", "--light-curves", "curves.csv", "--plot", "one.png"]
    assert "--name" in command(*arguments)[0]
    assert "The light curve multiplies" in command(*arguments, "--name", "SN 2027a")[1]
    assert (tmp_path / "one.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (FLUXES.drop("zp"), {}, "zp"),
        (FLUXES.select("name", "mjd", "band", mag="flux"), {}, "seems to hold fluxes"),
        (IA.drop("band"), {}, "need mjd, band"),
        (IA.with_columns(band=pl.lit("UVW2")), {}, "unknown band 'UVW2'"),
        (IA, {"model": "splash"}, "takes no light curves"),
    ],
)
def test_unusable_light_curves_are_rejected(points, options, message):
    with pytest.raises(hostcast.HostcastError, match=message):
        hostcast.classify(ROW, light_curves=points, **options)
