"""Geometry, distances and dust, against Astropy and brute force."""

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.cosmology import Planck18
from hypothesis import given
from hypothesis import strategies as st

from hostcast.sky.cosmology import compute_distance_modulus, compute_volume_per_ln_redshift
from hostcast.sky.dust import lookup_ebv
from hostcast.sky.geometry import compute_elliptical_radii, compute_offsets_arcsec, compute_sin_galactic_latitude
from hostcast.sky.healpix import is_in_sorted
from hostcast.sky.zone_index import ZoneIndex

right_ascensions = st.one_of(st.floats(0, 360), st.sampled_from([0.0, 360.0]))
declinations = st.one_of(st.floats(-90, 90), st.sampled_from([-90.0, 89.999]))


def make_scattered_positions(ra, dec, point_count, scale_arcsec, rng):
    bearings, separations = (
        rng.uniform(0, 360, point_count) * units.deg,
        rng.exponential(scale_arcsec, point_count) * units.arcsec,
    )
    return SkyCoord(ra, dec, unit="deg").directional_offset_by(bearings, separations)


def test_distances_match_astropy():
    redshift = np.geomspace(1e-4, 10, 50)
    assert compute_distance_modulus(redshift) == pytest.approx(Planck18.distmod(redshift).value, abs=0.003)
    volume = Planck18.differential_comoving_volume(redshift).value * redshift
    assert compute_volume_per_ln_redshift(redshift) == pytest.approx(volume, rel=0.005)


@given(right_ascensions, st.floats(-89.9, 89.9), st.sampled_from([1.0, 100.0, 1e4]))
def test_offsets_match_astropy(ra, dec, scale_arcsec):
    center, points = (
        SkyCoord(ra, dec, unit="deg"),
        make_scattered_positions(ra, dec, 20, scale_arcsec, np.random.default_rng(0)),
    )
    east, north = compute_offsets_arcsec(np.full(20, ra), np.full(20, dec), points.ra.deg, points.dec.deg)
    expected = center.separation(points).arcsec * np.exp(1j * center.position_angle(points).rad)
    assert north + 1j * east == pytest.approx(expected, abs=1e-4 * scale_arcsec)
    latitude = compute_sin_galactic_latitude(points.ra.deg, points.dec.deg)
    assert latitude == pytest.approx(np.sin(points.galactic.b.rad), abs=1e-4)


@given(right_ascensions, declinations, st.sampled_from([10.0, 300.0, 5000.0]), st.integers(0, 99))
def test_zone_index_matches_brute_force(ra, dec, scale_arcsec, seed):
    rng = np.random.default_rng(seed)
    discs, points = (
        make_scattered_positions(ra, dec, 60, scale_arcsec, rng),
        make_scattered_positions(ra, dec, 40, scale_arcsec, rng),
    )
    radius_arcsec = scale_arcsec * rng.lognormal(-1, 1.2, 60)
    pairs = ZoneIndex(discs.ra.deg, discs.dec.deg, radius_arcsec).find_pairs(points.ra.deg, points.dec.deg)
    is_inside = points[:, None].separation(discs).arcsec <= radius_arcsec
    assert sorted(zip(pairs.point_index, pairs.disc_index, strict=True)) == sorted(
        zip(*np.nonzero(is_inside), strict=True)
    )


@given(st.lists(st.integers(0, 12)), st.sets(st.integers(0, 12)))
def test_is_in_sorted_matches_set_membership(cells, members):
    actual = is_in_sorted(np.array(cells, np.int64), np.array(sorted(members), np.int64))
    assert actual.tolist() == [cell in members for cell in cells]


def test_position_angle_is_measured_from_north_through_east():
    east, north = np.array([3.0, -3.0]), np.array([3.0, 3.0])
    radii, _ = compute_elliptical_radii(east, north, np.full(2, 18**0.5), np.full(2, 0.25), np.full(2, 45.0))
    assert radii == pytest.approx([1, 4])


def test_ebv_is_low_at_galactic_pole_and_high_at_center():
    pole, center, unknown = lookup_ebv(np.array([192.86, 266.4, np.nan]), np.array([27.13, -28.94, np.nan]))
    assert 0.005 < pole < 0.03
    assert center > 5
    assert unknown == 0
