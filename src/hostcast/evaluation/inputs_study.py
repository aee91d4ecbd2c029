"""SPLASH's comparison of forest inputs: photometry, inferred host properties and cataloged host properties."""

import numpy as np
import polars as pl

from hostcast.analysis.metrics import compute_auc
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.inputs.labels import encode_classes
from hostcast.models.published.splash import SplashModel, build_network_inputs
from hostcast.numerics.arrays import Array
from hostcast.sky.cosmology import compute_distance_modulus, compute_log10_kpc_per_arcsec
from hostcast.training.fit_splash import fit_random_forest
from hostcast.training.samples import read_labeled_transients
from hostcast.transients.taxonomy import CLASSES

_TREE_COUNT = 300


def predict_from_photometry(
    splash: SplashModel, training: pl.DataFrame, test: pl.DataFrame, rng: np.random.Generator
) -> Array:
    """Fit a forest directly to photometry, redshift and offset, bypassing the property network, and predict with it.

    Parameters
    ----------
    splash : SplashModel
        Imputes missing magnitudes and offsets.
    training, test : polars.DataFrame
        Labeled rows to fit, and rows to predict.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray, shape (test_row_count, 5)
        Class probabilities.
    """

    def build_features(table: pl.DataFrame) -> Array:
        photometry, (log_offset, *_) = _build_splash_inputs(splash, table)
        return np.vstack([photometry, log_offset])

    forest = fit_random_forest(build_features(training), encode_classes(training), rng, _TREE_COUNT)
    probabilities = np.zeros((len(test), len(CLASSES)))
    probabilities[:, forest.classes_] = forest.predict_proba(build_features(test).T)
    return probabilities


def score_feature_sets_on_des(
    splash: SplashModel, fleet: pl.DataFrame, des: pl.DataFrame, untyped: pl.DataFrame, rng: np.random.Generator
) -> dict[str, float]:
    """Fit forests to rest-frame features of FLEET, without redshift, and score them on DES.

    Parameters
    ----------
    splash : SplashModel
        Infers the host properties.
    fleet, des : polars.DataFrame
        Training rows, and the typed DES supernovae.
    untyped : polars.DataFrame
        Untyped DES transients, whose hosts give the offset between the cataloged and the inferred mass and SFR.
    rng : numpy.random.Generator

    Returns
    -------
    dict of str to float
        AUC for each feature set.
    """
    forests = {
        name: fit_random_forest(features, encode_classes(fleet) == 0, rng, _TREE_COUNT)
        for name, features in _build_rest_frame_features(splash, fleet).items()
    }
    forests["catalogue properties"] = forests["inferred properties"]
    inferred = _build_rest_frame_features(splash, untyped)["inferred properties"][1:]
    offset_dex = np.nanmedian(_get_cataloged_properties(untyped) - inferred, axis=1, keepdims=True)
    # The DES catalog has no SFR for a passive galaxy.
    cataloged = np.nan_to_num(_get_cataloged_properties(des) - offset_dex, nan=-3)
    test_features = _build_rest_frame_features(splash, des)
    test_features["catalogue properties"] = np.vstack([test_features["photometry"][0], cataloged])
    return {
        name: compute_auc(forests[name].predict_proba(features.T)[:, 1], des["is_ia"].to_numpy())
        for name, features in test_features.items()
    }


def _build_splash_inputs(splash: SplashModel, table: pl.DataFrame) -> tuple[Array, Array]:
    """Return the network inputs (absolute grizy, log z) and forest inputs (log offset, log mass, log SFR, z)."""
    hosts = read_labeled_transients(table).hosts
    photometry = build_network_inputs(splash.impute_mags(hosts.mags[: len(OPTICAL_BANDS)]), hosts.redshift)
    return photometry, splash.compute_features(hosts).features


def _build_rest_frame_features(splash: SplashModel, table: pl.DataFrame) -> dict[str, Array]:
    """Return two feature sets of shape (feature_count, row_count), each starting with the log offset in kpc."""
    photometry, (log_offset_arcsec, *properties, redshift) = _build_splash_inputs(splash, table)
    log_offset_kpc = log_offset_arcsec + compute_log10_kpc_per_arcsec(redshift, compute_distance_modulus(redshift))
    return {
        "photometry": np.vstack([log_offset_kpc, photometry[:-1]]),
        "inferred properties": np.vstack([log_offset_kpc, *properties]),
    }


def _get_cataloged_properties(table: pl.DataFrame) -> Array:
    values = table.select("catalog_log_mass", "catalog_log_sfr").to_numpy().T
    return np.where(values > -9, values, np.nan)
