"""The interface between the pipeline and a classifier model."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from hostcast.association.priors import AssociationPriors
from hostcast.galaxies.hosts import Hosts
from hostcast.lightcurves.events import Curves
from hostcast.numerics.arrays import Array, ColumnBatch
from hostcast.surveys.priors import RowPriors
from hostcast.transients.taxonomy import Taxonomy


@dataclass(frozen=True, kw_only=True)
class Inference(ColumnBatch):
    """A model's result for each host.

    Attributes
    ----------
    probabilities : ndarray, shape (class_count, row_count)
        In the order of the taxonomy's leaves.
    means, errs : ndarray, shape (3, row_count)
        The estimate and 1σ error of log mass, log SFR and redshift.
    outside_training : ndarray of bool, shape (row_count,)
        Whether the host lies outside the range of the training sample.
    decline_code : ndarray of int, shape (row_count,)
        0 for a classified row; otherwise a 1-based index into ``Model.decline_reasons``.
    """

    probabilities: Array
    means: Array
    errs: Array
    outside_training: Array
    decline_code: Array


class Priors(Protocol):
    """A source of p(class, redshift) for each row."""

    def build_for_rows(self, depth: Array, discovery_mag: Array) -> RowPriors:
        """Build each row's prior. See ``SurveyPriors.build_for_rows`` for the parameters."""


class Model(Protocol):
    """A classifier of transients.

    Attributes
    ----------
    uses_survey_depth : bool
        Whether the class prior depends on the survey's depth and on the discovery magnitude.
    marginalizes_over_hosts : bool
        Whether the result averages over candidate hosts. If not, the most probable host is taken as certain.
    decline_reasons : tuple of str
        The message for each nonzero ``Inference.decline_code``, counted from 1.
    """

    uses_survey_depth: ClassVar[bool]
    marginalizes_over_hosts: ClassVar[bool]
    decline_reasons: ClassVar[tuple[str, ...]]

    @property
    def taxonomy(self) -> Taxonomy:
        """The tree whose leaves the model predicts."""

    @property
    def association_priors(self) -> AssociationPriors:
        """The priors of host association, unless the user gives others."""

    @property
    def supports_light_curves(self) -> bool:
        """Whether the model reads light curves."""

    def build_priors(self, fractions: Array) -> Priors:
        """Build the priors for a sample with known class fractions.

        Parameters
        ----------
        fractions : ndarray, shape (class_count,)
            NaN leaves a class to the model.

        Returns
        -------
        Priors
        """

    def infer_classes(self, hosts: Hosts, priors: RowPriors, curves: Curves | None = None) -> Inference:
        """Compute class probabilities and host properties.

        Parameters
        ----------
        hosts : Hosts
            One host per row.
        priors : RowPriors
            The prior of each row.
        curves : Curves, optional
            The light curve of each row, for a model that does not marginalize over hosts.

        Returns
        -------
        Inference
        """
