"""Options that several commands share. They are plain assignments, since Typer ignores a ``type`` alias's metadata."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        help="The file to write: .csv, .parquet, .fits, .ecsv, .jsonl, .starlist, or .html for a page.",
    ),
]
Survey = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Sets the depth: ztf, atlas, yse, sdss, ps1-mds, des, rubin-wfd, rubin-ddf; "
        "or a spectroscopic sample: ztf-bts, sdss-spec, des-spec. Without it, the depth is fitted to the list; "
        "'unknown' keeps each row independent.",
    ),
]
Depth = Annotated[float | None, Option(metavar="MAG", help="The peak r at which your sample is half complete.")]
Prior = Annotated[str, Option(help="Your sample's class fractions: survey, balanced, or Ia=0.5,II=0.3.")]
SnFraction = Annotated[
    float | None,
    Option(metavar="F", help="The share of supernovae in the input before any evidence: 0.95, or 0.1 for alerts."),
]
Catalogs = Annotated[
    list[str] | None,
    Option(
        "--catalog",
        metavar="PATH",
        help="A galaxy table or HATS catalogue to search. Repeat it for more; 'nearby' is the embedded one.",
    ),
]
Dereddened = Annotated[bool, Option("--dereddened", help="Every magnitude given is already corrected for dust.")]
ModelName = Annotated[str, Option("--model", metavar="NAME|PATH", help="default, splash, whxe, or a file from train.")]
Curves = Annotated[
    Path | None,
    Option(
        "--light-curves",
        metavar="PATH",
        help="A long table, an SNANA file, or a directory with a file for each object.",
    ),
]
Online = Annotated[
    bool, Option("--online", help="Also ask the Legacy Surveys and Pan-STARRS. Sends them the positions.")
]
LabeledSource = Annotated[
    Path | None, Argument(metavar="[INPUT]", help="Supernovae with a type column. Without it, the shipped ones.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="The column of INPUT that has a role, as in host_r=rmag. Repeatable."),
]
CurveColumns = Annotated[
    list[str] | None,
    Option(
        "--light-curve-column",
        metavar="ROLE=NAME",
        help="The light curves' column that has a role, as in mag_err=sigma; or a value, as in zp=25. Repeatable.",
    ),
]
Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="NAME",
        help="Read the file as this declared format, or as a plain 'table' or 'light-curve'.",
    ),
]


def is_given(context: Context, parameter: str) -> bool:
    """Test whether the user gave ``parameter``, even with its default value."""
    source = context.get_parameter_source(parameter)
    return source is not None and source.name != "DEFAULT"
