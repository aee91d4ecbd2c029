"""Fit the network from photometry to mass, star-formation rate (SFR) and rest-frame photometry."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.catalogs.hosts import get_cataloged_hosts
from hostcast.datasets.galaxies import DES_SOURCE_INDEX, GALAXY_SOURCES, GalaxySample, SyntheticPhotometry
from hostcast.galaxies.hosts import BANDS, Hosts, Photometry
from hostcast.galaxies.properties import (
    TARGETS,
    build_property_features,
    compute_luminosity_scaling,
    compute_sfr_evolution_dex,
    infer_properties,
)
from hostcast.numerics.arrays import Array, create_nan_array, fill_nan
from hostcast.numerics.mlp import Network
from hostcast.simulation.hosts import observe_hosts
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.training.fit_splash import TrainingGalaxies
from hostcast.training.optimizer import Batch, Schedule, fit_network, stack_feature_rows

_SCHEDULE = Schedule((63, 47), step_count=60_000)
_SIMULATED_ROW_COUNT, _REFIT_ROW_COUNT = 1_000_000, 300_000
#: The grid search of ``refit_property_network``. The first entry is the default.
_REFIT_SCHEDULES = tuple(
    Schedule(hidden_sizes, step_count=15_000, learning_rate=learning_rate)
    for hidden_sizes in ((63, 47), (31, 15))
    for learning_rate in (4e-3, 1e-3)
)
_SOURCE_FRACTIONS = frozendict(nsa=0.22, resolve=0.14, eco=0.1, gswlc=0.1, nair=0.17, des=0.27)
#: The fraction of simulated rows that have the embedded catalog's measurements, and their division between sources.
_CATALOG_FRACTION = 0.3
_CATALOG_SOURCE_FRACTIONS = frozendict(nsa=0.27, resolve=0.15, eco=0.08, gswlc=0.25, nair=0.25, des=0.0)
#: The factor by which galaxies with a morphology are oversampled among those rows.
_MORPHOLOGY_WEIGHT = 4
#: The specific SFR, per year, at which young stars double a galaxy's supernova rate per unit mass.
_DOUBLING_SSFR = 1e-11
#: The highest simulated redshift at which the SFR of a nearby source is used as a target.
_MAX_LOCAL_REDSHIFT = 0.2


def fit_property_network(
    galaxy_sample: GalaxySample, synthetic_photometry: SyntheticPhotometry, rng: np.random.Generator
) -> tuple[Network, Array]:
    """Fit the property network to simulated observations of real galaxies.

    Parameters
    ----------
    galaxy_sample : GalaxySample
        Resampled with ``compute_host_weights``. Rows that have only the embedded catalog's measurements are not
        weighted by SFR, so that their errors cover passive galaxies.
    synthetic_photometry : SyntheticPhotometry
    rng : numpy.random.Generator

    Returns
    -------
    network : Network
        Outputs the mean, then ln of the error, of each of ``TARGETS``.
    source_offsets : ndarray, shape (len(GALAXY_SOURCES), 2)
        Each source's offset in mass and SFR from the common scale, in dex.
    """
    is_cataloged = rng.random(_SIMULATED_ROW_COUNT) < _CATALOG_FRACTION
    catalog_rows, host_rows = (
        rng.choice(len(galaxy_sample), _SIMULATED_ROW_COUNT, p=compute_weights(galaxy_sample))
        for compute_weights in (_compute_catalog_weights, compute_host_weights)
    )
    galaxies = galaxy_sample.take(np.where(is_cataloged, catalog_rows, host_rows))
    redshift = _draw_redshifts(galaxies, rng)
    mag_shift = rng.normal(0, 0.3, len(galaxies))
    mags = synthetic_photometry.compute_mags(galaxies, redshift) + mag_shift
    photometry = Photometry.from_hosts(_observe_galaxies(galaxies, mags, is_cataloged, rng))
    properties = np.vstack([galaxies.log_mass, galaxies.log_sfr, synthetic_photometry.compute_rest_frame(galaxies)])
    properties += compute_luminosity_scaling(mag_shift) - compute_luminosity_scaling(0 * mag_shift)
    # Only DES constrains the SFR of distant galaxies, but its fits omit the increase of SFR with redshift.
    is_des = galaxies.source_index == DES_SOURCE_INDEX
    properties[1] += np.where(is_des, compute_sfr_evolution_dex(redshift), 0)
    properties[1, ~is_des & (redshift > _MAX_LOCAL_REDSHIFT)] = np.nan
    data = _build_training_data(photometry, redshift, properties, galaxies.source_index)
    network, offsets = fit_network(data, 2 * len(TARGETS), _compute_loss, _SCHEDULE, rng, (len(GALAXY_SOURCES), 2))
    return network, np.asarray(_subtract_mean_offset(jnp.asarray(offsets))[0])


def _observe_galaxies(galaxies: GalaxySample, mags: Array, is_cataloged: Array, rng: np.random.Generator) -> Hosts:
    """Simulate photometry and types. Only the embedded catalog has ``is_passive``, which comes with its masses."""
    hosts = observe_hosts(mags, rng, catalog_fraction=is_cataloged)
    has_morphology = rng.random(len(hosts)) < np.where(is_cataloged, 0.8, 0.6)
    has_mass = ~np.isnan(hosts.mags[BANDS.index("mass_mag")])
    return hosts.replace(
        morphology=np.where(has_morphology, galaxies.morphology, np.nan),
        is_passive=np.where(has_mass & (rng.random(len(hosts)) < 0.9), galaxies.is_passive, np.nan),
    )


def refit_property_network(
    galaxies: TrainingGalaxies, teacher: Network, rng: np.random.Generator, *, grid_search: bool = False
) -> Network:
    """Fit a property network to a user's masses and SFRs.

    Parameters
    ----------
    galaxies : TrainingGalaxies
    teacher : Network
        A fitted property network. It provides the targets that ``galaxies`` lack: rest-frame photometry, and all
        properties of hosts that have only the embedded catalog's B.
    rng : numpy.random.Generator
    grid_search : bool
        Whether to select the layer sizes and learning rate by the squared error on a fifth of ``galaxies``.

    Returns
    -------
    Network
    """
    data, is_validation = _build_refit_data(galaxies, teacher, rng)
    is_validation &= grid_search
    training, validation = (
        {name: column[mask] for name, column in data.items()} for mask in (~is_validation, is_validation)
    )

    def compute_loss(outputs: jax.Array, batch: Batch, _: jax.Array) -> jax.Array:
        return _compute_loss(outputs, batch, jnp.zeros((len(GALAXY_SOURCES), 2)))

    def compute_validation_error(network: Network) -> float:
        residuals = network([validation["features"].T])[:2].T - validation["targets"][:, :2]
        return np.mean(residuals**2 * validation["has_target"][:, :2])

    schedules = _REFIT_SCHEDULES if grid_search else _REFIT_SCHEDULES[:1]
    networks = [fit_network(training, 2 * len(TARGETS), compute_loss, schedule, rng)[0] for schedule in schedules]
    return min(networks, key=compute_validation_error) if grid_search else networks[0]


def _build_refit_data(
    galaxies: TrainingGalaxies, teacher: Network, rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """Simulate rows from ``galaxies`` and the embedded catalog, with a mask of the rows of every fifth galaxy."""
    mags = create_nan_array(len(BANDS), len(galaxies))
    mags[: len(galaxies.mags)] = galaxies.mags
    exact_photometry = Photometry.from_hosts(Hosts.create_unknown(len(galaxies)).replace(mags=mags))
    modulus = compute_distance_modulus(galaxies.redshift)
    properties = infer_properties(teacher, exact_photometry, galaxies.redshift, modulus).values
    properties[:2] = galaxies.labels
    rows = rng.integers(len(galaxies), size=_REFIT_ROW_COUNT)

    catalog, catalog_row_count = load_embedded_catalog(), _REFIT_ROW_COUNT // 6
    # Only 1% of the catalog has a morphology, so those galaxies are oversampled to a third of its rows.
    weights = np.where(np.isnan(catalog.get_column("morphology")), 1, 50) * (catalog.get_column("redshift") > 0)
    catalog_rows = rng.choice(len(weights), catalog_row_count, p=weights / weights.sum())
    cataloged = get_cataloged_hosts(catalog, catalog_rows, create_nan_array(catalog_row_count))
    catalog_photometry = Photometry.from_hosts(cataloged)
    catalog_modulus = compute_distance_modulus(cataloged.redshift)
    catalog_properties = infer_properties(teacher, catalog_photometry, cataloged.redshift, catalog_modulus)

    noisy_photometry = Photometry.from_hosts(observe_hosts(mags[:, rows], rng, catalog_fraction=0))
    data = _build_training_data(
        Photometry.concatenate([noisy_photometry, catalog_photometry]),
        np.r_[galaxies.redshift[rows], cataloged.redshift],
        np.hstack([properties[:, rows], rng.normal(catalog_properties.values, catalog_properties.errs)]),
        np.zeros(len(rows) + catalog_row_count, int),
    )
    return data, np.r_[rows % 5 == 0, np.zeros(catalog_row_count, bool)]


def _build_training_data(
    photometry: Photometry, redshift: Array, properties: Array, source_index: Array
) -> dict[str, Array]:
    """Build the features, and the targets as ``properties`` minus their scaling with luminosity."""
    abs_mag = photometry.mag - compute_distance_modulus(redshift)
    targets = (properties - compute_luminosity_scaling(abs_mag)).T
    return {
        "features": stack_feature_rows(build_property_features(photometry, redshift, abs_mag)),
        "targets": fill_nan(targets, 0),
        "has_target": ~np.isnan(targets),
        "source_index": source_index,
    }


def _subtract_mean_offset(offsets: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return ``offsets`` minus their mean, and their variance. Only sources with ultraviolet data set the SFR scale."""
    sets_scale = np.array([[True, source not in ("nair", "des")] for source in GALAXY_SOURCES])
    offsets = offsets - offsets.mean(axis=0, where=sets_scale)
    return offsets, offsets.var(axis=0, where=sets_scale, ddof=1)


def _compute_loss(outputs: jax.Array, batch: Batch, offsets: jax.Array) -> jax.Array:
    """Compute the Gaussian negative log likelihood, with a free offset in mass and SFR for each source."""
    offsets, source_variance = _subtract_mean_offset(offsets)
    padding = len(TARGETS) - 2
    means, ln_errs = jnp.split(outputs, 2, axis=1)
    squared_errors = (means + jnp.pad(offsets, ((0, 0), (0, padding)))[batch["source_index"]] - batch["targets"]) ** 2
    # No source is ground truth, so the predicted errors must include the variance between sources.
    squared_errors += jax.lax.stop_gradient(jnp.pad(source_variance, (0, padding)))
    losses = squared_errors * jnp.exp(-2 * ln_errs) / 2 + ln_errs
    # Weighting by the predicted error keeps low-variance targets from dominating the gradient (Seitzer et al. 2022).
    return (losses * jax.lax.stop_gradient(jnp.exp(ln_errs)) * batch["has_target"]).sum(axis=1).mean()


def compute_host_weights(galaxies: GalaxySample) -> Array:
    """Compute the probability of drawing each galaxy as a host.

    The weight increases with specific SFR: at equal mass, a star-forming galaxy hosts more supernovae.

    Parameters
    ----------
    galaxies : GalaxySample

    Returns
    -------
    ndarray, shape (galaxy_count,)
        Sums to 1, with a fixed fraction for each of ``GALAXY_SOURCES``.
    """
    rate = fill_nan(1 + np.minimum(10 ** (galaxies.log_sfr - galaxies.log_mass) / _DOUBLING_SSFR, 20), 1)
    return _normalize_by_source(rate, galaxies.source_index, _SOURCE_FRACTIONS)


def _compute_catalog_weights(galaxies: GalaxySample) -> Array:
    """Compute the probability of drawing each galaxy as an entry of the embedded catalog."""
    weights = ~np.isnan(galaxies.b_residual) * np.where(np.isnan(galaxies.morphology), 1, _MORPHOLOGY_WEIGHT)
    return _normalize_by_source(weights, galaxies.source_index, _CATALOG_SOURCE_FRACTIONS)


def _normalize_by_source(weights: Array, source_index: Array, fractions: Mapping[str, float]) -> Array:
    """Scale ``weights`` to sum to 1, divided between the sources in proportion to ``fractions``."""
    weight_by_source = np.maximum(np.bincount(source_index, weights, len(GALAXY_SOURCES)), 1e-9)
    weights = weights * (np.array([fractions[source] for source in GALAXY_SOURCES]) / weight_by_source)[source_index]
    return weights / weights.sum()


def _draw_redshifts(galaxies: GalaxySample, rng: np.random.Generator) -> Array:
    """Draw redshifts up to 1.5, which decorrelates source and distance. DES redshifts are only perturbed by 15%."""
    row_count = len(galaxies)
    is_nearby = rng.random(row_count) < 0.85
    redshift = np.where(is_nearby, 0.3 * rng.random(row_count) ** 2, rng.uniform(0.3, 1.5, row_count))
    des_redshift = galaxies.redshift * rng.lognormal(0, 0.15, row_count)
    return np.where(galaxies.source_index == DES_SOURCE_INDEX, des_redshift, redshift + 0.001)
