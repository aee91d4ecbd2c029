"""Draw transients from templates, and compute their noiseless flux at any epoch, in any filter."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hostcast.lightcurves.points import convert_to_flux
from hostcast.numerics.arrays import Array, ColumnBatch
from hostcast.simulation.templates import (
    COLOR_PHASE,
    LN_SCALE,
    LN_WAVELENGTH,
    PHASE,
    PHASE_SCALE_DAYS,
    REST_R_NM,
    WAVELENGTH_NM,
    FilterCurve,
    Templates,
    compute_color_weight,
)
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.sky.dust import compute_extinction_per_ebv
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX
from hostcast.transients.taxonomy import CLASSES

SIMULATED_CLASSES = (*CLASSES, "TDE", "nova", "AGN", "star")
_IA = CLASSES.index("Ia")
#: Each source is the best of this many draws of template and dust, by how well they explain its luminosity.
_CANDIDATE_COUNT = 24
#: The scatter of each class about its template's luminosity, in magnitudes; and the scale of all other variations.
_LUMINOSITY_SCATTER_MAG = np.array([0.13, 0.6, 0.6, 0.7, 0.5, 10, 10])
_VARIATION = np.array([0.35, 1, 1, 1.3, 1, 1, 1])
#: The extinction in r per unit of reddening: SALT3's β − 1.3 for type Ia, and R_V = 3.1 for the rest.
_R_MAG_PER_EBV = np.array([1.9, 2.6, 2.6, 2.6, 2.6, 2.6, 2.6])
#: For each ripple, the range of its angular frequency in phase and of that in ln wavelength.
_RIPPLE_RANGES = np.array([[(1.5, 4.5), (0, 2)], [(-1.5, 1.5), (5, 16)]])


@dataclass(frozen=True, kw_only=True)
class Sources(ColumnBatch):
    """Simulated transients. Each attribute has the shape (source_count,), unless stated.

    Attributes
    ----------
    template_index : ndarray of int, shape (2, source_count)
        Each source blends two templates of its class, so that a network cannot memorize them.
    blend : ndarray, shape (2, source_count)
        The weight of the second template in the light curve, and in the colors.
    redshift, abs_mag : ndarray
        ``abs_mag`` is the peak rest-frame r, host dust included.
    ebv : ndarray
        The host's reddening, or SALT3's c for a type Ia.
    rise_stretch, decline_stretch, color_stretch : ndarray
        Factors on the template's time axes.
    decline_power : ndarray
        The exponent on the flux after the peak.
    color_terms : ndarray, shape (3, source_count)
        Changes to g − r, to its trend with phase and to the ultraviolet, in magnitudes.
    ripples : ndarray, shape (2, 4, source_count)
        Two undulations: the amplitude in magnitudes, the angular frequencies in phase and in ln wavelength, and the
        angle at the peak.
    """

    template_index: Array
    blend: Array
    redshift: Array
    abs_mag: Array
    ebv: Array
    rise_stretch: Array
    decline_stretch: Array
    color_stretch: Array
    decline_power: Array
    color_terms: Array
    ripples: Array


@dataclass(frozen=True, kw_only=True)
class TemplateLibrary:
    """Templates with their synthetic photometry.

    Attributes
    ----------
    templates : Templates
    filters : mapping of str to FilterCurve
    band_colors : ndarray
        From ``tabulate_band_colors``.
    salt_color_law : ndarray, shape (LN_WAVELENGTH.size,)
        Magnitudes per unit of SALT3's c.
    """

    templates: Templates
    filters: Mapping[str, FilterCurve]
    band_colors: Array
    salt_color_law: Array

    @cached_property
    def _filter_nm(self) -> Array:
        return np.array(
            [
                np.exp(np.average(np.log(nm), weights=response * np.gradient(nm) / nm))
                for nm, response in self.filters.values()
            ],
            np.float32,
        )

    @cached_property
    def _reddening(self) -> Array:
        """Magnitudes per unit of ``Sources.ebv``, less those in r: dust, and then SALT3's color law."""
        ultraviolet = np.interp(WAVELENGTH_NM, [100, 150, 218, 270, 365], [7, 3.3, 4.6, 1.6, 0])
        laws = np.array(
            [1.15 * compute_extinction_per_ebv(WAVELENGTH_NM) + ultraviolet, self.salt_color_law.clip(max=8)]
        )
        return (laws - laws[:, [WAVELENGTH_NM.searchsorted(REST_R_NM)]]).astype(np.float32).ravel()

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        templates = self.templates
        return templates.flux.T.astype(np.float32).ravel(), templates.color_offset.T.astype(np.float32).ravel()

    def draw_sources(self, label: Array, redshift: Array, abs_mag: Array, rng: np.random.Generator) -> Sources:
        """Draw a template, dust and variations for each transient.

        Parameters
        ----------
        label : ndarray of int, shape (source_count,)
            An index into ``SIMULATED_CLASSES``, of a class that has templates.
        redshift, abs_mag : ndarray, shape (source_count,)
            ``abs_mag`` is the peak rest-frame r. Templates and dust that suit it are drawn more often.
        rng : numpy.random.Generator

        Returns
        -------
        Sources
        """
        templates, source_count = self.templates, len(label)
        candidates = np.zeros((source_count, _CANDIDATE_COUNT), np.intp)
        for class_index in np.unique(label):
            weight, rows = templates.weight * (templates.label == class_index), np.flatnonzero(label == class_index)
            candidates[rows] = rng.choice(len(weight), (len(rows), _CANDIDATE_COUNT), p=weight / weight.sum())
        mean_ebv = templates.mean_ebv[candidates]
        ebv = rng.exponential(mean_ebv * np.where(rng.random(candidates.shape) < 0.1, 3, 1))
        ebv += rng.normal(np.where((label == _IA)[:, None] & (mean_ebv > 0), -0.06, 0), 0.035)
        residual = abs_mag[:, None] - templates.abs_mag[candidates] - _R_MAG_PER_EBV[label, None] * ebv
        ln_likelihood = -3 * np.log1p((residual / _LUMINOSITY_SCATTER_MAG[label, None]) ** 2 / 5)
        best = np.arange(source_count), (ln_likelihood + rng.gumbel(size=(2, *candidates.shape))).argmax(axis=2)
        variation = _VARIATION[label]

        def draw_normal(*widths: float) -> Array:
            return (rng.normal(size=(len(widths), source_count)) * np.outer(widths, variation)).astype(np.float32)

        common, rise, decline, color, power = draw_normal(0.1, 0.13, 0.08, 0.15, 0.12)
        frequencies = rng.uniform(_RIPPLE_RANGES[..., :1], _RIPPLE_RANGES[..., 1:], (2, 2, source_count))
        angles = rng.uniform(0, 2 * np.pi, (2, 1, source_count))
        ripples = np.concatenate([draw_normal(0.04, 0.09)[:, None], frequencies, angles], axis=1)
        return Sources(
            template_index=candidates[best],
            blend=(rng.random((2, source_count)) * [[0.5], [1]] * (rng.random((2, source_count)) < 0.65)).astype(
                np.float32
            ),
            redshift=redshift.astype(np.float32),
            abs_mag=abs_mag.astype(np.float32),
            ebv=ebv[best][0].astype(np.float32),
            rise_stretch=np.exp(common + rise),
            decline_stretch=np.exp(common + decline),
            color_stretch=np.exp(common + color),
            decline_power=np.exp(power),
            color_terms=draw_normal(0.08, 0.09, 0)
            + np.outer([0, 0, 0.35], rng.normal(size=source_count)).astype(np.float32),
            ripples=ripples.astype(np.float32),
        )

    def compute_flux(self, sources: Sources, source_index: Array, days: Array, filter_index: Array) -> Array:
        """Compute noiseless fluxes.

        Parameters
        ----------
        sources : Sources
        source_index, filter_index : ndarray of int, shape (point_count,)
            Each point's source, and its index in ``filters``.
        days : ndarray, shape (point_count,)
            Observer-frame days since the source's rest-frame r peak.

        Returns
        -------
        ndarray of float32, shape (point_count,)
            At ``ZERO_POINT``, without Milky Way dust.
        """
        modulus = compute_distance_modulus(sources.redshift) - 2.5 * np.log10(1 + sources.redshift)
        peak_flux = convert_to_flux(sources.abs_mag + modulus)[source_index]
        is_ia = (self.templates.label[sources.template_index[0]] == _IA)[source_index]
        source, (flux_table, offset_table) = sources.take(source_index), self._tables
        rest_time = days.astype(np.float32) / (PHASE_SCALE_DAYS * (1 + source.redshift))
        phase = np.arcsinh(rest_time / np.where(days < 0, source.rise_stretch, source.decline_stretch))
        color_phase = np.arcsinh(rest_time / source.color_stretch)

        def blend_pair(values: Array, weight: Array) -> Array:
            return values[0] + weight * (values[1] - values[0])

        flux = blend_pair(PHASE.interpolate(flux_table, phase, source.template_index), source.blend[0])
        flux = np.where(days > 0, flux**source.decline_power, flux * (phase > PHASE.start))

        scale_index, fraction = LN_SCALE.locate(np.log1p(source.redshift))
        surface_index = self.templates.surface_index[source.template_index]
        row = (surface_index * len(self.filters) + filter_index) * LN_SCALE.size + scale_index
        by_redshift = COLOR_PHASE.interpolate(self.band_colors.ravel(), color_phase, np.array([row, row + 1]))
        ln_color = blend_pair(blend_pair(by_redshift, fraction), source.blend[1])
        rest_nm = self._filter_nm[filter_index] / (1 + source.redshift)
        ln_nm = np.log(rest_nm)
        color = blend_pair(COLOR_PHASE.interpolate(offset_table, phase, source.template_index), source.blend[1])
        color += source.color_terms[0] + source.color_terms[1] * np.tanh(phase)
        fainter_mag = (
            color * compute_color_weight(rest_nm)
            + source.color_terms[2] * np.clip((420 - rest_nm) / 130, 0, 1.5)
            + source.ebv * LN_WAVELENGTH.interpolate(self._reddening, ln_nm, is_ia)
            + sum(
                amplitude * np.sin(frequency * phase + wavenumber * ln_nm + angle)
                for amplitude, frequency, wavenumber, angle in source.ripples
            )
        )
        ln_factor = ln_color - fainter_mag / MAG_PER_LN_FLUX
        return (peak_flux * flux * np.exp(ln_factor)).astype(np.float32)

    def tabulate_k_corrections(self, typical_abs_mags: Array, redshift: Array, filter_name: str) -> Array:
        """Compute the median K-correction at peak of each supernova class.

        Parameters
        ----------
        typical_abs_mags : ndarray, shape (len(CLASSES),)
            The luminosity of each class, which selects its templates and dust.
        redshift : ndarray, shape (redshift_count,)
        filter_name : str

        Returns
        -------
        ndarray, shape (len(CLASSES), redshift_count)
            The observed peak magnitude in the filter, less the peak absolute r and the distance modulus.
        """
        rng, source_count, rest_days = np.random.default_rng(0), 300, np.arange(-40.0, 11, 2.5)
        label = np.repeat(np.arange(len(CLASSES)), source_count)
        sources = self.draw_sources(label, np.ones(len(label)), rng.normal(typical_abs_mags[label], 0.4), rng)
        source_index = np.repeat(np.arange(len(label)), len(rest_days))
        filter_index = np.full(len(source_index), list(self.filters).index(filter_name))
        corrections = []
        for node_redshift in redshift:
            redshifted = sources.replace(redshift=np.full(len(label), node_redshift, np.float32))
            flux = self.compute_flux(
                redshifted, source_index, np.tile(rest_days * (1 + node_redshift), len(label)), filter_index
            )
            expected = convert_to_flux(redshifted.abs_mag + compute_distance_modulus(redshifted.redshift))
            ratio = flux.reshape(len(label), -1).max(axis=1) / expected
            corrections.append(-2.5 * np.log10(np.median(ratio.reshape(len(CLASSES), -1), axis=1)))
        return np.array(corrections).T
