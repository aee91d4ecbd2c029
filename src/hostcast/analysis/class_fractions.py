"""Class fractions of a user's sample, overall and in bins of a host property."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl
lazy from scipy.stats import ks_2samp

from hostcast.analysis.estimation import (
    FractionEstimator,
    Reference,
    RowLikelihoods,
    compute_row_likelihoods,
)
from hostcast.analysis.purity import correct_with_purity
from hostcast.analysis.sampling import BinTally, assign_bins, tally_bins
from hostcast.classifier import Classifier
from hostcast.errors import HostcastError, require_extra
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.inputs.labels import encode_classes, read_labeled_table, shipped_labels
from hostcast.io.batches import RowBatch
from hostcast.io.result_schema import get_probability_column
from hostcast.io.sampling import choose_sample_rows, gather_rows, sample_batches
from hostcast.io.table_adapters import wrap_table
from hostcast.io.table_reader import TableFile, load_table, open_table
from hostcast.models.default import DefaultModel
from hostcast.models.storage import load_model
from hostcast.numerics.arrays import Array
from hostcast.pipeline.classification import classify_batches
from hostcast.pipeline.engine import Engine, as_light_curves
from hostcast.pipeline.options import Options, SampleOptions
from hostcast.pipeline.training_rows import find_training_rows
from hostcast.surveys.depths import DEPTH_RANGE
lazy from hostcast.reports.figures import plot_class_fractions, save_figure

type Method = Literal["likelihood", "purity"]
#: The result column that each value of ``by`` refers to.
_BIN_COLUMNS = frozendict(log_mass="log_mass", log_sfr="log_sfr", redshift="redshift_used")
_COMPARED_COLUMNS = ("redshift_used", "log_mass", "log_sfr", "offset_arcsec")
_KS_SIGNIFICANCE_LEVEL, _KS_DISTANCE_THRESHOLD = 0.01, 0.1
_DEFAULT_BIN_COUNT, _MAX_BIN_COUNT = 4, 100
#: The maximum row count of a fit. Beyond it, the model's systematic error dominates.
_SAMPLE_ROW_COUNT = 10_000
_DEPTH_SAMPLE_ROW_COUNT, _LIKELIHOOD_BATCH_ROW_COUNT = 3000, 1000
#: A named depth is reported as wrong if the fitted one differs by this many magnitudes plus twice its error.
_DEPTH_TOLERANCE_MAG = 0.3


@dataclass(frozen=True)
class ClassFractions:
    """The result of ``population``. It prints as a report of the fit.

    Attributes
    ----------
    fractions : polars.DataFrame
        One row per bin and class, with the columns ``low``, ``high``, ``count``, ``class``, ``fraction`` and
        ``fraction_err`` (1σ). Rows with null edges describe the entire sample.
    resemblance : polars.DataFrame
        A two-sample Kolmogorov–Smirnov test against the training set for each quantity, with the columns
        ``quantity``, ``distance``, ``p_value`` and ``resembles``.
    by : str or None
        The binned quantity.
    depths : polars.DataFrame
        One row per survey, with the columns ``named_depth`` (null if none is named), ``depth`` and ``depth_err``.
    fits_model : bool
        Whether the model describes the sample's redshifts and magnitudes. If not, the errors are widened.
    converged : bool
        Whether every fit converged.
    """

    fractions: pl.DataFrame
    resemblance: pl.DataFrame
    by: str | None
    depths: pl.DataFrame
    fits_model: bool
    converged: bool

    def __str__(self) -> str:
        lines = [_format_depth(*row) for row in self.depths.rows()]
        if not self.converged:
            lines.append("The fit did not converge, so neither the fractions nor their errors are reliable.")
        if not self.fits_model:
            lines.append(
                "The sample does not fit the model: no one survey has its redshifts and magnitudes. The errors are "
                "widened, and the fractions may be biased. If it mixes surveys, add a survey column."
            )
        if differing := self.resemblance.filter(~pl.col("resembles"))["quantity"].to_list():
            lines.append(
                f"The sample is unlike the training set in {', '.join(differing)}. The errors assume that each class "
                "has the same hosts as in the training set, so they may be underestimated."
            )
        elif self.converged and self.fits_model:
            lines.append("The sample resembles the training set.")
        return "\n".join(lines)

    @require_extra("analysis")
    def plot(self, path: str | Path) -> None:
        """Plot the fractions.

        Parameters
        ----------
        path : str or Path
            Output file, ending in ``.png``, ``.pdf`` or ``.svg``.
        """
        save_figure(plot_class_fractions(self.fractions, self.by), Path(path))


def population(
    table: Any,
    *,
    by: str | None = None,
    bins: int | Sequence[float] | None = None,
    method: Method = "likelihood",
    reference: Any = None,
    model: str | Path = "default",
    light_curves: Any = None,
    **options: Unpack[SampleOptions],
) -> ClassFractions:
    """Classify a sample, and estimate its class fractions together with its depth.

    Parameters
    ----------
    table : table or path
        Transients, as for ``classify``. A survey or a depth, from ``options`` or from a column, is only a prior.
    by : {"log_mass", "log_sfr", "redshift"}, optional
        Quantity to bin by.
    bins : int or sequence of float, optional
        Number of equal-frequency bins (4 by default, at most 100), or increasing bin edges.
    method : {"likelihood", "purity"}
        Fit a mixture to the likelihoods, or correct the predicted counts with the purity matrix.
    reference : table or path, optional
        The labeled table that ``model`` was trained on; the bundled one by default. With ``method="purity"``, rows
        that it was not trained on measure the purity matrix; the others give the matrix that the model expects.
    model : str or Path
        ``"default"``, or the file of a model of that kind.
    light_curves : table, path or LightCurves, optional
        Photometry, as for ``classify``.
    **options
        Options of ``Classifier``, except ``prior``.

    Returns
    -------
    ClassFractions

    Raises
    ------
    HostcastError
        If the ``analysis`` extra is missing, an option is invalid, or no row can be classified.
    """
    with require_extra("analysis"):
        ks_test = ks_2samp  # Resolves the lazy import, so that a missing SciPy is reported before classification.
    bins = int(bins) if isinstance(bins, np.integer) else bins
    _validate_options(by, bins, method, options)
    with ExitStack() as stack:
        is_path, overrides = isinstance(table, str | Path), frozendict(options.get("columns") or {})
        source = (
            stack.enter_context(open_table(Path(table), columns=overrides))
            if is_path
            else TableFile.from_batch(RowBatch(load_table(table)))
        )
        analysis = _Analysis(source, model, light_curves, reference, options)
        _validate_evidence(analysis.results["evidence"], by, method)
        column = None if by is None else _BIN_COLUMNS[by]
        edges = (
            []
            if column is None
            else _resolve_edges(analysis.results[column], _DEFAULT_BIN_COUNT if bins is None else bins)
        )
        is_automatic = column is not None and isinstance(bins, int | None)
        # Automatic edges come from a sample, so the outer ones are open until every row has been seen.
        tally = analysis.tally_rows(column, [-np.inf, *edges[1:-1], np.inf] if is_automatic else edges)
        if is_automatic:
            edges[0], edges[-1] = tally.value_range
        estimate = analysis.fit_likelihoods if method == "likelihood" else analysis.correct_counts
        fractions, covariance, converged = estimate(tally, column, edges)
    fit = analysis.sample_fit
    depths = {"named_depth": fit.named_depths, "depth": fit.mixture.depths, "depth_err": fit.mixture.depth_errs}
    return ClassFractions(
        _tabulate_estimates(fractions, covariance, tally, edges, analysis.model.taxonomy.leaves),
        _compare_distributions(analysis.results, analysis.reference_results, ks_test),
        by,
        pl.DataFrame(depths, nan_to_null=True),
        fits_model=fit.misfit <= 1,
        converged=converged and fit.mixture.converged,
    )


class _Analysis:
    """The passes over one table, each in bounded memory. The parameters are those of ``population``.

    Attributes
    ----------
    model : DefaultModel
    sample_fit : SampleFit
    results, reference_results : polars.DataFrame
        The classified rows of a sample of the table, at the fitted depth, and of the reference.
    """

    def __init__(
        self, source: TableFile, model: str | Path, light_curves: Any, reference: Any, options: SampleOptions
    ) -> None:
        loaded = load_model(model)
        if not isinstance(loaded.model, DefaultModel):
            raise HostcastError(
                f"population needs a model that uses the survey depth, got model={str(model)!r}: "
                "use the default model, or one trained like it"
            )
        self.model, self._source, self._estimator = loaded.model, source, FractionEstimator(loaded.model)
        self._model_source, classes = model, self.model.taxonomy.leaves
        self._columns = [get_probability_column(name) for name in classes]
        self._engine = self._fitted_engine = Engine(Options.from_keywords(model=loaded, prior="survey", **options))
        self._reader = self._engine.create_reader(source.column_names, as_light_curves(light_curves))
        self._engine.check_table_size(source)
        labeled = _load_reference(reference, self.model, dereddened=self._engine.options.dereddened)
        sample = sample_batches(source.iterate_row_batches(), _SAMPLE_ROW_COUNT)
        rows = self._compute_likelihoods(sample[choose_sample_rows(len(sample), _DEPTH_SAMPLE_ROW_COUNT)])
        if not len(rows.redshift):
            raise HostcastError(
                f"none of the {len(sample):,} rows read from table could be classified: see the output of classify"
            )
        self.sample_fit = self._estimator.fit_sample(
            rows, np.bincount(encode_classes(labeled, classes), minlength=len(classes))
        )
        if len(self.sample_fit.named_depths) == 1 and self.sample_fit.misfit <= 1:
            depth = float(np.clip(self.sample_fit.mixture.depths[0], *DEPTH_RANGE))
            self._fitted_engine = Engine(replace(self._engine.options, survey=None, depth=depth))
        self.results = pl.concat(self._classify_batches(iter([sample]))).filter(status="ok")
        self._labeled = labeled
        classifier = Classifier(model=loaded, depth=self.model.training_depth, dereddened=True)
        self.reference_results = classifier.classify(_mask_unavailable_inputs(labeled, self.results))

    def _classify_batches(self, batches: Iterator[RowBatch]) -> Iterator[pl.DataFrame]:
        columns = ["status", "evidence", "host_status", "redshift_source", *_COMPARED_COLUMNS, *self._columns]
        return (batch.table.select(columns) for batch in classify_batches(self._fitted_engine, self._reader, batches))

    def _compute_likelihoods(self, rows: RowBatch) -> RowLikelihoods:
        batches = (
            self._reader.read_transients(wrap_table(batch)) for batch in rows.split_rows(_LIKELIHOOD_BATCH_ROW_COUNT)
        )
        return RowLikelihoods.concatenate(
            [compute_row_likelihoods(self._engine.pipeline, self.model, transients) for transients in batches]
        )

    def _build_reference(self, column: str | None, edges: Sequence[float]) -> tuple[Reference, Array]:
        """Return the reference rows that were classified, and their indices."""
        rows = np.flatnonzero(self.reference_results["status"].eq("ok").to_numpy())
        results = self.reference_results[rows]
        return Reference(
            probabilities=results.select(self._columns).to_numpy().astype(float),
            redshift=results["redshift_used"].to_numpy(),
            labels=encode_classes(results, self.model.taxonomy.leaves),
            bin_index=assign_bins(results, column, edges),
        ), rows

    def tally_rows(self, column: str | None, edges: Sequence[float]) -> BinTally:
        """Classify every row, and count and sample the bins of ``column``."""
        results = self._classify_batches(self._source.iterate_row_batches())
        return tally_bins(results, self._columns, column, edges, _SAMPLE_ROW_COUNT // max(len(edges) - 1, 1))

    def fit_likelihoods(self, tally: BinTally, column: str | None, edges: Sequence[float]) -> tuple[Array, Array, bool]:
        """Return the fractions and covariance of the occupied bins, as in ``MixtureFit``, and whether it converged."""
        rows = self._compute_likelihoods(gather_rows(self._source.iterate_row_batches(), tally.sample_rows))
        reference, redshift_edges = self._build_reference(column, edges)[0], edges if column == "redshift_used" else ()
        fit = self._estimator.fit_bins(rows, tally.sample_bins, reference, self.sample_fit, redshift_edges)
        covariance, row_counts = fit.covariance.copy(), tally.predicted_counts.sum(axis=1)
        for fit_index, (index, sample_count) in enumerate(zip(*np.unique_counts(tally.sample_bins), strict=True)):
            fractions = fit.fractions[fit_index]
            sampling_covariance = np.diag(fractions) - np.outer(fractions, fractions)
            covariance[fit_index, :, fit_index] += sampling_covariance * (1 / sample_count - 1 / row_counts[index])
        return fit.fractions, covariance, fit.converged

    def correct_counts(self, tally: BinTally, column: str | None, edges: Sequence[float]) -> tuple[Array, Array, bool]:
        """Apply the purity correction, and return the same as ``fit_likelihoods``."""
        (reference, rows), indices = self._build_reference(column, edges), np.unique(tally.sample_bins)
        one_hot = np.eye(len(self._columns))
        # Accuracy on training rows is biased high, so their predicted probabilities replace their labels.
        truth, is_trained = reference.probabilities, find_training_rows(self._model_source, self._labeled)
        if is_trained is not None:
            truth = np.where(is_trained[rows, None], truth, one_hot[reference.labels])
        predicted = one_hot[reference.probabilities.argmax(axis=1)]
        fractions, covariance = np.zeros((len(indices), len(one_hot))), np.zeros((len(indices), len(one_hot)) * 2)
        for fit_index, index in enumerate(indices):
            matrix = truth[reference.bin_index == index].T @ predicted[reference.bin_index == index]
            fractions[fit_index], covariance[fit_index, :, fit_index] = correct_with_purity(
                tally.predicted_counts[index], matrix
            )
        return fractions, covariance, True


def _load_reference(reference: Any, model: DefaultModel, *, dereddened: bool) -> pl.DataFrame:
    """Read the rows of ``reference``, or else of FLEET, that are labeled with a class of ``model``."""
    table = shipped_labels().filter(sample="fleet") if reference is None else load_table(reference)
    labeled = read_labeled_table(table, model.taxonomy, dereddened=dereddened or reference is None)
    table = labeled.table.filter(pl.col("true_class").is_in(model.taxonomy.leaves))
    if not len(table):
        raise HostcastError(f"reference has no supernova of the classes {', '.join(model.taxonomy.leaves)}. {labeled}")
    return table


def _format_depth(named_depth: float | None, depth: float, depth_err: float) -> str:
    text = f"The fitted depth is {depth:.2f} ± {depth_err:.2f}"
    if named_depth is None:
        return f"{text}, with no survey named."
    if abs(depth - named_depth) > _DEPTH_TOLERANCE_MAG + 2 * depth_err:
        return f"{text}. The named depth of {named_depth:.3g} does not fit these rows."
    return f"{text}, for a named depth of {named_depth:.3g}."


def _validate_options(by: str | None, bins: int | Sequence[float] | None, method: str, options: SampleOptions) -> None:
    if by not in (None, *_BIN_COLUMNS):
        raise HostcastError(f"by must be one of {', '.join(_BIN_COLUMNS)}, got by={by!r}")
    if method not in ("likelihood", "purity"):
        raise HostcastError(f"method must be likelihood or purity, got method={method!r}")
    if bins is not None and by is None:
        raise HostcastError(f"bins={bins!r} needs a quantity: set by to one of {', '.join(_BIN_COLUMNS)}")
    if "prior" in options:
        raise HostcastError(f"population measures the class fractions: remove prior={options.get('prior')!r}")


def _validate_evidence(evidence: pl.Series, by: str | None, method: Method) -> None:
    if method == "purity" and evidence.str.contains("curve").any():
        raise HostcastError("method='purity' is calibrated on hosts alone: with light curves, use method='likelihood'")
    if method == "likelihood" and by == "redshift" and (evidence == "redshift").all():
        raise HostcastError(
            "by='redshift' needs more than redshifts, which cannot separate the classes within a bin: "
            "give positions, hosts or light curves, or omit by"
        )


def _tabulate_estimates(
    fractions: Array, covariance: Array, tally: BinTally, edges: Sequence[float], classes: Sequence[str]
) -> pl.DataFrame:
    """Tabulate the estimates of the occupied bins, preceded by their mean weighted by row count."""
    indices = np.unique(tally.sample_bins)
    row_counts, tables = tally.predicted_counts.sum(axis=1)[indices], []
    selections: list[tuple[float | None, float | None, Array]] = [(None, None, row_counts)]
    selections += [(edges[index], edges[index + 1], row_counts * (indices == index)) for index in indices[indices >= 0]]
    for low, high, counts in selections:
        weights = counts / counts.sum()
        variances = np.einsum("a,acbc,b->c", weights, covariance, weights)
        # The variance of a quantity in [0, 1] is at most 0.25.
        table = {"class": classes, "fraction": weights @ fractions, "fraction_err": np.sqrt(variances.clip(0, 0.25))}
        tables.append(
            pl.DataFrame(table).select(
                pl.lit(low, pl.Float64).alias("low"),
                pl.lit(high, pl.Float64).alias("high"),
                pl.lit(int(counts.sum()), pl.Int64).alias("count"),
                pl.all(),
            )
        )
    return pl.concat(tables)


def _resolve_edges(values: pl.Series, bins: int | Sequence[float]) -> list[float]:
    if isinstance(bins, int) and 1 <= bins <= _MAX_BIN_COUNT:
        if values.n_unique() - values.has_nulls() < 2:
            raise HostcastError(f"cannot bin by {values.name}: the sample has fewer than 2 distinct values of it")
        return np.unique(np.quantile(values.drop_nulls().to_numpy(), np.linspace(0, 1, bins + 1))).tolist()
    if isinstance(bins, int) or not 2 <= len(bins) <= _MAX_BIN_COUNT + 1 or not (np.diff(bins) > 0).all():
        raise HostcastError(
            f"bins must be a count from 1 to {_MAX_BIN_COUNT}, or increasing edges such as 7,9,10,12, got bins={bins!r}"
        )
    return [float(edge) for edge in bins]


def _mask_unavailable_inputs(labeled: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """Null the inputs of ``labeled`` that most rows of ``results`` lack, so that their estimates are comparable."""
    masked_columns = ["depth"]
    if (results["host_status"] == "given").sum() < len(results) / 2 and not labeled["ra"].has_nulls():
        masked_columns += [f"host_{name}" for name in (*OPTICAL_BANDS, "ra", "dec", "radius_arcsec", "limit_mag")]
        masked_columns.append("offset_arcsec")
    if results["evidence"].str.contains("host|catalog_limit").sum() < len(results) / 2:
        masked_columns += ["ra", "dec"]
    if (results["redshift_source"] == "input").sum() < len(results) / 2:
        masked_columns.append("redshift")
    labeled = labeled.drop("light_curve", "discovery_mag", strict=False)
    return labeled.with_columns(pl.lit(None, pl.Float64).alias(name) for name in masked_columns)


def _compare_distributions(
    results: pl.DataFrame, reference_results: pl.DataFrame, ks_test: Callable[..., Any]
) -> pl.DataFrame:
    """Build ``ClassFractions.resemblance``."""
    rows = []
    for name in _COMPARED_COLUMNS:
        values, reference_values = (
            results[name].drop_nulls().to_numpy(),
            reference_results[name].drop_nulls().to_numpy(),
        )
        if len(values) and len(reference_values):
            distance, p_value = map(float, ks_test(values, reference_values, method="asymp")[:2])
            # In a large sample a negligible difference is significant, so the distance must be large too.
            differs = p_value < _KS_SIGNIFICANCE_LEVEL and distance > _KS_DISTANCE_THRESHOLD
            rows.append((name, distance, p_value, not differs))
    schema = {"quantity": pl.String, "distance": pl.Float64, "p_value": pl.Float64, "resembles": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")
