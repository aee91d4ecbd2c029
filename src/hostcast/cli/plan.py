"""``hostcast plan``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from hostcast.cli.followup_options import FetchLightCurves, MaxAgeDays, MaxMag, OfClass, TargetOutput, Vetted
from hostcast.cli.options import (
    Catalogs,
    Columns,
    Curves,
    Depth,
    Dereddened,
    Format,
    ModelName,
    Online,
    Prior,
    SnFraction,
    Survey,
    is_given,
)
lazy from hostcast.cli.classified_input import open_classified_input
lazy from hostcast.cli.input_files import parse_overrides
lazy from hostcast.cli.output import is_page, validate_output, write_results
lazy from hostcast.followup.planning import Planner, create_night, name_passthrough_columns
lazy from hostcast.pipeline.options import Options


def plan(
    context: Context,
    source: Annotated[Path, Argument(metavar="INPUT", help="The output of classify, or its input.")],
    site: Annotated[
        str,
        Option("--site", metavar="SITE", help="A name, such as keck; or LATITUDE,LONGITUDE,HEIGHT_M, east positive."),
    ],
    date: Annotated[
        str | None,
        Option("--date", metavar="DATE", help="The local date on which the night starts. By default, tonight."),
    ] = None,
    output: TargetOutput = None,
    of_class: OfClass = "SN",
    top: Annotated[int | None, Option(help="At most this many, highest priority first.")] = None,
    max_airmass: Annotated[float, Option(help="Only transients that get within this airmass in the dark.")] = 2.0,
    max_mag: MaxMag = None,
    max_age_days: MaxAgeDays = None,
    min_moon_separation: Annotated[float, Option(metavar="DEG", help="Only transients this far from the Moon.")] = 20.0,
    vetted: Vetted = False,
    light_curves: Curves = None,
    fetch_light_curves: FetchLightCurves = False,
    tns: Annotated[
        Path | None, Option(metavar="PATH", help="Look the input's names up in this TNS site, archive or dump.")
    ] = None,
    survey: Survey = None,
    depth: Depth = None,
    prior: Prior = "survey",
    sn_fraction: SnFraction = None,
    catalogs: Catalogs = None,
    online: Online = False,
    dereddened: Dereddened = False,
    model: ModelName = "default",
    columns: Columns = None,
    table_format: Format = None,
) -> None:
    """Rank the transients that one telescope can observe on one night, favouring young ones."""
    validate_output(output, [source, model, light_curves, tns, *(catalogs or [])])
    planner = Planner(
        night=create_night(site, date),
        of_class=of_class,
        top=top,
        max_airmass=max_airmass,
        max_mag=max_mag,
        max_age_days=max_age_days,
        min_moon_separation=min_moon_separation,
        vetted=vetted,
    )
    options = {
        "survey": survey,
        "depth": depth,
        "prior": prior,
        "sn_fraction": sn_fraction,
        "catalog": catalogs,
        "online": online,
        "dereddened": dereddened,
        "model": model,
        "columns": parse_overrides("--column", columns),
        "format": table_format,
    }
    with open_classified_input(
        source,
        {
            name: value
            for name, value in options.items()
            if value != getattr(Options(), name) or (name in ("prior", "model") and is_given(context, name))
        },
        light_curves=light_curves,
        fetch_light_curves=fetch_light_curves,
        tns=tns,
        as_of_mjd=planner.night.end_mjd,
        include_explanations=is_page(output),
    ) as classified:
        result = planner.plan_batches(classified.batches)
        names = name_passthrough_columns(classified.passthrough_columns.values())
        passthrough_columns = {old: names[new] for old, new in classified.passthrough_columns.items() if new in names}
        settings = {**classified.settings, "planned": str(result)}
        write_results([result.table], output, settings, classified.source, passthrough_columns, planner=planner)
    print(result, file=sys.stderr)
