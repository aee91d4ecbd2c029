"""The assignment of cross-validation folds."""

import numpy as np
import polars as pl
from astropy import units
from astropy.coordinates import SkyCoord
from polars.testing import assert_frame_equal

import hostcast
from hostcast.datasets.held_out import load_held_out_host_positions
from hostcast.datasets.host_supernovae import load_host_training_table
from hostcast.datasets.supernovae import assign_folds, extend_folds


def test_assign_folds_reproduces_the_bundled_folds():
    labels = hostcast.shipped_labels()
    np.testing.assert_array_equal(assign_folds(labels, np.random.default_rng(0)), labels["fold"])


def test_assign_folds_groups_neighbors_transitively():
    # The first three rows form a chain with steps of 100″, so only adjacent rows are within the 120″ radius.
    dec = np.array([0, 200, 100, 1000, 2000]) / 3600
    table = pl.DataFrame({"ra": 10.0, "dec": dec, "redshift": 0.05, "true_class": "Ia"})
    fold = assign_folds(table, np.random.default_rng(0))
    assert len(set(fold[:3])) == 1
    assert len(set(fold)) == 3


def test_extend_folds_follows_neighbors_and_rejects_a_row_that_links_two_folds():
    dec = np.array([0, 200, 1000, 100, 1100, 5000, 5100]) / 3600
    fold = pl.Series([1, 2, 3, None, None, None, None])
    table = pl.DataFrame({"ra": 10.0, "dec": dec, "redshift": 0.05, "true_class": "Ia", "fold": fold})
    extended = extend_folds(table, np.random.default_rng(0))
    assert extended[:5].tolist() == [1, 2, 3, -1, 3]
    assert extended[5] == extended[6] >= 0


def test_host_training_table_keeps_the_bundled_rows_and_separates_folds_and_test_sets(cache):
    labels = hostcast.shipped_labels()
    table = load_host_training_table(cache, labels)
    kept_columns = ["name", "sample", "fold", "true_class", "host_i"]
    assert_frame_equal(table.filter(is_auxiliary=False).select(kept_columns), labels.select(kept_columns))
    assert table["is_auxiliary"].sum() > 5000
    positions = SkyCoord(*table.select("ra", "dec").to_numpy().T, unit="deg")
    first, second, separation, _ = positions.search_around_sky(positions, 110 * units.arcsec)
    np.testing.assert_array_equal(table["fold"][first], table["fold"][second])
    is_auxiliary = table["is_auxiliary"].to_numpy()
    assert not (is_auxiliary[first] & ~is_auxiliary[second] & (separation.arcsec < 2)).any()
    held_out = SkyCoord(*load_held_out_host_positions(cache), unit="deg")
    assert positions[is_auxiliary].match_to_catalog_sky(held_out)[1].arcsec.min() > 29
