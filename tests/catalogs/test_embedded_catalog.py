"""The bundled catalog's values, against published ones and physical limits."""

import numpy as np
import polars as pl
import pytest
from astropy.cosmology import Planck18

from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.catalogs.plausibility import find_impossible_redshifts, has_impossible_mass
from hostcast.galaxies.morphology import format_morphology
from hostcast.sky.dust import lookup_ebv


@pytest.fixture(scope="module")
def galaxies():
    return load_embedded_catalog().galaxies


def classify_galaxy(classifier, galaxies, name):
    result = classifier.classify(galaxies.filter(id=name).select("ra", "dec")).row(0, named=True)
    assert result["host_id"] == name
    return result


def test_impossible_redshifts_are_found_by_luminosity_and_by_size():
    table = pl.DataFrame(
        [
            (15.5, 16.0, 0.026, 0.001),
            (15.5, 2.0, 0.79, 0.001),  # M = −29
            (21.0, 16.0, 0.4, 0.001),  # 88 kpc
            (17.0, 4.0, 0.0001, 0.0001),  # M = −9
            (14.0, 16.0, 0.11, 0.04),  # possible within its error
            (10.0, 16.0, None, None),
        ],
        ["B", "radius_arcsec", "redshift", "redshift_err"],
        orient="row",
    )
    is_too_high, is_too_low = find_impossible_redshifts(table)
    assert np.flatnonzero(is_too_high).tolist() == [1, 2]
    assert np.flatnonzero(is_too_low).tolist() == [3]


def test_no_galaxy_has_an_impossible_luminosity_size_or_mass(galaxies):
    distant = galaxies.filter(pl.col("redshift") > 0.01, pl.col("redshift_err") <= 0.003)
    grid = np.geomspace(0.01, 1.1, 200)
    modulus = np.interp(distant["redshift"], grid, Planck18.distmod(grid).value)
    kpc_per_arcsec = np.interp(distant["redshift"], grid, Planck18.kpc_proper_per_arcmin(grid).value / 60)
    assert (distant["B"] - modulus).min() > -24.5
    assert (distant["radius_arcsec"] * kpc_per_arcsec).max() < 56
    assert galaxies.select(has_impossible_mass().mean()).item() < 1e-4  # the limit moves with quantization
    assert galaxies.filter(id="UGC9882")["redshift"].item() < 0.05


def test_luminosity_does_not_grow_with_reddening(galaxies):
    shell = galaxies.filter(pl.col("redshift").is_between(0.02, 0.04), pl.col("redshift_err") > 0.003)
    is_reddened = lookup_ebv(shell["ra"].to_numpy(), shell["dec"].to_numpy()) > 0.5
    assert shell["B"].filter(is_reddened).median() == pytest.approx(shell["B"].filter(~is_reddened).median(), abs=0.3)


def test_famous_galaxies_have_their_morphology(galaxies):
    expected = {"M87": "E", "M32": "E", "NGC4526": "S0", "M101": "spiral", "M31": "spiral", "IC10": "irregular"}
    rows = galaxies.filter(pl.col("id").is_in(list(expected)))
    assert dict(zip(rows["id"], format_morphology(rows["morphology"].to_numpy()), strict=True)) == expected


@pytest.mark.parametrize(("name", "log_mass"), [("M31", 10.9), ("M33", 9.6), ("M87", 11.4), ("M101", 10.4)])
def test_giants_have_their_published_mass(classifier, galaxies, name, log_mass):
    assert classify_galaxy(classifier, galaxies, name)["log_mass"] == pytest.approx(log_mass, abs=0.35)


def test_elliptical_is_passive_and_hosts_type_ia_unlike_a_spiral(classifier, galaxies):
    elliptical, spiral = (classify_galaxy(classifier, galaxies, name) for name in ("M87", "M100"))
    assert elliptical["log_sfr"] - elliptical["log_mass"] < -11.5 < spiral["log_sfr"] - spiral["log_mass"]
    assert spiral["p_ia"] < 0.4 < 0.7 < elliptical["p_ia"]


def test_no_direct_distance_contradicts_a_spectroscopic_redshift(galaxies):
    measured = galaxies.filter(pl.col("redshift") > 0.0031, pl.col("redshift_err") <= 0.003).drop_nulls("distance_mpc")
    hubble_distance_mpc = Planck18.hubble_distance.value * measured["redshift"]
    assert (measured["distance_mpc"] / hubble_distance_mpc).min() > 0.32
