"""Convert a survey's or a user's table of galaxies to the galaxy schema."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.survey_formats import (
    GLADE_COLUMN_NAMES,
    REGALADE_BYTES,
    REGALADE_LINE_LENGTH,
    SurveyColumns,
    SurveyFormat,
    detect_survey_format,
)
from hostcast.errors import HostcastError
from hostcast.galaxies.hosts import EXTINCTION, OPTICAL_BANDS
from hostcast.galaxies.morphology import parse_morphology
from hostcast.io.column_aliases import find_columns, format_unused_columns, resolve_columns
from hostcast.io.column_parser import ColumnParser, is_on_sky
from hostcast.io.column_roles import GALAXIES
from hostcast.io.table_adapters import wrap_table
from hostcast.io.table_reader import open_table, wrap_read_errors
from hostcast.io.value_parsing import as_text, parse_booleans
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.sky.cosmology import PECULIAR_REDSHIFT
from hostcast.sky.dust import EXTINCTION_PER_EBV, lookup_ebv

_MAX_RADIUS_ARCSEC = 2e4
#: Catalogs convert a flux near 0 to a magnitude of up to this value.
_MAX_NON_DETECTION_MAG = 50.0
_logger = logging.getLogger(__name__)
_VALID_RANGES = frozendict(
    dict.fromkeys(EXTINCTION_PER_EBV, (-5, 35))
    | {
        "radius_arcsec": (1e-3, _MAX_RADIUS_ARCSEC),
        "axis_ratio": (1e-3, 1),
        "redshift": (0, 10),
    }
)


def iterate_galaxy_batches(
    source: Any, *, dereddened: bool, use_row_numbers: bool = True, max_row_count: int | None = None
) -> Iterator[tuple[SurveyFormat | None, pl.DataFrame]]:
    """Read a table of galaxies in batches, converted to the galaxy schema.

    Parameters
    ----------
    source : str or Path or table
        A table file, or a table in memory.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction.
    use_row_numbers : bool
        Whether a table with no id column gets row numbers as ids, instead of positions.
    max_row_count : int, optional
        A table with more rows raises an error, before it is read if its metadata has the row count.

    Yields
    ------
    survey : SurveyFormat or None
        The format of the table, if it is a known survey's.
    galaxies : polars.DataFrame
        The next batch.

    Raises
    ------
    HostcastError
        If ``source`` cannot be read or converted.
    """
    is_path = isinstance(source, str | Path)
    first_row = 0
    with wrap_read_errors(Path(source if is_path else "catalog")):
        tables = _iterate_file_batches(Path(source), max_row_count) if is_path else [wrap_table(source).to_polars()]
        for table in tables:
            _check_row_count(first_row + len(table), max_row_count)
            survey = detect_survey_format(table.columns)
            if (
                survey is None
                and not first_row
                and (unused := resolve_columns(tuple(table.columns), GALAXIES).unused_columns)
            ):
                _logger.warning("Catalogue columns not used: %s.", format_unused_columns(unused, GALAXIES))
            if use_row_numbers and survey is None and "id" not in find_columns(tuple(table.columns), galaxies=True):
                table = table.with_row_index("id", first_row + 1)
            yield survey, convert_galaxies(table, survey, dereddened=dereddened, first_row=first_row)
            first_row += len(table)
        if is_path and not first_row:
            raise HostcastError("the catalogue has no rows: give one that has galaxies")


def scan_headerless_catalog(path: Path) -> pl.LazyFrame | None:
    """Scan ``path`` if it is the text file of GLADE+ or REGALADE, which have no header, and otherwise return None."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        cells = (line := file.readline(2000).rstrip(b"\r\n")).split()
    if len(line) == REGALADE_LINE_LENGTH and re.match(rb".{32}[ \d]{3}\.\d{6} [ \d-]{3}\.\d{6} ", line):
        return pl.scan_lines(path, glob=False).select(
            pl.col("line").str.slice(first - 1, last - first + 1).str.strip_chars().alias(name)
            for name, (first, last) in REGALADE_BYTES.items()
        )
    if len(cells) == len(GLADE_COLUMN_NAMES) and cells[GLADE_COLUMN_NAMES.index("Type")] in (b"G", b"Q"):
        return pl.scan_csv(
            path, separator=" ", has_header=False, new_columns=GLADE_COLUMN_NAMES, infer_schema=False, glob=False
        )
    return None


def _check_row_count(row_count: int, max_row_count: int | None) -> None:
    if max_row_count is not None and row_count > max_row_count:
        raise HostcastError(f"the catalogue has over {max_row_count:,} rows: tile it with  hostcast catalog build")


def _iterate_file_batches(path: Path, max_row_count: int | None) -> Iterator[pl.DataFrame]:
    if (rows := scan_headerless_catalog(path)) is not None:
        yield from rows.collect_batches(chunk_size=100_000)
        return
    with open_table(path, galaxies=True) as table:
        if max_row_count is not None:
            _check_row_count(table.count_rows_beyond(max_row_count), max_row_count)
        first_row = 0
        for batch in table.iterate_row_batches():
            if batch.row_errors is not None and len(indices := batch.row_errors.is_not_null().arg_true()):
                raise HostcastError(
                    f"in row {first_row + indices[0] + 1} of the catalogue, {batch.row_errors[indices[0]]}"
                )
            first_row += len(batch)
            yield batch.table


def list_required_columns(names: list[str], survey: SurveyFormat | None) -> list[str]:
    """List the columns that ``convert_galaxies`` reads.

    Parameters
    ----------
    names : list of str
        The table's column names.
    survey : SurveyFormat or None
        The result of ``detect_survey_format``.

    Returns
    -------
    list of str
        A subset of ``names``.
    """
    if survey is None:
        return list(find_columns(tuple(names), galaxies=True).values())
    required = {
        name for column in survey.build_expressions(SurveyColumns(names)).values() for name in column.meta.root_names()
    }
    return [name for name in names if name in required]


def convert_galaxies(
    table: pl.DataFrame, survey: SurveyFormat | None, *, dereddened: bool, first_row: int = 0
) -> pl.DataFrame:
    """Convert a table to the galaxy schema.

    Parameters
    ----------
    table : polars.DataFrame
        Galaxies with their original column names.
    survey : SurveyFormat or None
        The result of ``detect_survey_format``.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction.
    first_row : int
        The index of the first row of ``table`` in its file, for error messages.

    Returns
    -------
    polars.DataFrame
        The rows that have a position. A missing id is replaced by the position.

    Raises
    ------
    HostcastError
        If the position columns are missing, or if ``survey`` is None and a value is invalid.
    """
    galaxies = (
        _convert_generic_table(table, first_row, dereddened)
        if survey is None
        else _convert_survey_table(table, survey, dereddened)
    )
    if galaxies["id"].has_nulls():
        position = pl.format("{} {}", pl.col("ra").round(6), pl.col("dec").round(6))
        galaxies = galaxies.with_columns(pl.col("id").fill_null(position))
    return galaxies


def _convert_survey_table(table: pl.DataFrame, survey: SurveyFormat, dereddened: bool) -> pl.DataFrame:
    """Convert a survey's table. Values outside ``_VALID_RANGES`` become null instead of raising an error."""
    expressions = {"keep": pl.lit(True), "ebv": pl.lit(None, pl.Float64), "is_star": pl.lit(False)}
    expressions |= survey.build_expressions(SurveyColumns(table.columns))
    if not expressions["ra"].meta.root_names() or not expressions["dec"].meta.root_names():
        raise HostcastError(
            f"the columns match the survey {survey.name}, but its position columns are missing: "
            "keep that survey's columns"
        )
    galaxies = (
        table.lazy()
        .select(**expressions)
        .filter("keep", pl.col("ra").is_between(0, 360), pl.col("dec").abs() <= 90)
        .collect()
    )
    ra, dec, ebv = (galaxies[name].to_numpy() for name in ("ra", "dec", "ebv"))
    applied_ebv = pl.lit(pl.Series(fill_nan(ebv, lookup_ebv(ra, dec)) * (not dereddened)))
    return (
        galaxies.drop("keep", "ebv")
        .with_columns(
            pl.col(band) - ratio * applied_ebv for band, ratio in EXTINCTION_PER_EBV.items() if band in expressions
        )
        .with_columns(
            *(
                pl.when(pl.col(name).is_between(*_VALID_RANGES[name])).then(name)
                for name in _VALID_RANGES
                if name in expressions
            ),
            pl.col("ra") % 360,
            pl.col("is_star").fill_null(False),
        )
        .with_columns((pl.selectors.float() - pl.selectors.by_name("ra", "dec")).cast(pl.Float32).fill_nan(None))
    )


def _convert_generic_table(table: pl.DataFrame, first_row: int, dereddened: bool) -> pl.DataFrame:
    """Convert a user's table. A row without a valid position is dropped with a warning. Other invalid values raise."""
    column_names = find_columns(tuple(table.columns), galaxies=True)
    if not {"ra", "dec"} <= column_names.keys():
        raise HostcastError(f"a catalogue needs the columns ra and dec, got {', '.join(table.columns[:8])}")
    parser = ColumnParser(table.get_column, column_names, len(table), _MAX_NON_DETECTION_MAG)
    ra, dec = parser.parse_position("ra", "dec", sentinels=True)
    has_position = is_on_sky(ra, dec)
    mags, errs = parser.parse_photometry("")
    ebv = lookup_ebv(np.where(has_position, ra, np.nan), dec) * (not dereddened)
    mags -= EXTINCTION * ebv
    # B is read only if the table has none of OPTICAL_BANDS.
    has_only_b = "B" in column_names and column_names.keys().isdisjoint(OPTICAL_BANDS)
    b_mag = parser.parse_magnitudes(["B"] if has_only_b else [""])[0] - EXTINCTION_PER_EBV["B"] * ebv
    numeric_columns = {
        **({"B": b_mag, "B_err": np.full(len(table), 0.3)} if has_only_b else {}),
        **{band: mag for band, mag in zip(OPTICAL_BANDS, mags, strict=False) if band in column_names},
        **{f"{band}_err": err for band, err in zip(OPTICAL_BANDS, errs, strict=False) if f"{band}_err" in column_names},
        **_parse_shapes_and_distances(parser),
    }
    row_errors = [(row, error) for row, error in parser.row_errors.items() if has_position[row]]
    if row_errors or (len(table) and not first_row and not has_position.any()):
        row, error = min(row_errors or parser.row_errors.items(), default=(0, "no row has a position"))
        raise HostcastError(f"in row {first_row + row + 1} of the catalogue, {error}")
    if dropped_count := int((~has_position).sum()):
        row = int(has_position.argmin())
        cause = parser.row_errors.get(row, "the position is missing")
        _logger.warning("Left out %d catalogue rows: in row %d, %s.", dropped_count, first_row + row + 1, cause)
    nulls = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    ids, star_flags = (
        as_text(table[column_names[role]]) if role in column_names else nulls for role in ("id", "is_star")
    )
    if "morphology" in column_names:
        numeric_columns["morphology"] = parse_morphology(as_text(table[column_names["morphology"]]))[0]
    galaxies = pl.DataFrame(
        {
            "id": ids,
            "ra": np.where(ra == 360, 0, ra),
            "dec": dec,
            **{name: values.astype(np.float32) for name, values in numeric_columns.items()},
            "is_star": star_flags,
        },
        nan_to_null=True,
    )
    return galaxies.with_columns(is_star=parse_booleans(pl.col("is_star")).fill_null(False)).filter(has_position)


def _parse_shapes_and_distances(parser: ColumnParser) -> dict[str, Array]:
    redshift, redshift_err = parser.parse_redshift()
    # A small negative redshift is valid for a very nearby galaxy, although ``parse_redshift`` treats it as missing.
    signed_redshift = fill_nan(parser.parse_number("redshift"), parser.parse_number("redshift_spec"))
    is_blueshifted = (signed_redshift < 0) & (signed_redshift > -3 * PECULIAR_REDSHIFT)
    axis_ratio = _mask_non_positive(parser.parse_non_negative("axis_ratio", 90))
    angle_deg = parser.parse_number("position_angle_deg")
    return {
        "radius_arcsec": _mask_non_positive(parser.parse_radius("radius_arcsec", _MAX_RADIUS_ARCSEC)),
        "axis_ratio": np.fmin(axis_ratio, 1 / axis_ratio),
        "position_angle_deg": np.where(np.abs(angle_deg) <= 360, angle_deg, np.nan),
        "redshift": np.where(is_blueshifted, PECULIAR_REDSHIFT / 10, redshift),
        "redshift_err": np.where(is_blueshifted, PECULIAR_REDSHIFT, redshift_err),
        "distance_mpc": _mask_non_positive(parser.parse_non_negative("distance_mpc")),
    }


def _mask_non_positive(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)
