"""The options of a classifier, and their validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from hostcast.association.priors import SPLASH_PRIORS, AssociationPriors
from hostcast.catalogs.embedded import EMBEDDED_NAME, EmbeddedSource
from hostcast.catalogs.schema import GalaxySource
from hostcast.errors import HostcastError
from hostcast.io.column_aliases import NO_OVERRIDES, ColumnOverrides
from hostcast.io.table_formats import get_format
from hostcast.io.table_reader import as_list
from hostcast.models.storage import MODEL_KINDS, LoadedModel
from hostcast.surveys.depths import UNKNOWN_SURVEY, resolve_depth
lazy from hostcast.catalogs.loading import open_catalogs
lazy from hostcast.catalogs.services import Services

#: An MJD, a JD or a date.
type TimeLike = float | str | date
#: An alias, because a dataclass or TypedDict evaluates its annotations, which would import ``Services``.
type OnlineOption = bool | Services

_MAX_WORKER_COUNT = 256


class _Default(str):
    """The value of an option that was not given. It yields to the value that an output records."""

    __slots__ = ()


DEFAULT_PRIOR: str = _Default("survey")
DEFAULT_MODEL: str = _Default("default")


def is_default(value: object) -> bool:
    """Test whether ``value`` is that of an option that was not given."""
    return value is None or value is False or isinstance(value, _Default)


class SampleOptions(TypedDict, total=False):
    """The keyword arguments of ``hostcast.Classifier`` but ``model`` and ``prior``. That class documents them."""

    survey: str | None
    depth: float | None
    sn_fraction: float | None
    catalog: Any
    online: OnlineOption
    dereddened: bool
    association: AssociationPriors | Literal["splash"] | None
    workers: int | None
    scheduler: str | None
    columns: Mapping[str, str] | None
    light_curve_columns: Mapping[str, str] | None
    format: str | None


class ClassifierOptions(SampleOptions, total=False):
    """The keyword arguments of ``hostcast.Classifier``, which documents them."""

    model: str | PathLike[str] | LoadedModel
    prior: str | Mapping[str, float]


class EvaluationOptions(SampleOptions, total=False):
    """The keyword arguments that ``hostcast.evaluate`` applies to a labeled table."""

    prior: str | Mapping[str, float]
    light_curves: Any


@dataclass(frozen=True, kw_only=True)
class Options:
    """A consistent set of the options of ``hostcast.Classifier``, which documents the attributes.

    Raises
    ------
    HostcastError
        If an option is invalid, or two options are mutually exclusive.
    """

    survey: str | None = None
    depth: float | None = None
    prior: str | Mapping[str, float] = DEFAULT_PRIOR
    sn_fraction: float | None = None
    catalog: Any = None
    online: OnlineOption = False
    dereddened: bool = False
    model: str | PathLike[str] | LoadedModel = DEFAULT_MODEL
    association: AssociationPriors | Literal["splash"] | None = None
    workers: int | None = None
    scheduler: str | None = None
    columns: ColumnOverrides = NO_OVERRIDES
    light_curve_columns: ColumnOverrides = NO_OVERRIDES
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            get_format(self.format)
        if self.sn_fraction is not None and not 0 < self.sn_fraction <= 1:
            raise HostcastError(f"sn_fraction must be above 0 and at most 1, got sn_fraction={self.sn_fraction:g}")
        if self.workers is not None and not 1 <= self.workers <= _MAX_WORKER_COUNT:
            raise HostcastError(f"workers must be between 1 and {_MAX_WORKER_COUNT}, got workers={self.workers}")
        if self.workers and self.scheduler:
            raise HostcastError(f"workers={self.workers} and scheduler={self.scheduler!r} are mutually exclusive")
        if self.online and self.uses_cluster:
            raise HostcastError(f"online look-ups are rate-limited, and use no cluster: omit {self.format_cluster()}")
        if isinstance(self.association, str) and self.association != "splash":
            raise HostcastError(f"unknown association {self.association!r}: give 'splash' or an AssociationPriors")

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """Build options from the keyword arguments of ``hostcast.Classifier``, whose mappings may be None."""
        names = ("columns", "light_curve_columns")
        keywords |= {name: frozendict(keywords.get(name) or {}) for name in names}
        return cls(**keywords)

    @property
    def uses_cluster(self) -> bool:
        """Whether batches run on Dask instead of local threads."""
        return bool(self.workers or self.scheduler)

    @property
    def has_unknown_survey(self) -> bool:
        """Whether each row that names no depth is averaged over depths on its own."""
        return self.survey is not None and self.survey.strip().lower() == UNKNOWN_SURVEY

    def format_cluster(self) -> str:
        """Format the option that selects the cluster as ``name=value``."""
        return f"workers={self.workers}" if self.workers else f"scheduler={self.scheduler!r}"

    def resolve_survey_depth(self, loaded_model: LoadedModel) -> float | None:
        """Convert ``survey`` or ``depth`` to a depth.

        Parameters
        ----------
        loaded_model : LoadedModel
            The model that ``model`` names.

        Returns
        -------
        float or None
            The peak r magnitude of half completeness, or None if neither option is set.

        Raises
        ------
        HostcastError
            If either option is set and the model does not use a depth.
        """
        if self.has_unknown_survey and self.depth is None:
            return None
        if not loaded_model.model.uses_survey_depth and (self.survey is not None or self.depth is not None):
            option = f"depth={self.depth}" if self.survey is None else f"survey={self.survey!r}"
            raise HostcastError(
                f"the model {loaded_model.version} uses no survey depth: omit {option}, or use the default model"
            )
        return resolve_depth(self.survey, self.depth)

    def resolve_association_priors(self, loaded_model: LoadedModel) -> AssociationPriors:
        """Select the priors that ``association`` names.

        Parameters
        ----------
        loaded_model : LoadedModel
            The model that ``model`` names.

        Returns
        -------
        AssociationPriors
            The model's own, if ``association`` is None.
        """
        if isinstance(self.association, str):
            return SPLASH_PRIORS
        return self.association or loaded_model.model.association_priors

    def open_galaxy_source(self) -> GalaxySource:
        """Open the catalogues that ``catalog`` and ``online`` select, or else the embedded one."""
        catalogs = as_list(self.catalog)
        if not catalogs and not self.online:
            return EmbeddedSource()
        return open_catalogs(catalogs, dereddened=self.dereddened, online=self.online)

    def to_worker_options(self, loaded_model: LoadedModel) -> Self:
        """Make the options independent of this process's working directory, and remove the cluster.

        Parameters
        ----------
        loaded_model : LoadedModel
            Replaces ``model`` unless that is a shipped model's name, since a worker may not have the file.

        Returns
        -------
        Options
            From which another process builds an equivalent engine.
        """
        return replace(
            self,
            catalog=[_resolve_catalog_path(catalog) for catalog in as_list(self.catalog)],
            model=self.model if isinstance(self.model, str) and self.model in MODEL_KINDS else loaded_model,
            workers=None,
            scheduler=None,
        )


def _resolve_catalog_path(catalog: Any) -> Any:
    """Make a local path absolute, and return any other catalogue unchanged."""
    is_path = isinstance(catalog, str | Path) and catalog != EMBEDDED_NAME and "://" not in str(catalog)
    return Path(catalog).absolute() if is_path else catalog
