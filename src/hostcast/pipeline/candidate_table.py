"""Tabulate the candidate hosts of each transient."""

import numpy as np
import polars as pl

from hostcast.association.candidates import Association, Candidates
from hostcast.association.chance_coincidence import Coincidences, compute_coincidences
from hostcast.catalogs.schema import UNCOVERED, Catalog
from hostcast.inputs.transients import Transients
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.pipeline.curve_series import build_curve_series
from hostcast.pipeline.inference import Pipeline, PipelineResult
from hostcast.sky.geometry import compute_offsets_arcsec

_MAX_ELLIPSE_COUNT = 6
#: The catalogue column behind each field of an ellipse.
_ELLIPSE_COLUMNS = frozendict(ra="ra", dec="dec", radius="size_arcsec", ratio="axis_ratio", angle="position_angle_deg")


def list_candidates(
    pipeline: Pipeline, transients: Transients, names: pl.Series | None, *, rank_by_coincidence: bool
) -> pl.DataFrame:
    """Rank the candidate hosts of one batch.

    Parameters
    ----------
    pipeline : Pipeline
        Provides the catalogue and the host posterior.
    transients : Transients
        The batch.
    names : polars.Series or None
        The transients' names.
    rank_by_coincidence : bool
        Whether to rank by the probability of chance coincidence instead of the host posterior.

    Returns
    -------
    polars.DataFrame
        One row per candidate, ordered by ``row`` (the index in the batch) and ``rank``. A transient without
        candidates has one row with null host columns, and any error in ``message``.
    """
    positions, row_errors = transients.positions, transients.row_errors
    rows = np.setdiff1d(np.flatnonzero(transients.has_position), list(row_errors), assume_unique=True)
    ra, dec = positions.ra[rows], positions.dec[rows]
    catalog = pipeline.source.load_near(ra, dec)
    if rank_by_coincidence:
        parts = [_rank_by_coincidence(compute_coincidences(catalog, ra, dec), rows, catalog)]
    else:
        association = pipeline.associate(transients, rows, catalog, *pipeline.build_row_priors(transients))
        parts = list(_rank_by_posterior(association, rows, catalog))
    table = pl.DataFrame({"row": np.arange(len(positions)), "ra": positions.ra, "dec": positions.dec}, nan_to_null=True)
    table = table.select("row", pl.lit(names, pl.String).alias("name"), "ra", "dec")
    for part in parts:
        table = table.join(part, on="row", how="left", maintain_order="left_right")
    lookup_errors = catalog.get_lookup_errors(positions.ra, positions.dec, rows)
    messages = {row: error for row, error in lookup_errors.items() if error != UNCOVERED}
    messages |= dict.fromkeys(np.flatnonzero(~transients.has_position).tolist(), "no position") | row_errors
    message = pl.col("row").replace_strict(messages, default="", return_dtype=pl.String)
    return table.with_columns(pl.col("is_host").fill_null(False), message=message)


def _rank_by_posterior(association: Association, rows: Array, catalog: Catalog) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a table with one row per candidate, and a table with one row per transient in ``rows``."""
    candidates = association.candidates
    is_host = np.isin(np.arange(len(candidates)), association.select_best_candidates())
    table = _tabulate_pairs(candidates, rows, catalog).with_columns(p_host=candidates.p_host, is_host=is_host)
    return _add_rank(table.sort("row", -pl.col("p_host"), "host_id")), pl.DataFrame(
        {"row": rows, "p_unlisted": association.p_unlisted, "p_hostless": association.p_hostless}
    )


def _rank_by_coincidence(coincidences: Coincidences, rows: Array, catalog: Catalog) -> pl.DataFrame:
    table = _tabulate_pairs(coincidences, rows, catalog).with_columns(p_chance=coincidences.p_chance)
    return _add_rank(table.sort("row", "p_chance", "host_id")).with_columns(is_host=pl.col("rank") == 1)


def _tabulate_pairs(pairs: Candidates | Coincidences, rows: Array, catalog: Catalog) -> pl.DataFrame:
    galaxy_index = pairs.galaxy_index
    return pl.DataFrame(
        {
            "row": rows[pairs.transient_index],
            "host_id": catalog.get_text("id", galaxy_index),
            "host_catalog": catalog.get_text("catalog", galaxy_index),
            **{f"host_{name}": catalog.get_values(name, galaxy_index) for name in ("ra", "dec", "r_mag", "redshift")},
            "offset_arcsec": pairs.offset_arcsec.astype(np.float32),
            "offset_dlr": pairs.offset_dlr.astype(np.float32),
        },
        nan_to_null=True,
    )


def _add_rank(table: pl.DataFrame) -> pl.DataFrame:
    """Insert ``rank``, which counts from 1 within each ``row`` of a sorted table."""
    return table.select("row", pl.int_range(1, pl.len() + 1).over("row").alias("rank"), pl.exclude("row"))


def build_page_details(pipeline: Pipeline, result: PipelineResult) -> pl.Series:
    """Describe each transient's given host or likeliest candidates as ellipses, and its curve, for a page to draw.

    Parameters
    ----------
    pipeline : Pipeline
        The pipeline that produced ``result``.
    result : PipelineResult
        One batch.

    Returns
    -------
    polars.Series of struct
        ``curve`` is from ``build_curve_series``.
        ``hosts`` is null or up to ``_MAX_ELLIPSE_COUNT`` structs: ``id``, host probability ``p``, ``radius``,
        ``east`` and ``north`` of the transient in arcseconds, axis ``ratio``, and position ``angle`` in degrees.
    """
    transients, catalog, positions = result.transients, result.catalog, result.transients.positions
    rows = np.flatnonzero(transients.has_position & transients.has_host_position)
    radius_arcsec = fill_nan(transients.hosts.radius_arcsec[rows], 1)
    parts = [
        pl.DataFrame(
            {"row": rows, "ra": positions.host_ra[rows], "dec": positions.host_dec[rows], "radius": radius_arcsec}
        ).with_columns(id=pl.lit("given"), **dict.fromkeys(("p", "ratio", "angle"), pl.lit(None, pl.Float32)))
    ]
    if catalog is not None and len(rows := np.flatnonzero(result.needs_association)):
        candidates = pipeline.associate(transients, rows, catalog, result.priors).candidates
        columns = {
            "row": rows[candidates.transient_index],
            "id": catalog.get_text("id", candidates.galaxy_index),
            "p": candidates.p_host,
            **{key: catalog.get_values(name, candidates.galaxy_index) for key, name in _ELLIPSE_COLUMNS.items()},
        }
        parts.append(pl.DataFrame(columns, nan_to_null=True).sort("p", "id", descending=True))
    hosts = pl.concat(parts, how="diagonal_relaxed")
    rows = hosts["row"].to_numpy()
    east, north = compute_offsets_arcsec(
        positions.ra[rows], positions.dec[rows], hosts["ra"].to_numpy(), hosts["dec"].to_numpy()
    )
    hosts = hosts.with_columns(east=east, north=north).with_columns(pl.selectors.float().cast(pl.Float64).round(2))
    ellipses = hosts.group_by("row").agg(ellipses=pl.struct(pl.exclude("row", "ra", "dec")).head(_MAX_ELLIPSE_COUNT))
    all_rows = pl.DataFrame({"row": np.arange(len(positions))})
    host_lists = all_rows.join(ellipses, on="row", how="left", maintain_order="left")["ellipses"]
    return pl.DataFrame({"hosts": host_lists, "curve": build_curve_series(transients)}).to_struct()
