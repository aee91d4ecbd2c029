"""Fit p(host measurements | z) for supernova hosts, out to redshifts far beyond those of the labeled sample."""

from pathlib import Path

import jax
import numpy as np

from hostcast.catalogs.depth import DEEP_MAG
from hostcast.galaxies.hosts import BANDS, OPTICAL_BANDS, TYPICAL_COLORS, Hosts, Photometry
from hostcast.galaxies.redshifts import TRIAL_LN_REDSHIFT, build_photoz_features
from hostcast.numerics.arrays import Array, create_nan_array, fill_nan
from hostcast.numerics.mlp import Network
from hostcast.simulation.hosts import draw_undetected_mags, mask_faint_hosts, observe_hosts
from hostcast.sky.cosmology import compute_distance_modulus, compute_log10_kpc_per_arcsec
from hostcast.training.optimizer import Batch, Schedule, fit_network, stack_feature_rows

#: grizy of typical galaxies minus the distance modulus and absolute r, shape (5, track_count, TRIAL_LN_REDSHIFT.size).
COLOR_TRACKS_PATH = Path(__file__).parents[1] / "data" / "colour_tracks.npy"
_SCHEDULE = Schedule((63, 47), step_count=18_000, weight_decay=0.03)
_SIMULATED_ROW_COUNT = 250_000
_OPTICAL_BAND_COUNT = len(OPTICAL_BANDS)
_COLOR_SCATTER_MAG = 0.07
_TRACKS_PER_HOST = 12
#: The fraction of simulated hosts that keep their concentration and color gradient, which do not vary with distance.
_STRUCTURE_FRACTION = 0.15
# Host evolution per unit redshift, up to z = 1: brighter in magnitudes, bluer as a fraction of TYPICAL_COLORS, and
# smaller in ln(size).
_MAG_EVOLUTION, _COLOR_EVOLUTION, _LN_SIZE_EVOLUTION = 1.0, 0.45, 0.45
_PSF_RADIUS_ARCSEC, _ASTROMETRIC_ERR_ARCSEC = 0.65, 0.15


def fit_photoz_network(
    hosts: Hosts, augmented_hosts: Hosts, ln_prior: Array, color_tracks: Array, rng: np.random.Generator
) -> Network:
    """Fit the photometric-redshift likelihood to simulated and real hosts.

    Parameters
    ----------
    hosts : Hosts
        Real hosts, which are simulated at redshifts uniform in ln z.
    augmented_hosts : Hosts
        Real hosts at their true redshifts.
    ln_prior : ndarray, shape (TRIAL_LN_REDSHIFT.size, len(augmented_hosts))
        All other information on the redshifts of ``augmented_hosts``. It is added to the logits in training, so that
        the network learns a likelihood that is independent of the sample's depth.
    color_tracks : ndarray
        As stored at ``COLOR_TRACKS_PATH``.
    rng : numpy.random.Generator

    Returns
    -------
    Network
        With one logit per node of ``TRIAL_LN_REDSHIFT``.
    """
    simulated = _simulate_hosts(hosts, _SIMULATED_ROW_COUNT, color_tracks, rng)
    all_hosts = Hosts.concatenate([simulated, augmented_hosts])
    node_index, fraction = TRIAL_LN_REDSHIFT.locate(np.log(all_hosts.redshift))
    data = {
        "features": stack_feature_rows(build_photoz_features(all_hosts, Photometry.from_hosts(all_hosts))),
        "ln_prior": np.vstack([np.zeros((len(simulated), TRIAL_LN_REDSHIFT.size)), ln_prior.T]).astype(np.float32),
        "position": node_index + fraction,
    }
    return fit_network(data, TRIAL_LN_REDSHIFT.size, _compute_loss, _SCHEDULE, rng)[0]


def _compute_loss(logits: jax.Array, batch: Batch, _: jax.Array) -> jax.Array:
    """Compute the cross-entropy, with the target split linearly between the two nodes around the true redshift."""
    targets = jax.nn.relu(1 - abs(batch["position"][:, None] - np.arange(TRIAL_LN_REDSHIFT.size)))
    return -(targets * jax.nn.log_softmax(logits + batch["ln_prior"])).sum(axis=1).mean()


def _simulate_hosts(hosts: Hosts, row_count: int, color_tracks: Array, rng: np.random.Generator) -> Hosts:
    """Resample ``row_count`` of ``hosts``, each at a random redshift and observed by a random survey."""
    has_optical_mags = ~np.isnan(hosts.mags[:_OPTICAL_BAND_COUNT]).all(axis=0)
    hosts = hosts.take(np.flatnonzero(has_optical_mags | (hosts.limit_mag >= DEEP_MAG)))
    host_index = rng.integers(len(hosts), size=row_count)
    half_step = TRIAL_LN_REDSHIFT.step / 2
    redshift = np.exp(rng.choice(TRIAL_LN_REDSHIFT.nodes, row_count) + rng.uniform(-half_step, half_step, row_count))
    redshift_change = np.minimum(redshift, 1) - np.minimum(hosts.redshift[host_index], 1)
    # Tracks are matched once per host and per step of 0.2 in ``redshift_change``, not once per simulated row.
    track_choices = np.array(
        [_draw_matching_tracks(hosts, color_tracks, _COLOR_EVOLUTION * change, rng) for change in np.linspace(0, 1, 6)]
    )
    change_index = np.rint(np.maximum(redshift_change, 0) * 5).astype(int)
    track_index = track_choices[change_index, host_index, rng.integers(_TRACKS_PER_HOST, size=row_count)]
    hosts = hosts.take(host_index)

    r_mag = fill_nan(Photometry.from_hosts(hosts).mag, draw_undetected_mags(hosts.limit_mag, rng))
    old_mags, new_mags = (_interpolate_tracks(color_tracks, track_index, z) for z in (hosts.redshift, redshift))
    abs_mag = r_mag - (old_mags - TYPICAL_COLORS[:_OPTICAL_BAND_COUNT])[:3].mean(axis=0)
    mags = create_nan_array(len(BANDS), row_count)
    mags[:_OPTICAL_BAND_COUNT] = new_mags + abs_mag - _MAG_EVOLUTION * redshift_change + rng.normal(0, 0.3, row_count)
    observed = observe_hosts(mags, rng, catalog_fraction=0)

    radius_arcsec, offset_arcsec = _simulate_angular_sizes(hosts, redshift, redshift_change, rng)
    has_structure = rng.random(row_count) < _STRUCTURE_FRACTION
    simulated = observed.replace(
        concentration=np.where(has_structure, hosts.concentration, np.nan),
        color_gradient=np.where(has_structure, hosts.color_gradient, np.nan),
        mags=np.where(rng.random(row_count) < 0.03, np.nan, observed.mags),
        radius_arcsec=np.where(rng.random(row_count) < 0.3, np.nan, radius_arcsec),
        offset_arcsec=np.where(rng.random(row_count) < 0.1, np.nan, offset_arcsec),
        redshift=redshift,
    )
    limit_mag = np.where(rng.random(row_count) < 0.2, rng.uniform(15, 28, row_count), 29)
    return mask_faint_hosts(simulated, mags[1], limit_mag)


def _interpolate_tracks(color_tracks: Array, track_index: Array, redshift: Array) -> Array:
    """Compute apparent grizy minus absolute r on each row's track, shape (5, row_count)."""
    table = color_tracks.reshape(_OPTICAL_BAND_COUNT, -1)
    return TRIAL_LN_REDSHIFT.interpolate(table, np.log(redshift), track_index) + compute_distance_modulus(redshift)


def _simulate_angular_sizes(
    hosts: Hosts, redshift: Array, redshift_change: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Simulate the radius and offset of ``hosts`` at ``redshift``, in arcsec, with seeing and astrometric noise."""
    scale = _compute_kpc_per_arcsec(hosts.redshift) / _compute_kpc_per_arcsec(redshift)
    scale = scale * np.exp(-_LN_SIZE_EVOLUTION * redshift_change) * rng.lognormal(0, 0.15, len(hosts))
    intrinsic_radius = np.sqrt(np.maximum(hosts.radius_arcsec**2 - _PSF_RADIUS_ARCSEC**2, 0.1)) * scale
    radius_arcsec = np.hypot(intrinsic_radius, _PSF_RADIUS_ARCSEC * (rng.random(len(hosts)) < 0.7))
    astrometric_noise = rng.normal(0, _ASTROMETRIC_ERR_ARCSEC, (2, len(hosts)))
    return radius_arcsec, np.hypot(*astrometric_noise + [[1], [0]] * hosts.offset_arcsec * scale)


def _draw_matching_tracks(hosts: Hosts, color_tracks: Array, color_shift: float, rng: np.random.Generator) -> Array:
    """Draw (host_count, _TRACKS_PER_HOST) track indices by their fit to ``mags - color_shift * TYPICAL_COLORS``."""
    node_index = TRIAL_LN_REDSHIFT.find_nearest(np.log(hosts.redshift))
    target_mags = hosts.mags[:_OPTICAL_BAND_COUNT] - color_shift * TYPICAL_COLORS[:_OPTICAL_BAND_COUNT]
    residuals = np.ma.masked_invalid(target_mags[:, None] - color_tracks[:, :, node_index])
    chi2 = (((residuals - residuals.mean(axis=0)) / _COLOR_SCATTER_MAG) ** 2).sum(axis=0).filled(0)
    # The weights are heavy-tailed, because some measured colors are unphysical and match no track.
    cumulative_weights = np.cumsum((1 + chi2 / 6) ** -4.0, axis=0)
    draws = rng.random((len(hosts), _TRACKS_PER_HOST)) * cumulative_weights[-1, :, None]
    return (cumulative_weights[:, :, None] < draws).sum(axis=0)


def _compute_kpc_per_arcsec(redshift: Array) -> Array:
    return 10 ** compute_log10_kpc_per_arcsec(redshift, compute_distance_modulus(redshift))
