"""Twilight, airmass and the Moon, against Astropy."""

from datetime import UTC, date, datetime

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, SkyCoord, get_body
from astropy.time import Time
from astropy.utils import iers

from hostcast import HostcastError
from hostcast.sky.night import Night
from hostcast.sky.sites import parse_site

MAX_AIRMASS = 2.5
CASES = [
    ("paranal", date(2024, 6, 14)),
    ("keck", date(2023, 12, 31)),
    ("-16.8,179.99,10", date(2024, 2, 20)),
    ("-16.8,-179.99,10", date(2024, 2, 20)),
    ("54.3,10.0,0", date(2024, 6, 20)),  # an hour of darkness
    ("-80.37,77.35,4093", date(2024, 6, 20)),
    ("-90,0,2835", date(2024, 6, 20)),  # dark all day
    ("78.2,15.6,0", date(2024, 6, 20)),  # polar summer
    ("-80.37,77.35,4093", date(2023, 12, 20)),
]


@pytest.fixture(autouse=True)
def disable_iers_download():
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        yield


def create_frame(site, mjd):
    location = EarthLocation.from_geodetic(site.longitude_deg, site.latitude_deg, site.height_m)
    return AltAz(obstime=Time(mjd, format="mjd"), location=location)


def locate_body(name, frame):
    return get_body(name, frame.obstime, frame.location).transform_to(frame)


@pytest.mark.parametrize(("site_text", "local_date"), CASES)
def test_night_agrees_with_astropy(site_text, local_date):
    night = Night(site := parse_site(site_text), local_date)
    noon_mjd = Time(f"{local_date} 12:00").mjd - site.longitude_deg / 360
    mjd = noon_mjd + np.linspace(0, 1, 145)
    sun_altitude = locate_body("sun", create_frame(site, mjd)).alt.deg
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, 60), np.degrees(np.arcsin(rng.uniform(-1, 1, 60)))
    visibility = night.compute_visibility(ra, dec, MAX_AIRMASS)
    assert night.compute_altitudes_deg(night.sun)[::2] == pytest.approx(sun_altitude, abs=0.01)
    if sun_altitude.min() > -12:
        assert not night.has_darkness
        assert np.isnan(visibility.min_airmass).all()
        return

    fine_mjd = np.linspace(mjd[0], mjd[-1], 14_401)
    dark_mjd = fine_mjd[np.interp(fine_mjd, mjd, sun_altitude) < -12]
    twilight_error_minutes = 1440 * np.abs([night.dusk_mjd - dark_mjd[0], night.dawn_mjd - dark_mjd[-1]]).max()
    targets = SkyCoord(ra * units.deg, dec * units.deg)
    grid_mjd = np.linspace(night.dusk_mjd, night.dawn_mjd, 150)
    sin_altitude = np.sin(targets[:, None].transform_to(create_frame(site, grid_mjd)).alt.rad)
    is_up = sin_altitude.max(axis=1) > 0.2
    airmass_error = np.abs(visibility.min_airmass - 1 / sin_altitude.max(axis=1))[is_up].max()
    best_frame = create_frame(site, visibility.best_mjd)
    at_best_time = targets.transform_to(best_frame)
    moon_error_deg = np.abs(
        visibility.moon_separation_deg - at_best_time.separation(locate_body("moon", best_frame)).deg
    ).max()
    assert is_up.sum() > 10
    assert airmass_error < 0.01
    assert twilight_error_minutes < 2
    assert moon_error_deg < 0.05
    assert visibility.min_airmass[is_up] == pytest.approx(at_best_time.secz.value[is_up], abs=0.01)
    assert (visibility.min_airmass[sin_altitude.max(axis=1) < -0.01] == np.inf).all()
    expected_hours = 24 * np.trapezoid((sin_altitude > 1 / MAX_AIRMASS).astype(float), grid_mjd)
    assert visibility.observable_hours == pytest.approx(expected_hours, abs=24 * (grid_mjd[1] - grid_mjd[0]))


def test_a_date_names_nights_a_day_apart_across_the_date_line():
    west, east = (Night(parse_site((0, longitude, 0)), date(2027, 1, 5)) for longitude in (179.999, -179.999))
    assert east.dusk_mjd - west.dusk_mjd == pytest.approx(1, abs=1e-3)
    assert parse_site("19.8,204.5,4160").longitude_deg == pytest.approx(-155.5)


@pytest.mark.parametrize(("utc_hour", "expected_day"), [(2, 7), (15, 7), (17, 8), (23, 8)])
def test_the_next_night_is_the_one_in_progress_until_dawn(utc_hour, expected_day):
    night = Night.find_next(parse_site("Mauna Kea"), datetime(2027, 1, 8, utc_hour, tzinfo=UTC))
    assert night.local_date == date(2027, 1, expected_day)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kek", "unknown site 'kek'.*keck"),
        ("19,-155", "unknown site"),
        ("-155,19,4160", "out of range"),
        ("nan,0,0", "out of range"),
    ],
)
def test_invalid_sites_are_refused(text, message):
    with pytest.raises(HostcastError, match=message):
        parse_site(text)
