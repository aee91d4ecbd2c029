"""Rebuild every file in ``hostcast/data`` from public sources."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from hostcast.catalogs.embedded import EMBEDDED_PATH, load_embedded_catalog, write_embedded
from hostcast.catalogs.schema import Catalog
from hostcast.datasets.cache import DataCache
from hostcast.datasets.galaxies import (
    DES_SOURCE_INDEX,
    GalaxySample,
    SyntheticPhotometry,
    load_galaxy_sample,
    load_panstarrs_galaxies,
)
from hostcast.datasets.identified_hosts import has_identified_hosts, load_identified_hosts
from hostcast.datasets.nearby_galaxies import build_dust_map, build_nearby_galaxies
from hostcast.datasets.real_light_curves import load_first_detections, load_ztf_curves
from hostcast.datasets.supernovae import load_labeled_supernovae, load_untyped_des_transients
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.galaxies.properties import compute_sfr_evolution_dex
from hostcast.inputs.labels import LABELS_PATH
from hostcast.io.atomic_write import write_atomically
from hostcast.models.default import DefaultModel
from hostcast.models.published.splash import MAX_REDSHIFT, SplashModel
from hostcast.models.published.whxe import WhxeModel
from hostcast.models.storage import get_bundled_path, load_bundled_model, serialize_model
from hostcast.numerics.arrays import Array
from hostcast.numerics.mlp import Network
from hostcast.sky.dust import DUST_MAP_PATH
from hostcast.surveys.priors import SurveyPriors
from hostcast.training.curve_training import (
    PRETRAINED_PATH,
    CurveData,
    TuningSet,
    list_missing_files,
    load_pretrained_term,
    pretrain_term,
    serialize_pretrained_term,
)
from hostcast.training.fit_association import INITIAL_PARAMETERS, fit_association
from hostcast.training.fit_default import PretrainedComponents, fit_default, fit_survey
from hostcast.training.fit_photoz import COLOR_TRACKS_PATH
from hostcast.training.fit_properties import compute_host_weights, fit_property_network
from hostcast.training.fit_rates import fit_discovery
from hostcast.training.fit_splash import DEFAULT_LABEL_ERRS, TrainingGalaxies, fit_splash, fit_splash_properties
from hostcast.training.fit_type_term import fit_type_term
from hostcast.training.fit_whxe import fit_whxe
from hostcast.training.fit_whxe_curves import fit_whxe_curves
from hostcast.training.samples import build_sample, read_labeled_transients
from hostcast.transients.taxonomy import SUPERNOVAE

_PANSTARRS_SCATTER_MAG = np.array([[0.04], [0.04], [0.04], [0.06], [0.1]])  # in grizy
_TRACK_COUNT, _TRACK_GALAXY_COUNT = 96, 8000


def rebuild_all(cache: DataCache, output_directory: Path) -> Iterator[str]:
    """Rebuild the bundled dust map, catalog, labels and models.

    The seeds are fixed, and most stages share one generator, so the models depend on the order of the stages.

    Parameters
    ----------
    cache : DataCache
        Must contain every source that has a download address.
    output_directory : Path
        Created if it does not exist. Each file is written atomically.

    Yields
    ------
    str
        A progress message for each stage that was completed or skipped.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    _write_array(build_dust_map(cache), output_directory / DUST_MAP_PATH.name)
    catalog = _rebuild_catalog(cache, output_directory / EMBEDDED_PATH.name)
    yield f"Wrote the dust map, and a catalogue of {len(catalog.galaxies):,} galaxies."
    if not has_identified_hosts(cache):
        yield "Skipped the fit of the association priors, which keep their initial values: their tables are missing."

    supernovae = load_labeled_supernovae(cache)
    with write_atomically(output_directory / LABELS_PATH.name) as temporary_path:
        supernovae.drop("type").write_parquet(temporary_path, compression_level=19)
    bundled, curve_data = load_bundled_model("default", DefaultModel), None
    if missing_files := list_missing_files(cache):
        yield f"Kept the bundled curve and type terms and K-corrections: the cache lacks {', '.join(missing_files)}."
    else:
        curve_data = CurveData.from_cache(cache, supernovae)
    k_corrections = curve_data.compute_k_corrections() if curve_data else bundled.rate_model.k_corrections

    rng, photometry = np.random.default_rng(0), SyntheticPhotometry(cache)
    galaxies = load_galaxy_sample(cache, photometry.templates, catalog)
    property_network, source_offsets = fit_property_network(galaxies, photometry, np.random.default_rng(0))
    typical_hosts = galaxies.take(rng.choice(len(galaxies), _TRACK_GALAXY_COUNT, p=compute_host_weights(galaxies)))
    color_tracks = photometry.compute_color_tracks(typical_hosts, _TRACK_COUNT, rng)
    components = _fit_components(cache, catalog, supernovae, property_network, color_tracks, k_corrections)
    _write_array(color_tracks, output_directory / COLOR_TRACKS_PATH.name)
    yield f"Fitted the mass and star-formation network to {len(galaxies):,} galaxies."

    default = fit_default(supernovae, components, rng)
    splash_galaxies = _simulate_splash_galaxies(galaxies, photometry, source_offsets, rng)
    splash, whxe = _fit_published_models(cache, catalog, supernovae, default, splash_galaxies, rng)
    whxe = fit_whxe_curves(whxe, load_ztf_curves(cache, supernovae), rng)
    yield "Fitted the host terms and the two published models."

    pretrained, term, type_term = load_pretrained_term(), bundled.light_curve_term, bundled.type_term
    if curve_data:
        pretrained = pretrain_term(curve_data, default.rate_model, np.random.default_rng(0))
        tuning_rng = np.random.default_rng(1)
        term = TuningSet.from_data(curve_data, default, tuning_rng).tune_term(pretrained, None, tuning_rng)
        simulator = curve_data.create_simulator(default.rate_model)
        type_term = fit_type_term(cache, simulator, catalog, default, np.random.default_rng(0))
    _write_bytes(serialize_pretrained_term(pretrained), output_directory / PRETRAINED_PATH.name)
    default = replace(default, light_curve_term=term, type_term=type_term)
    for kind, model in (("default", default), ("splash", splash), ("whxe", whxe)):
        _write_bytes(serialize_model(model), get_bundled_path(kind, output_directory))
    yield f"Fitted the three models. Everything is in {output_directory}."


def _rebuild_catalog(cache: DataCache, path: Path) -> Catalog:
    """Write the embedded catalog to ``path``, and read it back without the loader's cache."""
    with write_atomically(path) as temporary_path:
        write_embedded(build_nearby_galaxies(cache), temporary_path)
    return load_embedded_catalog.__wrapped__(path)


def _fit_components(
    cache: DataCache,
    catalog: Catalog,
    supernovae: pl.DataFrame,
    property_network: Network,
    color_tracks: Array,
    k_corrections: Array,
) -> PretrainedComponents:
    """Fit the association and discovery parameters, and combine them with the other pretrained components."""
    rate_model, depth = fit_survey(supernovae.filter(sample="fleet"), SUPERNOVAE, k_corrections)
    association_parameters = INITIAL_PARAMETERS
    if has_identified_hosts(cache):
        association_parameters = fit_association(catalog, load_identified_hosts(cache), SurveyPriors(rate_model))
    return PretrainedComponents(
        catalog=catalog,
        property_network=property_network,
        association_parameters=association_parameters,
        discovery_parameters=fit_discovery(depth, load_first_detections(cache)),
        k_corrections=k_corrections,
        color_tracks=color_tracks,
        deep_hosts=read_labeled_transients(load_untyped_des_transients(cache)).hosts,
    )


def _simulate_splash_galaxies(
    galaxies: GalaxySample, photometry: SyntheticPhotometry, source_offsets: Array, rng: np.random.Generator
) -> TrainingGalaxies:
    """Simulate Pan-STARRS grizy for the galaxies up to ``MAX_REDSHIFT``, with mass and SFR on the common scale."""
    grizy = photometry.compute_mags(galaxies, galaxies.redshift)[: len(OPTICAL_BANDS)]
    # The synthetic y is an exact function of griz, which the network would exploit without this scatter.
    grizy += rng.normal(0, _PANSTARRS_SCATTER_MAG, grizy.shape)
    labels = np.array([galaxies.log_mass, galaxies.log_sfr]) - source_offsets[galaxies.source_index].T
    labels[1] += np.where(galaxies.source_index == DES_SOURCE_INDEX, compute_sfr_evolution_dex(galaxies.redshift), 0)
    simulated = TrainingGalaxies(grizy, galaxies.redshift, labels, DEFAULT_LABEL_ERRS * np.ones(len(galaxies)))
    return simulated.take(np.flatnonzero(galaxies.redshift <= MAX_REDSHIFT))


def _fit_published_models(
    cache: DataCache,
    catalog: Catalog,
    supernovae: pl.DataFrame,
    default: DefaultModel,
    galaxies: TrainingGalaxies,
    rng: np.random.Generator,
) -> tuple[SplashModel, WhxeModel]:
    """Fit SPLASH and the WHXE classifier to the FLEET rows of ``supernovae``."""
    sample = build_sample(supernovae.filter(sample="fleet"), SUPERNOVAE, catalog, default)
    properties = fit_splash_properties(galaxies, rng)
    (whxe,) = fit_whxe(sample, SUPERNOVAE, default, rng)
    splash, _ = fit_splash(sample, SUPERNOVAE, default, load_panstarrs_galaxies(cache), properties, rng)
    return splash, whxe


def _write_array(array: Array, path: Path) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, array)


def _write_bytes(content: bytes, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
