"""A galaxy's concentration and color gradient, from its point-source (PSF) and Kron magnitudes in Pan-STARRS."""

from collections.abc import Mapping

import polars as pl

#: PSF − Kron of a typical supernova host is the slope times log10 of its Kron radius over that of a point source.
_MAG_PER_RADIUS_DEX, _POINT_SOURCE_RADIUS_ARCSEC = 2.85, 2.0


def build_structure_columns(
    psf_mags: Mapping[str, pl.Expr], kron_mags: Mapping[str, pl.Expr], kron_radius_arcsec: pl.Expr
) -> dict[str, pl.Expr]:
    """Build the galaxy schema's ``concentration`` and ``color_gradient``. Neither depends on reddening.

    Parameters
    ----------
    psf_mags, kron_mags : mapping of str to polars.Expr
        Raw magnitudes in at least g, r and i, null where missing.
    kron_radius_arcsec : polars.Expr
        The Kron radius in r.

    Returns
    -------
    dict of str to polars.Expr
        ``concentration`` is how much brighter the center is, in magnitudes, than that of a typical galaxy with the
        same total magnitude and radius. ``color_gradient`` is g − i of the center minus that of the whole galaxy.
    """
    g, r, i = (psf_mags[band] - kron_mags[band] for band in "gri")
    typical = _MAG_PER_RADIUS_DEX * (kron_radius_arcsec / _POINT_SOURCE_RADIUS_ARCSEC).log10()
    return {"concentration": typical - pl.mean_horizontal(r, i), "color_gradient": g - i}
