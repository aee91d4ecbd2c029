"""Plot one transient's light curve above its class probabilities as of each night."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from hostcast.io.result_schema import get_probability_column
from hostcast.lightcurves.points import WAVELENGTHS_NM, Points
from hostcast.reports.figures import create_panels, save_figure

_BAND_COLORS = frozendict(u="purple", g="green", r="red", i="darkorange", z="saddlebrown", y="dimgrey")


def save_history_figure(points: Points, history: pl.DataFrame, classes: Sequence[str], path: Path) -> None:
    """Plot a light curve and its classification history, and write the figure.

    Parameters
    ----------
    points : Points
        The detections of one transient.
    history : polars.DataFrame
        From ``Classifier.history``. Its first row precedes the first of ``points``.
    classes : sequence of str
        The classes whose probabilities are drawn.
    path : Path
        A .png, .pdf or .svg file.
    """
    figure, axes = create_panels(2, 1, (7.5, 2.8), sharex=True)
    curve_panel, probability_panel = axes[:, 0]
    first_mjd, bands = points.mjd.min(), {wavelength: band for band, wavelength in WAVELENGTHS_NM.items()}
    for wavelength in np.unique(points.wavelength_nm):
        band = bands.get(wavelength, f"{wavelength:.0f} nm")
        band_points = points.filter_by(points.wavelength_nm == wavelength)
        curve_panel.errorbar(
            band_points.mjd - first_mjd,
            band_points.mag,
            band_points.mag_err,
            fmt="o",
            markersize=4,
            color=_BAND_COLORS.get(band),
            label=band,
        )
    curve_panel.invert_yaxis()
    curve_panel.set_ylabel("AB magnitude")
    curve_panel.set_title(history["name"][0] or "", parse_math=False)
    days = history["as_of_mjd"] - first_mjd
    for name in classes:
        probability_panel.step(days, history[get_probability_column(name)], where="post", label=name)
    probability_panel.set(xlabel=f"days after MJD {first_mjd:.1f}", ylabel="probability", ylim=(0, 1.02))
    for panel in (curve_panel, probability_panel):
        panel.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    save_figure(figure, path)
