"""Whether a transient is a supernova at all: each piece of evidence, and the sum over hosts and types."""

import numpy as np
import polars as pl
import pytest
from factories import make_galaxy, make_position
from hypothesis import given
from hypothesis import strategies as st
from simulated_curves import IA

import hostcast
from hostcast.models.storage import get_type_term, load_model
from hostcast.sky.cosmology import compute_distance_modulus, compute_volume_per_ln_redshift
from hostcast.transients.counterparts import COUNTERPARTS

TYPE_COLUMNS = ["p_sn", "p_tde", "p_agn", "p_star", "p_nova"]
HOST = {"host_g": 17.6, "host_r": 17.0, "host_radius_arcsec": 3.0, "offset_arcsec": 4.0}
M31, M81 = {"ra": 10.8, "dec": 41.3}, {"ra": 148.853, "dec": 69.020}


def classify_one(row, light_curves=None, **options):
    return hostcast.classify(pl.DataFrame([row]), light_curves=light_curves, **options).row(0, named=True)


def compute_odds(result):
    return result["p_sn"] / sum(result[name] for name in TYPE_COLUMNS[1:])


def make_curve(days, get_flux, flux_err=60.0):
    """Make g and r forced photometry at zero point 27.5, from ``get_flux(days, is_g)``."""
    days, is_g = np.repeat(days, 2), np.tile([True, False], len(days))
    flux = get_flux(days, is_g) + np.random.default_rng(0).normal(0, flux_err, len(days))
    return pl.DataFrame({"mjd": 60_000 + days, "band": np.where(is_g, "g", "r"), "flux": flux}).with_columns(
        flux_err=flux_err, zp=27.5
    )


@pytest.mark.parametrize(("row", "expected"), [({}, 0.95), ({"alert_id": "7"}, 0.1)])
def test_prior_without_evidence_is_the_default_fraction(row, expected):
    result = hostcast.classify(pl.DataFrame([{"redshift": None} | row]))
    assert result["p_sn"][0] == pytest.approx(expected, abs=1e-6)


@given(st.floats(0.01, 0.99), st.sampled_from([M31 | {"discovery_mag": 17.0}, M81, HOST | {"redshift": 0.05}]))
def test_sn_fraction_moves_the_odds_exactly_and_no_class(fraction, row):
    default, moved = classify_one(row), classify_one(row, sn_fraction=fraction)
    assert compute_odds(moved) / compute_odds(default) == pytest.approx(fraction / (1 - fraction) / 19, rel=1e-4)
    assert sum(moved[name] for name in TYPE_COLUMNS) == pytest.approx(1, abs=1e-6)
    assert (moved["p_ia"], moved["p_host"]) == (default["p_ia"], default["p_host"])


@pytest.mark.parametrize("fraction", [0, -0.1, 95, float("nan")])
def test_invalid_sn_fraction_is_refused(fraction):
    with pytest.raises(hostcast.HostcastError, match="sn_fraction"):
        hostcast.Classifier(sn_fraction=fraction)


def test_redshift_density_of_tdes_matches_a_direct_sum():
    term, ln_redshift = get_type_term(load_model("default").model), np.linspace(-5, -0.5, 900)
    record, redshift = term.records[0], np.exp(ln_redshift)
    abs_mag = 18.0 - compute_distance_modulus(redshift) + 2.5 * (1 + record.spectral_index) * np.log10(1 + redshift)
    expected = np.exp(-0.5 * ((abs_mag - record.abs_mags[0]) / record.abs_mag_widths[0]) ** 2)
    expected *= compute_volume_per_ln_redshift(redshift) / (1 + redshift) ** 2
    table_index = term.find_redshift_tables(np.array([18.5]), np.array([np.nan]))
    actual = term.compute_redshift_density(ln_redshift, table_index)[0]
    assert actual == pytest.approx(expected / np.trapezoid(expected, ln_redshift), abs=0.01)


def test_brightness_at_the_host_distance_separates_novae_from_supernovae():
    bright, faint = (classify_one(M81 | {"discovery_mag": mag}, survey="ztf") for mag in (12.0, 20.0))
    assert (bright["host_id"], bright["best_type"]) == ("M81", "SN")
    assert (faint["host_id"], faint["best_type"]) == ("M81", "nova")
    assert bright["p_sn"] > 0.9 > 0.1 > faint["p_sn"]


def test_own_redshift_puts_a_supernova_behind_m31():
    result = classify_one(M31 | {"discovery_mag": 18.0, "redshift": 0.06})
    assert result["best_type"] == "SN"


def test_high_redshift_means_a_quasar():
    assert classify_one({"redshift": 3.0})["best_type"] == "AGN"


@pytest.mark.parametrize("model", ["default", "splash", "whxe"])
def test_distant_supernova_stays_one_under_every_model(model):
    row = {"host_g": 22.6, "host_r": 21.7, "host_i": 21.3, "offset_arcsec": 1.5, "redshift": 0.5}
    assert classify_one(row, model=model)["p_sn"] > 0.9


def test_nucleus_and_galactic_plane_are_evidence():
    ordinary, nuclear = (classify_one(HOST | {"offset_arcsec": offset}) for offset in (4.0, 0.05))
    assert nuclear["p_tde"] > 10 * ordinary["p_tde"]
    assert nuclear["p_agn"] > 10 * ordinary["p_agn"]
    pole, plane = (classify_one({"ra": ra, "dec": dec}) for ra, dec in ((192.9, 27.0), (300.0, 30.0)))
    assert plane["p_star"] > 30 * pole["p_star"]


@pytest.mark.parametrize("counterpart", COUNTERPARTS)
def test_counterpart_lowers_the_odds(counterpart):
    plain, matched = (classify_one(make_position() | {"counterpart": word}) for word in ("", counterpart.upper()))
    assert compute_odds(matched) < compute_odds(plain) / 5


@pytest.mark.parametrize(
    ("get_flux", "expected"),
    [
        (lambda days, is_g: 3000 * np.sin(days * 11.3) + 500, "star"),
        (lambda days, is_g: (1500 * np.sin(days / 70) + 700 * np.sin(days / 23)) * (1 + 0.1 * is_g), "AGN"),
        (
            lambda days, is_g: (
                4000
                * (1 + 0.25 * is_g)
                * np.exp(-0.5 * (np.minimum(days - 150, 0) / 18) ** 2)
                * (1 + np.maximum(days - 150, 0) / 80) ** -1.7
            ),
            "TDE",
        ),
    ],
)
def test_light_curve_gives_the_type(get_flux, expected):
    result = classify_one({"name": "a"}, make_curve(np.arange(0.0, 400, 4), get_flux), survey="ztf", sn_fraction=0.5)
    assert result["best_type"] == expected


def test_supernova_curve_raises_p_sn_and_negative_curve_lowers_it():
    negative = make_curve(np.arange(0.0, 30, 3), lambda days, is_g: -2000.0)
    assert classify_one({"name": "SN 2027a"}, IA, sn_fraction=0.5)["p_sn"] > 0.95
    assert classify_one({"name": "a"}, negative, sn_fraction=0.5)["p_sn"] < 0.2


def test_nucleus_keeps_its_host_whatever_redshift_its_curve_suggests():
    galaxies = pl.DataFrame([make_galaxy("seyfert", 0.05, 0, 15.0, 6.0, redshift=0.02)])
    curve = make_curve(np.arange(0.0, 400, 4), lambda days, is_g: 1500 * np.sin(days / 70) + 700 * np.sin(days / 23))
    result = classify_one(make_position(), curve, catalog=galaxies, survey="ztf")
    assert (result["host_id"], result["best_type"]) == ("seyfert", "AGN")


def test_explanation_gives_the_reason_for_a_low_p_sn_and_for_the_winning_class():
    explanation = hostcast.Classifier(survey="ztf").explain(M81 | {"discovery_mag": 20.0})
    result = explanation.result
    assert sum(explanation.type_log_odds.values()) == pytest.approx(np.log(result["p_sn"] / result["p_nova"]), abs=1e-4)
    assert min(explanation.type_log_odds, key=explanation.type_log_odds.get) == "distance"
    assert "odds of a nova" in explanation.text
    dwarf = hostcast.Classifier(survey="ztf-bts").explain({"host_g": 16.3, "host_r": 16.0, "redshift": 0.01})
    assert dwarf.result["best_class"] == "II"
    assert ", II starts at" in dwarf.text


def test_named_host_is_shown():
    results = hostcast.classify(pl.DataFrame([HOST | {"host_name": "NGC 1"}, {"host_name": "NGC 2", "redshift": 0.1}]))
    assert results["host_id"].to_list() == ["NGC 1", None]
