"""Convert a ``PipelineResult`` to the output columns."""

from collections.abc import Set

import numpy as np
import polars as pl

from hostcast.catalogs.depth import DEEP_MAG
from hostcast.catalogs.schema import UNCOVERED
from hostcast.io.result_schema import (
    EVIDENCE,
    FLAGS,
    HOST_STATUSES,
    REDSHIFT_SOURCES,
    STATUSES,
    TYPE_COLUMNS,
    CategoricalColumn,
    Categories,
    ResultColumn,
    ResultColumns,
    as_series,
    encode_subsets,
    get_probability_column,
)
from hostcast.models.base import Model
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.pipeline.inference import PipelineResult
from hostcast.pipeline.light_curve_columns import build_light_curve_columns
from hostcast.transients.types import TYPES

NUCLEAR_ARCSEC = 0.5
_SIN_LOW_LATITUDE = float(np.sin(np.radians(10)))
_HIGH_EBV = 0.3
_FLAG_CATEGORIES = Categories.from_subsets(FLAGS, ";", "")
_EVIDENCE_CATEGORIES = Categories.from_subsets(EVIDENCE, "+", "none")
_TYPE_CATEGORIES = Categories(*TYPES)
#: Code 0 is null, and code 1 is the empty string.
_EMPTY_TEXT = Categories("")
_FOUND, _GIVEN, _HOSTLESS, _NOT_IN_CATALOG, _OUTSIDE_COVERAGE, _LOOKUP_FAILED, _NO_POSITION = map(
    HOST_STATUSES.get_code,
    ("found", "given", "hostless", "not_in_catalog", "outside_coverage", "lookup_failed", "no_position"),
)
_ESTIMATED = REDSHIFT_SOURCES.get_code("estimated")
#: An invalid row keeps these columns, so that it can be identified, corrected and classified again.
_INVALID_ROW_COLUMNS = frozenset({"ra", "dec", "status", "message", "model_version"})


class ResultColumnBuilder:
    """Builds the output columns of one model.

    Parameters
    ----------
    model : Model
        Provides the classes and the reasons to decline a row.
    model_version : str
        The value of the column ``model_version``.

    Attributes
    ----------
    probability_columns : tuple of str
        One for each class.
    """

    def __init__(self, model: Model, model_version: str) -> None:
        taxonomy, self._decline_reasons = model.taxonomy, model.decline_reasons
        self._classes, self._version = Categories(*taxonomy.leaves), Categories(model_version)
        self.probability_columns = tuple(get_probability_column(name) for name in taxonomy.leaves)
        self._is_core_collapse = None if "p_cc" in self.probability_columns else np.array(taxonomy.templates) != "Ia"
        # A model file of format 1 may have a class such as TDE, which keeps its column.
        self._type_indices = {
            name: index for index, name in enumerate(TYPE_COLUMNS) if name not in self.probability_columns
        }

    def __call__(self, result: PipelineResult, names: ResultColumn | None, *, has_curves: bool) -> ResultColumns:
        """Build the output columns of one batch.

        Parameters
        ----------
        result : PipelineResult
            The batch.
        names : ResultColumn or None
            The transients' names.
        has_curves : bool
            Whether the run has light curves, and so the ``lc_*`` columns.

        Returns
        -------
        ResultColumns
            In output order, and masked in the rows whose status is not ``ok``.
        """
        positions, probabilities, types = result.transients.positions, result.probabilities, result.types.probabilities
        ones = np.ones(len(result.depth), np.uint32)
        evidence, lookup_errors = _encode_evidence(result), _collect_lookup_errors(result)
        means, errs = np.array([result.inference.means[:2], result.inference.errs[:2]], np.float32)
        columns: ResultColumns = {
            "ra": positions.ra,
            "dec": positions.dec,
            **dict(zip(self.probability_columns, probabilities.astype(np.float32), strict=True)),
            **self._build_core_collapse_column(probabilities),
            **{name: types[index].astype(np.float32) for name, index in self._type_indices.items()},
            "best_class": CategoricalColumn(self._classes, (probabilities.argmax(axis=0) + 1) * (evidence > 1)),
            "best_type": CategoricalColumn(_TYPE_CATEGORIES, types.argmax(axis=0) + 1),
            "evidence": CategoricalColumn(_EVIDENCE_CATEGORIES, evidence),
            "status": CategoricalColumn(STATUSES, ones),
            "message": CategoricalColumn(_EMPTY_TEXT, ones),
            "host_status": CategoricalColumn(HOST_STATUSES, _encode_host_status(result, lookup_errors)),
            "flags": CategoricalColumn(_FLAG_CATEGORIES, _encode_flags(result)),
            **_build_host_columns(result),
            **_build_redshift_columns(result),
            "log_mass": means[0],
            "log_mass_err": errs[0],
            "log_sfr": means[1],
            "log_sfr_err": errs[1],
            "depth_used": result.depth,
            "model_version": CategoricalColumn(self._version, ones),
        }
        if has_curves:
            columns |= build_light_curve_columns(result.transients, _get_distance_redshift(result))
        if failures := {row: error for row, error in lookup_errors.items() if error != UNCOVERED}:
            columns["message"] = _set_messages(columns["message"], failures)
        names = CategoricalColumn(_EMPTY_TEXT, 0 * ones) if names is None else names
        return {"name": names, **self._mask_unclassified_rows(columns, result)}

    def _build_core_collapse_column(self, probabilities: Array) -> ResultColumns:
        """Sum ``p_cc`` over classes, unless it is a class of the model."""
        if self._is_core_collapse is None:
            return {}
        return {"p_cc": probabilities[self._is_core_collapse].sum(axis=0).astype(np.float32)}

    def _mask_unclassified_rows(self, columns: ResultColumns, result: PipelineResult) -> ResultColumns:
        """Apply the statuses ``declined``, ``not_supernova`` and ``invalid_input``; a later one takes precedence."""
        transients, decline_codes = result.transients, result.inference.decline_code
        class_columns = {*self.probability_columns, "p_cc", "best_class", "evidence"}
        if decline_codes.any():
            reasons = {row: self._decline_reasons[code - 1] for row, code in enumerate(decline_codes.tolist()) if code}
            columns = _mask_rows(columns, class_columns, "declined", reasons)
        if transients.vetoes:
            columns = _mask_rows(
                columns, class_columns | {*TYPE_COLUMNS, "best_type"}, "not_supernova", transients.vetoes
            )
        if transients.row_errors:
            columns = _mask_rows(columns, columns.keys() - _INVALID_ROW_COLUMNS, "invalid_input", transients.row_errors)
        return columns


def _collect_lookup_errors(result: PipelineResult) -> dict[int, str]:
    """Map each row to the catalogue's error at the position that was searched: the transient's or the host's."""
    catalog, positions = result.catalog, result.transients.positions
    if catalog is None or not catalog.lookup_errors:
        return {}
    errors = catalog.get_lookup_errors(positions.host_ra, positions.host_dec, np.flatnonzero(~result.needs_association))
    return errors | catalog.get_lookup_errors(positions.ra, positions.dec, np.flatnonzero(result.needs_association))


def _encode_host_status(result: PipelineResult, lookup_errors: dict[int, str]) -> Array:
    transients, search = result.transients, result.hypotheses.search
    limit_mag = fill_nan(search.limit_mag, transients.hosts.limit_mag)
    status = np.where(limit_mag >= DEEP_MAG, _HOSTLESS, _NOT_IN_CATALOG)
    has_no_limit = np.isnan(limit_mag)
    status[has_no_limit & ~transients.has_position] = _NO_POSITION
    if result.catalog is not None:
        if not result.catalog.depth.all_sky:
            status[has_no_limit & result.needs_association] = _OUTSIDE_COVERAGE
        for row, error in lookup_errors.items():
            if error != UNCOVERED:
                status[row] = _LOOKUP_FAILED
            elif status[row] != _HOSTLESS:
                status[row] = _OUTSIDE_COVERAGE
        status[search.galaxy_index >= 0] = _FOUND
    status[transients.has_host_position | transients.hosts.is_measured()] = _GIVEN
    return status


def _build_host_columns(result: PipelineResult) -> ResultColumns:
    positions, search, catalog = result.transients.positions, result.hypotheses.search, result.catalog
    nulls = CategoricalColumn(_EMPTY_TEXT, np.zeros(len(positions), np.uint32))
    columns: ResultColumns = {
        "host_id": nulls,
        "host_catalog": nulls,
        "host_ra": positions.host_ra,
        "host_dec": positions.host_dec,
        "p_host": np.where(result.needs_association, search.p_host, np.nan).astype(np.float32),
        "offset_arcsec": fill_nan(positions.offset_arcsec, search.offset_arcsec),
    }
    is_cataloged = search.galaxy_index >= 0
    if catalog is not None and is_cataloged.any():
        is_associated, galaxy_index = is_cataloged & result.needs_association, search.galaxy_index
        columns |= {
            "host_id": catalog.get_text("id", galaxy_index),
            "host_catalog": catalog.get_text("catalog", galaxy_index),
            "host_ra": np.where(is_associated, catalog.get_values("ra", galaxy_index), positions.host_ra),
            "host_dec": np.where(is_associated, catalog.get_values("dec", galaxy_index), positions.host_dec),
        }
    if (names := result.transients.host_names) is not None:
        is_given = pl.Series(result.transients.has_host_position | result.transients.hosts.is_measured())
        columns["host_id"] = pl.select(
            pl.coalesce(as_series("", columns["host_id"]), pl.when(is_given).then(names))
        ).to_series()
    return columns


def _build_redshift_columns(result: PipelineResult) -> ResultColumns:
    weights, selected = result.hypotheses.weights, result.hypotheses.selected_index
    means, errs, source = result.inference.means, result.inference.errs, weights.redshift_source[selected]
    is_estimated = (source == 0) & ~np.isnan(means[2]) & (~np.isnan(means[0]) | _has_curve(result))
    return {
        "redshift_used": np.where(is_estimated, means[2], weights.redshift[selected]).astype(np.float32),
        "redshift_used_err": np.where(is_estimated, errs[2], weights.redshift_err[selected]).astype(np.float32),
        "redshift_source": CategoricalColumn(REDSHIFT_SOURCES, np.where(is_estimated, _ESTIMATED, source)),
    }


def _get_distance_redshift(result: PipelineResult) -> Array:
    """Get the redshift that stands for each row's distance: the Hubble-flow value of a direct distance, if any."""
    hypotheses = result.hypotheses
    return fill_nan(hypotheses.hosts.redshift[hypotheses.selected_index], result.inference.means[2])


def _has_curve(result: PipelineResult) -> Array:
    curves = result.transients.curves
    return curves.point_count > 0 if curves else np.zeros(len(result.depth), bool)


def _encode_evidence(result: PipelineResult) -> Array:
    hosts, selected = result.hypotheses.hosts, result.hypotheses.selected_index
    masks = {
        "curve": _has_curve(result),
        "host": hosts.is_measured()[selected] | (result.hypotheses.search.galaxy_index >= 0),
        "catalog_limit": ~np.isnan(hosts.limit_mag[selected]),
        "redshift": ~np.isnan(hosts.redshift[selected]),
        "discovery_mag": ~np.isnan(result.transients.discovery_mag),
    }
    return encode_subsets([masks[name] for name in EVIDENCE])


def _encode_flags(result: PipelineResult) -> Array:
    transients, hypotheses, search = result.transients, result.hypotheses, result.hypotheses.search
    masks = {
        "nuclear": fill_nan(transients.positions.offset_arcsec, search.offset_arcsec) < NUCLEAR_ARCSEC,
        "near_star": search.near_star,
        "low_galactic_latitude": np.abs(transients.sin_latitude) < _SIN_LOW_LATITUDE,
        "ambiguous_host": search.is_ambiguous,
        "high_extinction": transients.ebv > _HIGH_EBV,
        "outside_training": result.inference.outside_training,
        "redshift_conflict": hypotheses.weights.redshift_conflict[hypotheses.selected_index],
    }
    return encode_subsets([masks[name] for name in FLAGS])


def _mask_rows(columns: ResultColumns, masked_names: Set[str], status: str, reasons: dict[int, str]) -> ResultColumns:
    """Set ``masked_names`` to null, and set the status and message, in the rows that are keys of ``reasons``."""
    statuses = columns["status"]
    assert isinstance(statuses, CategoricalColumn)
    rows = np.array(sorted(reasons))
    is_kept = np.ones(len(statuses.codes), bool)
    is_kept[rows] = False

    def mask_column(column: ResultColumn) -> ResultColumn:
        if isinstance(column, CategoricalColumn):
            return CategoricalColumn(column.categories, column.codes * is_kept)
        if isinstance(column, pl.Series):
            return column.scatter(rows, None)
        return np.where(is_kept, column, np.nan)

    return {name: mask_column(column) if name in masked_names else column for name, column in columns.items()} | {
        "status": CategoricalColumn(STATUSES, np.where(is_kept, statuses.codes, STATUSES.get_code(status))),
        "message": _set_messages(columns["message"], reasons),
    }


def _set_messages(messages: ResultColumn, messages_by_row: dict[int, str]) -> pl.Series:
    rows = sorted(messages_by_row)
    return as_series("", messages).scatter(rows, [messages_by_row[row] for row in rows])
