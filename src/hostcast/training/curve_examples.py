"""Training examples for the light-curve network: simulated curves, and real ones in many views."""

from dataclasses import dataclass, replace

import numpy as np

from hostcast.datasets.real_light_curves import LabeledCurves
from hostcast.inputs.labels import encode_classes
from hostcast.lightcurves.events import Curves, clean_light_curves
from hostcast.lightcurves.network_inputs import build_network_inputs
from hostcast.lightcurves.points import convert_to_mag
from hostcast.numerics.arrays import Array, ColumnBatch
from hostcast.numerics.threads import map_in_threads
from hostcast.simulation.alert_views import draw_ages, draw_alert_views, find_first_detections
from hostcast.simulation.survey import SurveySimulator
from hostcast.simulation.templates import compute_color_weight
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX
from hostcast.surveys.definitions import SURVEYS
from hostcast.transients.rates import RateModel
from hostcast.transients.taxonomy import CLASSES

#: How often each survey is simulated, and each supernova class.
_SURVEY_FRACTIONS = frozendict(
    {
        "rubin-wfd": 0.37,
        "ztf": 0.26,
        "yse": 0.08,
        "sdss": 0.09,
        "des": 0.08,
        "ps1-mds": 0.04,
        "rubin-ddf": 0.04,
        "atlas": 0.04,
    }
)
SIMULATED_FRACTIONS = np.array([0.36, 0.175, 0.23, 0.14, 0.095])
_BATCH_CURVE_COUNT = 2000
#: The scale of the perturbations to each class's real curves. Type Ia are homogeneous: if they are broadened, the
#: network misclassifies too many other supernovae as Ia.
_REAL_VARIATION = np.array([0.2, 2, 2, 2, 2])


@dataclass(frozen=True, kw_only=True)
class CurveExamples(ColumnBatch):
    """Examples, with the prior that each was drawn from. Attributes have the shape (example_count,), unless stated.

    Attributes
    ----------
    inputs : ndarray of float16, shape (input_count, example_count)
    brightest_mag : ndarray
        The brightest detection so far.
    label : ndarray of int
        An index into ``SIMULATED_CLASSES``.
    redshift, peak_mag : ndarray
        The truth. ``peak_mag`` is NaN for a real curve.
    depth : ndarray
        The depth of the sample that the example represents.
    ln_class_weight : ndarray, shape (len(CLASSES), example_count)
        The log of how much more often each class was drawn than the rate model finds it.
    fold : ndarray of int
        The validation fold of the supernova behind the example, or -1.
    survey_index : ndarray of int
        Which survey was simulated, or -1 for a real curve.
    """

    inputs: Array
    brightest_mag: Array
    label: Array
    redshift: Array
    peak_mag: Array
    depth: Array
    ln_class_weight: Array
    fold: Array
    survey_index: Array


def _count_by_class(rate_model: RateModel, depth: Array) -> Array:
    """Count the supernovae of each class that samples of each ``depth`` find, shape (len(CLASSES), len(depth))."""
    return rate_model.counts.sum(axis=2) @ rate_model.compute_selection(depth[:, None]).T


def _build_examples(curves: Curves, **truth: Array) -> CurveExamples:
    rows = np.flatnonzero(curves.point_count)
    curves = curves.take(rows)
    return CurveExamples(
        inputs=build_network_inputs(curves).astype(np.float16).T,
        brightest_mag=convert_to_mag(curves.peak_flux),
        **{name: values[..., rows] for name, values in truth.items()},
    )


def simulate_examples(
    simulator: SurveySimulator,
    curve_count: int,
    fold: int,
    rng: np.random.Generator,
    fractions: Array = SIMULATED_FRACTIONS,
) -> CurveExamples:
    """Simulate examples in every survey.

    Parameters
    ----------
    simulator : SurveySimulator
    curve_count : int
        The number of sources to draw. Those that are never detected give no example.
    fold : int
        Templates of supernovae that are scored are used only if they are in this fold. With -1, none is.
    rng : numpy.random.Generator
    fractions : ndarray
        How often each of the first ``len(fractions)`` of ``SIMULATED_CLASSES`` is drawn.

    Returns
    -------
    CurveExamples
    """
    templates = simulator.library.templates
    weight = templates.weight * np.where(templates.fold < 0, 1, (templates.fold == fold) * (templates.fold.max() + 1))
    simulator = replace(simulator, library=replace(simulator.library, templates=templates.replace(weight=weight)))
    batch_count = max(curve_count // _BATCH_CURVE_COUNT, len(_SURVEY_FRACTIONS))
    survey_index = np.cumsum(list(_SURVEY_FRACTIONS.values())).searchsorted(
        (np.arange(batch_count) + 0.5) / batch_count
    )

    def simulate_batch(job: tuple[int, np.random.Generator]) -> CurveExamples:
        survey, batch_rng = SURVEYS[list(_SURVEY_FRACTIONS)[job[0]]], job[1]
        label = batch_rng.choice(len(fractions), curve_count // batch_count, p=fractions)
        truth, curves = simulator.simulate_curves(survey, label, batch_rng)
        detected_count = _count_by_class(simulator.rate_model, truth.depth)
        return _build_examples(
            curves,
            label=label,
            redshift=truth.redshift,
            peak_mag=truth.peak_mag,
            depth=truth.depth,
            ln_class_weight=np.log(fractions[: len(CLASSES), None] / detected_count),
            fold=np.full(len(label), fold),
            survey_index=np.full(len(label), job[0]),
        )

    jobs = zip(survey_index.tolist(), rng.spawn(batch_count), strict=True)
    return CurveExamples.concatenate(list(map_in_threads(simulate_batch, jobs)))


def draw_real_views(
    real: LabeledCurves, redshift: Array, min_age_days: float, rng: np.random.Generator, variation: Array | float = 1.0
) -> Curves:
    """Perturb, thin and cut real curves, and move each to a nearby redshift.

    Parameters
    ----------
    real : LabeledCurves
    redshift : ndarray, shape (len(real.table),)
        The new redshifts, which change brightness and time dilation but not the bands.
    min_age_days : float
        No curve is cut earlier than this after its first detection.
    rng : numpy.random.Generator
    variation : ndarray, shape (curve_count,), or float
        A factor on the random changes of brightness, color and duration.

    Returns
    -------
    Curves
    """
    curve_count, points, true_redshift = len(redshift), real.points, real.table["redshift"].to_numpy()
    row = points.transient_index
    days = points.mjd - np.nan_to_num(find_first_detections(points, curve_count), posinf=0)[row]
    fainter_mag = (
        compute_distance_modulus(redshift)
        - compute_distance_modulus(true_redshift)
        + rng.normal(0, 0.06 * variation, curve_count)
    )
    tilt_mag = rng.normal(0, 0.04 * variation, curve_count)[row] * compute_color_weight(points.wavelength_nm)
    points = points.scale_flux(np.exp(-(fainter_mag[row] + tilt_mag) / MAG_PER_LN_FLUX))
    noise = rng.normal(size=len(row)) * rng.uniform(0, 0.9, curve_count)[row] * points.flux_err * (points.flux != 0)
    points = points.replace(
        mjd=days * ((1 + redshift) / (1 + true_redshift) * rng.lognormal(0, 0.04 * variation, curve_count))[row],
        flux=(points.flux + noise).astype(np.float32),
    ).replace(flux_err=(points.flux_err * rng.lognormal(0, 0.15, curve_count)[row]).astype(np.float32))
    kept_fraction = np.where(rng.random(curve_count) < 0.45, 0.93, rng.uniform(0.3, 1, curve_count))
    start_days = np.where(rng.random(curve_count) < 0.1, rng.uniform(0, 12, curve_count), -np.inf)
    points = points.filter_by((rng.random(len(row)) < kept_fraction[row]) & (days >= start_days[row]))
    points, history_start_mjd = draw_alert_views(points, np.maximum(draw_ages(curve_count, rng), min_age_days), rng)
    return clean_light_curves(points, curve_count, history_start_mjd)


def augment_examples(
    real: LabeledCurves, depth: float | None, rate_model: RateModel, example_count: int, rng: np.random.Generator
) -> CurveExamples:
    """Draw examples from real curves, with rare classes more often.

    Parameters
    ----------
    real : LabeledCurves
    depth : float or None
        The depth of their sample. For a compilation, which has none, it is set from each curve's peak. Such
        curves are never cut early, since their sampling alone would then leak their class.
    rate_model : RateModel
    example_count : int
    rng : numpy.random.Generator

    Returns
    -------
    CurveExamples
    """
    label = encode_classes(real.table)
    weight = np.bincount(label)[label] ** -0.5
    if depth is None:
        depths = convert_to_mag(clean_light_curves(real.points, len(label)).peak_flux) + 0.5
    else:
        depths = np.full(len(label), depth)
    detected_count = _count_by_class(rate_model, depths)
    expected_fractions = np.average(detected_count / detected_count.sum(axis=0), axis=1, weights=weight)
    ln_class_weight = np.log(np.bincount(label, weight, len(CLASSES)) / weight.sum() / expected_fractions)

    def augment_batch(batch_rng: np.random.Generator) -> CurveExamples:
        rows = batch_rng.choice(len(label), min(_BATCH_CURVE_COUNT, example_count), p=weight / weight.sum())
        drawn = real.take(rows)
        true_redshift = drawn.table["redshift"].to_numpy()
        # A supernova that is moved farther represents a sample that is deeper by as much.
        redshift = true_redshift * np.exp(batch_rng.normal(0, 0.2 / (1 + 5 * true_redshift)))
        return _build_examples(
            draw_real_views(drawn, redshift, 20 if depth is None else 0, batch_rng, _REAL_VARIATION[label[rows]]),
            label=label[rows],
            redshift=redshift,
            peak_mag=np.full(len(rows), np.nan),
            depth=depths[rows] + compute_distance_modulus(redshift) - compute_distance_modulus(true_redshift),
            ln_class_weight=np.repeat(ln_class_weight[:, None], len(rows), axis=1),
            fold=drawn.table["fold"].to_numpy(),
            survey_index=np.full(len(rows), -1),
        )

    batch_rngs = rng.spawn(max(example_count // _BATCH_CURVE_COUNT, 1))
    return CurveExamples.concatenate(list(map_in_threads(augment_batch, batch_rngs)))
