"""Angles on the sphere. Positions are ICRS, in degrees."""

import numpy as np

from hostcast.numerics.arrays import Array

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
_GALACTIC_POLE_DEG = (192.85948, 27.12825)


def compute_offsets_arcsec(ra0: Array, dec0: Array, ra: Array, dec: Array) -> tuple[Array, Array]:
    """Compute offsets in the azimuthal equidistant projection.

    Parameters
    ----------
    ra0, dec0 : ndarray
        The origin of each offset.
    ra, dec : ndarray
        The position to project.

    Returns
    -------
    east_arcsec, north_arcsec : ndarray of float32
        Their hypotenuse is the great-circle distance.
    """
    # Differences are taken in double precision; single precision then holds them to a part in a million.
    delta_ra = ra - ra0
    delta_ra = np.radians(delta_ra - 360 * np.rint(delta_ra / 360)).astype(np.float32)
    delta_dec = np.radians(dec - dec0).astype(np.float32)
    versine = 2 * np.sin(delta_ra / 2) ** 2
    cos_dec, sin_dec0 = compute_cos_declination(dec), np.sin(np.radians(dec0).astype(np.float32))
    east = cos_dec * np.sin(delta_ra)
    north = np.sin(delta_dec) + sin_dec0 * cos_dec * versine
    sine = np.sqrt(east * east + north * north) + 1e-15
    cosine = np.cos(delta_dec) - compute_cos_declination(dec0) * cos_dec * versine
    scale = np.arctan2(sine, cosine) / sine * ARCSEC_PER_RADIAN
    return east * scale, north * scale


def compute_separation_arcsec(ra0: Array, dec0: Array, ra: Array, dec: Array) -> Array:
    """Compute great-circle distances.

    Parameters
    ----------
    ra0, dec0, ra, dec : ndarray
        The two positions of each pair.

    Returns
    -------
    ndarray of float32
    """
    return np.hypot(*compute_offsets_arcsec(ra0, dec0, ra, dec))


def compute_cos_declination(dec: Array) -> Array:
    """Compute cos(dec) with full relative precision, even near a pole.

    Parameters
    ----------
    dec : ndarray

    Returns
    -------
    ndarray of float32
    """
    return np.sin(np.radians(90 - np.abs(dec)).astype(np.float32))


def compute_sin_galactic_latitude(ra: Array, dec: Array) -> Array:
    """Compute sin(b), where b is the Galactic latitude.

    Parameters
    ----------
    ra, dec : ndarray

    Returns
    -------
    ndarray of float32
    """
    pole_ra, pole_dec = _GALACTIC_POLE_DEG
    ra_from_pole = np.radians((ra - pole_ra).astype(np.float32))
    declination = np.radians(dec.astype(np.float32))
    sin_pole, cos_pole = float(np.sin(np.radians(pole_dec))), float(np.cos(np.radians(pole_dec)))
    return np.sin(declination) * sin_pole + np.cos(declination) * cos_pole * np.cos(ra_from_pole)


def compute_elliptical_radii(
    east_arcsec: Array,
    north_arcsec: Array,
    radius_arcsec: Array,
    axis_ratio: Array,
    position_angle_deg: Array,
    blur_arcsec: float = 0.0,
) -> tuple[Array, Array]:
    """Convert offsets from the centers of galaxies to directional light radii (DLR).

    Parameters
    ----------
    east_arcsec, north_arcsec : ndarray
        The offset from each center.
    radius_arcsec, axis_ratio, position_angle_deg : ndarray
        The semi-major axis, minor / major, and the angle from north through east. A galaxy whose ratio or angle is
        NaN is taken as round.
    blur_arcsec : float
        Added in quadrature to both semi-axes.

    Returns
    -------
    offset_dlr : ndarray
    axis_product_arcsec2 : ndarray
        The product of the blurred semi-axes.
    """
    is_round = np.isnan(axis_ratio + position_angle_deg)
    angle = np.radians(np.where(is_round, 0, position_angle_deg))
    major_squared = radius_arcsec**2 + blur_arcsec**2
    minor_squared = (radius_arcsec * np.where(is_round, 1, axis_ratio)) ** 2 + blur_arcsec**2
    sine, cosine = np.sin(angle), np.cos(angle)
    major_offset = east_arcsec * sine + north_arcsec * cosine
    minor_offset = east_arcsec * cosine - north_arcsec * sine
    offset_dlr = np.sqrt(major_offset**2 / major_squared + minor_offset**2 / minor_squared)
    return offset_dlr, np.sqrt(major_squared * minor_squared)
