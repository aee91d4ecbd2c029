"""Labeled supernovae as arrays, and the augmentation of their hosts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from hostcast.association.posterior import HostPosterior
from hostcast.association.priors import build_association_priors
from hostcast.catalogs.depth import DEEP_MAG
from hostcast.catalogs.hosts import get_cataloged_hosts
from hostcast.catalogs.schema import GalaxySource
from hostcast.galaxies.hosts import BANDS, OPTICAL_BANDS, Hosts, Photometry
from hostcast.inputs.transients import Transients, read_transients, resolve_layout
from hostcast.models.default import DefaultModel
from hostcast.numerics.arrays import Array, fill_nan
from hostcast.simulation.hosts import degrade_hosts, draw_undetected_mags, mask_faint_hosts
from hostcast.surveys.priors import SurveyPriors
from hostcast.training.losses import encode_labels
from hostcast.transients.rates import RateModel
from hostcast.transients.taxonomy import Taxonomy

_VARIANT_PROBABILITIES = frozendict(
    original=0.3, degraded=0.27, cataloged=0.2, relimited=0.15, merged=0.05, morphology_only=0.03
)
_LIMIT_MAG_RANGE = (16.0, 26.0)
_GRI_FRACTION = 0.5
#: A given host and a cataloged one are the same galaxy if their offsets differ by less than this.
_SAME_HOST_ARCSEC = 3.0


@dataclass(frozen=True)
class Sample:
    """Labeled supernovae and their hosts.

    Attributes
    ----------
    hosts, cataloged_hosts : Hosts
        As measured in the table, and as associated in a galaxy catalog. Both have the supernova's redshift.
    label : ndarray of int, shape (row_count,)
        Index into a taxonomy's nodes.
    sample_index : ndarray of int, shape (row_count,)
        Which of the pooled samples each row belongs to, from 0.
    """

    hosts: Hosts
    cataloged_hosts: Hosts
    label: Array
    sample_index: Array

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: Array) -> Self:
        """Select rows, as ``ColumnBatch.take`` does.

        Parameters
        ----------
        rows : ndarray of int

        Returns
        -------
        Sample
        """
        return type(self)(
            self.hosts.take(rows), self.cataloged_hosts.take(rows), self.label[rows], self.sample_index[rows]
        )

    def augment_rows(self, copy_count: int, rng: np.random.Generator) -> Self:
        """Tile the sample, with a random variant of the host in each row.

        A variant is the original host, a degraded one, the cataloged one, a degraded one under a random limit, the
        original merged with the cataloged one, or the morphology alone.

        Parameters
        ----------
        copy_count : int
            Number of copies of each supernova.
        rng : numpy.random.Generator

        Returns
        -------
        Sample
            ``copy_count * len(self)`` rows, in the order of ``numpy.tile``.
        """
        tiled = self.take(np.tile(np.arange(len(self)), copy_count))
        row_count = len(tiled)
        original = _reduce_to_gri(tiled.hosts, rng.random(row_count) < _GRI_FRACTION)
        merged = _merge_hosts(original, tiled.cataloged_hosts)
        degraded = degrade_hosts(original.replace(morphology=merged.morphology), rng)
        relimited = _apply_random_limits(original, degraded, rng)
        morphology_only = Hosts.create_unknown(row_count).replace(
            morphology=merged.morphology, redshift=merged.redshift, redshift_err=merged.redshift_err
        )
        variants = Hosts.concatenate([original, degraded, tiled.cataloged_hosts, relimited, merged, morphology_only])
        variant_index = rng.choice(len(_VARIANT_PROBABILITIES), row_count, p=list(_VARIANT_PROBABILITIES.values()))
        hosts = variants.take(variant_index * row_count + np.arange(row_count))
        return type(self)(hosts, tiled.cataloged_hosts, tiled.label, tiled.sample_index)


def _reduce_to_gri(hosts: Hosts, is_selected: Array) -> Hosts:
    """Remove z, y and structure from the selected hosts that have r, so that having them predicts little."""
    is_reduced = is_selected & ~np.isnan(hosts.mags[BANDS.index("r")])
    return hosts.replace(
        mags=np.where(is_reduced & np.isin(BANDS, ("z", "y"))[:, None], np.nan, hosts.mags),
        concentration=np.where(is_reduced, np.nan, hosts.concentration),
        color_gradient=np.where(is_reduced, np.nan, hosts.color_gradient),
    )


def _merge_hosts(given: Hosts, cataloged: Hosts) -> Hosts:
    """Add the catalog's B, mass and types to each given host that is the same galaxy, as merging catalogs does."""
    is_same = np.abs(given.offset_arcsec - cataloged.offset_arcsec) < _SAME_HOST_ARCSEC
    is_copied_band = is_same & (np.arange(len(BANDS)) >= len(OPTICAL_BANDS))[:, None]
    return given.replace(
        mags=np.where(is_copied_band, cataloged.mags, given.mags),
        mag_errs=np.where(is_copied_band, cataloged.mag_errs, given.mag_errs),
        morphology=np.where(is_same, fill_nan(given.morphology, cataloged.morphology), given.morphology),
        is_passive=np.where(is_same, cataloged.is_passive, given.is_passive),
    )


def _apply_random_limits(hosts: Hosts, degraded: Hosts, rng: np.random.Generator) -> Hosts:
    """Simulate ``degraded``, the noisy version of ``hosts``, in catalogs with limits from ``_LIMIT_MAG_RANGE``."""
    r_mag = fill_nan(Photometry.from_hosts(hosts).mag, draw_undetected_mags(hosts.limit_mag, rng))
    limit_mag = rng.uniform(*_LIMIT_MAG_RANGE, len(hosts))
    # A deeper catalog detects some of the undetected hosts. They get an r magnitude and no other measurement.
    detected_rows = np.flatnonzero((hosts.limit_mag >= DEEP_MAG) & (r_mag <= limit_mag))
    r_only_mags = np.where((np.array(BANDS) == "r")[:, None], r_mag, np.nan)
    detected = Hosts.create_unknown(len(hosts)).replace(mags=r_only_mags).take(detected_rows)
    combined = degraded.put(detected_rows, detected).replace(redshift=hosts.redshift, redshift_err=hosts.redshift_err)
    return mask_faint_hosts(combined, r_mag, limit_mag)


def read_labeled_transients(table: pl.DataFrame) -> Transients:
    """Parse a labeled table as the pipeline does.

    Parameters
    ----------
    table : polars.DataFrame
        Already dereddened.

    Returns
    -------
    Transients
    """
    return read_transients(table.get_column, resolve_layout(tuple(table.columns)), len(table), dereddened=True)


def encode_samples(table: pl.DataFrame) -> Array:
    """Encode the ``sample`` column as integers.

    Parameters
    ----------
    table : polars.DataFrame

    Returns
    -------
    ndarray of int, shape (row_count,)
        From 0, in order of first appearance.
    """
    samples = table["sample"]
    return samples.cast(pl.Enum(samples.unique(maintain_order=True))).to_physical().to_numpy().astype(np.intp)


def build_sample(table: pl.DataFrame, taxonomy: Taxonomy, source: GalaxySource, model: DefaultModel) -> Sample:
    """Build a sample, associating hosts as a fitted model does.

    Parameters
    ----------
    table, taxonomy, source
        As for ``build_sample_from_parameters``.
    model : DefaultModel
        Provides the association parameters and the rate model.

    Returns
    -------
    Sample
    """
    return build_sample_from_parameters(table, taxonomy, source, model.association_parameters, model.rate_model)


def build_sample_from_parameters(
    table: pl.DataFrame, taxonomy: Taxonomy, source: GalaxySource, association_parameters: Array, rate_model: RateModel
) -> Sample:
    """Build a sample from a labeled table, with missing hosts and offsets taken from a galaxy catalog.

    Parameters
    ----------
    table : polars.DataFrame
        Dereddened, with the columns ``true_class`` and ``sample``.
    taxonomy : Taxonomy
        Must contain every ``true_class``.
    source : GalaxySource
        The galaxy catalog.
    association_parameters : ndarray
        The argument of ``build_association_priors``.
    rate_model : RateModel
        Provides the redshift prior of the association.

    Returns
    -------
    Sample
    """
    transients = read_labeled_transients(table)
    given, cataloged = transients.hosts, _associate_hosts(transients, source, association_parameters, rate_model)
    offset_arcsec = np.where(
        given.has_photometry(), fill_nan(given.offset_arcsec, cataloged.offset_arcsec), given.offset_arcsec
    )
    unknown_rows = np.flatnonzero(~given.is_known())
    hosts = given.replace(offset_arcsec=offset_arcsec).put(unknown_rows, cataloged.take(unknown_rows))
    hosts = hosts.replace(morphology=fill_nan(given.morphology, hosts.morphology))
    return Sample(hosts, cataloged, encode_labels(taxonomy, table["true_class"].to_list()), encode_samples(table))


def _associate_hosts(
    transients: Transients, source: GalaxySource, association_parameters: Array, rate_model: RateModel
) -> Hosts:
    """Find each transient's best candidate in ``source``. A position without one gets the catalog's limit."""
    given, rows = transients.hosts, np.flatnonzero(transients.has_position)
    ra, dec = transients.positions.ra[rows], transients.positions.dec[rows]
    catalog = source.load_near(ra, dec)
    priors = SurveyPriors(rate_model).build_for_depth(np.nan, len(rows))
    association = HostPosterior(build_association_priors(association_parameters)).associate(
        catalog, ra, dec, given.redshift[rows], given.redshift_err[rows], priors
    )
    candidate_index = association.select_best_candidates()
    has_host = candidate_index >= 0
    best = association.candidates.take(candidate_index[has_host])
    return (
        Hosts.create_unknown(len(given))
        .put(rows, Hosts.create_unknown(len(rows)).replace(limit_mag=association.limit_mag))
        .put(rows[has_host], get_cataloged_hosts(catalog, best.galaxy_index, best.offset_arcsec))
        .replace(redshift=given.redshift, redshift_err=given.redshift_err)
    )
