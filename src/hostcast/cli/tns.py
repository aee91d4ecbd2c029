"""``hostcast tns``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hostcast.cli.followup_options import FetchLightCurves
from hostcast.cli.options import Catalogs, ModelName, Online
lazy from hostcast.inputs.fetching import LightCurveFetcher
lazy from hostcast.pipeline.engine import Engine
lazy from hostcast.pipeline.options import Options
lazy from hostcast.tns.archive import ARCHIVE_NAME
lazy from hostcast.tns.nightly import run_night


def tns(
    site: Annotated[Path, Option("--output", "-o", metavar="SITE", help="The directory for the page.")],
    dumps: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE", help="Read this dump, zipped or not, instead of asking TNS."),
    ] = None,
    archive: Annotated[Path | None, Option(help="The archive, if not archive.sqlite in SITE.")] = None,
    days: Annotated[int, Option(min=1, max=36_500, help="How many days of discoveries the page shows.")] = 30,
    fetch_light_curves: FetchLightCurves = False,
    catalogs: Catalogs = None,
    online: Online = False,
    model: ModelName = "default",
) -> None:
    """Classify the Transient Name Server's new objects, and write a page of them."""
    engine = Engine(Options(catalog=catalogs, online=online, model=model))
    fetcher = LightCurveFetcher() if fetch_light_curves else None
    print(run_night(engine, site, archive or site / ARCHIVE_NAME, dumps or [], days, fetcher), file=sys.stderr)
