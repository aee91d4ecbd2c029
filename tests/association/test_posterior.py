"""Host association, through the public interface."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from factories import classify_one, get_probabilities, make_galaxy, make_position
from scipy import stats

import hostcast
from hostcast.association import SPLASH_PRIORS
from hostcast.catalogs.embedded import load_embedded_catalog


@pytest.mark.parametrize(
    ("ra", "dec", "host_id"),
    [
        ("14:03:38.56", "+54:18:42.0", "M101"),
        ("09:55:42.14", "+69:40:26.0", "M82"),
        ("20:34:44.24", "+60:11:35.9", "NGC6946"),
    ],
)
def test_known_supernovae_are_associated_with_their_hosts(ra, dec, host_id):
    row = classify_one({"ra": ra, "dec": dec})
    assert (row["host_status"], row["host_id"]) == ("found", host_id)
    assert row["p_host"] > 0.8


def test_embedded_catalog_has_unique_ids():
    galaxies = load_embedded_catalog().galaxies
    assert galaxies["id"].is_unique().all()
    assert {"M31", "M33", "M51", "M81", "M87", "LMC", "NGC253"} <= set(galaxies["id"])


def test_chance_coincidence_matches_manual_calculation():
    galaxies = pl.DataFrame([make_galaxy("a", 3, 0, 20.0, 2.0), make_galaxy("too faint", 0, 6, 25.0, 1.0)])
    result = hostcast.associate(
        pl.DataFrame([make_position(), make_position(500, 0)]), catalog=galaxies, method="pcc", dereddened=True
    )
    # n = 10^(-3.76) / 0.7599 per square arcsecond, within sqrt(9 + 16) arcseconds.
    assert result["p_chance"].to_list() == [pytest.approx(0.01780, abs=1e-5), None]
    assert result.select("row", "host_id", "is_host").rows() == [(0, "a", True), (1, None, False)]


def test_priors_can_be_replaced_by_scipy_distributions():
    galaxies = [make_galaxy("centered", 0.5, 0, 18.0, 3.0), make_galaxy("ring", 9, 0, 18.0, 3.0)]
    ring_priors = replace(SPLASH_PRIORS, offset_likelihood=stats.norm(2.85, 0.3))
    assert classify_one(make_position(), galaxies, association="splash")["host_id"] == "centered"
    assert classify_one(make_position(), galaxies, association=ring_priors)["host_id"] == "ring"


def test_class_probabilities_are_marginalized_over_candidates():
    red = make_galaxy("red", -3, 0, 15.0, 4.0, redshift=0.03) | {"g": 15.85}
    blue = make_galaxy("blue", 3, 0, 15.0, 4.0, redshift=0.03) | {"g": 15.3}
    single_host_probabilities = [
        get_probabilities(classify_one(make_position(), [galaxy]))[0] for galaxy in (red, blue)
    ]
    assert single_host_probabilities[0][0] > single_host_probabilities[1][0] + 0.2
    assert get_probabilities(classify_one(make_position(), [red, blue]))[0] == pytest.approx(
        np.mean(single_host_probabilities, axis=0), abs=0.01
    )


def test_hostless_status_requires_deep_catalog():
    rng = np.random.default_rng(0)
    east, north = rng.uniform(-300, 300, (2, 4000))
    field = pl.DataFrame(
        make_position(east, north) | {"r": 24.5 - rng.exponential(1.2, 4000), "radius_arcsec": np.full(4000, 0.5)}
    )
    field = field.filter(np.hypot(east, north) > 15)
    transients = pl.DataFrame([make_position(), make_position(0, 7200)]).with_columns(redshift=0.2)
    deep = hostcast.classify(transients, catalog=field)
    shallow = hostcast.classify(transients, catalog=field.with_columns(pl.col("r") - 5))
    assert deep["host_status"].to_list() == ["hostless", "outside_coverage"]
    assert shallow["host_status"][0] == "not_in_catalog"
    assert deep["p_slsn"][0] > 2 * deep["p_slsn"][1]


def test_host_position_is_matched_to_catalog():
    row = classify_one({"ra": 210.91067, "dec": 54.31167, "host_ra": 210.8024, "host_dec": 54.3488})
    assert (row["host_status"], row["host_id"], row["host_ra"]) == ("given", "M101", 210.8024)
    assert 10 < row["log_mass"] < 11


def test_invalid_catalog_error_names_row():
    with pytest.raises(hostcast.HostcastError, match=r"row 2 .* r 'bright' is not a number"):
        hostcast.Classifier(catalog={"ra": [1.0, 2.0], "dec": [1.0, 2.0], "r": ["17", "bright"]})
