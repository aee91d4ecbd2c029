"""Difference fluxes of sources that have no single peak: active nuclei and variable stars."""

from collections.abc import Callable

import numpy as np

from hostcast.numerics.arrays import Array, compute_sigmoid

_HARMONIC_COUNT = 14
_FLARING_FRACTION = 0.2


def _draw_log_uniform(low: float, high: float, source_count: int, rng: np.random.Generator) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), source_count))


def _simulate_random_walk(source_index: Array, days: Array, damping_days: Array, rng: np.random.Generator) -> Array:
    """Simulate a skewed damped random walk of about unit variance, less its value in a reference image."""
    source_count = len(damping_days)
    # A sum of sinusoids with the process's Lorentzian spectrum needs no recursion over irregular epochs.
    frequency = np.geomspace(3e-4, 3, _HARMONIC_COUNT)[:, None] * rng.lognormal(0, 0.3, (_HARMONIC_COUNT, source_count))
    steepness = rng.uniform(0.8, 1.4, source_count)  # 1 is the damped random walk; real nuclei are often smoother
    power = frequency / (1 + (frequency * damping_days) ** 2) ** steepness * rng.exponential(size=frequency.shape)
    amplitude, phase = np.sqrt(2 * power / power.sum(axis=0)), rng.uniform(0, 2 * np.pi, frequency.shape)
    walk = np.zeros(len(days), np.float32)
    for terms in np.array([amplitude, frequency, phase], np.float32).transpose(1, 0, 2):
        height, rate, shift = terms[:, source_index]
        walk += height * np.sin(rate * days.astype(np.float32) + shift)
    skew, reference = rng.uniform(0.05, 0.8, source_count)[source_index], rng.normal(0, 0.7, source_count)[source_index]
    return (np.exp(skew * walk) - np.exp(skew * reference)) / skew


def simulate_agn(source_index: Array, days: Array, wavelength_nm: Array, count: int, rng: np.random.Generator) -> Array:
    """Simulate active nuclei as damped random walks. A quarter are blazars, which are fast and red; some flare.

    Parameters
    ----------
    source_index, days, wavelength_nm : ndarray, shape (point_count,)
    count : int
        The number of sources.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray, shape (point_count,)
        The flux less that of a reference image, in units of about its standard deviation.
    """
    is_blazar = rng.random(count) < 0.25
    damping_days = np.where(is_blazar, _draw_log_uniform(3, 200, count, rng), _draw_log_uniform(30, 1500, count, rng))
    walk = _simulate_random_walk(source_index, days, damping_days, rng)
    rise_days, flare_height, slope = (
        values[source_index]
        for values in (
            _draw_log_uniform(20, 200, count, rng),
            rng.uniform(1, 5, count) * (rng.random(count) < _FLARING_FRACTION),
            rng.normal(np.where(is_blazar, 1.1, -0.2), 0.6),
        )
    )
    flare = np.exp(-np.where(days < 0, 0.5 * (days / rise_days) ** 2, 0.4 * days / rise_days))
    return (walk + flare_height * flare) / (1 + flare_height / 2) * (wavelength_nm / 620) ** slope


def _compute_phase(source_index: Array, days: Array, period_days: Array, rng: np.random.Generator) -> Array:
    return (days / period_days[source_index] + rng.random(len(period_days))[source_index]) % 1


def _simulate_pulsation(source_index: Array, days: Array, period_days: Array, rng: np.random.Generator) -> Array:
    angle, source_count = 2 * np.pi * _compute_phase(source_index, days, period_days, rng), len(period_days)
    return (
        np.sin(angle)
        + rng.uniform(0, 0.5, source_count)[source_index] * np.sin(2 * angle)
        + rng.normal(0, 0.4, source_count)[source_index]
    )


def _simulate_short_periods(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    return _simulate_pulsation(source_index, days, _draw_log_uniform(0.1, 15, source_count, rng), rng)


def _simulate_long_periods(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    return _simulate_pulsation(source_index, days, _draw_log_uniform(20, 600, source_count, rng), rng)


def _simulate_eclipses(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    phase = _compute_phase(source_index, days, _draw_log_uniform(0.1, 5, source_count, rng), rng)
    dip = np.exp(-0.5 * ((phase - 0.5) / rng.uniform(0.04, 0.25, source_count)[source_index]) ** 2)
    return 3 * (rng.uniform(0.1, 0.6, source_count)[source_index] - dip)


def _simulate_irregular(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    return _simulate_random_walk(source_index, days, _draw_log_uniform(0.3, 100, source_count, rng), rng)


def _simulate_residuals(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    """Simulate a steady or moving star that subtracts badly."""
    offset = rng.uniform(0, 1.5, source_count)[source_index]
    scatter = _draw_log_uniform(0.03, 1, source_count, rng)[source_index]
    return offset + scatter * rng.normal(size=len(days))


def _simulate_dwarf_novae(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    """Simulate recurrent outbursts, one of them at day 0, that decline slowly and then drop."""
    period_days = _draw_log_uniform(15, 6000, source_count, rng)
    duration = np.minimum(_draw_log_uniform(2, 35, source_count, rng), period_days / 3)[source_index]
    cycles = days / period_days[source_index]
    since_start = (cycles + 0.2 * np.sin(2.3 * cycles)) % 1 * period_days[source_index]
    decline = np.exp(-rng.uniform(0.03, 0.15, source_count)[source_index] * since_start)
    outburst = np.minimum(since_start, 1) * decline * compute_sigmoid((duration - since_start) / (0.5 + duration / 20))
    flicker = _draw_log_uniform(0.003, 0.2, source_count, rng)[source_index] * rng.normal(size=len(days))
    return 2 * outburst * rng.lognormal(0, 0.08, len(days)) + flicker


def _simulate_eruptions(source_index: Array, days: Array, source_count: int, rng: np.random.Generator) -> Array:
    """Simulate single eruptions at day 0, from flares of an hour to classical novae."""
    decline_days = _draw_log_uniform(0.05, 40, source_count, rng)[source_index]
    return 2 * np.clip(1 + days / 0.7, 0, 1) * (1 + np.maximum(days, 0) / decline_days) ** -1.7


type _StarModel = Callable[[Array, Array, int, np.random.Generator], Array]
#: Each kind of star: its fraction, and the mean and standard deviation of the slope of ln f_ν in ln wavelength.
_STAR_MODELS: frozendict[_StarModel, tuple[float, float, float]] = frozendict(
    {
        _simulate_short_periods: (0.2, 0.0, 0.8),
        _simulate_long_periods: (0.13, 3.5, 1.8),
        _simulate_eclipses: (0.1, 1.0, 0.8),
        _simulate_irregular: (0.13, 1.5, 1.6),
        _simulate_residuals: (0.08, 1.5, 1.5),
        _simulate_dwarf_novae: (0.31, -0.5, 0.5),
        _simulate_eruptions: (0.05, 0.5, 1.3),
    }
)


def simulate_stars(
    source_index: Array, days: Array, wavelength_nm: Array, count: int, rng: np.random.Generator
) -> Array:
    """Simulate variable stars of every kind in ``_STAR_MODELS``. The parameters and result are as for AGN."""
    fractions, mean_slopes, slope_widths = np.array(list(_STAR_MODELS.values())).T
    kind, flux = rng.choice(len(fractions), count, p=fractions), np.zeros(len(days))
    for kind_index, simulate in enumerate(_STAR_MODELS):
        points = np.flatnonzero(kind[source_index] == kind_index)
        flux[points] = simulate(source_index[points], days[points], count, rng)
    return flux * (wavelength_nm / 620) ** rng.normal(mean_slopes[kind], slope_widths[kind])[source_index]
