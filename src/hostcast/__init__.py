"""Classify transients from their host galaxies, the moment they appear."""

from hostcast.errors import HostcastError

# Each name is imported at first use, so that unused libraries cost no time and need not be installed.
lazy from hostcast.analysis.class_fractions import ClassFractions, population
lazy from hostcast.catalogs.hats_builder import build_catalog
lazy from hostcast.catalogs.services import Services
lazy from hostcast.classifier import Classifier, associate, classify
lazy from hostcast.evaluation.evaluate import evaluate
lazy from hostcast.followup.planning import Plan, plan
lazy from hostcast.followup.selection import Selection, select
lazy from hostcast.inputs.labels import shipped_labels
lazy from hostcast.inputs.light_curves import LightCurves
lazy from hostcast.pipeline.explanation import Explanation
lazy from hostcast.pipeline.options import ClassifierOptions
lazy from hostcast.training.train import TrainingResult, train

__version__ = "0.1.0"
__all__ = [
    "ClassFractions",
    "Classifier",
    "ClassifierOptions",
    "Explanation",
    "HostcastError",
    "LightCurves",
    "Plan",
    "Selection",
    "Services",
    "TrainingResult",
    "associate",
    "build_catalog",
    "classify",
    "evaluate",
    "plan",
    "population",
    "select",
    "shipped_labels",
    "train",
]
