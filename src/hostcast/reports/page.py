"""Render classified transients as one self-contained web page."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from hostcast import __version__
from hostcast.errors import HostcastError
from hostcast.inputs.epochs import DISCOVERY_TIME_ALIASES, read_first_mjd, read_latest_detection, read_numbers
from hostcast.inputs.photometry import as_dates
from hostcast.io.atomic_write import write_atomically
from hostcast.io.batches import ResultBatch
from hostcast.io.column_aliases import normalize_column_name
from hostcast.io.positions import format_positions, read_positions
from hostcast.io.result_schema import get_probability_column
from hostcast.io.table_adapters import wrap_table
from hostcast.io.text_tables import FORMULA
from hostcast.io.value_parsing import as_text
from hostcast.lightcurves.points import WAVELENGTHS_NM
from hostcast.numerics.arrays import fill_nan
from hostcast.sky.magnitudes import VALID_MAG_RANGE
from hostcast.transients.taxonomy import CLASSES
from hostcast.transients.types import TYPES
lazy from hostcast.sky.night import Night

MAX_PAGE_ROW_COUNT = 50_000
_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_SCRIPT_NAMES = ("tabulator.min.js", "drawing.js", "charts.js", "rows.js", "detail.js", "scorecard.js", "page.js")
_DATE_ALIASES = (*DISCOVERY_TIME_ALIASES, "date", "mjd")


@dataclass(frozen=True, kw_only=True)
class PageOptions:
    """What a page shows besides its rows.

    Attributes
    ----------
    title, subtitle : str
        Plain text.
    scorecard : dict, optional
        From ``compute_scorecard``.
    age_mjd : float, optional
        The time of the ages. By default it is the midnight of ``night``, or else when the page is opened.
    night : Night, optional
        The night of the airmass chart, if the rows are a plan.
    max_airmass : float
        The limit that the chart marks.
    planned_column : str, optional
        The probability column of the class that was planned for.
    """

    title: str
    subtitle: str = ""
    scorecard: dict[str, Any] | None = None
    age_mjd: float | None = None
    night: Night | None = None
    max_airmass: float = 2.0
    planned_column: str | None = None


def check_page_size(row_count: int) -> None:
    """Reject a table that is too long for a page.

    Parameters
    ----------
    row_count : int
        The number of rows, or a lower bound on it.

    Raises
    ------
    HostcastError
        If ``row_count`` exceeds ``MAX_PAGE_ROW_COUNT``.
    """
    if row_count > MAX_PAGE_ROW_COUNT:
        raise HostcastError(
            f"a page holds up to {MAX_PAGE_ROW_COUNT:,} rows, got at least {row_count:,}: "
            "write Parquet, and select from that into a page"
        )


def write_page(batches: Iterable[ResultBatch], path: Path, options: PageOptions) -> None:
    """Render a page and write it atomically.

    Parameters
    ----------
    batches : iterable of ResultBatch
        Consumed only until they exceed ``MAX_PAGE_ROW_COUNT``.
    path : Path
        The HTML file.
    options : PageOptions
    """
    collected, row_count = [], 0
    for batch in batches:
        collected.append(batch)
        check_page_size(row_count := row_count + len(batch))
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(render_page(ResultBatch.concatenate(collected), options), "utf-8")


def render_page(results: ResultBatch, options: PageOptions) -> str:
    """Render a page. The rows are embedded only as JSON, and are displayed as text, never as markup.

    Parameters
    ----------
    results : ResultBatch
        An output of ``classify``. Nested and binary columns are omitted.
    options : PageOptions

    Returns
    -------
    str
        The HTML document.

    Raises
    ------
    HostcastError
        If ``results`` has no ``best_class`` column.
    """
    column_names = results.table.columns
    if "best_class" not in column_names:
        raise HostcastError("a page needs classified transients, with a best_class column: choose another format")
    table = results.table.select(~cs.nested() & ~cs.binary()).with_columns(
        (~(cs.float() | cs.boolean())).cast(pl.String), cs.float().fill_nan(None)
    )
    metadata = _describe_probabilities(column_names[: column_names.index("best_class")]) | {
        "scorecard": options.scorecard,
        "plannedColumn": options.planned_column,
        "formula": FORMULA,
        "bands": {wavelength: band.upper() if band in "bv" else band for band, wavelength in WAVELENGTHS_NM.items()},
        "ageMjd": options.night.midnight_mjd if options.night else options.age_mjd,
        "night": options.night and _describe_night(options.night, options.max_airmass),
    }
    frames = {"table": table, "extras": _build_extra_columns(results)}
    json_members = [json.dumps(metadata)[1:-1]] + [
        f'"{key}":{frame.select(pl.all().implode()).write_ndjson()}' for key, frame in frames.items()
    ]
    script = "\n".join(_read_template(name) for name in _SCRIPT_NAMES)
    return Template(_read_template("page.html")).substitute(
        title=escape(options.title),
        subtitle=escape(options.subtitle),
        version=__version__,
        style=_read_template("tabulator.min.css") + _read_template("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=("{" + ",".join(json_members) + "}").replace("<", "\\u003c"),
    )


def _describe_probabilities(column_names: list[str]) -> dict[str, Any]:
    """List the classes and the types among the columns that precede ``best_class``."""
    class_names, type_names = ({get_probability_column(name): name for name in names} for names in (CLASSES, TYPES))
    columns = [name for name in column_names if name.startswith("p_") and name != "p_cc"]
    return {
        "classes": [
            {"column": column, "name": class_names.get(column, column[2:])}
            for column in columns
            if column not in type_names
        ],
        "types": [{"column": column, "name": type_names[column]} for column in columns if column in type_names],
    }


def _describe_night(night: Night, max_airmass: float) -> dict[str, Any] | None:
    """Sample the zenith and the Moon's altitude while the Sun is down, or return None if it is never dark."""
    if not night.has_darkness:
        return None
    is_shown = night.compute_altitudes_deg(night.sun) < 0
    return {
        "mjd": night.mjd[is_shown].round(5).tolist(),
        "zenith": night.zenith[is_shown].round(5).tolist(),
        "moonAltitude": night.compute_altitudes_deg(night.moon)[is_shown].round(2).tolist(),
        "duskMjd": night.dusk_mjd,
        "dawnMjd": night.dawn_mjd,
        "maxAirmass": max_airmass,
    }


def _build_extra_columns(results: ResultBatch) -> pl.DataFrame:
    """Collect the values that the page shows and that have no fixed output column, under the keys of rows.js."""
    table = results.table.select(~cs.nested() & ~cs.binary())
    adapter, names_by_alias = wrap_table(table), {normalize_column_name(name): name for name in table.columns}
    other_mag = read_numbers(adapter, names_by_alias.get("mag", names_by_alias.get("peakmag")))
    other_mag = np.where((other_mag > VALID_MAG_RANGE[0]) & (other_mag < VALID_MAG_RANGE[1]), other_mag, np.nan)
    extras: dict[str, Any] = {
        "position": format_positions(*read_positions(adapter)),
        "first_mjd": read_first_mjd(adapter),
        "mag": fill_nan(read_latest_detection(adapter)[1], other_mag).round(2),
    }
    if date_column := next((names_by_alias[alias] for alias in _DATE_ALIASES if alias in names_by_alias), None):
        extras["date"] = as_dates(table[date_column])
    elif "lc_first_detection_mjd" in table.columns:
        extras["date"] = as_dates(table["lc_first_detection_mjd"])
    if "type" in names_by_alias:
        extras["type"] = as_text(table[names_by_alias["type"]])
    if results.explanations is not None:
        extras["explanation"] = results.explanations
    if results.candidates is not None:
        extras |= results.candidates.struct.unnest().to_dict()
    return pl.DataFrame(extras, nan_to_null=True)


def _read_template(name: str) -> str:
    """Read a template, without the comment that would make a browser request a source map."""
    return re.sub(r"(?m)^/[/*]# sourceMappingURL.*$", "", (_TEMPLATE_DIRECTORY / name).read_text("utf-8"))
