"""Templates of every class that has a peak: from spectra, from fits to real light curves, and from simple models."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d

from hostcast.datasets.cache import DataCache
from hostcast.numerics.arrays import Array, compute_sigmoid
from hostcast.simulation.sources import SIMULATED_CLASSES
from hostcast.simulation.templates import (
    COLOR_PHASE,
    COLOR_PHASE_DAYS,
    PHASE_DAYS,
    REST_R_FILTER,
    REST_R_NM,
    WAVELENGTH_NM,
    FilterCurve,
    Templates,
    compute_color_weight,
    compute_filter_weights,
)
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX
from hostcast.transients.taxonomy import parse_class

#: From a table with ``ra`` and ``dec`` to each row's validation fold, or -1.
type FoldLookup = Callable[[pl.DataFrame], Array]

#: SALT3's x1, and the peak absolute r at x1 = 0 and c = 0 with its slope.
_SALT_STRETCHES, _SALT_ABS_MAG, _SALT_MAG_PER_STRETCH = np.linspace(-3, 2.5, 12), -19.25, -0.12
#: The mean E(B−V) of hosts, for templates from which dust was removed.
_MEAN_EBV = frozendict(Ia=0.09, Ibc=0.17, II=0.09, IIn=0.1)
#: The weight of each class's fitted light curves, where its spectral templates together have 1.
_FIT_WEIGHTS = frozendict(Ia=0.25, Ibc=1.0, II=1.3, IIn=4.0, SLSN=0.2)
_LATE_DECLINE_MAG_PER_DAY = 0.017
_SUPERPHOT_ZERO_POINT, _ZTF_R_NM = 26.3, 640.0
_BLACKBODY_NM_KELVIN, _BLACKBODY_COUNT = 1.4388e7, 100


@dataclass(frozen=True, kw_only=True)
class _Series:
    """A spectral time series: ``f_nu`` has the shape (len(days), len(WAVELENGTH_NM))."""

    class_name: str
    days: Array
    f_nu: Array
    abs_mag: float
    weight: float = 1.0
    fold: int = -1
    mean_ebv: float = 0.0


def load_templates(
    cache: DataCache, filters: dict[str, FilterCurve], find_folds: FoldLookup
) -> tuple[Templates, Array]:
    """Load the templates, and their color surfaces.

    Parameters
    ----------
    cache : DataCache
    filters : dict of str to FilterCurve
    find_folds : FoldLookup

    Returns
    -------
    templates : Templates
    surfaces : ndarray, shape (surface_count, COLOR_PHASE.size, len(WAVELENGTH_NM))
    """
    rng = np.random.default_rng(0)
    r_weights = compute_filter_weights(filters[REST_R_FILTER], np.zeros(1))[:, 0]
    series = [
        *_iterate_type_ia(cache),
        *_iterate_core_collapse(cache),
        *_iterate_superluminous(cache, find_folds),
        *_iterate_blackbodies(rng),
    ]
    fluxes, surfaces = map(np.array, zip(*(_decompose_series(entry, r_weights) for entry in series), strict=True))
    label = np.array([SIMULATED_CLASSES.index(entry.class_name) for entry in series])
    weight = np.array([entry.weight for entry in series])
    spectral = Templates(
        label=label,
        flux=fluxes.T,
        color_offset=np.zeros((COLOR_PHASE.size, len(series))),
        surface_index=np.arange(len(series)),
        abs_mag=np.array([entry.abs_mag for entry in series]),
        mean_ebv=np.array([entry.mean_ebv for entry in series]),
        weight=weight / np.bincount(label, weight)[label],
        fold=np.array([entry.fold for entry in series]),
    )
    # Surfaces that the fitted templates reuse are smoothed over phase, except those of type Ia.
    smoothed = np.exp(gaussian_filter1d(np.log(surfaces), 3, axis=1, mode="nearest"))
    shared_surfaces = np.where(label[:, None, None] == SIMULATED_CLASSES.index("Ia"), surfaces, smoothed)
    fitted = _load_superphot_fits(cache, spectral, shared_surfaces, filters, find_folds, rng)
    fitted = fitted.replace(surface_index=fitted.surface_index + len(surfaces))
    return Templates.concatenate([spectral, fitted]), np.concatenate([surfaces, shared_surfaces])


def load_salt_color_law(cache: DataCache) -> Array:
    """Load SALT3's color law from ``cache``: magnitudes per unit of c at each ``WAVELENGTH_NM``, less those at B."""
    tokens = cache.get_path("tables/templates/salt3_f22_color_law.txt").read_text().split()
    coefficients = [float(token) for token in tokens[1 : 1 + int(tokens[0])]]
    polynomial = np.polynomial.Polynomial([0, 1 - sum(coefficients), *coefficients])
    reduced, clipped = ((nm - 430.257) / (542.855 - 430.257) for nm in (WAVELENGTH_NM, WAVELENGTH_NM.clip(280, 800)))
    return -(polynomial(clipped) + polynomial.deriv()(clipped) * (reduced - clipped))


def _resample_spectra(wavelength_nm: Array, f_lambda: Array) -> Array:
    """Convert spectra to f_ν on ``WAVELENGTH_NM``. They are flat beyond the red end, and fall steeply in the blue."""
    f_nu = np.maximum(f_lambda, 0) * wavelength_nm**2
    resampled = [
        np.interp(WAVELENGTH_NM, wavelength_nm[row > 0], row[row > 0]) if row.any() else 0 * WAVELENGTH_NM
        for row in f_nu
    ]
    return np.array(resampled) * np.minimum(WAVELENGTH_NM / wavelength_nm[0], 1) ** 6


def _decompose_series(series: _Series, r_weights: Array) -> tuple[Array, Array]:
    """Split a series into its r light curve on ``PHASE_DAYS`` and its color surface on ``COLOR_PHASE_DAYS``."""
    r_flux = series.f_nu @ r_weights
    days, is_bright = series.days - series.days[r_flux.argmax()], r_flux > 0.01 * r_flux.max()
    flux = np.interp(PHASE_DAYS, [days[0] - 1, *days], [0, *r_flux / r_flux.max()])
    flux *= np.exp(-np.maximum(PHASE_DAYS - days[-1], 0) * _LATE_DECLINE_MAG_PER_DAY / MAG_PER_LN_FLUX)
    colors = make_interp_spline(days[is_bright], series.f_nu[is_bright] / r_flux[is_bright, None], k=1)
    # Some templates' earliest ultraviolet is an extrapolation, and bluer than any blackbody.
    max_color = 1.6 * np.maximum(REST_R_NM / WAVELENGTH_NM, 1) ** 1.2
    return flux, np.clip(colors(COLOR_PHASE_DAYS.clip(*days[is_bright][[0, -1]])), 1e-4, max_color)


def _read_surface(cache: DataCache, name: str, column: str) -> tuple[Array, Array, Array]:
    table = pl.read_parquet(cache.get_path(f"tables/templates/{name}.parquet")).sort("phase", "wavelength")
    days, angstrom = (np.unique(table[axis].to_numpy()).astype(float) for axis in ("phase", "wavelength"))
    return days, angstrom / 10, table[column].to_numpy().reshape(len(days), -1).astype(float)


def _iterate_type_ia(cache: DataCache) -> Iterator[_Series]:
    """Yield SALT3 at each stretch, continued past its last days by Hsiao's template; and that template itself."""
    hsiao_days, *spectra = _read_surface(cache, "hsiao_v3", "flux")
    hsiao = _resample_spectra(*spectra)
    series = _Series(class_name="Ia", days=hsiao_days, f_nu=hsiao, abs_mag=_SALT_ABS_MAG, mean_ebv=_MEAN_EBV["Ia"])
    yield series
    (days, wavelength_nm, mean), (_, _, variation) = (_read_surface(cache, "salt3_f22", name) for name in ("m0", "m1"))
    last_day = 44
    late = hsiao[hsiao_days > last_day] / np.maximum(
        hsiao[hsiao_days == last_day], 1e-4 * hsiao[hsiao_days == last_day].max()
    )
    for stretch in _SALT_STRETCHES:
        early = _resample_spectra(wavelength_nm, (mean + stretch * variation)[days <= last_day])
        yield replace(
            series,
            f_nu=np.vstack([early, early[-1] * late]),
            abs_mag=_SALT_ABS_MAG + _SALT_MAG_PER_STRETCH * stretch + 0.15 * min(stretch + 1.5, 0) ** 2,
            weight=float(np.exp(-0.5 * ((stretch - 0.4) / (1.6 if stretch < 0.4 else 0.8)) ** 2)),
        )


def _iterate_core_collapse(cache: DataCache) -> Iterator[_Series]:
    """Yield the templates of Vincenzi et al. (2019), without host dust."""
    table = pl.read_parquet(cache.get_path("tables/templates/v19_spectra.parquet")).filter("host_dust_removed")
    table = table.unique(["name", "phase"], keep="first", maintain_order=True).sort("name", "phase")
    wavelength_nm = 165 + 10.0 * np.arange(94)
    for (_, subtype), rows in table.group_by("name", "type", maintain_order=True):
        f_nu = _resample_spectra(wavelength_nm, np.nan_to_num(np.array(rows["flux"].to_list(), float)))
        abs_mag = -2.5 * np.log10(f_nu[:, WAVELENGTH_NM.searchsorted(620)].max() / 2.998e16) - 48.6
        class_name = parse_class(subtype) or ""
        yield _Series(
            class_name=class_name,
            days=rows["phase"].to_numpy(),
            f_nu=f_nu,
            abs_mag=abs_mag if abs_mag < -14.5 else -17.5,  # two templates are not on the absolute scale
            weight=0.25 if subtype == "IIb" else 1.0,  # they are a third of the type II templates
            mean_ebv=_MEAN_EBV[class_name],
        )


def _iterate_superluminous(cache: DataCache, find_folds: FoldLookup) -> Iterator[_Series]:
    """Yield the fitted models of Gomez et al. (2024), interpolated between their eight bands."""
    objects = pl.read_parquet(cache.get_path("tables/slsne/objects.parquet")).filter(pl.col("quality") != "Bronze")
    models = pl.read_parquet(cache.get_path("tables/slsne/rest_frame_models.parquet"))
    models = models.unique(["name", "phase", "band"], keep="first").sort("phase", "wavelength")
    by_name = models.partition_by("name", as_dict=True)
    for name, fold in zip(objects["name"], find_folds(objects), strict=True):
        rows = by_name[name,]
        days, wavelength_nm = np.unique(rows["phase"].to_numpy()), np.unique(rows["wavelength"].to_numpy()) / 10
        mags = rows["abs_mag"].to_numpy().reshape(len(days), -1).astype(float)
        f_lambda = np.exp(-mags / MAG_PER_LN_FLUX) / wavelength_nm**2
        abs_mag = float(mags[:, wavelength_nm.searchsorted(600)].min())
        f_nu = _resample_spectra(wavelength_nm, f_lambda)
        yield _Series(class_name="SLSN", days=days.astype(float), f_nu=f_nu, abs_mag=abs_mag, fold=fold)


def _iterate_blackbodies(rng: np.random.Generator) -> Iterator[_Series]:
    """Yield tidal disruptions and novae: blackbodies with a Gaussian rise and a power-law decline."""
    ranges = {"TDE": ((1.2e4, 4e4), (6, 45), (20, 200), -19.0), "nova": ((4e3, 1.2e4), (0.5, 8), (3, 80), -7.5)}
    for class_name, (*bounds, abs_mag) in ranges.items():
        ln_low, ln_high = np.log(bounds).T
        for kelvin, rise_days, decline_days in np.exp(rng.uniform(ln_low, ln_high, (_BLACKBODY_COUNT, 3))):
            decline = (1 + np.maximum(PHASE_DAYS, 0) / decline_days) ** -rng.uniform(1.2, 2.5)
            flux = np.exp(-0.5 * (np.minimum(PHASE_DAYS, 0) / rise_days) ** 2) * decline
            temperature = kelvin * np.exp(rng.normal(0, 0.1) * COLOR_PHASE.nodes[-1] * np.tanh(PHASE_DAYS / 200))
            f_nu = WAVELENGTH_NM**-3 / np.expm1(_BLACKBODY_NM_KELVIN / np.outer(temperature, WAVELENGTH_NM))
            f_nu *= flux[:, None] / f_nu[:, [WAVELENGTH_NM.searchsorted(620)]]
            yield _Series(class_name=class_name, days=PHASE_DAYS, f_nu=f_nu, abs_mag=abs_mag, mean_ebv=0.04)


def _evaluate_superphot(fits: pl.DataFrame, days: Array, band: str) -> Array:
    """Evaluate the fitted flux at observer-frame ``days`` since ``t0``, shape (day_count, fit_count)."""
    amplitude, slope, plateau_days, rise_days, fall_days = (
        (fits[name] * fits[f"g_ratio_{name}"] if band == "g" else fits[name]).to_numpy().astype(float)
        for name in ("amp", "beta", "gamma", "tau_rise", "tau_fall")
    )
    decline = (1 - slope * np.minimum(days, plateau_days)) * np.exp(-np.maximum(days - plateau_days, 0) / fall_days)
    return np.maximum(amplitude * compute_sigmoid(days / rise_days) * decline, 1e-6)


def _load_superphot_fits(
    cache: DataCache,
    spectral: Templates,
    surfaces: Array,
    filters: dict[str, FilterCurve],
    find_folds: FoldLookup,
    rng: np.random.Generator,
) -> Templates:
    """Turn the g and r fits of de Soto et al. (2024) into templates, each with a color surface of its class."""
    fits = pl.read_parquet(cache.get_path("tables/superphot_fits/objects.parquet"))
    fits = fits.filter(pl.col("class").is_in(list(_FIT_WEIGHTS)), pl.col("redshift") > 0.003).drop_nulls("ra")
    label = fits["class"].cast(pl.Enum(SIMULATED_CLASSES)).to_physical().to_numpy().astype(np.intp)
    redshift, trial_days = fits["redshift"].to_numpy().astype(float), np.arange(-30.0, 150, 0.5)
    peak_day = trial_days[_evaluate_superphot(fits, trial_days[:, None], "r").argmax(axis=0)]
    flux = _evaluate_superphot(fits, peak_day + np.outer(PHASE_DAYS, 1 + redshift), "r")
    peak_flux = flux.max(axis=0)
    # A sigmoid never reaches 0, and an exponential falls faster than a radioactive tail.
    tail = 0.08 * np.exp(-np.maximum(PHASE_DAYS[:, None] - 40, 0) * _LATE_DECLINE_MAG_PER_DAY / MAG_PER_LN_FLUX)
    flux = np.where(
        PHASE_DAYS[:, None] < 0, (flux / peak_flux - 0.04).clip(0) / 0.96, np.maximum(flux / peak_flux, tail)
    )

    surface_index = np.zeros(len(fits), np.intp)
    for class_index in np.unique(label):
        weight = spectral.weight * (spectral.label == class_index) * (spectral.fold < 0)
        if SIMULATED_CLASSES[class_index] == "IIn":  # it has only six surfaces, so it also uses those of type II
            weight += 0.5 * spectral.weight * (spectral.label == SIMULATED_CLASSES.index("II"))
        surface_index[label == class_index] = rng.choice(
            len(weight), np.sum(label == class_index), p=weight / weight.sum()
        )
    g_weights, r_weights = (compute_filter_weights(filters[name], redshift) for name in ("ztf-g", "ztf-r"))
    surface_g, surface_r = (
        np.einsum("npw,wn->pn", surfaces[surface_index], weights) for weights in (g_weights, r_weights)
    )
    color_days = peak_day + np.outer(COLOR_PHASE_DAYS, 1 + redshift)
    fitted_g, fitted_r = (_evaluate_superphot(fits, color_days, band) for band in "gr")
    offset = MAG_PER_LN_FLUX * np.log(fitted_r / fitted_g * surface_g / surface_r)
    offset /= compute_color_weight(480 / (1 + redshift)) - compute_color_weight(_ZTF_R_NM / (1 + redshift))
    # The fits constrain color only while g is bright.
    trusted_phase = np.clip(np.arange(COLOR_PHASE.size), *COLOR_PHASE_DAYS.searchsorted([-8, 25]))
    peak_mag = _SUPERPHOT_ZERO_POINT - 2.5 * np.log10(peak_flux / (1 + redshift))
    # Where the rise was not observed, the fit's prior makes it too slow.
    weight = np.where((fits["tau_rise_std"] < 0.3 * fits["tau_rise"]).to_numpy(), 1, 0.25)
    return Templates(
        label=label,
        flux=flux,
        color_offset=offset[trusted_phase].clip(-0.8, 1.2),
        surface_index=surface_index,
        abs_mag=peak_mag - compute_distance_modulus(redshift),
        mean_ebv=np.zeros(len(fits)),
        weight=fits["class"].replace_strict(dict(_FIT_WEIGHTS)).to_numpy() * weight / np.bincount(label, weight)[label],
        fold=find_folds(fits),
    )
