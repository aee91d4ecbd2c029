"""Association of transients with their host galaxies."""

from hostcast.association.priors import SPLASH_PRIORS, AssociationPriors

__all__ = ["SPLASH_PRIORS", "AssociationPriors"]
