"""Light curves that are drawn by formula, independently of the survey simulator."""

import numpy as np
import polars as pl
from factories import HOST

ROW = HOST | {"name": "SN 2027a"}
DAYS = np.arange(-14, 46, 3.0)


def make_light_curve(r_mags, colors, peak_mag):
    """Return g and r magnitudes on each of DAYS."""
    return pl.DataFrame(
        {
            "name": "SN 2027a",
            "mjd": np.tile(60_000.3 + DAYS, 2),
            "band": np.repeat(["g", "r"], len(DAYS)),
            "mag": peak_mag + np.r_[r_mags + colors, r_mags],
            "mag_err": 0.05,
        }
    )


def append_point(table, **point):
    return pl.concat([table, pl.DataFrame([{"name": "SN 2027a", "band": "r"} | point])], how="diagonal_relaxed")


def convert_to_fluxes(table):
    fluxes = table.select("name", "mjd", "band", flux=10 ** (0.4 * (25 - pl.col("mag"))))
    return fluxes.with_columns(flux_err=pl.col("flux") * table["mag_err"] / 1.0857362, zp=25.0)


def make_baseline(start_mjd, end_mjd, seed=0):
    """Return forced photometry of nothing, every third night in g and r, with a 5σ limit of 20.8."""
    mjd = np.arange(start_mjd, end_mjd, 3.0).repeat(2)
    flux = np.random.default_rng(seed).normal(0, 10, len(mjd))
    bands = ["g", "r"] * (len(mjd) // 2)
    return pl.DataFrame({"name": "SN 2027a", "mjd": mjd, "band": bands, "flux": flux, "flux_err": 10.0, "zp": 25.0})


IA = make_light_curve(
    np.interp(DAYS, [-14, -10, -5, 0, 7, 15, 23, 30, 45], [1.9, 0.9, 0.2, 0, 0.25, 0.65, 0.75, 1.15, 1.9]),
    np.interp(DAYS, [-14, 0, 10, 27, 45], [0, -0.15, 0, 0.9, 0.75]),
    17.6,
)
PLATEAU = make_light_curve(
    np.interp(DAYS, [-14, -8, 0, 45], [0.8, 0.1, 0, 0.3]), np.interp(DAYS, [-14, 45], [-0.2, 0.8]), 19.0
)
FLUXES = convert_to_fluxes(IA)
