"""Fit the default classifier to a labeled table."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from hostcast.catalogs.schema import GalaxySource
from hostcast.galaxies.hosts import Hosts, Photometry
from hostcast.galaxies.redshifts import TRIAL_LN_REDSHIFT
from hostcast.inputs.labels import encode_classes
from hostcast.models.default import DefaultModel
from hostcast.models.host_term import HostTerm
from hostcast.models.photometric_redshifts import DEFAULT_QUANTILES
from hostcast.numerics.arrays import Array
from hostcast.numerics.mlp import Network
from hostcast.simulation.hosts import degrade_hosts
from hostcast.surveys.depths import SURVEY_DEPTHS
from hostcast.surveys.priors import RowPriors, SurveyPriors
from hostcast.training.fit_host_term import fit_host_luminosities, fit_host_network
from hostcast.training.fit_photoz import COLOR_TRACKS_PATH, fit_photoz_network
from hostcast.training.fit_rates import fit_rate_model
from hostcast.training.samples import Sample, build_sample_from_parameters, encode_samples
from hostcast.transients.rates import RateModel
from hostcast.transients.taxonomy import CLASSES, SUPERNOVAE, Taxonomy

_PHOTOZ_COPY_COUNT = 12


@dataclass(frozen=True, kw_only=True)
class PretrainedComponents:
    """The parts of a classifier that do not depend on class labels.

    Attributes
    ----------
    catalog : GalaxySource
        Provides the hosts that a labeled table lacks.
    property_network : Network
        Maps photometry to mass, SFR and rest-frame photometry.
    association_parameters, discovery_parameters : ndarray, shapes (6,) and (5,)
        From ``fit_association`` and ``fit_discovery``.
    k_corrections : ndarray, shape (len(CLASSES), LN_REDSHIFT.size)
        See ``RateModel``.
    color_tracks : ndarray, shape (5, track_count, TRIAL_LN_REDSHIFT.size)
        From ``SyntheticPhotometry.compute_color_tracks``.
    photoz_network : Network or None
        If None, one is fitted to the labeled hosts and to ``deep_hosts``.
    deep_hosts : Hosts
        The hosts of untyped DES transients, with their redshifts.
    """

    catalog: GalaxySource
    property_network: Network
    association_parameters: Array
    discovery_parameters: Array
    k_corrections: Array
    color_tracks: Array
    photoz_network: Network | None = None
    deep_hosts: Hosts = field(default_factory=lambda: Hosts.create_unknown(0))

    @classmethod
    def from_model(cls, model: DefaultModel, catalog: GalaxySource) -> Self:
        """Reuse the components of a fitted model.

        Parameters
        ----------
        model : DefaultModel
        catalog : GalaxySource

        Returns
        -------
        PretrainedComponents
            With the bundled color tracks and no ``deep_hosts``.
        """
        return cls(
            catalog=catalog,
            property_network=model.host_term.property_network,
            association_parameters=model.association_parameters,
            discovery_parameters=model.rate_model.discovery_parameters,
            k_corrections=model.rate_model.k_corrections,
            color_tracks=np.load(COLOR_TRACKS_PATH),
            photoz_network=model.photoz_network,
        )


def fit_default(
    table: pl.DataFrame,
    components: PretrainedComponents,
    rng: np.random.Generator,
    taxonomy: Taxonomy = SUPERNOVAE,
    depth: float | None = None,
) -> DefaultModel:
    """Fit the rate model and the host term of a default model.

    The first sample in ``table`` is the reference, whose rate model is kept. Every other sample gets a temporary rate
    model, so that its classes inform only the host term. Auxiliary samples get a free selection instead, and train
    only the class network.

    Parameters
    ----------
    table : polars.DataFrame
        Dereddened, with ``redshift``, ``true_class``, ``peak_mag``, ``sample`` and optionally ``is_auxiliary``.
    components : PretrainedComponents
    rng : numpy.random.Generator
    taxonomy : Taxonomy
    depth : float, optional
        As for ``fit_survey``.

    Returns
    -------
    DefaultModel
        Without a light-curve term or a type term.
    """
    is_auxiliary = pl.col("is_auxiliary") if "is_auxiliary" in table.columns else pl.lit(False)
    table, auxiliary_table = table.filter(~is_auxiliary), table.filter(is_auxiliary)
    sample_index = encode_samples(table)
    surveys = [
        fit_survey(table.filter(sample_index == index), taxonomy, components.k_corrections, depth)
        for index in range(sample_index.max() + 1)
    ]
    rate_model, training_depth = surveys[0]
    rate_model = replace(rate_model, discovery_parameters=components.discovery_parameters)
    # One prior table per sample, then one for ``components.deep_hosts``.
    tables = [
        SurveyPriors(survey_rates).build_for_depth(survey_depth)
        for survey_rates, survey_depth in [*surveys, (rate_model, SURVEY_DEPTHS["des"])]
    ]
    priors = RowPriors(
        np.hstack([prior.by_class for prior in tables]), np.hstack([prior.total for prior in tables]), sample_index
    )
    fractions = tables[0].compute_fractions()[:, 0]

    sample = build_sample_from_parameters(
        pl.concat([table, auxiliary_table]), taxonomy, components.catalog, components.association_parameters, rate_model
    )
    network = _fit_class_network(sample, priors, fractions, taxonomy, components.property_network, rng)
    sample = sample.take(np.arange(len(table)))
    host_term = HostTerm(
        taxonomy=taxonomy,
        property_network=components.property_network,
        network=network,
        fractions=fractions,
        host_luminosity_parameters=fit_host_luminosities(sample.take(np.flatnonzero(sample_index == 0)), taxonomy),
    )
    photoz_network = components.photoz_network
    if photoz_network is None:
        photoz_network = _fit_photoz_with_priors(sample, components, host_term, priors, rng)
    return DefaultModel(
        rate_model=rate_model,
        host_term=host_term,
        photoz_network=photoz_network,
        association_parameters=components.association_parameters,
        training_depth=training_depth,
        redshift_quantiles=DEFAULT_QUANTILES,
    )


def fit_survey(
    table: pl.DataFrame, taxonomy: Taxonomy, k_corrections: Array, depth: float | None = None
) -> tuple[RateModel, float]:
    """Fit a rate model to the supernovae of one survey.

    Parameters
    ----------
    table : polars.DataFrame
        With ``redshift``, ``true_class`` and ``peak_mag``. Rows labeled with an inner node are ignored.
    taxonomy : Taxonomy
    k_corrections : ndarray, shape (len(CLASSES), LN_REDSHIFT.size)
        Each leaf takes those of its template.
    depth : float, optional
        The magnitude of 50% completeness. Defaults to the median of the ``depth`` column if every row has a value,
        and is otherwise fitted.

    Returns
    -------
    rate_model : RateModel
    depth : float
    """
    if depth is None and "depth" in table.columns and not table["depth"].has_nulls():
        depth = float(np.median(table["depth"]))
    table = table.filter(pl.col("true_class").is_in(taxonomy.leaves))
    label = encode_classes(table, taxonomy.leaves)
    k_corrections = k_corrections[[CLASSES.index(template) for template in taxonomy.templates]]
    return fit_rate_model(
        taxonomy.templates, k_corrections, label, table["redshift"].to_numpy(), table["peak_mag"].to_numpy(), depth
    )


def _fit_class_network(
    sample: Sample,
    priors: RowPriors,
    fractions: Array,
    taxonomy: Taxonomy,
    property_network: Network,
    rng: np.random.Generator,
) -> Network:
    """Fit the class network. The rows of ``sample`` beyond those of ``priors`` are auxiliary, and need a host."""
    main_row_count = len(priors.table_index)
    rows = np.flatnonzero((np.arange(len(sample)) < main_row_count) | sample.hosts.is_measured())
    sample, is_auxiliary = sample.take(rows), rows >= main_row_count
    priors = replace(priors, table_index=np.where(is_auxiliary, 0, sample.sample_index))
    ln_odds = np.log(priors.compute_class_density(np.log(sample.hosts.redshift)) / fractions[:, None])
    return fit_host_network(sample, ln_odds, taxonomy, property_network, rng, is_auxiliary=is_auxiliary)


def _fit_photoz_with_priors(
    sample: Sample, components: PretrainedComponents, host_term: HostTerm, priors: RowPriors, rng: np.random.Generator
) -> Network:
    """Fit the photo-z network to augmented copies of ``sample`` and the deep hosts, each under its survey's prior."""
    augmented = sample.augment_rows(_PHOTOZ_COPY_COUNT, rng)
    deep_hosts = degrade_hosts(Hosts.concatenate([components.deep_hosts] * _PHOTOZ_COPY_COUNT), rng)
    hosts = Hosts.concatenate([augmented.hosts, deep_hosts])
    deep_table_index = sample.sample_index.max() + 1
    table_index = np.concatenate([augmented.sample_index, np.full(len(deep_hosts), deep_table_index)])
    ln_prior = _compute_ln_redshift_prior(hosts, host_term, replace(priors, table_index=table_index))
    return fit_photoz_network(sample.hosts, hosts, ln_prior, components.color_tracks, rng)


def _compute_ln_redshift_prior(hosts: Hosts, host_term: HostTerm, priors: RowPriors) -> Array:
    """Compute ln of the redshift posterior without its photo-z factor, shape (TRIAL_LN_REDSHIFT.size, host_count)."""
    photometry, ln_priors = Photometry.from_hosts(hosts), []
    for node in TRIAL_LN_REDSHIFT.nodes:
        ln_redshift = np.full(len(hosts), node, np.float32)
        _, likelihood = host_term(hosts, photometry, np.exp(ln_redshift))
        ln_priors.append(np.log((priors.compute_class_density(ln_redshift) * likelihood).sum(axis=0)))
    return np.array(ln_priors)
