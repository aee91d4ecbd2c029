"""The style and saving of every figure, and the figure of a sample's class fractions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from hostcast.errors import HostcastError
from hostcast.io.atomic_write import write_atomically

#: Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#999999")
AXIS_LABELS = frozendict(
    {
        "log_mass": "log stellar mass (M☉)",
        "log_sfr": "log SFR (M☉ per year)",
        "redshift": "redshift",
        "redshift_used": "redshift",
        "offset_arcsec": "offset (arcsec)",
    }
)
_FORMATS = (".png", ".pdf", ".svg")


def create_panels(
    row_count: int, column_count: int, size: Sequence[float] = (3.2, 2.7), **options: Any
) -> tuple[Figure, Any]:
    """Create a grid of panels, without using pyplot's global state.

    Parameters
    ----------
    row_count, column_count : int
        The shape of the grid.
    size : sequence of float
        The width and height of one panel, in inches.
    **options
        Passed to ``Figure.subplots``, such as ``sharex``.

    Returns
    -------
    figure : matplotlib.figure.Figure
    axes : ndarray of Axes, shape (row_count, column_count)
    """
    figure = Figure((size[0] * column_count, size[1] * row_count), layout="constrained")
    axes = figure.subplots(row_count, column_count, squeeze=False, **options)
    for panel in axes.flat:
        panel.set_prop_cycle(color=COLORS)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def check_figure_name(path: Path) -> None:
    """Reject a path whose suffix is not a figure format.

    Parameters
    ----------
    path : Path
        The file to be written.

    Raises
    ------
    HostcastError
        If the suffix is not .png, .pdf or .svg.
    """
    if path.suffix.lower() not in _FORMATS:
        raise HostcastError(f"cannot tell a format from the name {path}: end it in {', '.join(_FORMATS)}")


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure atomically.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure.
    path : Path
        A .png, .pdf or .svg file.
    """
    check_figure_name(path)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix.lower()[1:], dpi=150)


def plot_class_fractions(fractions: pl.DataFrame, by: str | None) -> Figure:
    """Plot a sample's class fractions, overall and in bins.

    Parameters
    ----------
    fractions : polars.DataFrame
        ``ClassFractions.fractions``. The rows with a null ``low`` are for the entire sample.
    by : str or None
        The binned quantity, a key of ``AXIS_LABELS``; None omits the second panel.

    Returns
    -------
    matplotlib.figure.Figure
        With 1σ error bars.
    """
    overall, binned = fractions.filter(pl.col("low").is_null()), fractions.drop_nulls("low")
    figure, axes = create_panels(1, 1 + (by is not None), (4.6, 3.6), sharey=True)
    axes[0, 0].bar(overall["class"], overall["fraction"], yerr=overall["fraction_err"], color=COLORS, capsize=3)
    axes[0, 0].set(ylabel="fraction of the sample", ylim=(0, 1), title=f"All {overall['count'][0]:,}, with 1σ errors")
    if by is not None:
        for class_index, ((name,), rows) in enumerate(binned.group_by("class", maintain_order=True)):
            low, high = rows.select("low", "high").to_numpy().T
            centers = (low + high) / 2 + np.min(high - low) * 0.06 * (class_index - len(overall) / 2)
            axes[0, 1].errorbar(centers, rows["fraction"], rows["fraction_err"], marker="o", markersize=4, label=name)
        for edge in {*binned["low"], *binned["high"]}:
            axes[0, 1].axvline(edge, color="0.9", zorder=0)
        axes[0, 1].set(xlabel=AXIS_LABELS[by], title="In bins")
        if len(binned):
            axes[0, 1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
