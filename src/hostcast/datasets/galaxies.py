"""Real galaxies with masses and star-formation rates on a common system, and their synthetic photometry."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from astropy.cosmology import FlatLambdaCDM
from astropy.io import fits
from scipy.cluster.vq import kmeans2

from hostcast.catalogs.schema import Catalog
from hostcast.datasets.cache import DataCache
from hostcast.datasets.galaxy_templates import DECAM_FILTERS, JOHNSON_B_FILTER, SDSS_FILTERS, GalaxyTemplates
from hostcast.datasets.held_out import DES_FILE, LCS_FILE, load_held_out_host_positions, load_lcs_galaxies
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.galaxies.redshifts import TRIAL_LN_REDSHIFT
from hostcast.numerics.arrays import Array, ColumnBatch
from hostcast.sky.cosmology import SPEED_OF_LIGHT_KM_S, compute_distance_modulus
from hostcast.sky.dust import lookup_ebv
from hostcast.sky.zone_index import match_positions

GALAXY_SOURCES = ("nsa", "resolve", "eco", "gswlc", "nair", "des")
DES_SOURCE_INDEX = GALAXY_SOURCES.index("des")
_SDSS_EXTINCTION_PER_EBV = np.array([4.239, 3.303, 2.285, 1.698, 1.263])[:, None]
_KROUPA_TO_CHABRIER_DEX = -0.03
_SOURCE_COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3)
_MIN_LOG_SSFR = -12.5  # a lower fitted value means only that the galaxy is passive
_MATCH_RADIUS_ARCSEC = 3.0


@dataclass(frozen=True, kw_only=True)
class GalaxySample(ColumnBatch):
    """Galaxies with fitted spectra, which can be simulated at any redshift.

    Attributes
    ----------
    source_index : ndarray of int, shape (galaxy_count,)
        Index into ``GALAXY_SOURCES``.
    redshift, log_mass, log_sfr : ndarray, shape (galaxy_count,)
        Mass is in solar masses and SFR in solar masses per year. ``log_sfr`` may be NaN.
    template_coefficients : ndarray, shape (5, galaxy_count)
        Normalized to the absolute flux.
    residuals : ndarray, shape (4, galaxy_count)
        Observed minus template magnitudes in griz.
    b_residual, abs_mass_mag : ndarray, shape (galaxy_count,)
        The embedded catalog's B minus the template B, and its ``mass_mag`` minus the distance modulus. Both are NaN
        for a galaxy that is not in that catalog.
    morphology, is_passive : ndarray, shape (galaxy_count,)
        The embedded catalog's, as in ``Hosts``.
    """

    source_index: Array
    redshift: Array
    log_mass: Array
    log_sfr: Array
    template_coefficients: Array
    residuals: Array
    b_residual: Array
    abs_mass_mag: Array
    morphology: Array
    is_passive: Array


@dataclass(frozen=True, kw_only=True)
class _Measurements(ColumnBatch):
    """The columns that every galaxy source provides."""

    ra: Array
    dec: Array
    redshift: Array
    ugriz: Array
    log_mass: Array
    log_sfr: Array


class SyntheticPhotometry:
    """Photometry of a ``GalaxySample`` in ``hosts.BANDS``, at any redshift.

    Parameters
    ----------
    cache : DataCache
        Must contain the kcorrect and FLEET wheels.
    """

    def __init__(self, cache: DataCache) -> None:
        self.templates = GalaxyTemplates(cache)
        self._panstarrs_transform = _fit_panstarrs_transform(cache)

    def compute_mags(self, galaxies: GalaxySample, redshift: Array) -> Array:
        """Compute noise-free apparent magnitudes.

        Parameters
        ----------
        galaxies : GalaxySample
        redshift : ndarray, shape (galaxy_count,)
            The redshift at which to simulate each galaxy.

        Returns
        -------
        ndarray, shape (len(BANDS), galaxy_count)
        """
        filters = (*SDSS_FILTERS[1:], JOHNSON_B_FILTER)
        grizb = self.templates.compute_mags(filters, galaxies.template_coefficients, redshift)
        griz = grizb[:4] + galaxies.residuals
        grizy = griz[[0, 1, 2, 3, 3]] + self._panstarrs_transform @ _build_color_terms(griz)
        mags = np.vstack([grizy, grizb[4] + galaxies.b_residual, galaxies.abs_mass_mag])
        return mags + compute_distance_modulus(redshift)

    def compute_rest_frame(self, galaxies: GalaxySample) -> Array:
        """Compute rest-frame SDSS photometry.

        Parameters
        ----------
        galaxies : GalaxySample

        Returns
        -------
        ndarray, shape (3, galaxy_count)
            Absolute r, g − r and r − i.
        """
        g, r, i = self.templates.compute_mags(
            SDSS_FILTERS[1:4], galaxies.template_coefficients, np.zeros(len(galaxies))
        )
        return np.array([r, g - r, r - i])

    def compute_color_tracks(self, galaxies: GalaxySample, track_count: int, rng: np.random.Generator) -> Array:
        """Cluster galaxies by their colors as a function of redshift.

        Parameters
        ----------
        galaxies : GalaxySample
        track_count : int
            Number of k-means clusters.
        rng : numpy.random.Generator

        Returns
        -------
        ndarray, shape (5, track_count, TRIAL_LN_REDSHIFT.size)
            Each centroid's grizy, minus the distance modulus and absolute r.
        """
        abs_r = self.compute_rest_frame(galaxies)[0]
        mags_by_redshift = [
            self.compute_mags(galaxies, redshift)[: len(OPTICAL_BANDS)] - compute_distance_modulus(redshift) - abs_r
            for redshift in np.exp(TRIAL_LN_REDSHIFT.nodes)[:, None] * np.ones(len(galaxies))
        ]
        tracks = np.transpose(mags_by_redshift, (2, 1, 0))
        # Down-weight high redshifts, which sample the rest-frame ultraviolet: it varies most and is least constrained.
        weight = 1 / (1 + 4 * np.exp(TRIAL_LN_REDSHIFT.nodes))
        centroids, _ = kmeans2((tracks * weight).reshape(len(tracks), -1), track_count, minit="++", seed=rng)
        return np.transpose(centroids.reshape(track_count, *tracks.shape[1:]) / weight, (1, 0, 2)).astype(np.float32)


def _build_color_terms(griz: Array) -> Array:
    """Build the regressors of the Pan-STARRS transform: a constant and g − i."""
    return np.array([np.ones(griz.shape[1]), griz[0] - griz[2]])


def _read_fleet_galaxies(cache: DataCache) -> pl.DataFrame:
    content = cache.read_wheel_member("fleet-pipe", "fleet/classification_catalog.dat")
    return pl.read_csv(content, separator=" ", infer_schema_length=None).filter(pl.col("Nature") == 1)


def load_panstarrs_galaxies(cache: DataCache) -> Array:
    """Load the Pan-STARRS photometry of the galaxies in FLEET's star-galaxy table.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    ndarray, shape (5, galaxy_count)
        Kron grizy of the galaxies that have all five bands.
    """
    mags = _read_fleet_galaxies(cache).select(f"{band}KronMag_3pi" for band in OPTICAL_BANDS).to_numpy().T
    return mags[:, ((mags > 5) & (mags < 30)).all(axis=0)].astype(np.float32)


def _fit_panstarrs_transform(cache: DataCache) -> Array:
    """Fit Pan-STARRS grizy minus SDSS grizz as linear in g − i, on galaxies that both surveys measured well."""
    table = _read_fleet_galaxies(cache).filter(pl.col("modelMag_r_sdss").is_between(14, 19.5))
    sdss = table.select(f"modelMag_{band}_sdss" for band in "griz").to_numpy().T
    difference = table.select(f"{band}KronMag_3pi" for band in "grizy").to_numpy().T - sdss[[0, 1, 2, 3, 3]]
    # Remove the achromatic flux loss of Kron apertures, so that the transformed magnitudes remain total.
    difference -= difference[1:3].mean(axis=0)
    is_valid = (np.abs(difference) < 0.5).all(axis=0) & (np.abs(np.diff(sdss, axis=0)) < 2).all(axis=0)
    return np.linalg.lstsq(_build_color_terms(sdss[:, is_valid]).T, difference[:, is_valid].T)[0].T


def load_galaxy_sample(cache: DataCache, templates: GalaxyTemplates, embedded_catalog: Catalog) -> GalaxySample:
    """Load the galaxies of ``GALAXY_SOURCES`` that pass the quality cuts, excluding held-out hosts.

    Parameters
    ----------
    cache : DataCache
    templates : GalaxyTemplates
        Fitted to each galaxy.
    embedded_catalog : Catalog
        Provides B, ``mass_mag`` and the types of the galaxies that it contains.

    Returns
    -------
    GalaxySample
    """
    held_out_lcs = load_lcs_galaxies(cache).filter("is_held_out").select("ra", "dec").to_numpy().T
    held_out_ra, held_out_dec = np.hstack([load_held_out_host_positions(cache), held_out_lcs])
    samples = []
    for source_index, rows in enumerate(_read_sources(cache)):
        band_differences = np.diff(rows.ugriz[1:], axis=0)
        is_valid = ((band_differences > -2.2) & (band_differences < 0.4)).all(axis=0)
        is_valid &= (rows.ugriz[2] > 8) & (rows.ugriz[2] < 25)
        is_valid &= (rows.redshift > 0.003) & (rows.redshift < 1.2) & (np.abs(rows.log_mass - 9.25) < 3)
        is_valid &= match_positions(rows.ra, rows.dec, held_out_ra, held_out_dec, _MATCH_RADIUS_ARCSEC) < 0
        samples.append(_fit_spectra(rows.take(np.flatnonzero(is_valid)), source_index, templates, embedded_catalog))
    galaxies = GalaxySample.concatenate(samples)
    (abs_r,) = templates.compute_mags(SDSS_FILTERS[2:3], galaxies.template_coefficients, np.zeros(len(galaxies)))
    log_mass_to_light = galaxies.log_mass + 0.4 * (abs_r - 4.65)
    is_plausible = (np.abs(galaxies.residuals).max(axis=0) < 0.15) & (np.abs(log_mass_to_light + 0.1) < 1.3)
    return galaxies.take(np.flatnonzero(is_plausible))


def _fit_spectra(rows: _Measurements, source_index: int, templates: GalaxyTemplates, catalog: Catalog) -> GalaxySample:
    """Fit templates to the galaxies of one source, and convert their mass and SFR to the Planck 2018 cosmology."""
    redshift = rows.redshift
    modulus = compute_distance_modulus(redshift)
    filters = DECAM_FILTERS if source_index == DES_SOURCE_INDEX else SDSS_FILTERS
    ugriz = rows.ugriz - modulus
    ugriz[0, ~(np.abs(ugriz[0] - ugriz[1] - 1.3) < 1.2)] = np.nan
    coefficients = templates.fit_coefficients(filters, ugriz, redshift)
    template_mags = templates.compute_mags((*filters[1:], JOHNSON_B_FILTER), coefficients, redshift)
    match_index = match_positions(
        rows.ra, rows.dec, catalog.get_column("ra"), catalog.get_column("dec"), _MATCH_RADIUS_ARCSEC
    )
    is_matched = (match_index >= 0) & (np.abs(catalog.get_values("B", match_index) - modulus - template_mags[4]) < 1.5)
    b_mag, mass_mag, morphology, is_passive = (
        np.where(is_matched, catalog.get_values(name, match_index), np.nan)
        for name in ("B", "mass_mag", "morphology", "is_passive")
    )
    cosmology_offset_dex = 0.4 * (modulus - _SOURCE_COSMOLOGY.distmod(redshift).value)
    return GalaxySample(
        source_index=np.full(len(redshift), source_index),
        redshift=redshift,
        log_mass=rows.log_mass + cosmology_offset_dex,
        log_sfr=np.maximum(rows.log_sfr, rows.log_mass + _MIN_LOG_SSFR) + cosmology_offset_dex,
        template_coefficients=coefficients,
        residuals=ugriz[1:] - template_mags[:4],
        b_residual=b_mag - modulus - template_mags[4],
        abs_mass_mag=mass_mag - modulus,
        morphology=morphology,
        is_passive=is_passive,
    )


def _read_sources(cache: DataCache) -> list[_Measurements]:
    """Read the tables in the order of ``GALAXY_SOURCES``."""
    return [
        _read_nsa(cache),
        _read_resolve(cache, "galaxies/RESOLVEdata_080822.csv", "sfr_nuv_wise"),
        _read_resolve(cache, "galaxies/ECO_full_snr5_dext_jhu.csv", "sfr_nuv"),
        _read_gswlc(cache),
        _read_nair(cache),
        _read_des(cache),
    ]


def _read_nsa(cache: DataCache) -> _Measurements:
    table = fits.getdata(cache.get_path("galaxies/nsa_mstar.virgo.fits"), 1)
    ugriz = -2.5 * _compute_log10(table["MAGGIES"].T[2:])
    return _build_measurements(
        table["RA"], table["DEC"], table["Z"], ugriz, table["MSTAR_50"], table["SFR100_50"], dereddened=True
    )


def _read_resolve(cache: DataCache, file_name: str, sfr_column: str) -> _Measurements:
    """Read RESOLVE or ECO, which have the same column names."""
    names = ["radeg", "dedeg", "grpcz", "logmstar", sfr_column, *(f"{band}mag" for band in "ugriz")]
    table = pl.read_csv(cache.get_path(file_name), columns=names, infer_schema_length=None)
    ra, dec, velocity, log_mass, sfr, *ugriz = table[names].to_numpy().T
    return _build_measurements(ra, dec, velocity / SPEED_OF_LIGHT_KM_S, ugriz, log_mass, _compute_log10(sfr))


def _read_gswlc(cache: DataCache) -> _Measurements:
    table = fits.getdata(cache.get_path(LCS_FILE), 1)
    ugriz = 22.5 - 2.5 * _compute_log10(table["NMGY"].T[2:])
    return _build_measurements(table["RA_1"], table["DEC_1"], table["Z_1"], ugriz, table["logMstar"], table["logSFR"])


def _read_nair(cache: DataCache) -> _Measurements:
    table = fits.getdata(cache.get_path("galaxies/Nair-Abraham-2010-edited-for-class-all.fits"), 1)
    g, i = table["RMAG"] + table["GR"], table["RMAG"] - table["RI"]
    ugriz = [g + table["UG"], g, table["RMAG"], i, i - table["IZ"]]
    log_mass = table["LGM"] + _KROUPA_TO_CHABRIER_DEX
    log_sfr = np.full(len(table), np.nan)  # the table's values are far too high for passive galaxies
    return _build_measurements(table["RA"], table["DEC"], table["Z"], ugriz, log_mass, log_sfr)


def _read_des(cache: DataCache) -> _Measurements:
    table = fits.getdata(cache.get_path(DES_FILE), 1)
    table = table[np.unique(table["HOSTGAL_OBJID"], return_index=True)[1]]
    log_sfr = np.where(table["HOSTGAL_LOGSFR"] > -9, table["HOSTGAL_LOGSFR"], -9)  # a passive fit has no value
    return _build_measurements(
        table["HOSTGAL_RA"],
        table["HOSTGAL_DEC"],
        table["HOSTGAL_SPECZ"],
        [np.full(len(table), np.nan), *(table[f"HOSTGAL_MAG_{band}"] for band in "griz")],
        table["HOSTGAL_LOGMASS"] + _KROUPA_TO_CHABRIER_DEX,
        log_sfr + _KROUPA_TO_CHABRIER_DEX,
        dereddened=True,
    )


def _build_measurements(
    ra: Array,
    dec: Array,
    redshift: Array,
    ugriz: Array | list[Array],
    log_mass: Array,
    log_sfr: Array,
    *,
    dereddened: bool = False,
) -> _Measurements:
    """Convert columns to float64, drop invalid positions, and deredden ``ugriz`` unless ``dereddened`` is set."""
    rows = _Measurements(
        ra=np.array(ra, float),
        dec=np.array(dec, float),
        redshift=np.array(redshift, float),
        ugriz=np.array(ugriz, float),
        log_mass=np.array(log_mass, float),
        log_sfr=np.array(log_sfr, float),
    )
    rows = rows.take(np.flatnonzero((np.abs(rows.dec) <= 90) & (rows.ra >= 0)))
    if dereddened:
        return rows
    return rows.replace(ugriz=rows.ugriz - _SDSS_EXTINCTION_PER_EBV * lookup_ebv(rows.ra, rows.dec))


def _compute_log10(values: Array) -> Array:
    """Compute log10, with NaN for values that are not positive."""
    return np.log10(np.where(values > 0, values, np.nan))
