"""Record the options of a run in its output, and restore them when that output is classified again."""

import json
import re
from collections.abc import Mapping
from typing import Any

from hostcast.catalogs.embedded import EMBEDDED_NAME
from hostcast.errors import HostcastError
from hostcast.io.table_reader import as_list
from hostcast.models.storage import MODEL_KINDS
from hostcast.pipeline.options import Options, is_default
from hostcast.surveys.depths import UNKNOWN_SURVEY

_DEFAULT_VALUES = frozendict(prior="survey", model="default", catalog=EMBEDDED_NAME)
_CUSTOM_ASSOCIATION = "custom"


def format_run_options(settings: Mapping[str, Any]) -> str | None:
    """Encode the ``settings`` that differ from their defaults as JSON, or return None if none does."""
    changed = {name: value for name, value in settings.items() if value and value != _DEFAULT_VALUES.get(name)}
    return json.dumps(changed, sort_keys=True, default=dict) if changed else None


def list_run_options(options: Options, model_version: str, catalog_name: str) -> dict[str, Any]:
    """List the options that no other output column records.

    Parameters
    ----------
    options : Options
    model_version, catalog_name : str
        They stand for a model file and for catalogs, so that an output reveals no path.

    Returns
    -------
    dict
        For ``format_run_options``.
    """
    kind = options.model.lower() if isinstance(options.model, str) else None
    is_named = isinstance(options.association, str | None)
    return {
        "survey": UNKNOWN_SURVEY if options.has_unknown_survey else None,
        "prior": options.prior,
        "sn_fraction": options.sn_fraction,
        "dereddened": options.dereddened,
        "model": kind if kind in MODEL_KINDS else model_version,
        "catalog": _remove_checksum(catalog_name),
        "association": options.association if is_named else _CUSTOM_ASSOCIATION,
    }


def _remove_checksum(catalog_name: str) -> str:
    """Name the embedded catalog as ``--catalog`` does, so that an output stays valid when that catalog is updated."""
    return re.sub(rf"\b{EMBEDDED_NAME}-[0-9a-f]{{8}}\b", EMBEDDED_NAME, catalog_name)


def convert_file_settings(settings: Mapping[str, Any]) -> str | None:
    """Convert the ``settings`` in the header of a Parquet, FITS or ECSV output to a value of ``run_options``."""
    names = ("prior", "sn_fraction", "dereddened", "as_of_mjd")
    kind = str(settings.get("model", "")).partition("-")[0]
    sources = {"model": kind * (kind in MODEL_KINDS), "catalog": _remove_checksum(str(settings.get("catalog", "")))}
    return format_run_options({name: settings.get(name) for name in names} | sources)


def find_option_changes(options: Options, recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Find the recorded options that this run does not set itself.

    Parameters
    ----------
    options : Options
        Those of this run, which take precedence.
    recorded : mapping
        From ``read_recorded_options``.

    Returns
    -------
    dict
        Values by the name of a field of ``Options``.

    Raises
    ------
    HostcastError
        If the earlier run used a catalog, an online service or a file that this run lacks. A table never makes
        hostcast open a file or send a request.
    """
    missing = []
    *catalog_names, last_name = recorded.get("catalog", EMBEDDED_NAME).split("+")
    catalog_names += [last_name] * (last_name != "online")
    if not as_list(options.catalog):
        if catalog_names != [EMBEDDED_NAME]:
            missing += [f"--catalog {name}" for name in catalog_names]
        missing += ["--online"] * (last_name == "online" and not options.online)
    if is_default(options.model) and recorded.get("model", "default") not in MODEL_KINDS:
        missing.append(f"--model with the file of {recorded['model']}")
    if options.association is None and recorded.get("association") == _CUSTOM_ASSOCIATION:
        missing.append("its own association priors")
    if missing:
        raise HostcastError(
            f"the table is an output that was classified with {' and '.join(missing)}: give that again, or another "
            f"choice, such as --catalog {EMBEDDED_NAME} or --model default"
        )
    names = ("prior", "sn_fraction", "dereddened", "model", "association", "format")
    changes = {name: recorded[name] for name in names if name in recorded and is_default(getattr(options, name))}
    if "survey" in recorded and options.survey is None and options.depth is None:
        changes["survey"] = UNKNOWN_SURVEY
    for name in recorded.keys() & {"columns", "light_curve_columns"}:
        changes[name] = frozendict(recorded[name]) | getattr(options, name)
    return {name: value for name, value in changes.items() if value != getattr(options, name)}
