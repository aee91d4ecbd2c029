"""Parse and validate the columns of a batch of rows, recording an error for each invalid row."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.galaxies.hosts import BANDS, OPTICAL_BANDS
from hostcast.io.column_aliases import is_in_hours, normalize_column_name
from hostcast.io.column_roles import REDSHIFT_ROLES
from hostcast.io.value_parsing import Column, as_text, parse_angles, parse_numbers, split_coordinates
from hostcast.numerics.arrays import Array, create_nan_array, fill_nan
from hostcast.sky.cosmology import PECULIAR_REDSHIFT, SPEED_OF_LIGHT_KM_S
from hostcast.sky.magnitudes import VALID_MAG_RANGE

#: A Pan-STARRS Kron magnitude less the total magnitude, and its Kron radius over the half-light radius:
#: the medians over the hosts that FLEET also measured.
KRON_LOSS_MAG, KRON_RADII_PER_HALF_LIGHT = 0.12, 3.5
_MAX_REDSHIFT = 10.0
#: A redshift with a larger error is replaced by a more precise one.
_MAX_SPECTROSCOPIC_ERR = 0.01
#: The error of a photometric redshift that states none, per unit of 1 + z.
_DEFAULT_PHOTOZ_ERR = 0.04
#: Catalogs encode a missing value as 99, 999, 9999 or the like, or as a number that is not positive.
_MIN_SENTINEL, _SENTINELS = 90.0, (99, 100, 999, 1000, 9999, 99_999, 999_999)
#: No host in the training and test sets is brighter than _BRIGHTEST_HOST_MAG in every band, or fades by more than
#: _MAX_FADING_MAG from blue to red.
_BRIGHTEST_HOST_MAG, _MAX_FADING_MAG = 6.5, 2.5


def _is_sentinel(values: Array) -> Array:
    return np.isin(np.floor(values), _SENTINELS) | (values > 1e19)


class ColumnParser:
    """A parser for the columns of one batch of rows.

    Methods take roles, which are standard column names such as ``ra``. A role that has no column parses as NaN.

    Parameters
    ----------
    get_column : callable
        Returns the column that has a given name in the table.
    column_names : mapping of str to str
        The table's column name for each role.
    row_count : int
        The number of rows in the batch.
    max_mag : float
        A magnitude beyond ``VALID_MAG_RANGE`` is a non-detection up to this value, and an error above it.

    Attributes
    ----------
    row_errors : dict of int to str
        The first error of each invalid row, by row index.
    """

    def __init__(
        self, get_column: Callable[[str], Column], column_names: Mapping[str, str], row_count: int, max_mag: float = 0
    ) -> None:
        self._max_mag = max_mag
        self.get_column, self.column_names, self.row_count = get_column, column_names, row_count
        self.row_errors: dict[int, str] = {}
        self._nan_column = np.full(row_count, np.nan)

    def reject_rows(self, rows: Array, role: str, reason: str) -> None:
        """Record an error for each of ``rows`` that has none yet.

        Parameters
        ----------
        rows : ndarray of int
            Row indices.
        role : str
            The column whose name and value start the message.
        reason : str
            The rest of the message, such as "is not a number".
        """
        if len(rows):
            column_name = self.column_names[role]
            for row, text in zip(rows.tolist(), as_text(self.get_column(column_name)[rows]), strict=True):
                cell = column_name if text is None else f"{column_name} {text!r}"
                self.row_errors.setdefault(row, f"{cell} {reason}")

    def parse_number(self, role: str) -> Array:
        """Parse a numeric column, and reject the rows that are not numbers.

        Parameters
        ----------
        role : str
            The column to parse.

        Returns
        -------
        ndarray of float64, shape (row_count,)
            NaN where missing or invalid. Must not be modified.
        """
        if role not in self.column_names:
            return self._nan_column
        values, failed_rows = parse_numbers(self.get_column(self.column_names[role]))
        self.reject_rows(failed_rows, role, "is not a number")
        return values

    def parse_non_negative(self, role: str, upper_bound: float = np.inf) -> Array:
        """Parse a numeric column in which values outside [0, ``upper_bound``) mean missing.

        Parameters
        ----------
        role : str
            The column to parse.
        upper_bound : float
            The exclusive upper bound of valid values.

        Returns
        -------
        ndarray of float64, shape (row_count,)
            NaN where missing or invalid.
        """
        values = self.parse_number(role)
        if role in self.column_names:
            values = np.where((values >= 0) & (values < upper_bound), values, np.nan)
        return values

    def parse_position(self, ra_role: str, dec_role: str, *, sentinels: bool = False) -> tuple[Array, Array]:
        """Parse a pair of coordinate columns, and reject incomplete or out-of-range positions.

        Parameters
        ----------
        ra_role, dec_role : str
            The columns of right ascension and declination.
        sentinels : bool
            Whether ``ra <= -9`` or ``dec <= -99`` means a missing position.

        Returns
        -------
        ra, dec : ndarray of float64, shape (row_count,)
            Degrees. Out-of-range values are returned unchanged.

        Raises
        ------
        HostcastError
            If the table has only one of the two columns.
        """
        if (ra_role in self.column_names) != (dec_role in self.column_names):
            present, missing = (ra_role, dec_role) if ra_role in self.column_names else (dec_role, ra_role)
            raise HostcastError(
                f"there is a column {self.column_names[present]} but none for {missing}: rename one, or give "
                f"--column {missing}=NAME"
            )
        if ra_role not in self.column_names:
            if ra_role == "ra" and "coordinates" in self.column_names:
                return self._parse_coordinates()
            return self._nan_column, self._nan_column
        ra, failed_rows = parse_angles(
            self._get_angle_column(ra_role), hours=True, decimal_hours=is_in_hours(self.column_names[ra_role])
        )
        self.reject_rows(failed_rows, ra_role, "is neither degrees nor hh:mm:ss")
        dec, failed_rows = parse_angles(self._get_angle_column(dec_role), hours=False)
        self.reject_rows(failed_rows, dec_role, "is neither degrees nor dd:mm:ss")
        ra, dec = (
            np.degrees(angle) if self.column_names[role].lower().rstrip(")]").endswith("rad") else angle
            for role, angle in ((ra_role, ra), (dec_role, dec))
        )
        if "equinox" in self.column_names:
            is_other = ~as_text(self.get_column(self.column_names["equinox"])).str.contains(r"(?i)2000|icrs|^\W*$")
            self.reject_rows(is_other.arg_true().to_numpy(), "equinox", "is not J2000: precess the position")
        if sentinels:
            is_sentinel = (ra <= -9) | (dec <= -99)
            ra, dec = np.where(is_sentinel, np.nan, ra), np.where(is_sentinel, np.nan, dec)
        if not is_on_sky(ra, dec).all():
            self.reject_rows(np.flatnonzero((ra < 0) | (ra > 360)), ra_role, "is outside 0 to 360 degrees")
            self.reject_rows(np.flatnonzero(np.abs(dec) > 90), dec_role, "is outside -90 to 90 degrees")
            self.reject_rows(np.flatnonzero(np.isnan(ra) & ~np.isnan(dec)), ra_role, "is missing")
            self.reject_rows(np.flatnonzero(np.isnan(dec) & ~np.isnan(ra)), dec_role, "is missing")
        return ra, dec

    def _get_angle_column(self, role: str) -> Column:
        """Get a coordinate, joined into sexagesimal text if its parts have separate columns."""
        if f"{role}_minutes" not in self.column_names:
            return self.get_column(self.column_names[role])
        sign, integer_part, minutes, seconds = (
            pl.lit(as_text(self.get_column(self.column_names[part]))).str.strip_chars().str.strip_suffix(".0")
            if part in self.column_names
            else pl.lit(None, pl.String)
            for part in (f"{role}_sign", role, f"{role}_minutes", f"{role}_seconds")
        )
        angle = pl.concat_str(sign.fill_null(""), integer_part, pl.lit(":"), minutes, (":" + seconds).fill_null(""))
        return pl.select(angle).to_series()

    def _parse_coordinates(self) -> tuple[Array, Array]:
        """Parse one column that holds both coordinates."""
        parts = split_coordinates(as_text(self.get_column(self.column_names["coordinates"])))
        parser = ColumnParser(parts.get_column, {"ra": "ra", "dec": "dec"}, self.row_count)
        position = parser.parse_position("ra", "dec")
        self.reject_rows(np.array(list(parser.row_errors), int), "coordinates", "is not a position")
        return position

    def parse_redshift(self) -> tuple[Array, Array]:
        """Choose each row's redshift: the first precise one in ``REDSHIFT_ROLES``, or else the most precise.

        Returns
        -------
        redshift, redshift_err : ndarray of float32, shape (row_count,)
            NaN where missing. The error is at least ``PECULIAR_REDSHIFT``. A value above 10 that is not a sentinel
            rejects its row.
        """
        pairs = [self._parse_redshift_pair(role) for role in REDSHIFT_ROLES if role in self.column_names]
        if not pairs:
            return create_nan_array(self.row_count), create_nan_array(self.row_count)
        best = pairs[0]
        for pair in pairs[1:]:
            best = np.where(np.isnan(best[0]) | (best[1] > np.maximum(pair[1], _MAX_SPECTROSCOPIC_ERR)), pair, best)
        return best[0].astype(np.float32), best[1].astype(np.float32)

    def _parse_redshift_pair(self, role: str) -> Array:
        """Parse one of ``REDSHIFT_ROLES`` and its error, to shape (2, row_count)."""
        redshift, inline_err = self._parse_measurement(role)
        if role == "cz":
            redshift = np.where(np.isin(redshift, (9999, 99_999, 999_999)), np.nan, redshift) / SPEED_OF_LIGHT_KM_S
            redshift_err = fill_nan(self.parse_non_negative("cz_err"), inline_err) / SPEED_OF_LIGHT_KM_S
        else:
            redshift_err = fill_nan(self.parse_non_negative(f"{role}_err", _MIN_SENTINEL), inline_err)
        is_missing = ~((redshift > 0) & (redshift <= _MAX_REDSHIFT))
        if is_missing.any():
            is_z = normalize_column_name(self.column_names[role]) == "z"
            reason = f"is not a redshift; name a {'magnitude host_z' if is_z else 'velocity in km/s cz'}"
            self.reject_rows(np.flatnonzero((redshift > _MAX_REDSHIFT) & ~_is_sentinel(redshift)), role, reason)
        if "redshift_phot" in self.column_names or "redshift_type" in self.column_names:
            redshift_err = self._fill_photometric_errors(role, redshift, redshift_err)
        return np.where(is_missing, np.nan, [np.maximum(redshift, 1e-5), np.fmax(redshift_err, PECULIAR_REDSHIFT)])

    def _parse_measurement(self, role: str) -> tuple[Array, Array]:
        """Parse a numeric column whose cells may include their errors, as ``0.05 ± 0.01`` does."""
        column = self.get_column(self.column_names[role])
        values, failed_rows = parse_numbers(column, is_large=role == "cz")
        if not len(failed_rows):
            return values, self._nan_column
        parts = as_text(column[failed_rows]).str.extract_groups(r"^(.+?)(?:±|\+/?-|\\pm)(.+)$").struct.unnest()
        errors = np.full(self.row_count, np.nan)
        values[failed_rows], errors[failed_rows] = (parse_numbers(part, is_large=role == "cz")[0] for part in parts)
        self.reject_rows(failed_rows[np.isnan(values + errors)[failed_rows]], role, "is not a number")
        return values, errors

    def _fill_photometric_errors(self, role: str, redshift: Array, redshift_err: Array) -> Array:
        """Give an error to each value that has none, and is labeled photometric or repeats ``redshift_phot``."""
        is_photometric = np.zeros(self.row_count, bool)
        if "redshift_phot" in self.column_names and role != "redshift_spec":
            is_photometric = redshift == self._parse_measurement("redshift_phot")[0]
        stated_err = np.where(is_photometric, self.parse_non_negative("redshift_phot_err", _MIN_SENTINEL), np.nan)
        if "redshift_type" in self.column_names and role in ("redshift", "host_redshift"):
            kinds = as_text(self.get_column(self.column_names["redshift_type"]))
            is_photometric |= kinds.str.contains(r"(?i)phot|^\s*(p|pz|ph)\s*$").fill_null(False).to_numpy()
        photometric_err = np.where(stated_err > 0, stated_err, _DEFAULT_PHOTOZ_ERR * (1 + redshift))
        return np.where(is_photometric & ~(redshift_err > 0), photometric_err, redshift_err)

    def is_kron(self, role: str) -> bool:
        """Test whether the column of ``role`` is named as a Pan-STARRS Kron magnitude or radius."""
        return "kron" in self.column_names.get(role, "").lower()

    def parse_radius(self, role: str, upper_bound: float) -> Array:
        """Parse a half-light radius as ``parse_non_negative`` does, converting a Kron radius."""
        radius_arcsec = self.parse_non_negative(role, upper_bound)
        return radius_arcsec / KRON_RADII_PER_HALF_LIGHT if self.is_kron(role) else radius_arcsec

    def parse_magnitudes(self, roles: list[str]) -> Array:
        """Parse magnitudes, and reject positive values outside ``VALID_MAG_RANGE`` that are not sentinels.

        Parameters
        ----------
        roles : list of str
            The columns to parse.

        Returns
        -------
        ndarray of float32, shape (len(roles), row_count)
            NaN where missing or invalid.
        """
        if self.column_names.keys().isdisjoint(roles):
            return create_nan_array(len(roles), self.row_count)
        mags = np.array([self.parse_number(role) for role in roles])
        is_valid = (mags >= VALID_MAG_RANGE[0]) & (mags <= VALID_MAG_RANGE[1])
        if (is_invalid := ~is_valid & (mags > 0) & ((mags > self._max_mag) | (mags < VALID_MAG_RANGE[0]))).any():
            is_invalid[is_invalid] = ~_is_sentinel(mags[is_invalid])
            for role, rows in zip(roles, is_invalid, strict=True):
                reason = "is not an AB magnitude"
                if normalize_column_name(self.column_names.get(role, "")) in ("z", "hostz"):
                    reason += "; if it is a redshift, name the column redshift or host_redshift"
                self.reject_rows(np.flatnonzero(rows), role, reason)
        return np.where(is_valid, mags, np.nan).astype(np.float32)

    def parse_photometry(self, prefix: str) -> tuple[Array, Array]:
        """Parse the magnitudes and errors of the optical bands, converting Kron magnitudes to totals.

        Parameters
        ----------
        prefix : str
            The prefix of the roles, such as ``host_`` for ``host_g`` and ``host_g_err``.

        Returns
        -------
        mags, errs : ndarray of float32, shape (len(BANDS), row_count)
            NaN where missing, and in the bands that are not in ``OPTICAL_BANDS``.
        """
        mags, errs = create_nan_array(len(BANDS), self.row_count), create_nan_array(len(BANDS), self.row_count)
        roles = [f"{prefix}{band}" for band in OPTICAL_BANDS]
        mags[: len(roles)] = self.parse_magnitudes(roles)
        for index, role in enumerate(roles):
            if self.is_kron(role):
                mags[index] -= KRON_LOSS_MAG
        if not self.column_names.keys().isdisjoint(f"{role}_err" for role in roles):
            values = np.array([self.parse_number(f"{role}_err") for role in roles])
            errs[: len(roles)] = np.where((values >= 0) & (values < _MIN_SENTINEL), values, np.nan)
        return mags, errs

    def reject_fluxes(self, mags: Array, prefix: str) -> None:
        """Reject the rows whose magnitudes are probably fluxes.

        A single flux can be in the valid range of magnitudes. Fluxes are detected across bands: all values are too
        small, or they increase with each band.

        Parameters
        ----------
        mags : ndarray, shape (len(BANDS), row_count)
            The result of ``parse_photometry``.
        prefix : str
            The prefix of the roles, such as ``host_``.
        """
        min_mag, max_mag = np.fmin.reduce(mags), np.fmax.reduce(mags)
        rows = np.flatnonzero((max_mag < _BRIGHTEST_HOST_MAG) | (max_mag - min_mag > _MAX_FADING_MAG))
        if not len(rows):
            return
        values = mags[:, rows]
        steps = values[1:] - np.fmax.accumulate(values)[:-1]  # NaN for a missing band, and for the first that is not
        is_rising = ((steps > 0.5).sum(axis=0) >= 2) & ~(steps <= 0.5).any(axis=0)
        for row in rows[is_rising | (max_mag[rows] < _BRIGHTEST_HOST_MAG)].tolist():
            column_name = self.column_names[prefix + BANDS[np.isnan(mags[:, row]).argmin()]]
            self.row_errors.setdefault(row, f"{column_name} and the other bands look like fluxes: give AB magnitudes")


def is_on_sky(ra: Array, dec: Array) -> Array:
    """Test whether coordinates are in range.

    Parameters
    ----------
    ra, dec : ndarray
        Degrees.

    Returns
    -------
    ndarray of bool
        True where ``0 <= ra <= 360`` and ``-90 <= dec <= 90``. False for NaN.
    """
    return (ra >= 0) & (ra <= 360) & (np.abs(dec) <= 90)
