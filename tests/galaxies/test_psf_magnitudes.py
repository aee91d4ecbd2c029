"""Conversion of PSF magnitudes to total magnitudes."""

import numpy as np
import polars as pl

from hostcast.galaxies.psf_photometry import from_psf_mags


def test_converted_psf_magnitudes_match_kron_magnitudes_within_errors(cache):
    table = pl.read_csv(
        cache.read_wheel_member("fleet-pipe", "fleet/classification_catalog.dat"),
        separator=" ",
        infer_schema_length=None,
    ).filter(pl.col("Nature") == 1)
    table = table.filter(pl.col("rPSFMag_3pi").is_between(10, 22), pl.col("rKronMag_3pi").is_between(10, 23))
    mags = np.full((7, len(table)), np.nan, np.float32)
    mags[1] = table["rPSFMag_3pi"]
    hosts = from_psf_mags(mags, np.ones(len(table)))
    residual = hosts.mags[1] - (table["rKronMag_3pi"].to_numpy() - 0.12)
    assert abs(np.median(residual)) < 0.15
    assert np.mean(np.abs(residual) < hosts.mag_errs[1]) > 0.6
