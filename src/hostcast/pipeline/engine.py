"""The loaded state that classification, association, explanation and history share."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from hostcast.association.posterior import HostPosterior
from hostcast.errors import HostcastError
from hostcast.inputs.layout import OPTIONS_COLUMN, resolve_layout
from hostcast.inputs.light_curves import LightCurves
from hostcast.inputs.photometry import as_mjd
from hostcast.inputs.reader import RowReader
from hostcast.inputs.recorded_options import read_recorded_options
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides
from hostcast.io.result_schema import CategoricalColumn, Categories, ResultColumns
from hostcast.io.table_adapters import TableAdapter
from hostcast.io.table_reader import TableFile
from hostcast.models.storage import load_model
from hostcast.pipeline.inference import Pipeline, PipelineResult
from hostcast.pipeline.list_depth import ListDepth, report_row_depths
from hostcast.pipeline.options import Options, TimeLike
from hostcast.pipeline.reruns import find_option_changes, format_run_options, list_run_options
from hostcast.pipeline.result_columns import ResultColumnBuilder
from hostcast.surveys.depths import parse_prior

MAX_ONLINE_ROW_COUNT = 20_000
#: The options that say how to read a table, and load nothing.
NO_READING_OPTIONS: frozendict[str, Any] = frozendict(
    columns=NO_OVERRIDES, light_curve_columns=NO_OVERRIDES, format=None
)
#: The engine that this process last unpickled, by token.
_restored_engines: dict[str, Engine] = {}
_NO_LIST_DEPTH = ListDepth()
_get_categories = lru_cache(maxsize=16)(Categories)


class Engine:
    """A model and catalogues, loaded once. An instance is thread-safe.

    Parameters
    ----------
    options : Options
        What to load.

    Attributes
    ----------
    options : Options
    model_version : str
    classes : tuple of str
        The leaves of the model's taxonomy.
    pipeline : Pipeline
    list_depth : ListDepth
        What ``pipeline`` assumes of the rows that name no depth.
    """

    def __init__(self, options: Options) -> None:
        loaded_model = load_model(options.model)
        model = loaded_model.model
        self.options, self.model_version, self.classes = options, loaded_model.version, model.taxonomy.leaves
        self.pipeline = Pipeline(
            depth=options.resolve_survey_depth(loaded_model),
            source=options.open_galaxy_source(),
            model=model,
            priors=model.build_priors(parse_prior(options.prior, self.classes)),
            sn_fraction=options.sn_fraction,
            posterior=HostPosterior(options.resolve_association_priors(loaded_model)),
        )
        self._column_builder = ResultColumnBuilder(model, self.model_version)
        self._worker_options = options.to_worker_options(loaded_model)
        self._token = os.urandom(16).hex()
        self._run_options = list_run_options(options, self.model_version, self.pipeline.source.name)
        self.list_depth = _NO_LIST_DEPTH
        self._last_variant: tuple[dict[str, Any], Engine] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the options are pickled. The token lets a worker load the model and catalogues once for all tasks.
        return _restore_engine, (self._token, self._worker_options, self.list_depth)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that a result depends on, for a file's metadata."""
        prior = self.options.prior
        return {
            "model": self.model_version,
            "catalog": self.pipeline.source.name,
            "depth": self.pipeline.depth,
            "prior": str(prior) if isinstance(prior, str) else dict(prior),
            "sn_fraction": self.options.sn_fraction,
            "dereddened": self.options.dereddened,
        }

    def replace_options(self, **changes: Any) -> Engine:
        """Get an engine whose options have ``changes``. It shares what is loaded, unless a change needs loading."""
        if all(getattr(self.options, name) == value for name, value in changes.items()):
            return self
        if (variant := self._last_variant) and variant[0] == changes:
            return variant[1]
        options = replace(self.options, **changes)
        if changes.keys() <= NO_READING_OPTIONS.keys():
            engine = self._copy(options=options, _worker_options=replace(self._worker_options, **changes))
        else:
            engine = Engine(options)
        self._last_variant = changes, engine
        return engine

    def with_list_depth(self, list_depth: ListDepth) -> Engine:
        """Get an engine that applies ``list_depth``, and shares what this one has loaded."""
        if list_depth == _NO_LIST_DEPTH:
            return self
        return self._copy(list_depth=list_depth, pipeline=list_depth.apply(self.pipeline))

    def _copy(self, **attributes: Any) -> Engine:
        engine = object.__new__(Engine)
        vars(engine).update(vars(self), _token=os.urandom(16).hex(), _last_variant=None, **attributes)
        return engine

    def restore_options(self, rows: TableAdapter, as_of: TimeLike | None = None) -> tuple[Engine, TimeLike | None]:
        """Apply the options that an output records, unless this run sets them.

        Parameters
        ----------
        rows : TableAdapter
            Rows of any table.
        as_of : float, str or date, optional
            That of this run.

        Returns
        -------
        engine : Engine
            This one, if nothing changes.
        as_of : float, str or date, or None

        Raises
        ------
        HostcastError
            If the output needs a catalogue or a model file that this run lacks.
        """
        if not (recorded := read_recorded_options(rows)):
            return self, as_of
        engine = self.replace_options(**find_option_changes(self.options, recorded))
        return engine, recorded.get("as_of_mjd") if as_of is None else as_of

    def check_row_count(self, row_count: int) -> None:
        """Reject a table that is too long to look up online.

        Parameters
        ----------
        row_count : int
            The number of transients.

        Raises
        ------
        HostcastError
            If the engine is online and ``row_count`` exceeds ``MAX_ONLINE_ROW_COUNT``.
        """
        if self.options.online and row_count > MAX_ONLINE_ROW_COUNT:
            raise HostcastError(
                f"{row_count:,} rows are too many to look up online, where the limit is {MAX_ONLINE_ROW_COUNT:,}: "
                "give a survey's HATS catalogue as the catalogue"
            )

    def check_table_size(self, table: TableFile) -> None:
        """Call ``check_row_count`` for the file ``table``, which is counted only if that matters."""
        if self.options.online:
            self.check_row_count(table.count_rows_beyond(MAX_ONLINE_ROW_COUNT))

    def create_reader(
        self, column_names: Iterable[str], light_curves: Any = None, as_of: TimeLike | None = None
    ) -> RowReader:
        """Plan how to read a table.

        Parameters
        ----------
        column_names : iterable of str
            The table's columns.
        light_curves, as_of
            As for ``Classifier.classify``.

        Returns
        -------
        RowReader
            For every batch of that table.

        Raises
        ------
        HostcastError
            If the columns are unusable, ``as_of`` is set without light curves, or the model takes no light curves.
        """
        options = self.options
        # The user's photometry columns are those of the separate light curves, if there are any.
        curve_overrides = options.light_curve_columns if light_curves is None else NO_OVERRIDES
        layout = resolve_layout(
            tuple(column_names),
            self._column_builder.probability_columns,
            has_curves=light_curves is not None,
            overrides=options.columns,
            curve_overrides=curve_overrides,
            format_name=options.format,
        )
        if light_curves is not None:
            self._check_light_curve_support()
        elif as_of is not None and not layout.light_curve_columns:
            raise HostcastError(f"as_of={as_of} needs light curves: give them with --light-curves, or omit as_of")
        as_of_mjd = None if as_of is None else as_mjd(as_of)
        reading = {"columns": layout.pinned_columns, "light_curve_columns": curve_overrides, "format": options.format}
        return RowReader(
            layout=layout,
            dereddened=options.dereddened,
            light_curves=as_light_curves(light_curves, options.light_curve_columns),
            as_of_mjd=as_of_mjd,
            curve_overrides=curve_overrides,
            run_options=format_run_options(self._run_options | reading | {"as_of_mjd": as_of_mjd}),
        )

    def classify_rows(self, reader: RowReader, rows: TableAdapter) -> tuple[PipelineResult, ResultColumns]:
        """Classify one batch on the calling thread.

        Parameters
        ----------
        reader : RowReader
            From ``create_reader``.
        rows : TableAdapter
            The batch.

        Returns
        -------
        result : PipelineResult
            The intermediate values.
        columns : ResultColumns
            The output columns, without the input's.
        """
        transients = reader.read_transients(rows)
        if transients.curves:
            self._check_light_curve_support()
        result = self.pipeline(transients)
        reported = replace(result, depth=report_row_depths(self.pipeline, result))
        columns = self._column_builder(reported, reader.read_names(rows), has_curves=reader.has_curves)
        if reader.run_options:
            columns[OPTIONS_COLUMN] = CategoricalColumn(
                _get_categories(reader.run_options), np.ones(rows.row_count, np.uint32)
            )
        return result, columns

    def _check_light_curve_support(self) -> None:
        if not self.pipeline.model.supports_light_curves:
            raise HostcastError(
                f"the model {self.model_version} takes no light curves: omit them, or use default or whxe"
            )


def as_light_curves(source: Any, columns: ColumnOverrides = NO_OVERRIDES) -> LightCurves | None:
    """Load light curves, unless they are loaded already.

    Parameters
    ----------
    source : LightCurves, table, path or None
        The ``light_curves`` argument of ``Classifier.classify``.
    columns : frozendict
        As for ``LightCurves``.

    Returns
    -------
    LightCurves or None
        None if ``source`` is None.
    """
    return source if source is None or isinstance(source, LightCurves) else LightCurves(source, columns=columns)


def _restore_engine(token: str, options: Options, list_depth: ListDepth) -> Engine:
    """Build an unpickled engine, or reuse the last one if it has the same ``token``."""
    if (engine := _restored_engines.get(token)) is None:
        engine = Engine(options).with_list_depth(list_depth)
        engine._token = token
        _restored_engines.clear()
        _restored_engines[token] = engine
    return engine
