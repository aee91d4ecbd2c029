"""Merge duplicate catalog entries, and identify entries that are knots in a larger galaxy."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hostcast.catalogs.schema import SPECTROSCOPIC_ERR, with_estimates
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.numerics.arrays import Array, create_nan_array, find_connected_components
from hostcast.sky.cosmology import PECULIAR_REDSHIFT
from hostcast.sky.geometry import compute_elliptical_radii
from hostcast.sky.zone_index import Pairs, ZoneIndex

_ROWS_PER_SEARCH = 100_000
_SAME_GALAXY_ARCSEC, _SAME_SURVEY_DUPLICATE_ARCSEC = 2.0, 1.0
_SHRED_MAG = 0.6
#: The maximum offset between two catalogs' centers of one galaxy, as a fraction of its half-light radius.
_CENTER_TOLERANCE_FRACTION = 0.15
_MAX_DUPLICATE_GAP_MAG = 2.5
_MIN_KNOT_PARENT_ARCSEC, _KNOT_MAX_RADII, _KNOT_GAP_MAG, _KNOT_SIZE_RATIO = 3.0, 2.0, 2.5, 0.35
#: Within this separation _KNOT_GAP_MAG does not apply, since a nucleus can be as bright as its galaxy.
_NUCLEUS_ARCSEC = 1.5


def is_redshift_conflict(first: Array, first_err: Array, second: Array, second_err: Array) -> Array:
    """Test whether two redshifts differ by more than 3σ, allowing for rotation and peculiar motion.

    Parameters
    ----------
    first, first_err, second, second_err : ndarray
        The two redshifts and their 1σ errors.

    Returns
    -------
    ndarray of bool
        False where any input is NaN.
    """
    return np.abs(first - second) > 3 * np.sqrt(first_err**2 + second_err**2 + 2 * PECULIAR_REDSHIFT**2)


def clean_catalog(galaxies: pl.DataFrame, *, has_duplicates: bool = False) -> pl.DataFrame:
    """Flag knots, fill null Booleans with False, and optionally merge duplicate rows.

    Parameters
    ----------
    galaxies : polars.DataFrame
        A table in the galaxy schema.
    has_duplicates : bool
        Whether the survey can have several rows for one object.

    Returns
    -------
    polars.DataFrame
        With the column ``is_knot``.
    """
    galaxies = galaxies.drop("r_mag", "size_arcsec", strict=False)
    galaxies = galaxies.with_columns(pl.col(pl.Boolean).fill_null(False))
    if has_duplicates:
        galaxies = join_duplicates(
            galaxies.unique("id", keep="first", maintain_order=True), _SAME_SURVEY_DUPLICATE_ARCSEC
        )
    return galaxies.with_columns(is_knot=find_knots(galaxies))


def merge_catalogs(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Merge the galaxies of several catalogs into one table.

    Parameters
    ----------
    tables : sequence of polars.DataFrame
        In order of precedence: the first that has a galaxy determines its ``id`` and ``is_star``.

    Returns
    -------
    polars.DataFrame
        One row per galaxy, with knots flagged.
    """
    defaults = {"is_star": pl.lit(False), "max_reach_arcsec": pl.lit(np.inf, pl.Float32)}
    galaxies = pl.concat(
        (
            table.drop("r_mag", "size_arcsec", strict=False)
            .cast({"catalog": pl.String})
            .with_columns(**{name: value for name, value in defaults.items() if name not in table.columns})
            for table in tables
        ),
        how="diagonal_relaxed",
    )
    catalog_index = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return clean_catalog(join_duplicates(galaxies, _SAME_GALAXY_ARCSEC, catalog_index))


def join_duplicates(
    galaxies: pl.DataFrame, tolerance_arcsec: float, catalog_index: Array | None = None
) -> pl.DataFrame:
    """Merge the entries that are the same galaxy.

    The first entry keeps its identity, and its nulls are filled from the others. A spectroscopic redshift takes
    precedence over a photometric one; ``redshift_conflict`` is set if another entry disagrees with the selected
    redshift.

    Parameters
    ----------
    galaxies : polars.DataFrame
        Entries in the galaxy schema, in order of precedence.
    tolerance_arcsec : float
        The matching radius, which is increased for large galaxies.
    catalog_index : ndarray of int, shape (entry_count,), optional
        Entries with equal values are not matched to each other.

    Returns
    -------
    polars.DataFrame
        One row per galaxy.
    """
    estimated = with_estimates(galaxies)
    r_mag = estimated["r_mag"].to_numpy()
    primary_index = _find_primary_entries(estimated, tolerance_arcsec, catalog_index)
    missing_columns = [name for name in ("redshift", "redshift_err") if name not in galaxies.columns]
    galaxies = galaxies.with_columns(
        *(pl.lit(None, pl.Float32).alias(name) for name in missing_columns), galaxy=primary_index
    )
    galaxies = _select_best_photometry(galaxies, r_mag - r_mag[primary_index])
    best = (
        galaxies.drop_nulls("redshift")
        .sort(pl.col("redshift_err") > SPECTROSCOPIC_ERR, maintain_order=True)
        .unique("galaxy", keep="first")
        .select("galaxy", best="redshift", best_err="redshift_err")
    )
    galaxies = galaxies.join(best, on="galaxy", how="left", maintain_order="left")
    is_conflict = is_redshift_conflict(*galaxies.select("redshift", "redshift_err", "best", "best_err").to_numpy().T)
    had_conflict = pl.col("redshift_conflict").fill_null(False) if "redshift_conflict" in galaxies.columns else False
    return (
        galaxies.with_columns(
            redshift="best", redshift_err="best_err", redshift_conflict=pl.lit(is_conflict) | had_conflict
        )
        .group_by("galaxy", maintain_order=True)
        .agg(pl.exclude("redshift_conflict").first(ignore_nulls=True), pl.col("redshift_conflict").any())
        .drop("galaxy", "best", "best_err")
    )


def _find_primary_entries(galaxies: pl.DataFrame, tolerance_arcsec: float, catalog_index: Array | None) -> Array:
    """Find the index of the first entry of each entry's galaxy. ``galaxies`` is a result of ``with_estimates``."""
    size, r_mag = galaxies["size_arcsec"].to_numpy(), galaxies["r_mag"].to_numpy()
    entry_index = np.arange(len(galaxies))
    pairs = _find_self_pairs(galaxies, entry_index, np.maximum(tolerance_arcsec, _CENTER_TOLERANCE_FRACTION * size))
    first, second = pairs.point_index, pairs.disc_index
    # Near the center of a large galaxy, a much fainter entry is a knot and not a duplicate.
    is_match = np.abs(r_mag[first] - r_mag[second]) < _MAX_DUPLICATE_GAP_MAG
    is_match |= _CENTER_TOLERANCE_FRACTION * np.maximum(size[first], size[second]) < tolerance_arcsec
    if catalog_index is not None:
        is_match &= catalog_index[first] != catalog_index[second]
    # Link each entry only to its earliest match. With every edge, one later entry would merge two earlier galaxies.
    earliest_match = entry_index.copy()
    np.minimum.at(earliest_match, np.maximum(first, second)[is_match], np.minimum(first, second)[is_match])
    duplicates = np.flatnonzero(earliest_match != entry_index)
    return find_connected_components(duplicates, earliest_match[duplicates], len(galaxies))


def _select_best_photometry(galaxies: pl.DataFrame, mag_difference: Array) -> pl.DataFrame:
    """Keep the optical bands of only the best-measured entry of each galaxy, since apertures differ by survey.

    ``mag_difference`` is each entry's r minus that of the galaxy's first entry. Above ``_SHRED_MAG`` the entry is a
    shred: it supplies its colors, shifted to the brightness of the first entry.
    """
    bands = [band for band in OPTICAL_BANDS if band in galaxies.columns]
    if not bands:
        return galaxies
    errs = {band: pl.col(f"{band}_err") for band in bands if f"{band}_err" in galaxies.columns}
    difference = pl.lit(pl.Series(mag_difference))
    is_shred = (difference > _SHRED_MAG) & pl.any_horizontal(
        pl.selectors.by_name(*bands, "B", require_all=False).is_not_null().first().over("galaxy")
    )
    quality_score = pl.sum_horizontal(
        pl.col(band).is_not_null() / (1 + (errs.get(band, pl.lit(0.05)).fill_null(0.05) / 0.1) ** 2) for band in bands
    ) * pl.when(is_shred).then(0.1).otherwise(1)
    if "is_star" in galaxies.columns:
        quality_score *= pl.col("is_star") == pl.col("is_star").first().over("galaxy")
    galaxies = galaxies.with_columns(quality_score=quality_score, shift=difference * is_shred)
    is_best = (pl.col("quality_score") > 0) & (pl.int_range(pl.len()) == pl.col("quality_score").arg_max()).over(
        "galaxy"
    )
    return galaxies.with_columns(
        *(pl.when(is_best).then(pl.col(band) - pl.col("shift")) for band in bands),
        *(pl.when(is_best).then(err) for err in errs.values()),
    ).drop("quality_score", "shift")


def find_knots(galaxies: pl.DataFrame) -> Array:
    """Find the entries that are small, faint and inside a large galaxy.

    Parameters
    ----------
    galaxies : polars.DataFrame
        A table in the galaxy schema.

    Returns
    -------
    ndarray of bool, shape (galaxy_count,)
        False for an entry whose spectroscopic redshift conflicts with that of the large galaxy.
    """
    estimated = with_estimates(galaxies)
    size, r_mag = estimated["size_arcsec"].to_numpy(), estimated["r_mag"].to_numpy()
    radius, axis_ratio, angle, redshift, redshift_err = (
        estimated[name].to_numpy() if name in estimated.columns else create_nan_array(len(estimated))
        for name in ("radius_arcsec", "axis_ratio", "position_angle_deg", "redshift", "redshift_err")
    )
    large_rows = np.flatnonzero(radius > _MIN_KNOT_PARENT_ARCSEC)
    pairs = _find_self_pairs(estimated, large_rows, _KNOT_MAX_RADII * size[large_rows])
    child, parent = pairs.point_index, pairs.disc_index
    radii, _ = compute_elliptical_radii(
        pairs.east_arcsec, pairs.north_arcsec, size[parent], axis_ratio[parent], angle[parent]
    )
    is_background = is_redshift_conflict(redshift[child], redshift_err[child], redshift[parent], redshift_err[parent])
    is_knot = (
        (radii < _KNOT_MAX_RADII)
        & ((r_mag[child] > r_mag[parent] + _KNOT_GAP_MAG) | (pairs.separation_arcsec < _NUCLEUS_ARCSEC))
        & (size[child] < _KNOT_SIZE_RATIO * size[parent])
        & ~(is_background & (redshift_err[child] <= SPECTROSCOPIC_ERR))
    )
    return np.bincount(child[is_knot], minlength=len(galaxies)) > 0


def _find_self_pairs(galaxies: pl.DataFrame, disc_rows: Array, radius_arcsec: Array) -> Pairs:
    """Find every entry within ``radius_arcsec`` of each of ``disc_rows``, including that row itself."""
    ra, dec = galaxies["ra"].to_numpy(), galaxies["dec"].to_numpy()
    index = ZoneIndex(ra[disc_rows], dec[disc_rows], radius_arcsec)
    batches = []
    for start in range(0, max(len(ra), 1), _ROWS_PER_SEARCH):
        pairs = index.find_pairs(ra[start : start + _ROWS_PER_SEARCH], dec[start : start + _ROWS_PER_SEARCH])
        batches.append(pairs.replace(point_index=pairs.point_index + start, disc_index=disc_rows[pairs.disc_index]))
    return Pairs.concatenate(batches)
