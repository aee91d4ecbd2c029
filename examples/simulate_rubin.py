"""Simulate the README's Rubin transients: python examples/simulate_rubin.py OUTPUT_DIRECTORY

It needs the templates in the data cache: see hostcast data. The cadence is idealized, with two bands every third night.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from hostcast import shipped_labels
from hostcast.datasets.cache import DataCache
from hostcast.lightcurves.points import ZERO_POINT
from hostcast.models.storage import load_model
from hostcast.simulation.alert_views import cut_at_age
from hostcast.simulation.cadences import Cadence
from hostcast.simulation.sources import SIMULATED_CLASSES
from hostcast.simulation.survey import SurveySimulator
from hostcast.surveys.definitions import SURVEYS
from hostcast.training.curve_training import CurveData

TYPES = ["Ia"] * 4 + ["II"] * 2 + ["Ibc", "TDE", "AGN", "star"]
AGE_DAYS, BASELINE_DAYS, CANDIDATE_COUNT = 20, 365, 5
LIMIT_MAGS = {"g": 24.4, "r": 24.0, "i": 23.5, "z": 23.0}


def build_cadence() -> Cadence:
    band = np.resize(list("grizrigz"), 2400)
    limit_mag = np.array([LIMIT_MAGS[name] for name in band])
    time = np.arange(len(band)) // 2 * 3 + np.arange(len(band)) % 2 * 0.02
    return Cadence(time=time, band=band, sky_noise=10 ** (0.4 * (ZERO_POINT - limit_mag)) / 5)


def simulate_transients() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Draw several candidates for each entry of TYPES, and keep the first that is detected."""
    survey, rng = SURVEYS["rubin"], np.random.default_rng(0)
    library = CurveData.from_cache(DataCache(), shipped_labels()).library
    simulator = SurveySimulator(library, {survey.cadence: build_cadence()}, load_model("default").model.rate_model)
    label = np.repeat([SIMULATED_CLASSES.index(name) for name in TYPES], CANDIDATE_COUNT)
    ages = np.full(len(label), AGE_DAYS)
    truth = simulator.draw_population(label, np.full(len(label), survey.depth), rng)
    points, first_mjd = cut_at_age(simulator.observe_population(survey, truth, 0.0 * ages, ages, rng), ages)
    chosen = np.arange(len(TYPES)) * CANDIDATE_COUNT + np.isfinite(first_mjd).reshape(len(TYPES), -1).argmax(axis=1)
    transients = pl.DataFrame({"row": chosen, "name": [f"sim{index}" for index in range(len(TYPES))], "type": TYPES})
    days = points.mjd - first_mjd[points.transient_index]
    curves = pl.DataFrame(
        {
            "row": points.transient_index.astype(int),
            "mjd": (61400 + days).round(2),
            "band": pl.Series(points.wavelength_nm).cut([550, 690, 810], labels=list(LIMIT_MAGS)),
            "flux": points.flux.round(1),
            "flux_err": points.flux_err.round(1),
            "zp": ZERO_POINT,
        }
    ).filter(days > -BASELINE_DAYS)
    return transients.drop("row"), transients.drop("type").join(curves, on="row", maintain_order="right").drop("row")


if __name__ == "__main__":
    for table, name in zip(simulate_transients(), ("simulated_rubin.csv", "simulated_rubin_curves.csv"), strict=True):
        table.write_csv(Path(sys.argv[1]) / name)
