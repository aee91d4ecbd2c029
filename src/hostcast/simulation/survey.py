"""The survey simulator: draw a population, and observe it on real epochs with real noise."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hostcast.lightcurves.events import Curves, clean_light_curves
from hostcast.lightcurves.points import WAVELENGTHS_NM, Points, convert_to_flux
from hostcast.numerics.arrays import Array, ColumnBatch
from hostcast.simulation.alert_views import censor_non_detections, draw_ages, draw_alert_views
from hostcast.simulation.cadences import Cadence
from hostcast.simulation.sources import SIMULATED_CLASSES, TemplateLibrary
from hostcast.simulation.variables import simulate_agn, simulate_stars
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.sky.dust import compute_extinction_per_ebv
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX
from hostcast.surveys.definitions import Survey
from hostcast.transients.rates import LN_REDSHIFT, PEAK_MAG, RateModel
from hostcast.transients.taxonomy import CLASSES

_TDE, _NOVA, _AGN, _STAR = map(SIMULATED_CLASSES.index, ("TDE", "nova", "AGN", "star"))
#: Sample depths are drawn in this range about the cadence's 5σ limit, and rounded to 0.1 mag.
_DEPTH_OFFSET_MAG = (-4.0, -1.0, 0.3)
_SPIKE_PROBABILITY, _CONTAMINATED_FRACTION = 0.003, 0.03
#: The fraction of variables that are seen at an arbitrary time, and not soon after their first detection.
_KNOWN_VARIABLE_FRACTION = 0.4
#: The fraction of variables whose amplitude is near the limit, so that they are first detected after a quiet baseline.
_MARGINAL_VARIABLE_FRACTION = 0.45


@dataclass(frozen=True, kw_only=True)
class Truth(ColumnBatch):
    """What was simulated. Each attribute has the shape (source_count,).

    Attributes
    ----------
    label : ndarray of int
        An index into ``SIMULATED_CLASSES``.
    redshift : ndarray
    peak_mag : ndarray
        The peak r that the rate model gives the source's luminosity at its redshift.
    depth : ndarray
        The depth of the sample that it was drawn from.
    """

    label: Array
    redshift: Array
    peak_mag: Array
    depth: Array


@dataclass(frozen=True)
class SurveySimulator:
    """Simulates light curves. Every class gets the same epochs, depths and forms of photometry.

    Attributes
    ----------
    library : TemplateLibrary
    cadences : mapping of str to Cadence
    rate_model : RateModel
        Gives the redshifts and luminosities of the five supernova classes.
    """

    library: TemplateLibrary
    cadences: Mapping[str, Cadence]
    rate_model: RateModel

    def simulate_curves(self, survey: Survey, label: Array, rng: np.random.Generator) -> tuple[Truth, Curves]:
        """Simulate cleaned light curves at random ages, as forced photometry, detections or alerts.

        Parameters
        ----------
        survey : Survey
            Gives the filters and the cadence. Noise and sample depths vary about the cadence's own.
        label : ndarray of int, shape (source_count,)
            The class of each source, as an index into ``SIMULATED_CLASSES``.
        rng : numpy.random.Generator

        Returns
        -------
        truth : Truth
        curves : Curves
            Without points for sources that were never detected.
        """
        source_count, (truth, points, age_days) = len(label), self.simulate_photometry(survey, label, rng)
        points = _subtract_contaminated_references(points, rng.random(source_count) < _CONTAMINATED_FRACTION, rng)
        points = _draw_detection_forms(points, source_count, rng)
        is_known_variable = (label >= _AGN) & (rng.random(source_count) < _KNOWN_VARIABLE_FRACTION)
        points, history_start_mjd = draw_alert_views(points, age_days, rng, is_known_variable)
        return truth, clean_light_curves(_add_spikes(points, rng), source_count, history_start_mjd)

    def simulate_photometry(
        self, survey: Survey, label: Array, rng: np.random.Generator
    ) -> tuple[Truth, Points, Array]:
        """Simulate each source's truth, forced photometry and age in days. See ``simulate_curves``."""
        source_count = len(label)
        deeper_mag, age_days = rng.normal(0, 0.4, source_count), draw_ages(source_count, rng)
        depth = self.cadences[survey.cadence].limit_mag + deeper_mag + rng.triangular(*_DEPTH_OFFSET_MAG, source_count)
        truth = self.draw_population(label, np.round(depth, 1), rng)
        return truth, self.observe_population(survey, truth, deeper_mag, age_days, rng), age_days

    def draw_population(self, label: Array, depth: Array, rng: np.random.Generator) -> Truth:
        """Draw a redshift and a peak magnitude for each source.

        Parameters
        ----------
        label : ndarray of int, shape (source_count,)
        depth : ndarray, shape (source_count,)
            The peak r at which each source's sample is half complete.
        rng : numpy.random.Generator

        Returns
        -------
        Truth
            Tidal disruptions take the distribution of type IIn. The other non-supernovae take its magnitudes.
        """
        model, source_count = self.rate_model, len(label)
        rate_label = np.where(label < len(CLASSES), label, CLASSES.index("IIn"))
        by_mag = model.counts.sum(axis=2)[rate_label] * model.compute_selection(depth[:, None])
        mag_index = _draw_indices(by_mag, rng)
        ln_redshift = LN_REDSHIFT.nodes[_draw_indices(model.counts[rate_label, mag_index], rng)]
        return Truth(
            label=label,
            redshift=np.where(
                label == _NOVA, 0.001, np.exp(ln_redshift + LN_REDSHIFT.step * rng.uniform(-0.5, 0.5, source_count))
            ),
            peak_mag=PEAK_MAG.nodes[mag_index] + PEAK_MAG.step * rng.uniform(-0.5, 0.5, source_count),
            depth=depth,
        )

    def observe_population(
        self, survey: Survey, truth: Truth, deeper_mag: Array, age_days: Array, rng: np.random.Generator
    ) -> Points:
        """Simulate dereddened forced photometry.

        Parameters
        ----------
        survey : Survey
        truth : Truth
        deeper_mag : ndarray, shape (source_count,)
            How much deeper than the cadence's own each source's images are.
        age_days : ndarray, shape (source_count,)
            Epochs are simulated until at least this long after the source can first be detected.
        rng : numpy.random.Generator

        Returns
        -------
        Points
            With ``mjd`` in days since the peak.
        """
        cadence, source_count = self.cadences[survey.cadence], len(truth)
        anchor_time = rng.choice(cadence.time, source_count)
        peak_time = anchor_time + np.where(
            rng.random(source_count) < 0.12, rng.uniform(-90, 0, source_count), rng.uniform(-20, 20, source_count)
        )
        baseline_days = rng.choice([130, 400, 1500], source_count, p=[0.6, 0.3, 0.1])
        row, epoch = cadence.select_epochs(peak_time - baseline_days, np.maximum(anchor_time, peak_time) + age_days + 5)
        filter_names = {name[-1]: name for name in survey.filters}
        band = np.select([cadence.band == letter for letter in filter_names], range(len(filter_names)), -1)[epoch]
        kept_fraction = np.where(rng.random(source_count) < 0.55, 1, rng.uniform(0.25, 1, source_count))
        has_band = rng.random((source_count, len(filter_names))) > 0.04
        is_kept = (band >= 0) & has_band[row, band] & (rng.random(len(row)) < kept_fraction[row])
        row, epoch, band = row[is_kept], epoch[is_kept], band[is_kept]

        days = cadence.time[epoch] - peak_time[row]
        wavelength_nm = np.array([WAVELENGTHS_NM[letter] for letter in filter_names], np.float32)[band]
        filter_index = np.array([list(self.library.filters).index(name) for name in filter_names.values()])[band]
        limit_flux = convert_to_flux(cadence.limit_mag + deeper_mag)
        flux = self._compute_true_flux(truth, limit_flux, row, days, wavelength_nm, filter_index, rng)
        # Calibration errors, and Milky Way dust that is wrongly corrected or not at all.
        error_mag = rng.normal(0, 0.025, has_band.shape)[row, band]
        error_mag += compute_extinction_per_ebv(wavelength_nm) * rng.laplace(0.003, 0.012, source_count)[row]
        flux = flux * np.exp(-error_mag / MAG_PER_LN_FLUX)
        sky_noise = cadence.sky_noise[epoch] * np.exp(-deeper_mag / MAG_PER_LN_FLUX)[row]
        flux_err = np.hypot(sky_noise, flux * np.exp(rng.uniform(np.log(0.006), np.log(0.06), source_count))[row])
        noise = rng.normal(size=len(row)) * rng.lognormal(0.03, 0.18, source_count)[row]
        noise += (rng.normal(0, 0.5, has_band.shape) * (rng.random((source_count, 1)) < 0.3))[
            row, band
        ]  # reference offsets
        return Points(
            transient_index=row,
            mjd=days,
            wavelength_nm=wavelength_nm,
            flux=(flux + noise * flux_err).astype(np.float32),
            flux_err=flux_err.astype(np.float32),
        )

    def _compute_true_flux(
        self,
        truth: Truth,
        limit_flux: Array,
        row: Array,
        days: Array,
        wavelength_nm: Array,
        filter_index: Array,
        rng: np.random.Generator,
    ) -> Array:
        flux, has_template = np.zeros(len(row), np.float32), truth.label <= _NOVA
        label, redshift = truth.label[has_template], truth.redshift[has_template]
        k_correction = LN_REDSHIFT.interpolate(
            self.rate_model.k_corrections.ravel(), np.log(redshift), np.minimum(label, len(CLASSES) - 1)
        )
        abs_mag = truth.peak_mag[has_template] - compute_distance_modulus(redshift) - k_correction
        sources = self.library.draw_sources(label, redshift, abs_mag, rng)
        template_points = np.flatnonzero(has_template[row] & (days > -250))
        source_index = (np.cumsum(has_template) - 1)[row[template_points]]
        flux[template_points] = self.library.compute_flux(
            sources, source_index, days[template_points], filter_index[template_points]
        )
        amplitude = np.where(
            rng.random(len(truth)) < _MARGINAL_VARIABLE_FRACTION,
            limit_flux * rng.uniform(0.25, 1.2, len(truth)),
            0.6 * convert_to_flux(truth.peak_mag),
        )
        for class_index, simulate in ((_AGN, simulate_agn), (_STAR, simulate_stars)):
            selected = np.flatnonzero(truth.label[row] == class_index)
            variation = simulate(row[selected], days[selected], wavelength_nm[selected], len(truth), rng)
            flux[selected] = amplitude[row[selected]] * variation
        return flux


def _draw_indices(weights: Array, rng: np.random.Generator) -> Array:
    """Draw one column index for each row of ``weights``."""
    cumulative = np.cumsum(weights, axis=1)
    return (cumulative < rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1)


def _draw_detection_forms(points: Points, source_count: int, rng: np.random.Generator) -> Points:
    """Keep some curves as forced photometry, and reduce the rest to detections, of which some are missed."""
    row, threshold_snr = (
        points.transient_index,
        np.where(rng.random(source_count) < 0.45, -np.inf, rng.uniform(3, 5.5, source_count)),
    )
    missed_fraction = rng.uniform(0, 0.4, source_count) * (rng.random(source_count) < 0.4) * np.isfinite(threshold_snr)
    # Alerts report a source that is fainter than in the reference image as a detection with a negative sign.
    sign = np.where((points.flux < 0) & (rng.random(source_count) < 0.7)[row], np.float32(-1), np.float32(1))
    is_missed, has_limits = rng.random(len(row)) < missed_fraction[row], rng.random(source_count) < 0.4
    return censor_non_detections(points, (sign * points.snr >= threshold_snr[row]) & ~is_missed, has_limits)


def _subtract_contaminated_references(points: Points, is_contaminated: Array, rng: np.random.Generator) -> Points:
    """Subtract part of a source's brightest flux from some bands, as if their reference images contained it."""
    row, brightest = points.transient_index, np.zeros(len(is_contaminated), np.float32)
    np.maximum.at(brightest, row, points.flux)
    fraction = rng.uniform(-0.6, 0.9, (len(brightest), 11)).clip(0) * is_contaminated[:, None]
    offset = brightest[row] * fraction[row, (points.wavelength_nm // 100).astype(np.intp)]
    return points.replace(flux=(points.flux - offset).astype(np.float32))


def _add_spikes(points: Points, rng: np.random.Generator) -> Points:
    """Turn a few points into artifacts."""
    is_spike = rng.random(len(points)) < _SPIKE_PROBABILITY
    flux = points.flux.copy()
    flux[is_spike] += (
        points.flux_err[is_spike] * rng.lognormal(1.7, 0.9, is_spike.sum()) * rng.choice([-1, 1, 1], is_spike.sum())
    )
    return points.replace(flux=flux)
