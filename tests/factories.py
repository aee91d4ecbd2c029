"""Factories of the small catalogs and tables that several test modules use."""

import numpy as np
import polars as pl

import hostcast
from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.io.result_schema import PROBABILITY_COLUMNS

RA, DEC = 150.0, 20.0
HOST = {"host_g": 17.6, "host_r": 17.0, "host_i": 16.7, "offset_arcsec": 3.0, "redshift": 0.05}


def make_position(east_arcsec=0.0, north_arcsec=0.0):
    """Return ``ra`` and ``dec`` at an offset from (RA, DEC)."""
    return {"ra": RA + east_arcsec / 3600 / np.cos(np.radians(DEC)), "dec": DEC + north_arcsec / 3600}


def make_galaxy(name, east_arcsec, north_arcsec, r, radius_arcsec, **columns):
    """Return a catalog row at an offset from (RA, DEC), with g − r = 0.55."""
    return {
        "id": name,
        **make_position(east_arcsec, north_arcsec),
        "g": r + 0.55,
        "r": r,
        "radius_arcsec": radius_arcsec,
        **columns,
    }


def classify_one(transient, galaxies=None, **options):
    """Classify one row against ``galaxies``, or else the embedded catalog, and return the result as a dict."""
    catalog = pl.DataFrame(galaxies) if galaxies else None
    return hostcast.classify(pl.DataFrame([transient]), catalog=catalog, **options).row(0, named=True)


def get_probabilities(table):
    """Return the class probabilities: shape (row_count, 5)."""
    return np.column_stack([np.asarray(table[name], float) for name in PROBABILITY_COLUMNS])


def make_mixed_rows(row_count, seed=0):
    """Simulate rows with partial host photometry, positions in and out of cataloged galaxies, and optional z."""
    rng, catalog = np.random.default_rng(seed), load_embedded_catalog()
    galaxy_index = rng.integers(len(catalog.galaxies), size=row_count)
    scatter_deg = rng.choice([0.001, 0.004, 0.3], row_count)
    r_mag = np.where(rng.random(row_count) < 0.4, rng.uniform(14, 24, row_count), np.nan)

    def mask_randomly(values):
        return np.where(rng.random(row_count) < 0.6, values, np.nan)

    columns = {
        "name": [f"T{row}" for row in range(row_count)],
        "ra": (catalog.get_values("ra", galaxy_index) + rng.normal(0, scatter_deg)) % 360,
        "dec": np.clip(catalog.get_values("dec", galaxy_index) + rng.normal(0, scatter_deg), -90, 90),
        "redshift": mask_randomly(rng.lognormal(-2.7, 0.8, row_count)),
        "redshift_err": mask_randomly(rng.choice([0.0001, 0.01, 0.05], row_count)),
        "discovery_mag": mask_randomly(rng.uniform(16, 23, row_count)),
        "host_g": mask_randomly(r_mag + rng.uniform(0.2, 1, row_count)),
        "host_r": r_mag,
        "host_z": mask_randomly(r_mag - 0.4),
        "depth": mask_randomly(rng.choice([18.6, 23.0], row_count)),
    }
    return pl.DataFrame(columns, nan_to_null=True)
