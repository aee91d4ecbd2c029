"""Validate a user's rows once, and convert them to the one form that the pipeline reads."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hostcast.galaxies.hosts import EXTINCTION, Hosts
from hostcast.galaxies.morphology import MORPHOLOGIES, parse_morphology
from hostcast.galaxies.psf_photometry import from_psf_mags
from hostcast.inputs.alert_fields import find_alert_counterparts, read_alert_neighbors
from hostcast.inputs.layout import Layout, find_light_curve_columns, resolve_layout
from hostcast.inputs.times import parse_mjd
from hostcast.io.column_parser import ColumnParser, is_on_sky
from hostcast.io.value_parsing import Column, as_polars, as_text, parse_booleans
from hostcast.lightcurves.events import Curves, clean_light_curves
from hostcast.lightcurves.points import Points
from hostcast.numerics.arrays import Array, ColumnBatch, fill_nan
from hostcast.sky.dust import EXTINCTION_PER_EBV, lookup_ebv
from hostcast.sky.geometry import compute_separation_arcsec, compute_sin_galactic_latitude
from hostcast.surveys.definitions import NAME_PATTERNS
from hostcast.surveys.depths import DEPTH_RANGE, SURVEY_DEPTHS, lookup_survey_depth
from hostcast.surveys.priors import is_rounded_depth
from hostcast.transients.counterparts import COUNTERPARTS

__all__ = ["Layout", "SkyPositions", "Transients", "find_light_curve_columns", "read_transients", "resolve_layout"]

#: Angles and depths from these values up are sentinels for a missing value.
_SENTINEL_ARCSEC, _SENTINEL_DEPTH = 1e5, 90
#: A larger concentration or color gradient is a sentinel.
_MAX_STRUCTURE_MAG = 9.0
#: The TNS types that do not rule out a supernova.
_POSSIBLE_SUPERNOVA_TYPE = re.compile(r"(?i)(sl)?sn|other|na\b|unknown|ca-rich|-$")


@dataclass(frozen=True, kw_only=True)
class SkyPositions(ColumnBatch):
    """The input positions, each of shape (row_count,) and NaN where missing.

    Attributes
    ----------
    ra, dec, host_ra, host_dec : ndarray
        ICRS, in degrees. They may be out of range in an invalid row.
    offset_arcsec : ndarray
        Computed from the two positions if both are given, and otherwise as given.
    """

    ra: Array
    dec: Array
    host_ra: Array
    host_dec: Array
    offset_arcsec: Array


@dataclass(frozen=True, kw_only=True)
class Transients:
    """A validated batch. Arrays have shape (row_count,), NaN marks a missing value, and magnitudes are dereddened.

    Attributes
    ----------
    positions : SkyPositions
    hosts : Hosts
        The host photometry and the redshifts that the rows give.
    discovery_mag : ndarray
        NaN in a row that has a light curve.
    depth : ndarray
        The peak r magnitude at which the row's survey is half complete.
    ebv : ndarray
        Milky Way reddening E(B-V), in magnitudes.
    removed_ebv : ndarray
        ``ebv``, or 0 if the input was already dereddened.
    sin_latitude : ndarray
        Sine of the Galactic latitude.
    has_position, has_host_position : ndarray of bool
    row_errors : dict
        Maps the index of each invalid row to its first error.
    vetoes : dict
        Maps the index of each row that is not a supernova to the reason.
    neighbors : Hosts or None
        The alert's nearest galaxy, which substitutes for a host that a shallow catalogue lacks.
    curves : Curves or None
    counterpart_index : ndarray of int
        An index into ``COUNTERPARTS``, or -1.
    is_alert : ndarray of bool
        Whether the row is a raw alert, which has an ``alert_id``, and not a vetted transient.
    host_names : polars.Series of str, or None
        The names of the given hosts.
    names : polars.Series or ndarray or None
        The name column, as given.
    """

    positions: SkyPositions
    hosts: Hosts
    discovery_mag: Array
    depth: Array
    ebv: Array
    removed_ebv: Array
    sin_latitude: Array
    has_position: Array
    has_host_position: Array
    row_errors: dict[int, str]
    vetoes: dict[int, str]
    neighbors: Hosts | None
    curves: Curves | None
    counterpart_index: Array
    is_alert: Array
    host_names: pl.Series | None
    names: Column | None = None

    @cached_property
    def depth_from_name(self) -> Array:
        """The depth of the survey whose form each name has, or NaN.

        It is only a guess, and is never part of ``depth``: a list of ZTF names may be BTS, or deeper than ZTF's alerts.
        """
        if self.names is None:
            return np.full(len(self.depth), np.nan)
        names = pl.lit(as_text(self.names))
        depths = (pl.when(names.str.contains(form)).then(SURVEY_DEPTHS[key]) for key, form in NAME_PATTERNS.items())
        return pl.select(pl.coalesce(depths)).to_series().to_numpy()


def read_transients(
    get_column: Callable[[str], Column],
    layout: Layout,
    row_count: int,
    *,
    dereddened: bool,
    points: Points | None = None,
    row_errors: pl.Series | None = None,
) -> Transients:
    """Parse and validate a batch of rows.

    Parameters
    ----------
    get_column : callable
        Returns the batch's column of a given name.
    layout : Layout
        From ``resolve_layout``.
    row_count : int
        The length of the batch.
    dereddened : bool
        Whether the magnitudes are already corrected for Milky Way dust.
    points : Points, optional
        Light-curve points, whose ``transient_index`` indexes the batch.
    row_errors : polars.Series of str, optional
        ``RowBatch.row_errors``. They take precedence over parse errors.

    Returns
    -------
    Transients
        One for each row. An invalid row raises nothing, and is recorded in ``Transients.row_errors``.
    """
    parser = ColumnParser(get_column, layout.column_names, row_count)
    if row_errors is not None:
        parser.row_errors = _collect_nonblank_cells(row_errors)
    positions = _read_positions(parser, layout)
    has_position = is_on_sky(positions.ra, positions.dec)
    has_host_position = is_on_sky(positions.host_ra, positions.host_dec)
    ra = np.where(has_position, positions.ra, np.where(has_host_position, positions.host_ra, np.nan))
    dec = fill_nan(positions.dec, positions.host_dec).clip(-90, 90)
    ebv = lookup_ebv(ra, dec)
    removed_ebv = ebv * (not dereddened)
    hosts = _read_hosts(parser, layout, positions, has_host_position, removed_ebv)
    discovery_mag = parser.parse_magnitudes(["discovery_mag"])[0] - EXTINCTION_PER_EBV["r"] * removed_ebv
    curves = None
    if points is not None:
        history_start_mjd = None
        if column_name := layout.column_names.get("first_detection_mjd"):
            history_start_mjd = parse_mjd(as_polars(get_column(column_name)))
            history_start_mjd = np.where(history_start_mjd > 0, history_start_mjd, np.nan)
        curves = clean_light_curves(points.remove_extinction(removed_ebv), row_count, history_start_mjd)
        # A light curve includes the discovery point, which must not count twice.
        discovery_mag = np.where(curves.point_count > 0, np.nan, discovery_mag)
    if not has_position.all() and not layout.column_names.keys().isdisjoint(("ra", "coordinates")):
        is_empty = ~(has_position | has_host_position | hosts.is_known())
        is_empty &= np.isnan(np.fmax(hosts.redshift, discovery_mag))
        _reject_empty_rows(parser, layout, is_empty & (curves.point_count == 0) if curves else is_empty, has_position)
    alert_ids = _read_text(parser, "alert_id")
    return Transients(
        positions=positions,
        hosts=hosts,
        discovery_mag=discovery_mag,
        depth=_read_depths(parser, layout.table_format.survey),
        ebv=ebv,
        removed_ebv=removed_ebv,
        sin_latitude=compute_sin_galactic_latitude(ra, dec),
        has_position=has_position,
        has_host_position=has_host_position,
        row_errors=parser.row_errors,
        vetoes=_read_vetoes(parser),
        neighbors=_read_neighbors(parser, removed_ebv),
        curves=curves,
        counterpart_index=_read_counterparts(parser),
        is_alert=np.zeros(row_count, bool) if alert_ids is None else (alert_ids.fill_null("") != "").to_numpy(),
        host_names=_read_text(parser, "host_name"),
        names=get_column(layout.column_names["name"]) if "name" in layout.column_names else None,
    )


def _read_text(parser: ColumnParser, role: str) -> pl.Series | None:
    return as_text(parser.get_column(parser.column_names[role])) if role in parser.column_names else None


def _read_counterparts(parser: ColumnParser) -> Array:
    """Encode ``counterpart``. Other words are ignored, since a user's column of that name may hold identifiers."""
    if (words := _read_text(parser, "counterpart")) is None:
        return find_alert_counterparts(parser)
    index_by_word = {word: index for index, word in enumerate(COUNTERPARTS)}
    return words.str.strip_chars().str.to_lowercase().replace_strict(index_by_word, default=-1).to_numpy()


def _read_hosts(
    parser: ColumnParser, layout: Layout, positions: SkyPositions, has_host_position: Array, ebv: Array
) -> Hosts:
    """Read the host columns and the redshift, and correct the magnitudes for the reddening ``ebv``."""
    mags, mag_errs = parser.parse_photometry("host_")
    parser.reject_fluxes(mags, "host_")
    limit_mag = parser.parse_magnitudes(["host_limit_mag"])[0] - EXTINCTION_PER_EBV["r"] * ebv
    radius_arcsec = parser.parse_radius("host_radius_arcsec", _SENTINEL_ARCSEC)
    redshift, redshift_err = parser.parse_redshift()
    hosts = Hosts(
        mags=mags - EXTINCTION * ebv,
        mag_errs=mag_errs,
        radius_arcsec=radius_arcsec.astype(np.float32),
        offset_arcsec=positions.offset_arcsec.astype(np.float32),
        limit_mag=limit_mag,
        redshift=redshift,
        redshift_err=redshift_err,
        **_read_host_structure(parser, layout),
    )
    if "host_limit_mag" in parser.column_names:
        limit_mag[hosts.is_measured() | has_host_position] = np.nan
    return hosts


def _read_host_structure(parser: ColumnParser, layout: Layout) -> dict[str, Array]:
    """Read the optional fields of ``Hosts`` that the table has."""
    fields = {}
    for name in ("concentration", "color_gradient"):
        if f"host_{name}" in parser.column_names:
            values = parser.parse_number(f"host_{name}")
            fields[name] = np.where(np.abs(values) < _MAX_STRUCTURE_MAG, values, np.nan).astype(np.float32)
    if column_name := parser.column_names.get("host_morphology"):
        codes, unknown_rows = parse_morphology(as_text(parser.get_column(column_name)))
        parser.reject_rows(unknown_rows, "host_morphology", f"is not {', '.join(MORPHOLOGIES)} or a Hubble type")
        fields["morphology"] = np.where(_is_found_host(parser, layout), np.nan, codes)
    return fields


def _is_found_host(parser: ColumnParser, layout: Layout) -> Array | bool:
    """Test whether each row's host is an earlier run's estimate and not an input, so that association runs again."""
    return layout.is_output and _match_text(parser.get_column("host_status"), "found")


def _read_neighbors(parser: ColumnParser, ebv: Array) -> Hosts | None:
    if "neighbor_offset_arcsec" not in parser.column_names:
        return read_alert_neighbors(parser, ebv)
    return from_psf_mags(
        parser.parse_photometry("neighbor_")[0] - EXTINCTION * ebv, parser.parse_non_negative("neighbor_offset_arcsec")
    )


def _read_positions(parser: ColumnParser, layout: Layout) -> SkyPositions:
    ra, dec = parser.parse_position("ra", "dec")
    host_ra, host_dec = parser.parse_position("host_ra", "host_dec", sentinels=True)
    offset_arcsec = parser.parse_non_negative("offset_arcsec", _SENTINEL_ARCSEC)
    if layout.is_output:
        is_estimate = _is_found_host(parser, layout)
        host_ra, host_dec, offset_arcsec = np.where(is_estimate, np.nan, [host_ra, host_dec, offset_arcsec])
    if "host_ra" in layout.column_names:
        rows = np.flatnonzero(is_on_sky(ra, dec) & is_on_sky(host_ra, host_dec))
        offset_arcsec = offset_arcsec.copy()
        offset_arcsec[rows] = compute_separation_arcsec(host_ra[rows], host_dec[rows], ra[rows], dec[rows])
    return SkyPositions(ra=ra, dec=dec, host_ra=host_ra, host_dec=host_dec, offset_arcsec=offset_arcsec)


def _reject_empty_rows(parser: ColumnParser, layout: Layout, is_empty: Array, has_position: Array) -> None:
    """Reject rows without evidence. An output no longer has its unparsable text, so its errors are carried over."""
    if not layout.is_output:
        parser.row_errors = (
            dict.fromkeys(np.flatnonzero(is_empty).tolist(), "no position, host or redshift") | parser.row_errors
        )
    elif layout.has_status:
        rows = np.flatnonzero(_match_text(parser.get_column("status"), "invalid_input") & ~has_position)
        messages = as_text(parser.get_column("message")[rows]).fill_null("")
        parser.row_errors.update(zip(rows.tolist(), messages, strict=True))


def _collect_nonblank_cells(column: Column) -> dict[int, str]:
    """Map the index of each row that is not blank to its stripped text."""
    texts = as_text(column).str.strip_chars().fill_null("")
    rows = (texts != "").arg_true()
    return dict(zip(rows, texts[rows], strict=True))


def _read_vetoes(parser: ColumnParser) -> dict[int, str]:
    """Find the rows that TNS lists as another kind of object, or whose ``not_supernova`` is neither blank nor false."""
    prefixes, types, reasons = (
        _collect_nonblank_cells(parser.get_column(parser.column_names[role])) if role in parser.column_names else {}
        for role in ("tns_prefix", "tns_type", "not_supernova")
    )
    tns_types = {row: prefix for row, prefix in prefixes.items() if prefix == "FRB"}
    tns_types |= {row: name for row, name in types.items() if not _POSSIBLE_SUPERNOVA_TYPE.match(name)}
    if reasons:
        booleans = pl.select(parse_booleans(pl.lit(pl.Series(list(reasons.values()))))).to_series()
        reasons = {
            row: text for (row, text), value in zip(reasons.items(), booleans, strict=True) if value is not False
        }
    return {row: f"TNS lists it as {name}" for row, name in tns_types.items()} | reasons


def _match_text(column: Column, text: str) -> Array:
    return as_text(column).eq_missing(text).to_numpy()


def _read_depths(parser: ColumnParser, format_survey: str | None) -> Array:
    """Read each row's depth from ``depth_used``, ``depth``, ``survey`` or the format, in that order of precedence."""
    depth = parser.parse_non_negative("depth", _SENTINEL_DEPTH)
    if "depth" in parser.column_names:
        is_out_of_range = (depth < DEPTH_RANGE[0]) | (depth > DEPTH_RANGE[1])
        parser.reject_rows(
            np.flatnonzero(is_out_of_range),
            "depth",
            f"is not a peak r magnitude from {DEPTH_RANGE[0]} to {DEPTH_RANGE[1]}",
        )
        depth = np.where(is_out_of_range, np.nan, depth)
    if "survey" in parser.column_names:
        surveys = as_text(parser.get_column(parser.column_names["survey"])).fill_null("")
        depths = {name: lookup_survey_depth(name) or np.nan for name in surveys.unique()}
        depth = fill_nan(depth, surveys.replace_strict(depths, return_dtype=pl.Float64).cast(pl.Float64).to_numpy())
    if format_survey:
        depth = fill_nan(depth, SURVEY_DEPTHS[format_survey])
    if "depth_used" in parser.column_names:
        used = parser.parse_non_negative("depth_used", DEPTH_RANGE[1] + 1)
        depth = np.where(is_rounded_depth(used), used, depth)  # another value is a mean over a list's depths
    return depth
