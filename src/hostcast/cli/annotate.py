"""``hostcast annotate``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import polars as pl

from hostcast.errors import HostcastError, require_extra
lazy from hostcast.brokers.annotations import create_annotators, select_annotation_columns, send_annotations
lazy from hostcast.io.table_reader import open_table, wrap_read_errors

LasairTopic = Annotated[
    str | None,
    Option("--lasair", metavar="TOPIC", help="Send the classes to this Lasair annotator. Needs LASAIR_TOKEN."),
]
SkyPortal = Annotated[
    bool, Option("--skyportal", help="Send the classes to HOSTCAST_SKYPORTAL_URL. Needs SKYPORTAL_TOKEN.")
]
SkyPortalGroups = Annotated[
    list[int] | None,
    Option("--skyportal-group", metavar="ID", help="A group that may see them; by default, all of yours. Repeatable."),
]


@require_extra("online")
def annotate(
    source: Annotated[Path, Argument(metavar="INPUT", help="The output of classify.")],
    lasair_topic: LasairTopic = None,
    skyportal: SkyPortal = False,
    group_ids: SkyPortalGroups = None,
) -> None:
    """Send each object's latest classification to Lasair or SkyPortal."""
    if not (annotators := create_annotators(lasair_topic, skyportal, group_ids or [])):
        raise HostcastError("name a service: --lasair TOPIC, or --skyportal")
    with open_table(source) as table, wrap_read_errors(source):
        results = pl.concat(map(select_annotation_columns, table.iterate_batches()))
    for summary in send_annotations(results, annotators):
        print(summary, file=sys.stderr)
