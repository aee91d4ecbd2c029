"""One night at one site: twilight, the Moon, and the visibility of targets.

The ephemerides are ERFA's, which need no downloaded table. Taking UT1 as UTC costs under a second, and altitudes are
geometric, without refraction. Every time is an MJD in UTC, and every direction a unit vector in ICRS axes.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import erfa  # type: ignore[import-untyped]
import numpy as np

from hostcast.numerics.arrays import Array
from hostcast.sky.sites import Site

DARK_SUN_ALTITUDE_DEG = -12.0
_MJD_EPOCH = datetime(1858, 11, 17, tzinfo=UTC)
_TT_MINUS_UTC_DAYS = 69.2 / 86_400
_ROTATION_RADIANS_PER_DAY = 2 * np.pi * 1.002_737_811_9
#: The ephemerides are sampled every five minutes.
_SAMPLE_COUNT = 289


@dataclass(frozen=True, kw_only=True)
class Visibility:
    """How targets can be observed in the dark. Each attribute has the shape (row_count,).

    Attributes
    ----------
    min_airmass : ndarray
        The secant of the smallest zenith distance. Infinite if the target stays below the horizon.
    best_mjd : ndarray
        The time of ``min_airmass``.
    observable_hours : ndarray
        The time within the airmass limit.
    moon_separation_deg : ndarray
        Topocentric, at ``best_mjd``.
    """

    min_airmass: Array
    best_mjd: Array
    observable_hours: Array
    moon_separation_deg: Array


class Night:
    """The 24 hours from the local mean noon of a date.

    Parameters
    ----------
    site : Site
    local_date : datetime.date
        The date at the site's longitude on which the night starts.

    Attributes
    ----------
    site, local_date
    mjd : ndarray, shape (sample_count,)
    zenith, sun, moon : ndarray, shape (sample_count, 3)
        Topocentric directions at ``mjd``.
    midnight_mjd, end_mjd : float
        Local mean midnight, and the following noon.
    dusk_mjd, dawn_mjd : float
        The interval in which the Sun is below ``DARK_SUN_ALTITUDE_DEG``. Both are NaN if there is none.
    """

    def __init__(self, site: Site, local_date: date) -> None:
        self.site, self.local_date = site, local_date
        self.midnight_mjd = (local_date - _MJD_EPOCH.date()).days + 1 - site.longitude_deg / 360
        self.mjd = self.midnight_mjd + np.linspace(-0.5, 0.5, _SAMPLE_COUNT)
        self.end_mjd = self.midnight_mjd + 0.5
        tt_mjd = self.mjd + _TT_MINUS_UTC_DAYS
        longitude, latitude = np.radians([site.longitude_deg, site.latitude_deg])
        to_terrestrial = erfa.c2t00b(erfa.DJM0, tt_mjd, erfa.DJM0, self.mjd, 0, 0)
        observer_au = erfa.trxp(to_terrestrial, erfa.gd2gc(1, longitude, latitude, site.height_m)) / erfa.DAU
        heliocentric, barycentric = erfa.epv00(erfa.DJM0, tt_mjd)
        self.zenith = erfa.trxp(to_terrestrial, erfa.s2c(longitude, latitude))
        self._velocity_over_c = barycentric["v"][_SAMPLE_COUNT // 2] / erfa.DC
        self._to_terrestrial_at_midnight = to_terrestrial[_SAMPLE_COUNT // 2]
        self.sun = self._apply_aberration(_normalize_vectors(-heliocentric["p"] - observer_au))
        self.moon = _normalize_vectors(erfa.moon98(erfa.DJM0, tt_mjd)["p"] - observer_au)
        self.dusk_mjd, self.dawn_mjd = self._find_dark_interval()

    @classmethod
    def find_next(cls, site: Site, now: datetime) -> Night:
        """Find the night at ``site`` that is in progress at the aware time ``now``, or else the next one."""
        night = cls(site, (now.astimezone(UTC) + timedelta(site.longitude_deg / 360 - 0.5)).date())
        is_over = (now - _MJD_EPOCH) / timedelta(1) > np.fmax(night.dawn_mjd, night.midnight_mjd)
        return cls(site, night.local_date + timedelta(1)) if is_over else night

    @property
    def has_darkness(self) -> bool:
        """Whether the Sun gets below ``DARK_SUN_ALTITUDE_DEG``."""
        return not np.isnan(self.dusk_mjd)

    @property
    def moon_illumination(self) -> float:
        """The illuminated fraction of the Moon's disc at midnight."""
        return float(1 - self.sun[_SAMPLE_COUNT // 2] @ self.moon[_SAMPLE_COUNT // 2]) / 2

    def __str__(self) -> str:
        heading = f"Night of {self.local_date} at {self.site.name}"
        if not self.has_darkness:
            return f"{heading}: the Sun never gets {-DARK_SUN_ALTITUDE_DEG:g}° below the horizon."
        dusk, dawn = (time.replace("T", " ")[:16] for time in format_times(np.array([self.dusk_mjd, self.dawn_mjd])))
        return f"{heading}: dark from {dusk} to {dawn} UTC, with the Moon {self.moon_illumination:.0%} illuminated."

    def compute_altitudes_deg(self, directions: Array) -> Array:
        """Compute the altitude at each of ``mjd`` of ``directions``, such as ``sun`` or ``moon``."""
        return np.degrees(np.arcsin(np.vecdot(self.zenith, directions)))

    def compute_visibility(self, ra: Array, dec: Array, max_airmass: float) -> Visibility:
        """Solve for the visibility of targets in closed form, from their hour angles at dusk and dawn.

        Parameters
        ----------
        ra, dec : ndarray, shape (row_count,)
            ICRS, in degrees.
        max_airmass : float
            The limit of ``observable_hours``.

        Returns
        -------
        Visibility
            NaN where the position is NaN, or the night has no darkness.
        """
        with np.errstate(invalid="ignore", divide="ignore"):
            directions = self._apply_aberration(erfa.s2c(np.radians(ra), np.radians(dec)))
            longitude, declination = erfa.c2s(directions @ self._to_terrestrial_at_midnight.T)
            latitude = np.radians(self.site.latitude_deg)
            # cos(zenith distance) = offset + amplitude * cos(hour angle)
            offset, amplitude = np.sin(latitude) * np.sin(declination), np.cos(latitude) * np.cos(declination)
            dusk_rotation = _ROTATION_RADIANS_PER_DAY * (self.dusk_mjd - self.midnight_mjd)
            dusk_angle = (np.radians(self.site.longitude_deg) - longitude + dusk_rotation) % (2 * np.pi)
            dawn_angle = dusk_angle + _ROTATION_RADIANS_PER_DAY * (self.dawn_mjd - self.dusk_mjd)
            best_endpoint = np.where(np.cos(dusk_angle) > np.cos(dawn_angle), dusk_angle, dawn_angle)
            best_angle = np.where(dawn_angle >= 2 * np.pi, 2 * np.pi, best_endpoint)
            best_mjd = self.dusk_mjd + (best_angle - dusk_angle) / _ROTATION_RADIANS_PER_DAY
            half_width = np.arccos(np.clip((1 / max_airmass - offset) / amplitude, -1, 1))
            observable_angle = sum(
                np.maximum(
                    np.minimum(dawn_angle, transit + half_width) - np.maximum(dusk_angle, transit - half_width), 0
                )
                for transit in (0, 2 * np.pi, 4 * np.pi)
            )
            moon = np.column_stack([np.interp(best_mjd, self.mjd, component) for component in self.moon.T])
            return Visibility(
                min_airmass=1 / np.maximum(offset + amplitude * np.cos(best_angle), 0),
                best_mjd=best_mjd,
                observable_hours=24 * np.asarray(observable_angle) / _ROTATION_RADIANS_PER_DAY,
                moon_separation_deg=np.degrees(np.arccos(np.clip(np.vecdot(directions, moon), -1, 1))),
            )

    def _apply_aberration(self, directions: Array) -> Array:
        return _normalize_vectors(directions + self._velocity_over_c)

    def _find_dark_interval(self) -> tuple[float, float]:
        """Interpolate the twilights on either side of the Sun's lowest altitude, or take the ends of ``mjd``."""
        excess_deg = self.compute_altitudes_deg(self.sun) - DARK_SUN_ALTITUDE_DEG
        lowest_index = int(excess_deg.argmin())
        if excess_deg[lowest_index] >= 0:
            return np.nan, np.nan
        index = np.flatnonzero(np.diff(excess_deg < 0))
        crossing_mjd = self.mjd[index] - excess_deg[index] * np.diff(self.mjd)[index] / np.diff(excess_deg)[index]
        return (
            float(crossing_mjd[index < lowest_index].max(initial=self.mjd[0])),
            float(crossing_mjd[index >= lowest_index].min(initial=self.mjd[-1])),
        )


def format_times(mjd: Array) -> Array:
    """Format each finite ``mjd`` as ISO text in UTC, rounded to the minute, such as 2027-01-05T08:30:00."""
    minutes = np.rint(mjd * 1440).astype("timedelta64[m]")
    return np.datetime_as_string(np.datetime64(_MJD_EPOCH.date()) + minutes, "s")


def _normalize_vectors(vectors: Array) -> Array:
    return vectors / np.linalg.vector_norm(vectors, axis=-1, keepdims=True)
