"""The common parts of the published classifiers, which take one host as certain and ignore survey depth."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from hostcast.galaxies.hosts import Hosts
from hostcast.models.base import Inference
from hostcast.models.default import DefaultModel
from hostcast.numerics.arrays import Array
from hostcast.surveys.depths import complete_fractions
from hostcast.surveys.priors import RowPriors
from hostcast.transients.taxonomy import Taxonomy


@dataclass(frozen=True)
class FixedPriors:
    """One prior for every row, in which class and redshift are independent.

    Attributes
    ----------
    fractions : ndarray, shape (class_count,)
        p(class).
    per_ln_redshift : ndarray, shape (LN_REDSHIFT.size,)
        p(ln z).
    """

    fractions: Array
    per_ln_redshift: Array

    def build_for_rows(self, depth: Array, discovery_mag: Array) -> RowPriors:
        """Build the same prior for every row.

        Parameters
        ----------
        depth, discovery_mag : ndarray, shape (row_count,)
            Ignored, except that ``depth`` gives the number of rows.

        Returns
        -------
        RowPriors
        """
        by_class = np.outer(self.fractions, self.per_ln_redshift).astype(np.float32)
        return RowPriors(by_class, self.per_ln_redshift, np.zeros(len(depth), np.intp))


@dataclass(frozen=True, kw_only=True)
class PublishedModel:
    """The base class of the published classifiers.

    Attributes
    ----------
    taxonomy : Taxonomy
    fractions : ndarray, shape (class_count,)
        The class fractions of the training sample.
    base : DefaultModel
        Supplies the quantities that a paper takes from other tools, such as photometric redshifts.
    """

    uses_survey_depth: ClassVar[bool] = False
    marginalizes_over_hosts: ClassVar[bool] = False
    decline_reasons: ClassVar[tuple[str, ...]] = ()

    taxonomy: Taxonomy = field(metadata={"key": "taxonomy"})
    fractions: Array = field(metadata={"key": "fractions"})
    base: DefaultModel = field(metadata={"key": "base"})

    def build_priors(self, fractions: Array) -> FixedPriors:
        """Build priors with the redshift distribution of ``base`` at its training depth.

        Parameters
        ----------
        fractions : ndarray, shape (class_count,)
            The sample's class fractions. Classes with NaN keep their proportions in the training sample.

        Returns
        -------
        FixedPriors
        """
        return FixedPriors(complete_fractions(fractions, self.fractions), self._base_priors.total)

    def infer_host_properties(self, hosts: Hosts) -> Inference:
        """Estimate masses, SFRs and photometric redshifts with ``base``, at its training depth.

        Parameters
        ----------
        hosts : Hosts

        Returns
        -------
        Inference
        """
        return self.base.infer_classes(hosts, self._base_priors.take(np.zeros(len(hosts), np.intp)))

    def apply_class_prior(self, priors: RowPriors, probabilities: Array) -> Array:
        """Reweight class probabilities from the training fractions to ``priors``.

        Parameters
        ----------
        priors : RowPriors
            The target prior of each row.
        probabilities : ndarray, shape (class_count, row_count)
            The posterior under ``self.fractions``. It need not be normalized.

        Returns
        -------
        ndarray, shape (class_count, row_count)
            ``probabilities * target / training``, normalized over classes.
        """
        reweighted = (probabilities + 1e-12) * priors.compute_fractions() / np.maximum(self.fractions, 1e-9)[:, None]
        return reweighted / reweighted.sum(axis=0)

    @cached_property
    def _base_priors(self) -> RowPriors:
        survey_priors = self.base.build_priors(np.full(len(self.base.taxonomy.leaves), np.nan))
        return survey_priors.build_for_depth(self.base.training_depth)
