"""Extract fluxes and upper limits from tables of magnitudes or fluxes, with any survey's column names."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.inputs.bands import find_band_letter, get_vega_offset_mag, get_wavelength_nm
from hostcast.inputs.forced_photometry import find_outlying_exposures, measure_reference_flux
from hostcast.inputs.photometry_layout import PhotometryLayout, resolve_photometry
from hostcast.inputs.times import JD_OF_MJD_0, as_dates, as_mjd, parse_mjd
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides, find_time_offset
from hostcast.io.value_parsing import as_text, parse_booleans, parse_numbers
from hostcast.lightcurves.points import LIMIT_SIGMAS, MIN_SNR, ZERO_POINT, Points, convert_to_flux
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX, VALID_MAG_RANGE

__all__ = [
    "DEFAULT_MAG_ERR",
    "JD_OF_MJD_0",
    "LIMIT_WORD",
    "as_dates",
    "as_mjd",
    "format_dropped_counts",
    "parse_mjd",
    "read_nested",
    "read_photometry",
    "read_points",
    "tabulate_points",
]

DEFAULT_MAG_ERR = 0.1
#: A larger magnitude error, such as 9.99 or 99, marks an upper limit.
_MAX_MAG_ERR = 3.0
#: The range of fluxes and errors at ZERO_POINT that is accepted: magnitudes from about -2 to 40.
_MIN_FLUX_ERR, _MAX_FLUX = 1e-5, 1e12
_FLUX_SENTINELS = (-999, -9999, -99_999)
#: The cells that mark an upper limit.
LIMIT_WORD = r"(?i)^\s*([<>]|(ul|upper|(upper[ _-]?)?lim(it)?|non[ _-]?det\w*)\s*$)"
_JSON_START = r'^\s*(\{\s*"|\[\s*([{"\]]|(-?[\d.eE+-]+|null)\s*[,\]]))'
_logger = logging.getLogger(__name__)


def read_photometry(
    table: pl.DataFrame, dropped_point_counts: Counter[str], overrides: ColumnOverrides = NO_OVERRIDES
) -> Points:
    """Extract the points from a table that has one row per observation, or one column per band.

    Parameters
    ----------
    table : polars.DataFrame
        Observations, including upper limits.
    dropped_point_counts : Counter of str
        Incremented, by cause, for each point that is dropped.
    overrides : frozendict
        The columns that the user chose, by role.

    Returns
    -------
    Points
        With the row index in ``table`` as ``transient_index``.

    Raises
    ------
    HostcastError
        If a required column is missing or ambiguous, or the magnitude column contains fluxes.
    """
    return read_points(table, resolve_photometry(tuple(table.columns), overrides), dropped_point_counts)


def read_points(table: pl.DataFrame, layout: PhotometryLayout, dropped_point_counts: Counter[str]) -> Points:
    """Extract points as ``read_photometry`` does, from a ``table`` whose ``layout`` is already resolved."""
    layout.check_columns(table.columns)
    if layout.wide_columns:
        return _read_wide_table(table, layout, dropped_point_counts)
    parser = _PhotometryParser(table, layout)
    flux, flux_err = parser.parse_fluxes()
    mjd = parse_mjd(table[layout.columns["mjd"]], find_time_offset(layout.columns["mjd"]))
    wavelength_nm = parser.parse_wavelengths_nm()
    is_kept = np.ones(len(table), bool)
    for cause, is_valid in {
        "flagged as bad": ~parser.find_bad_rows(),
        "with no usable value": (np.abs(flux) < _MAX_FLUX) & (flux_err > _MIN_FLUX_ERR) & (flux_err < _MAX_FLUX),
        "with a time that is no MJD, JD or YYYY-MM-DD date": np.isfinite(mjd),
    }.items():
        dropped_point_counts.update(+Counter({cause: int((is_kept & ~is_valid).sum())}))
        is_kept &= is_valid
    if (is_unknown := is_kept & ~((wavelength_nm > 100) & (wavelength_nm < 3000))).any():
        for band, point_count in parser.bands.filter(is_unknown).value_counts().iter_rows():
            dropped_point_counts[f"in the unknown band {band!r}"] += point_count
    rows = np.flatnonzero(is_kept & ~is_unknown)
    points = Points(
        transient_index=rows,
        mjd=mjd[rows],
        wavelength_nm=wavelength_nm[rows].astype(np.float32),
        flux=flux[rows].astype(np.float32),
        flux_err=flux_err[rows].astype(np.float32),
    )
    return _correct_forced_photometry(points, parser, dropped_point_counts) if len(points) else points


def _correct_forced_photometry(points: Points, parser: _PhotometryParser, dropped_point_counts: Counter[str]) -> Points:
    """Apply the corrections that the table's format declares."""
    rows = points.transient_index
    if parser.has_role("reference_id"):
        flux = measure_reference_flux(points, parser.get_text("name")[rows], parser.get_text("reference_id")[rows])
        if flux.any():
            _logger.warning("Restored the light that the reference image holds to %d points.", (flux > 0).sum())
            points = points.replace(flux=points.flux + flux)
    if parser.layout.table_format.has_repeated_exposures:
        is_outlier = find_outlying_exposures(points, parser.get_text("name")[rows])
        dropped_point_counts.update(+Counter({"outlying among the exposures of a visit": int(is_outlier.sum())}))
        return points.filter_by(~is_outlier)
    return points


def _read_wide_table(table: pl.DataFrame, layout: PhotometryLayout, dropped_point_counts: Counter[str]) -> Points:
    """Read each band's column as a long table. A blank cell is no observation, and ``z`` may be a redshift."""
    parts = [Points.create_empty()]
    for band, name in layout.wide_columns.items():
        if band.endswith("_err") or (band == "z" and not (parse_numbers(table[name])[0] > 10).any()):
            continue
        columns: dict[str, str] = {
            role: column for role, column in layout.columns.items() if role in ("name", "mjd", "mag_system")
        }
        columns |= {f"mag{end}": column for end in ("", "_err") if (column := layout.wide_columns.get(band + end))}
        band_layout = replace(
            layout, columns=frozendict(columns), constants=layout.constants | {"band": band}, wide_columns=frozendict()
        )
        rows = as_text(table[name]).str.contains(r"\d").arg_true().to_numpy().astype(np.intp)
        points = read_points(table[rows], band_layout, dropped_point_counts)
        parts.append(points.replace(transient_index=rows[points.transient_index]))
    return Points.concatenate(parts)


@dataclass(frozen=True)
class _PhotometryParser:
    """Reads each row of ``table`` as a flux, a magnitude or an upper limit, in that order of preference."""

    table: pl.DataFrame
    layout: PhotometryLayout

    def has_role(self, role: str) -> bool:
        return role in self.layout.columns or role in self.layout.constants

    def get_text(self, role: str) -> pl.Series:
        """Get a column or constant as text, which is empty if the table has neither."""
        if role in self.layout.columns:
            return as_text(self.table[self.layout.columns[role]]).fill_null("")
        return pl.repeat(self.layout.constants.get(role, ""), len(self.table), eager=True)

    @cached_property
    def bands(self) -> pl.Series:
        return self.get_text("band")

    @cached_property
    def _letter_by_band(self) -> dict[str, str | None]:
        declared = self.layout.table_format.bands
        return {band: find_band_letter(declared.get(band, band)) for band in self.bands.unique()}

    def parse_wavelengths_nm(self) -> Array:
        """Read each row's wavelength, from its band where none is given. It is NaN for an unknown band."""
        wavelengths = {band: get_wavelength_nm(letter) for band, letter in self._letter_by_band.items()}
        band_nm = self.bands.replace_strict(wavelengths, return_dtype=pl.Float64).cast(pl.Float64).to_numpy()
        return fill_nan(self._parse_column("wavelength_nm"), band_nm) if self.has_role("wavelength_nm") else band_nm

    def find_bad_rows(self) -> Array:
        """Mark the rows that have an error code, or are flagged as bad."""
        is_bad = self._test_flag("is_bad", True) | self._match_text("status", r"(?i)^\s*bad(quality)?\s*$")
        if self.has_role("error_code"):
            codes, unreadable_rows = parse_numbers(self.table[self.layout.columns["error_code"]])
            is_bad |= np.abs(codes) > 0
            is_bad[unreadable_rows] = True
        return is_bad

    def parse_fluxes(self) -> tuple[Array, Array]:
        """Parse every row's AB flux and error at ``ZERO_POINT``. They are NaN in a row that cannot be used."""
        is_limit = self._test_flag("is_limit", True) | self._test_flag("detected", False)
        is_limit |= self._match_text("is_limit", LIMIT_WORD) | self._match_text("status", f"{LIMIT_WORD}|^[ul]$")
        flux = flux_err = np.full(len(self.table), np.nan)
        if self.has_role("flux"):
            flux, flux_err = self._parse_flux_columns(is_limit)
        if self.has_role("mag") and (is_missing := np.isnan(flux + flux_err)).any():
            flux, flux_err = np.where(is_missing, self._parse_mag_columns(is_limit), [flux, flux_err])
        if self.has_role("limit_mag"):
            is_missing, limit_flux = np.isnan(flux + flux_err), _convert_valid_mags(self._parse_column("limit_mag"))
            flux, flux_err = np.where(is_missing, 0, flux), np.where(is_missing, limit_flux / LIMIT_SIGMAS, flux_err)
        if (is_vega := self._match_text("mag_system", "(?i)vega|bd17|landolt")).any():
            offsets = {band: get_vega_offset_mag(letter) for band, letter in self._letter_by_band.items()}
            scale = 10 ** (-0.4 * is_vega * self.bands.replace_strict(offsets, return_dtype=pl.Float64).to_numpy())
            return flux * scale, flux_err * scale
        return flux, flux_err

    def _parse_column(self, role: str) -> Array:
        if role in self.layout.constants:
            return np.full(len(self.table), float(self.layout.constants[role]))
        return parse_numbers(self.table[self.layout.columns[role]])[0]

    def _match_text(self, role: str, pattern: str) -> Array:
        if not self.has_role(role):
            return np.zeros(len(self.table), bool)
        return self.get_text(role).str.contains(pattern).to_numpy()

    def _test_flag(self, role: str, value: bool) -> Array:
        if role not in self.layout.columns:
            return np.zeros(len(self.table), bool)
        flags = parse_booleans(pl.lit(self.table[self.layout.columns[role]]))
        return pl.select(flags.eq_missing(value)).to_series().to_numpy()

    def _find_unstated_errors(self, errors: Array, role: str) -> Array:
        """Mark the errors of 0 in curves that have no positive error, where 0 means unknown and not a limit."""
        if not (is_zero := errors == 0).any():
            return is_zero
        has_error = pl.lit(pl.Series(errors > 0)).any().over(self.get_text("name"))
        is_unstated = is_zero & ~self.table.select(has_error).to_series().to_numpy()
        if is_unstated.any():
            _logger.warning(
                "%s is 0 throughout a light curve: assumed %g mag.", self.layout.columns[role], DEFAULT_MAG_ERR
            )
        return is_unstated

    def _parse_flux_columns(self, is_limit: Array) -> tuple[Array, Array]:
        """Parse fluxes of any sign. A flagged flux that looks like a detection is the limit itself."""
        zero_point = self._parse_column("zp") if self.has_role("zp") else self.layout.zero_point
        if zero_point is None or not self.has_role("flux_err"):
            remedy = "zp=NAME, or zp=25 for one value" if self.has_role("flux_err") else "flux_err=NAME"
            raise HostcastError(
                f"the flux column {self.layout.columns['flux']} needs flux_err and zp, the AB magnitude of a flux of "
                f"1: give --light-curve-column {remedy}"
            )
        scale = convert_to_flux(np.where(np.abs(zero_point) < 60, zero_point, np.nan))
        flux, flux_err = self._parse_column("flux"), self._parse_column("flux_err")
        if self.layout.table_format.has_blank_flux_limits:
            flux, is_limit = fill_nan(flux, 5 * flux_err), is_limit | np.isnan(flux)
        flux = np.where(np.isin(flux, _FLUX_SENTINELS), np.nan, flux)
        if not self.has_role("mag") and (is_unstated := self._find_unstated_errors(flux_err, "flux_err")).any():
            flux_err = np.where(is_unstated, np.abs(flux) * DEFAULT_MAG_ERR / MAG_PER_LN_FLUX, flux_err)
        flux_err = np.where(flux_err > 0, flux_err, np.nan)
        if is_limit.any():
            is_limit = is_limit & (flux > 0) & ~(flux < MIN_SNR * flux_err)
            flux, flux_err = np.where(is_limit, 0, flux), np.where(is_limit, flux / LIMIT_SIGMAS, flux_err)
        return flux * scale, flux_err * scale

    def _parse_mag_columns(self, is_limit: Array) -> tuple[Array, Array]:
        """Parse magnitudes. Most surveys write an upper limit as a magnitude with no error, and papers as >19.5."""
        name = self.layout.columns["mag"]
        mag, text_rows = parse_numbers(self.table[name])
        if len(text_rows):
            limits = as_text(self.table[name][text_rows]).str.extract(r"^\s*[<>≥≤]\s*(.+)")
            mag[text_rows] = parse_numbers(limits)[0]
            is_limit = is_limit | np.isin(np.arange(len(mag)), text_rows)
        if (mag > 40).any() and np.mean((mag > 40) & ~np.isin(mag // 1, (99, 100, 999, 9999))) > 0.2:
            raise HostcastError(f"{name} seems to hold fluxes: give --light-curve-column flux={name}, flux_err and zp")
        flux, mag_err = _convert_valid_mags(mag), np.full(len(mag), DEFAULT_MAG_ERR)
        if self.has_role("mag_err"):
            stated_err = self._parse_column("mag_err")
            mag_err = np.where(self._find_unstated_errors(stated_err, "mag_err"), mag_err, stated_err)
        is_limit = is_limit | ~((mag_err > 0) & (mag_err < _MAX_MAG_ERR))
        is_negative = self._test_flag("is_positive", False) | self._test_flag("is_negative", True)
        sign = np.where(is_limit, 0, np.where(is_negative | self._match_text("status", "(?i)^negative"), -1, 1))
        return flux * sign, flux * np.where(is_limit, 1 / LIMIT_SIGMAS, mag_err / MAG_PER_LN_FLUX)


def _convert_valid_mags(mag: Array) -> Array:
    return convert_to_flux(np.where((mag > VALID_MAG_RANGE[0]) & (mag < VALID_MAG_RANGE[1]), mag, np.nan))


def tabulate_points(points: Points) -> pl.DataFrame:
    """Convert points to a table that ``read_photometry`` accepts.

    Parameters
    ----------
    points : Points

    Returns
    -------
    polars.DataFrame
        One row per point, with ``transient_index`` in the column ``row``. ``mag`` is null for a non-detection.
    """
    is_detection = points.snr >= MIN_SNR
    return pl.DataFrame(
        {
            "row": points.transient_index.astype(np.uint32),
            "mjd": points.mjd,
            "wavelength_nm": points.wavelength_nm,
            "mag": np.where(is_detection, points.mag, np.nan),
            "mag_err": np.where(is_detection, points.mag_err, np.nan),
            "flux": points.flux,
            "flux_err": points.flux_err,
        },
        nan_to_null=True,
    ).with_columns(zp=pl.lit(ZERO_POINT, pl.Float32))


def format_dropped_counts(dropped_point_counts: Counter[str]) -> str:
    """Format the four most common causes of dropped points.

    Parameters
    ----------
    dropped_point_counts : Counter of str
        The number of points, by cause.

    Returns
    -------
    str
        Counts and causes, separated by semicolons.
    """
    return "; ".join(f"{point_count:,} {cause}" for cause, point_count in dropped_point_counts.most_common(4))


def read_nested(
    columns: dict[str, pl.Series], dropped_point_counts: Counter[str], overrides: ColumnOverrides = NO_OVERRIDES
) -> Points:
    """Extract the points from columns that hold one light curve per row.

    Parameters
    ----------
    columns : dict of str to polars.Series
        List columns, one column of lists of structs or of structs of lists, or the JSON text of these.
    dropped_point_counts, overrides
        As for ``read_photometry``.

    Returns
    -------
    Points
        With the row index as ``transient_index``. Empty if no column is nested.
    """
    table = pl.DataFrame({name: _decode_json(series) for name, series in columns.items()})
    if table.dtypes == [pl.Struct]:
        table = table.unnest(table.columns)
    list_columns = [name for name, dtype in table.schema.items() if dtype in (pl.List, pl.Array)]
    # A lone list of scalars, such as the surveys that have photometry, is no light curve.
    if not list_columns or (table.width == 1 and getattr(table.dtypes[0], "inner", None) != pl.Struct):
        return Points.create_empty()
    table = table.with_columns(pl.col(name).arr.to_list() for name in list_columns if table.schema[name] == pl.Array)
    lengths = [pl.col(name).list.len().fill_null(0) for name in list_columns]
    min_length, max_length = table.select(min=pl.min_horizontal(lengths), max=pl.max_horizontal(lengths)).to_numpy().T
    dropped_point_counts["in rows whose lists differ in length"] += int(max_length[min_length != max_length].sum())
    is_usable = (min_length == max_length) & (max_length > 0)
    if not is_usable.any():
        return Points.create_empty()
    points = read_photometry(
        table.filter(is_usable).explode(list_columns).unnest(pl.selectors.struct()), dropped_point_counts, overrides
    )
    row_index = np.repeat(np.flatnonzero(is_usable), max_length[is_usable])
    return points.replace(transient_index=row_index[points.transient_index])


def _decode_json(series: pl.Series) -> pl.Series:
    """Decode ``series`` if it contains JSON arrays or objects, and otherwise return it unchanged."""
    is_json = series.dtype == pl.String and any(
        map(re.compile(_JSON_START).match, series.drop_nulls().head(100).to_list())
    )
    return series.replace("", None).str.json_decode(infer_schema_length=None) if is_json else series
