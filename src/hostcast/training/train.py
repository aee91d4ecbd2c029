"""Train any of the three models on a user's supernovae and galaxies.

This module can be imported without the ``train`` extra: every import that needs it is lazy.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.catalogs.loading import open_catalogs
from hostcast.catalogs.schema import GalaxySource
from hostcast.errors import HostcastError, require_extra
from hostcast.inputs.labels import LabeledTable, load_labeled_table, read_labeled_table, shipped_labels
from hostcast.io.atomic_write import check_output, write_atomically
from hostcast.io.table_reader import as_list
from hostcast.models.base import Model
from hostcast.models.default import DefaultModel
from hostcast.models.published.splash import SplashModel
from hostcast.models.storage import MODEL_KINDS, load_bundled_model, serialize_model
from hostcast.models.training_record import write_training_record
from hostcast.surveys.depths import DEPTH_RANGE, resolve_depth
from hostcast.transients.taxonomy import CLASSES, SUPERNOVAE, Taxonomy
lazy from hostcast.training.fit_default import PretrainedComponents, fit_default
lazy from hostcast.training.fit_properties import refit_property_network
lazy from hostcast.training.fit_splash import TrainingGalaxies, fit_splash, fit_splash_properties
lazy from hostcast.training.fit_whxe import fit_whxe
lazy from hostcast.training.samples import Sample, build_sample
lazy from hostcast.training.user_galaxies import read_training_galaxies
lazy from hostcast.training.validation import summarize_validation

_MIN_SUPERNOVA_COUNT = 30


@dataclass(frozen=True)
class TrainingResult:
    """The result of ``train``. It is path-like, so it can be passed as ``model``.

    Attributes
    ----------
    path : Path
        The model file.
    summary : str
        How many rows were used, why any were excluded, and the scores.
    """

    path: Path
    summary: str

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    table: Any,
    output: str | Path,
    *,
    model: str = "default",
    tree: Mapping[str, Sequence[str]] | str | Path | None = None,
    galaxies: Any = None,
    grid_search: bool = False,
    survey: str | None = None,
    depth: float | None = None,
    catalog: Any = None,
    dereddened: bool = False,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    score: bool = True,
) -> TrainingResult:
    """Fit a model to labeled supernovae and write it to a file.

    Parameters
    ----------
    table : table, path or None
        The input columns of ``classify`` and a ``type`` column, with at least 30 supernovae of two or more classes.
        None selects the bundled FLEET supernovae.
    output : str or Path
        The model file, which is written atomically.
    model : {"default", "splash", "whxe"}
        A default model keeps the bundled photometric redshifts, the type term and, with the five standard classes,
        the light-curve term. It uses only rows with a redshift.
    tree : mapping or path, optional
        The children of each inner class, as a mapping or a JSON file. Defaults to the five standard classes.
    galaxies : table, path or list of them, optional
        Galaxies with grizy, ``redshift``, ``log_mass`` and ``log_sfr``, to which the mass and SFR network is refitted.
    grid_search : bool
        Whether to search that network's layer sizes and learning rate. Requires ``galaxies``.
    survey : str, optional
        The name of the survey that found the supernovae, which sets ``depth``. Only for the default model.
    depth : float, optional
        The peak magnitude at which the sample is 50% complete. Only for the default model. Without ``survey`` or
        ``depth``, it is read from the table's ``depth`` column, or else fitted.
    catalog : table, path or list of them, optional
        Galaxy catalogs in which to find the hosts that ``table`` lacks. Defaults to the embedded catalog.
    dereddened : bool
        Whether the input magnitudes are already corrected for Galactic extinction.
    columns : mapping of str to str, optional
        The column of ``table`` that has each role, as for ``Classifier``, or the role ``type``.
    seed : int
        The seed of every random draw.
    score : bool
        Whether to refit the model up to three times for an out-of-fold score, beside the bundled model's.

    Returns
    -------
    TrainingResult

    Raises
    ------
    HostcastError
        If the ``train`` extra is not installed, an option or input is invalid, or there are too few supernovae.
    """
    with require_extra("train"):
        # Resolve the lazy imports now, so that a missing library is reported before any input is read.
        _ = fit_default, fit_splash, fit_whxe, refit_property_network
    kind, depth, output_path = model.lower(), resolve_depth(survey, depth), Path(output)
    galaxy_sources, catalog_sources = as_list(galaxies), as_list(catalog)
    _validate_options(kind, depth, grid_search=grid_search, has_galaxies=bool(galaxy_sources))
    sources = [table, tree, *galaxy_sources, *catalog_sources]
    check_output(output_path, [Path(source) for source in sources if isinstance(source, str | Path)])
    with write_atomically(output_path) as temporary_path:
        taxonomy = _load_taxonomy(tree)
        table = None if table is None else load_labeled_table(table, columns)
        labeled = _load_supernovae(table, taxonomy, dereddened=dereddened, require_redshift=kind == "default")
        source = open_catalogs(catalog_sources, dereddened=dereddened) if catalog_sources else load_embedded_catalog()
        user_galaxies = read_training_galaxies(galaxy_sources, dereddened=dereddened) if galaxy_sources else None
        fit_model = _prepare_fit(kind, taxonomy, source, user_galaxies, depth=depth, grid_search=grid_search, seed=seed)
        fitted_model = fit_model(labeled.table)
        temporary_path.write_bytes(serialize_model(fitted_model))
        write_training_record(temporary_path, labeled.table)
    galaxy_summary = "" if user_galaxies is None else f" Used {len(user_galaxies):,} galaxies."
    lines = [f"{labeled}{galaxy_summary} Wrote {output}."]
    if score:
        if isinstance(fitted_model, DefaultModel) and depth is None and labeled.table["depth"].has_nulls():
            depth = float(np.clip(fitted_model.training_depth, *DEPTH_RANGE))
        options = {"depth": depth, "catalog": source if catalog_sources else None}
        lines.append(summarize_validation(kind, labeled.table, taxonomy, fit_model, **options))
    return TrainingResult(output_path, "\n".join(lines))


def _validate_options(kind: str, depth: float | None, *, grid_search: bool, has_galaxies: bool) -> None:
    if kind not in MODEL_KINDS:
        raise HostcastError(f"cannot train model={kind!r}: give one of {', '.join(MODEL_KINDS)}")
    if depth is not None and kind != "default":
        raise HostcastError(f"model={kind!r} does not use a survey depth, got depth={depth:g}: omit survey and depth")
    if grid_search and not has_galaxies:
        raise HostcastError("grid_search=True applies to the mass and SFR network: give galaxies to train it on")


def _prepare_fit(
    kind: str,
    taxonomy: Taxonomy,
    catalog: GalaxySource,
    galaxies: TrainingGalaxies | None,
    *,
    depth: float | None,
    grid_search: bool,
    seed: int,
) -> Callable[[pl.DataFrame], Model]:
    """Fit the property network if ``galaxies`` are given, and return a function that fits the rest to supernovae."""
    rng, bundled = np.random.default_rng(seed), load_bundled_model("default", DefaultModel)

    def build_training_sample(table: pl.DataFrame) -> Sample:
        return build_sample(_assign_samples(table), taxonomy, catalog, bundled)

    if kind == "splash":
        splash = load_bundled_model("splash", SplashModel)
        properties = (
            splash.properties if galaxies is None else fit_splash_properties(galaxies, rng, grid_search=grid_search)
        )
        return lambda table: fit_splash(
            build_training_sample(table), taxonomy, bundled, splash.donors, properties, rng
        )[0]

    components = PretrainedComponents.from_model(bundled, catalog)
    if galaxies is not None:
        network = refit_property_network(galaxies, components.property_network, rng, grid_search=grid_search)
        components = replace(components, property_network=network)
    if kind == "whxe":
        base = bundled if galaxies is None else fit_default(shipped_labels(), components, rng)
        return lambda table: fit_whxe(build_training_sample(table), taxonomy, base, rng)[0]

    # The bundled light-curve term is independent of the survey, but requires the five standard classes.
    return lambda table: replace(
        fit_default(_assign_samples(table), components, rng, taxonomy, depth),
        light_curve_term=bundled.light_curve_term if taxonomy.leaves == CLASSES else None,
        type_term=bundled.type_term,
    )


def _load_taxonomy(tree: Mapping[str, Sequence[str]] | str | Path | None) -> Taxonomy:
    if tree is None:
        return SUPERNOVAE
    try:
        children = tree if isinstance(tree, Mapping) else json.loads(Path(tree).read_text("utf-8-sig"))
    except ValueError as error:
        raise HostcastError(f"the tree file {tree} is not JSON ({error})") from error
    is_valid = isinstance(children, Mapping) and all(
        isinstance(names, list | tuple) and len(names) > 1 and all(isinstance(name, str) for name in names)
        for names in children.values()
    )
    if not is_valid:
        raise HostcastError(
            "tree must list two or more children for each inner class, as in "
            f'{{"SN": ["Ia", "CC"], "CC": ["II", "Ibc"]}}, got {children!r:.200}'
        )
    taxonomy = Taxonomy(children)
    if taxonomy.unknown_leaves:
        raise HostcastError(
            f"tree has the leaves {', '.join(taxonomy.unknown_leaves)}, which are no kind of supernova: name each as, "
            f"or place it under, one of {', '.join(SUPERNOVAE.nodes)}. The columns p_tde, p_agn, p_star and p_nova "
            "give the other types"
        )
    return taxonomy


def _load_supernovae(
    source: pl.DataFrame | None, taxonomy: Taxonomy, *, dereddened: bool, require_redshift: bool
) -> LabeledTable:
    """Read the labeled rows of ``source``, or the bundled FLEET supernovae if it is None."""
    input_table = shipped_labels().filter(sample="fleet") if source is None else source
    labeled = read_labeled_table(input_table, taxonomy, dereddened=dereddened or source is None)
    table, excluded_row_counts = labeled.table, labeled.excluded_row_counts
    if require_redshift:
        excluded_row_counts += Counter({"with no redshift": table["redshift"].null_count()})
        table = table.drop_nulls("redshift")
    leaf_labels = table["true_class"].filter(table["true_class"].is_in(taxonomy.leaves))
    if len(leaf_labels) < _MIN_SUPERNOVA_COUNT or leaf_labels.n_unique() < 2:
        raise HostcastError(
            f"training needs {_MIN_SUPERNOVA_COUNT} supernovae of two or more leaf classes, but table has "
            f"{len(leaf_labels):,} of {leaf_labels.n_unique()}. {LabeledTable(table, excluded_row_counts)}"
        )
    return LabeledTable(table, excluded_row_counts)


def _assign_samples(table: pl.DataFrame) -> pl.DataFrame:
    """Add the ``sample`` column, and sort the largest sample first, which makes it the reference."""
    # Each depth with at least 150 rows is a sample. The other rows form one more, or join the largest if under 30.
    sample = pl.when(pl.len().over("depth") >= 5 * _MIN_SUPERNOVA_COUNT).then(pl.col("depth")).fill_null(0)
    table = table.with_columns(sample=sample.cast(pl.String))
    largest_sample = table["sample"].mode().sort()[0]
    table = table.with_columns(
        sample=pl.when(pl.len().over("sample") >= _MIN_SUPERNOVA_COUNT).then("sample").otherwise(pl.lit(largest_sample))
    )
    return table.sort(pl.col("sample") != largest_sample, maintain_order=True)
