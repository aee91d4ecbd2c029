"""Declared formats, against the same simulated transient in a plain table."""

import gzip
import io
import json
import re

import numpy as np
import polars as pl
import pytest
from factories import get_probabilities
from format_writers import BAND, NAME, PHOTOMETRY_COLUMNS, Transient, format_snana, write_every_format

import hostcast
from hostcast.inputs.labels import read_labeled_table
from hostcast.inputs.transients import read_transients, resolve_layout
from hostcast.io.record_formats import RECORD_FORMATS
from hostcast.io.table_formats import FORMATS
from hostcast.io.table_reader import read_table
from hostcast.sky.dust import EXTINCTION_PER_EBV, lookup_ebv
from hostcast.transients.counterparts import COUNTERPARTS
from hostcast.transients.taxonomy import SUPERNOVAE

TRANSIENT = Transient(ra=31.5, dec=-0.4, redshift=0.06, peak_mag=17.9)
CURVE_COLUMNS = ("lc_detection_count", "lc_peak_mjd", "lc_peak_mag")


def classify_file(command, *arguments):
    code, out, err = command("classify", *arguments)
    assert code == 0, code
    return pl.read_csv(io.StringIO(out)), err


def parse_rows(**columns):
    table = pl.DataFrame(columns)
    return read_transients(table.get_column, resolve_layout(tuple(table.columns)), len(table), dereddened=False)


def read_curve(table, **options):
    curves = hostcast.LightCurves(table, **options)
    return curves.get_points(curves.list_names() if len(curves.list_names()) else None, 1), curves


@pytest.mark.parametrize("seed", range(3))
def test_every_declared_format_gives_the_same_answer(command, tmp_path, seed):
    transient = Transient(*np.random.default_rng(seed).uniform([0, -60, 0.03, 17], [360, 60, 0.09, 19]).tolist())
    arguments = write_every_format(transient, tmp_path)
    assert {declared.name for declared in (*FORMATS, *RECORD_FORMATS)} <= arguments.keys()
    expected = pl.DataFrame(hostcast.classify(transient.row, light_curves=transient.points, survey="ztf"))
    for name, format_arguments in arguments.items():
        result, summary = classify_file(command, *format_arguments, "--survey", "ztf")
        columns = ("ra", "dec", "redshift_used", *CURVE_COLUMNS)
        assert result.select(columns).row(0) == pytest.approx(expected.select(columns).row(0), abs=1e-4), name
        assert np.log(get_probabilities(result)) == pytest.approx(np.log(get_probabilities(expected)), abs=0.01), name
        assert name in ("table", "light-curve") or re.search(rf"format: (snana \()?{name}", summary), summary
        assert "not used" not in summary, name


@pytest.mark.parametrize(("name", "depth"), [("alerce", 19.7), ("atlas-forced", 18.8), ("light-curve", None)])
def test_light_curve_as_input_is_one_transient(command, tmp_path, name, depth):
    table = TRANSIENT.points.select(**PHOTOMETRY_COLUMNS[name], RA=TRANSIENT.ra, Dec=TRANSIENT.dec)
    table.write_csv(tmp_path / "SN1.csv")
    result, _ = classify_file(command, "SN1.csv")
    assert result.select("name", "ra", "lc_detection_count", "depth_used").rows() == [("SN1", 31.5, 16, depth)]
    assert get_probabilities(hostcast.classify(table.to_pandas())) == pytest.approx(get_probabilities(result), abs=1e-5)
    assert len(classify_file(command, "SN1.csv", "--format", "table")[0]) == 16


def test_long_table_as_input_is_grouped_by_name():
    points = pl.concat(TRANSIENT.points.with_columns(name=pl.lit(name), z=z) for name, z in (("B", 0.05), ("A", 0.07)))
    result = hostcast.classify(points.sort("mjd", maintain_order=True))
    assert result.select("name", "z", "lc_detection_count").rows() == [("B", 0.05, 16), ("A", 0.07, 16)]


@pytest.mark.parametrize("identity", [{"name": list("ABCA"), "redshift": 0.05}, {"ra": [1, 2, 3, 4], "dec": 0}])
def test_list_with_one_observation_per_transient_keeps_its_rows(identity):
    assert (
        len(hostcast.classify(pl.DataFrame({"mjd": [6e4, 6.1e4, 6.2e4, 6.3e4], "band": "r", "mag": 19} | identity)))
        == 4
    )


@pytest.mark.parametrize(
    "options",
    [
        {"survey": "YSE", "bands": BAND.replace({"g": "X", "r": "Y"})},
        {"bands": "PS1-" + BAND + "/y"},
        {"header": "FILTERS: abcdefghijklmnopqrs # gr -> bc", "bands": BAND.replace({"g": "b", "r": "c"})},
    ],
)
def test_snana_band_letters_follow_the_survey(tmp_path, options):
    (tmp_path / "sn.dat").write_text(format_snana(TRANSIENT, **options))
    points, _ = read_curve(tmp_path / "sn.dat")
    assert points.wavelength_nm.tolist() == [480, 625] * 8
    assert points.mag == pytest.approx(TRANSIENT.points["mag"].to_numpy(), abs=1e-4)


def test_snana_letters_of_merged_surveys_are_not_guessed(tmp_path):
    (tmp_path / "sn.dat").write_text(format_snana(TRANSIENT, "FILTERS: abcdefghijklmnopqrs", survey="COMBINED"))
    with pytest.raises(hostcast.HostcastError, match="which COMBINED redefines"):
        hostcast.LightCurves(tmp_path / "sn.dat")


def test_snana_directory_keeps_other_keywords_and_gives_labels(command, tmp_path):
    (tmp_path / "data").mkdir()
    text = format_snana(
        Transient(-15.0, 2.0, -9, 18.0), "HOSTGAL_SPECZ: 0.07 +- 0.001\nSNTYPE: 1\nMWEBV: 0.02", survey="DES"
    )
    (tmp_path / "data" / "a.dat.gz").write_bytes(gzip.compress(text.replace("VARLIST", "VARNAMES").encode()))
    result, _ = classify_file(command, "data")
    assert result.select("ra", "redshift_used", "depth_used", "MWEBV", "lc_detection_count").rows() == [
        (345, 0.07, 23.7, 0.02, 16)
    ]
    labeled = read_labeled_table(read_table(tmp_path / "data"), SUPERNOVAE, dereddened=False).table
    assert labeled["true_class"].to_list() == ["Ia"]
    assert get_probabilities(hostcast.classify(labeled, dereddened=True)) == pytest.approx(
        get_probabilities(result), abs=1e-4
    )


def test_labeled_magnitudes_are_dereddened():
    row = {"ra": 308.7, "dec": 60.2, "redshift": 0.01, "type": "SN II", "peak_mag": 17.0, "discovery_mag": 18.0}
    extinction_mag = EXTINCTION_PER_EBV["r"] * lookup_ebv(np.array([308.7]), np.array([60.2]))[0]
    labeled = read_labeled_table(pl.DataFrame([row]), SUPERNOVAE, dereddened=False).table
    assert extinction_mag > 0.5
    assert labeled.select("peak_mag", "discovery_mag").row(0) == pytest.approx(np.array([17, 18]) - extinction_mag)


def test_ztf_forced_photometry_has_comma_header_and_position_in_comments(command, tmp_path):
    table = TRANSIENT.points.select(**PHOTOMETRY_COLUMNS["ztf-forced"])
    (tmp_path / "lc.txt").write_text(
        "# Requested input R.A. = 31.5 degrees\n# Requested input Dec. = -0.4 degrees\n# jd = Julian Date\n"
        f" {', '.join(table.columns)}\n#\n{table.write_csv(separator=' ', include_header=False)}# ---END---\n"
    )
    assert classify_file(command, "lc.txt")[0].select("ra", "dec", "lc_detection_count").rows() == [(31.5, -0.4, 16)]


def test_transient_light_in_a_ztf_reference_image_is_restored():
    true_flux = np.tile([0, 0, 0, 400, 900, 800, 500, 0, 0.0], 2)
    days, field = np.tile([-200, -150, -100, -5, 0, 5, 20, 400, 450.0], 2), np.repeat([1, 2], 9)
    columns = {"jd": 2_461_000 + days + field / 10, "field": field, "forcediffimflux": true_flux - 300 * (field == 2)}
    table = pl.DataFrame(columns | {"forcediffimfluxunc": 10.0, "zpdiff": 27.5, "filter": "ZTF_r"})
    assert read_curve(table)[0].flux == pytest.approx(true_flux)


def test_atlas_outlier_among_a_visits_exposures_is_dropped():
    table = pl.DataFrame({"MJD": 61_000 + np.arange(4) / 100, "uJy": [5, -9, 400, 12], "duJy": 20, "F": "o"})
    points, curves = read_curve(table)
    assert (points.transient_index.size, points.snr.max() < 1, curves.dropped_point_counts.total()) == (3, True, 1)


def test_lasair_status_and_blank_skyportal_flux_mark_signs_and_limits():
    lasair = {"MJD": 6e4, "filter": "g", "unforced_mag": 20.0, "unforced_mag_error": 0.1}
    points, _ = read_curve(pl.DataFrame(lasair | {"unforced_mag_status": ["positive", "negative", "limit"]}))
    assert points.flux.tolist() == pytest.approx([1000, -1000, 0])
    skyportal = {"mjd": 6e4, "filter": "ztfg", "flux": [None, 50.0], "fluxerr": 10.0, "zp": 27.5, "magsys": "ab"}
    assert read_curve(pl.DataFrame(skyportal))[0].flux_err.tolist() == pytest.approx([20, 10])


def test_tns_search_page_vetoes_other_types(classifier):
    page = {"Name": ["AT a", "SN b"], "RA": 1.0, "DEC": 2.0, "Obj. Type": ["CV", "SN Ia"], "Host Redshift": 0.05}
    assert classifier.classify(pl.DataFrame(page))["status"].to_list() == ["not_supernova", "ok"]


def test_ztf_alert_fields_give_counterpart_neighbor_and_survey():
    transients = parse_rows(
        ra=1.0,
        dec=2.0,
        sgscore1=[0.99, 0.5, 0.1, 0.99],
        distpsnr1=[0.2, 0.2, 2.0, 6.0],
        neargaia=[0.2, 0.3, -999, 6.0],
        srmag1=19.0,
    )
    words = [COUNTERPARTS[index] if index >= 0 else None for index in transients.counterpart_index]
    assert words == ["point_source", "gaia", None, None]
    assert transients.neighbors.has_photometry().tolist() == [False, False, True, False]
    assert transients.depth.tolist() == [19.7] * 4


def test_survey_is_stated_by_any_spelling_and_only_guessed_from_names():
    surveys = ["LSST", "BTS", "DES-SN", "Pan-STARRS", "ZTF, ATLAS", "mine"]
    assert parse_rows(redshift=0.1, survey=surveys).depth == pytest.approx(
        [23.3, 18.6, 23.7, 20.5, 19.7, np.nan], nan_ok=True
    )
    transients = parse_rows(redshift=0.1, name=[NAME, "ATLAS27ab", "DES15X2mku", "1" * 18, "SN 2027a"])
    assert transients.depth_from_name == pytest.approx([19.7, 18.8, 23.7, 23.3, np.nan], nan_ok=True)
    assert np.isnan(transients.depth).all()


def test_json_table_with_the_word_candidate_is_not_alerts(command, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps({"candidates": [{"ra": 1, "dec": 2, "kind": "candidate"}] * 2}))
    assert classify_file(command, "in.json")[0]["status"].to_list() == ["ok", "ok"]
