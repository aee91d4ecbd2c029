"""SPLASH (Boesky et al. 2025): a small network for mass and SFR, then a random forest for the class."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hostcast.association.priors import SPLASH_PRIORS, AssociationPriors
from hostcast.galaxies.hosts import OPTICAL_BANDS, TYPICAL_COLORS, Hosts, estimate_mag_error
from hostcast.lightcurves.events import Curves
from hostcast.models.base import Inference
from hostcast.models.published.base import PublishedModel
from hostcast.models.published.forest import Forest
from hostcast.models.published.imputer import impute_missing
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.numerics.mlp import Network
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.surveys.priors import RowPriors

FOREST_FEATURES = ("log offset", "log mass", "log SFR", "redshift")
MAX_REDSHIFT = 1.0
_MAX_DEVIATION_SIGMAS = 4.0
_MAX_MISSING_BAND_COUNT = 3
_TYPICAL_OPTICAL_COLORS = TYPICAL_COLORS[: len(OPTICAL_BANDS)]
_MIN_OFFSET_ARCSEC = 0.01
_NORMAL_QUANTILES = np.array([-1.74, -1.10, -0.72, -0.41, -0.13, 0.13, 0.41, 0.72, 1.10, 1.74], np.float32)
#: Ten resamplings of grizy and redshift, (6, 10), in units of their errors: one permutation of the quantiles per
#: input. They are the same for every row, so that a result does not depend on the other rows of its batch.
_STANDARD_DRAWS = _NORMAL_QUANTILES[np.outer([1, 3, 4, 5, 9, 2], np.arange(1, 11)) % 11 - 1]


def build_network_inputs(mags: Array, redshift: Array) -> Array:
    """Build the unscaled inputs of ``PropertyNetwork``.

    Parameters
    ----------
    mags : ndarray, shape (5, row_count)
        Apparent grizy magnitudes.
    redshift : ndarray, shape (row_count,)

    Returns
    -------
    ndarray, shape (6, row_count)
        Log absolute fluxes, with no K-correction, and log redshift.
    """
    return np.concatenate([-0.4 * (mags - compute_distance_modulus(redshift)), np.log10(redshift)[None]])


@dataclass(frozen=True)
class PropertyNetwork:
    """The network of the paper's Figure 3.

    Attributes
    ----------
    network : Network
    input_scale, output_scale : ndarray, shape (2, feature_count, 1)
        The means and the standard deviations of the inputs and outputs in the training set.
    """

    network: Network = field(metadata={"key": "network"})
    input_scale: Array = field(metadata={"key": "input_scale"})
    output_scale: Array = field(metadata={"key": "output_scale"})

    def __call__(self, mags: Array, redshift: Array) -> Array:
        """Predict log mass and log SFR.

        Parameters
        ----------
        mags : ndarray, shape (5, row_count)
            Apparent grizy magnitudes, with no NaN.
        redshift : ndarray, shape (row_count,)

        Returns
        -------
        ndarray, shape (2, row_count)
        """
        inputs = (build_network_inputs(mags, redshift) - self.input_scale[0]) / self.input_scale[1]
        return self.output_scale[0] + self.output_scale[1] * self.network([inputs])


@dataclass(frozen=True)
class SplashFeatures:
    """The inputs of the forest.

    Attributes
    ----------
    features : ndarray, shape (4, row_count)
        The values of ``FOREST_FEATURES``.
    errs : ndarray, shape (3, row_count)
        The 1σ errors of log mass, log SFR and redshift.
    decline_code : ndarray of int, shape (row_count,)
        As in ``Inference``.
    """

    features: Array
    errs: Array
    decline_code: Array


@dataclass(frozen=True, kw_only=True)
class SplashHosts(PublishedModel):
    """The stages of SPLASH that precede the forest.

    Attributes
    ----------
    donors : ndarray, shape (5, donor_count)
        The grizy magnitudes from which missing bands are imputed.
    properties : PropertyNetwork
    median_offset_arcsec : float
        Replaces a missing offset.
    """

    decline_reasons: ClassVar[tuple[str, ...]] = (
        "SPLASH needs a host",
        "SPLASH needs two of the host's grizy: give them, or a catalogue that has them",
        "SPLASH stops at redshift 1",
        "the host's mass or SFR is over 4 sigma from SPLASH's training set",
    )

    donors: Array = field(metadata={"key": "donors"})
    properties: PropertyNetwork = field(metadata={"key": "properties"})
    median_offset_arcsec: float = field(metadata={"key": "median_offset_arcsec"})

    def impute_mags(self, mags: Array) -> Array:
        """Impute missing bands in color space, since the donors are much fainter than most hosts.

        Parameters
        ----------
        mags : ndarray, shape (5, row_count)
            Apparent grizy magnitudes, with NaN for a missing band.

        Returns
        -------
        ndarray, shape (5, row_count)
        """
        mean_mag = np.ma.masked_invalid(mags - _TYPICAL_OPTICAL_COLORS).mean(axis=0).filled(20)
        donor_colors = self.donors - (self.donors - _TYPICAL_OPTICAL_COLORS).mean(axis=0)
        return impute_missing(mags - mean_mag, donor_colors) + mean_mag

    def compute_features(self, hosts: Hosts) -> SplashFeatures:
        """Compute the forest's inputs, and apply the paper's rules for declining a host.

        Parameters
        ----------
        hosts : Hosts
            A missing redshift is replaced by the photometric redshift of ``base``.

        Returns
        -------
        SplashFeatures
        """
        mags = hosts.mags[: len(OPTICAL_BANDS)]
        has_too_few_bands = np.isnan(mags).sum(axis=0) > _MAX_MISSING_BAND_COUNT
        redshift, redshift_err = self._fill_redshifts(hosts)
        mags = self.impute_mags(np.where(has_too_few_bands, 20, mags))
        mag_errs = fill_nan(hosts.mag_errs[: len(OPTICAL_BANDS)], estimate_mag_error(mags))
        samples = self._sample_properties(mags, mag_errs, redshift, redshift_err)
        medians = np.median(samples, axis=1)
        training_mean, training_deviation = self.properties.output_scale
        decline_masks = [
            ~hosts.is_measured(),
            has_too_few_bands,
            redshift > MAX_REDSHIFT,
            (abs(medians - training_mean) > _MAX_DEVIATION_SIGMAS * training_deviation).any(axis=0),
        ]
        log_offset = np.log10(np.maximum(fill_nan(hosts.offset_arcsec, self.median_offset_arcsec), _MIN_OFFSET_ARCSEC))
        return SplashFeatures(
            features=np.vstack([log_offset, medians, redshift]),
            errs=np.vstack([samples.std(axis=1), redshift_err]),
            decline_code=np.select(decline_masks, range(1, len(self.decline_reasons) + 1)),
        )

    def _fill_redshifts(self, hosts: Hosts) -> tuple[Array, Array]:
        """Return each host's redshift and its error, estimated from the photometry where missing."""
        redshift, redshift_err = hosts.redshift.copy(), hosts.redshift_err.copy()
        missing_rows = np.flatnonzero(np.isnan(redshift))
        if len(missing_rows):
            estimates = self.infer_host_properties(hosts.take(missing_rows))
            redshift[missing_rows], redshift_err[missing_rows] = estimates.means[2], estimates.errs[2]
        return redshift, redshift_err

    def _sample_properties(self, mags: Array, mag_errs: Array, redshift: Array, redshift_err: Array) -> Array:
        """Predict log mass and log SFR for each resampling of the inputs, with shape (2, draw_count, row_count)."""
        mag_draws = mags[:, None] + mag_errs[:, None] * _STANDARD_DRAWS[:-1, :, None]
        redshift_draws = redshift * np.exp(np.minimum(redshift_err / redshift, 1) * _STANDARD_DRAWS[-1, :, None])
        samples = self.properties(mag_draws.reshape(len(mags), -1), redshift_draws.ravel().clip(max=10))
        return samples.reshape(2, *redshift_draws.shape)


@dataclass(frozen=True, kw_only=True)
class SplashModel(SplashHosts):
    """The complete SPLASH classifier. The class implements ``Model``.

    Attributes
    ----------
    forest : Forest
        Maps ``FOREST_FEATURES`` to class votes.
    """

    forest: Forest = field(metadata={"key": "forest"})

    @property
    def association_priors(self) -> AssociationPriors:
        """The paper's priors of host association."""
        return SPLASH_PRIORS

    @property
    def supports_light_curves(self) -> bool:
        """False: SPLASH uses only the host."""
        return False

    def infer_classes(self, hosts: Hosts, priors: RowPriors, curves: Curves | None = None) -> Inference:
        """Compute class probabilities from the forest's votes.

        Parameters
        ----------
        hosts : Hosts
        priors : RowPriors
            Only the class fractions are used.
        curves : Curves, optional
            Ignored.

        Returns
        -------
        Inference
            ``means`` and ``errs`` are NaN for a declined row.
        """
        inputs = self.compute_features(hosts)
        accepted_rows = np.flatnonzero(inputs.decline_code == 0)
        votes = np.ones((self.forest.class_count, len(hosts)))
        votes[:, accepted_rows] = self.forest.predict_probabilities(inputs.features[:, accepted_rows])
        means, errs = np.where(inputs.decline_code > 0, np.nan, [inputs.features[1:], inputs.errs])
        return Inference(
            probabilities=self.apply_class_prior(priors, votes),
            means=means,
            errs=errs,
            outside_training=np.zeros(len(hosts), bool),
            decline_code=inputs.decline_code,
        )
