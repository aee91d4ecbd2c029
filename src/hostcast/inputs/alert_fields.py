"""Interpret the cross-match fields of ZTF's alerts, in a table that has them as columns."""

import numpy as np

from hostcast.galaxies.hosts import EXTINCTION, Hosts
from hostcast.galaxies.psf_photometry import from_psf_mags
from hostcast.io.column_parser import ColumnParser
from hostcast.numerics.arrays import Array
from hostcast.transients.counterparts import COUNTERPARTS

COUNTERPART_ARCSEC, MIN_PARALLAX_SIGMAS = 1.0, 5.0
#: Pan-STARRS' star-galaxy score is exactly this for a source that it could not classify.
UNCLASSIFIED_SCORE = 0.5
#: Within NEIGHBOR_ARCSEC, under 5% of galaxies as bright as NEIGHBOR_MAG are chance coincidences.
NEIGHBOR_ARCSEC, NEIGHBOR_MAG = 4.0, 22.0


def find_alert_counterparts(parser: ColumnParser) -> Array:
    """Derive ``Transients.counterpart_index`` from the columns of ``parser``. It is -1 without ZTF's fields."""
    if "ps1_star_score" not in parser.column_names:
        return np.full(parser.row_count, -1, np.int8)
    is_coincident = parser.parse_non_negative("ps1_offset_arcsec") < COUNTERPART_ARCSEC
    parallax_err = parser.parse_number("parallax_err")
    masks = {
        "parallax": (parallax_err > 0) & (parser.parse_number("parallax") >= MIN_PARALLAX_SIGMAS * parallax_err),
        "point_source": is_coincident & (parser.parse_number("ps1_star_score") > UNCLASSIFIED_SCORE),
        "gaia": parser.parse_non_negative("gaia_offset_arcsec") < COUNTERPART_ARCSEC,
    }
    return np.select(list(masks.values()), [COUNTERPARTS.index(name) for name in masks], -1)


def read_alert_neighbors(parser: ColumnParser, ebv: Array) -> Hosts | None:
    """Read the nearest Pan-STARRS source where it is a galaxy, and unlikely to be a chance coincidence.

    Parameters
    ----------
    parser : ColumnParser
    ebv : ndarray, shape (row_count,)
        The reddening to remove.

    Returns
    -------
    Hosts or None
        None without ZTF's fields.
    """
    if "ps1_r" not in parser.column_names:
        return None
    offset_arcsec = parser.parse_non_negative("ps1_offset_arcsec", NEIGHBOR_ARCSEC)
    is_galaxy = parser.parse_non_negative("ps1_star_score") < UNCLASSIFIED_SCORE
    is_galaxy &= (parser.parse_non_negative("ps1_r") < NEIGHBOR_MAG) & ~np.isnan(offset_arcsec)
    mags = parser.parse_photometry("ps1_")[0] - EXTINCTION * ebv
    return from_psf_mags(np.where(is_galaxy, mags, np.nan), np.where(is_galaxy, offset_arcsec, np.nan))
