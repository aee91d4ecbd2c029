"""The Python interface. The implementation is in ``hostcast.pipeline``."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Unpack

import polars as pl

from hostcast.association.priors import AssociationPriors
from hostcast.errors import require_extra
from hostcast.io.table_adapters import wrap_row, wrap_table
from hostcast.io.table_reader import BATCH_ROW_COUNT
from hostcast.models.storage import LoadedModel
from hostcast.pipeline.classification import classify_table, compute_schema
from hostcast.pipeline.engine import Engine
from hostcast.pipeline.options import DEFAULT_MODEL, DEFAULT_PRIOR, ClassifierOptions, OnlineOption, Options, TimeLike
lazy from hostcast.inputs.fetching import fetch_for_table
lazy from hostcast.pipeline.association import AssociationMethod, associate_table
lazy from hostcast.pipeline.explanation import Explanation, explain_transient
lazy from hostcast.pipeline.history import compute_history
lazy from hostcast.reports.light_curve_figure import save_history_figure


class Classifier:
    """A model and catalogues, loaded once. An instance is thread-safe, and can be pickled.

    Parameters
    ----------
    survey : str, optional
    depth : float, optional
        The sample's depth, by name or as the peak r magnitude at which it is half complete. With neither,
        a ``survey`` or ``depth`` column is used; failing that, the depth is inferred from the names or fitted to the
        table. With ``survey="unknown"``, each row without a depth is averaged over depths.
    prior : str or mapping
        Class fractions over all redshifts: ``"survey"``, ``"balanced"``, ``"Ia=0.5,II=0.3"`` or a dict.
    sn_fraction : float, optional
        The fraction of supernovae in the input before any evidence. By default 0.95, or 0.1 for raw alerts.
    catalog : table, path or list, optional
        A galaxy table, its path, a HATS catalogue's path or URL, or a list of them. They replace the
        embedded catalogue, which is named ``"nearby"``.
    online : bool or Services
        Whether to query the Legacy Surveys and Pan-STARRS as well; or the ``Services`` to query.
    dereddened : bool
        Whether every input magnitude is already corrected for Milky Way dust.
    model : str or path
        A shipped model's name, or a file from ``train``.
    association : AssociationPriors or "splash", optional
        Priors that replace the model's; ``"splash"`` selects those of the SPLASH paper.
    workers : int, optional
        Classify on this many local Dask workers.
    scheduler : str, optional
        Classify on the Dask cluster whose scheduler has this address.
    columns, light_curve_columns : mapping of str to str, optional
        The column that has each role, such as ``{"host_r": "rmag"}``, where its name is unknown or ambiguous. An empty
        name leaves the role without a column.
    format : str, optional
        The declared format to read tables as, instead of the one that their columns match.

    Attributes
    ----------
    model_version : str
        The value of the output column ``model_version``.
    classes : tuple of str
        The model's classes, in the order of the probability columns.

    Raises
    ------
    HostcastError
        If an option is invalid, or the model or a catalogue cannot be read.
    """

    def __init__(
        self,
        *,
        survey: str | None = None,
        depth: float | None = None,
        prior: str | Mapping[str, float] = DEFAULT_PRIOR,
        sn_fraction: float | None = None,
        catalog: Any = None,
        online: OnlineOption = False,
        dereddened: bool = False,
        model: str | PathLike[str] | LoadedModel = DEFAULT_MODEL,
        association: AssociationPriors | Literal["splash"] | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        columns: Mapping[str, str] | None = None,
        light_curve_columns: Mapping[str, str] | None = None,
        format: str | None = None,
    ) -> None:
        self._engine = Engine(
            Options.from_keywords(
                survey=survey,
                depth=depth,
                prior=prior,
                sn_fraction=sn_fraction,
                catalog=catalog,
                online=online,
                dereddened=dereddened,
                model=model,
                association=association,
                workers=workers,
                scheduler=scheduler,
                columns=columns,
                light_curve_columns=light_curve_columns,
                format=format,
            )
        )
        self.model_version, self.classes = self._engine.model_version, self._engine.classes

    @cached_property
    def schema(self) -> pl.Schema:
        """The names and types of the columns that start every output."""
        return compute_schema(self._engine)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that a result depends on, for a file's metadata."""
        return self._engine.settings

    def classify[Table](
        self,
        table: Table,
        *,
        light_curves: Any = None,
        fetch_light_curves: bool = False,
        as_of: TimeLike | None = None,
        columns: Mapping[str, str] | None = None,
        light_curve_columns: Mapping[str, str] | None = None,
    ) -> Table:
        """Find each transient's host and class probabilities.

        Parameters
        ----------
        table : table
            One row per transient: pandas, Polars, Arrow, Astropy, a dict of arrays, Dask or LSDB. A table of
            observations is read as light curves, and an output with the options that it records.
        light_curves : LightCurves, table or path, optional
            Photometry, matched to the rows by name.
        fetch_light_curves : bool
            Whether to ask ALeRCE for the position and photometry of each ZTF or Rubin name.
        as_of : float, str or date, optional
            An MJD, a JD or a date. Later light-curve points are ignored.
        columns, light_curve_columns : mapping of str to str, optional
            Replace the classifier's own, for this call.

        Returns
        -------
        table
            Of the same type as ``table``, with the same rows in the same order. A Dask frame or an LSDB
            catalogue stays lazy. An unreadable row has the status ``invalid_input`` and raises nothing.

        Raises
        ------
        HostcastError
            If ``table`` has no usable columns, or has ambiguous ones.
        """
        overrides = {"columns": columns, "light_curve_columns": light_curve_columns}
        changes = {name: frozendict(value) for name, value in overrides.items() if value is not None}
        engine = self._engine.replace_options(**changes)
        if not fetch_light_curves:
            return classify_table(engine, table, light_curves, as_of, BATCH_ROW_COUNT)
        fetched = fetch_for_table(table, light_curves)
        results = classify_table(engine, fetched.rows, fetched.photometry, as_of, BATCH_ROW_COUNT)
        return wrap_table(table).join_results(results.to_dict(), {})

    def associate[Table](self, table: Table, *, method: AssociationMethod = "bayes") -> Table:
        """List every candidate host of each transient.

        Parameters
        ----------
        table : table
            One row per transient, with positions.
        method : {"bayes", "pcc"}
            Rank by the host posterior, or by the probability of chance coincidence.

        Returns
        -------
        table
            Of the same type as ``table``: one row per candidate, likeliest first. A transient without
            candidates has one row without a host.
        """
        return associate_table(self._engine, table, method, BATCH_ROW_COUNT)

    def explain(self, row: Any, *, light_curves: Any = None, as_of: TimeLike | None = None) -> Explanation:
        """Describe one transient in words, with the log-odds of each piece of evidence.

        Parameters
        ----------
        row : dict, table row or one-row table
            The transient.
        light_curves, as_of
            As for ``classify``.

        Returns
        -------
        Explanation
            Prints as text.
        """
        engine, as_of = self._engine.restore_options(wrap_row(row), as_of)
        return explain_transient(engine, row, light_curves, as_of)

    def history(
        self,
        row: Any,
        *,
        light_curves: Any = None,
        as_of: TimeLike | None = None,
        plot: str | Path | None = None,
    ) -> pl.DataFrame:
        """Classify one transient before its first detection and after each night.

        Parameters
        ----------
        row : dict, table row or one-row table
            The transient.
        light_curves, as_of
            As for ``classify``.
        plot : str or Path, optional
            A .png, .pdf or .svg file in which to draw the probabilities under the light curve.

        Returns
        -------
        polars.DataFrame
            The output columns and ``as_of_mjd``, one row per epoch.

        Raises
        ------
        HostcastError
            If the transient has no detections.
        """
        points, history = compute_history(self._engine, row, light_curves, as_of)
        if plot is not None:
            with require_extra("analysis"):
                save_history_figure(points, history, self.classes, Path(plot))
        return history


def classify[Table](
    table: Table,
    *,
    light_curves: Any = None,
    fetch_light_curves: bool = False,
    as_of: TimeLike | None = None,
    **options: Unpack[ClassifierOptions],
) -> Table:
    """Find each transient's host and class probabilities.

    Parameters
    ----------
    table, light_curves, fetch_light_curves, as_of
        As for ``Classifier.classify``.
    **options
        As for ``Classifier``.

    Returns
    -------
    table
        Of the same type as ``table``, with the same rows in the same order.
    """
    return Classifier(**options).classify(
        table, light_curves=light_curves, fetch_light_curves=fetch_light_curves, as_of=as_of
    )


def associate[Table](
    table: Table, *, method: AssociationMethod = "bayes", **options: Unpack[ClassifierOptions]
) -> Table:
    """List every candidate host of each transient.

    Parameters
    ----------
    table, method
        As for ``Classifier.associate``.
    **options
        As for ``Classifier``.

    Returns
    -------
    table
        Of the same type as ``table``: one row per candidate, likeliest first.
    """
    return Classifier(**options).associate(table, method=method)
