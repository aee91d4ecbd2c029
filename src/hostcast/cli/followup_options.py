"""Options of the commands that choose targets. As in ``options.py``, they are plain assignments."""

from pathlib import Path
from typing import Annotated

from typer import Option

TargetOutput = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        help="The file to write: .csv, .parquet, .fits, .ecsv, .jsonl, .html for a page, or .starlist for a telescope.",
    ),
]
OfClass = Annotated[str, Option("--class", help="Ia, Ibc, II, IIn, SLSN or CC; or SN, TDE, AGN, star or nova.")]
MaxAgeDays = Annotated[float | None, Option(metavar="DAYS", help="Only transients first seen this recently.")]
MaxMag = Annotated[float | None, Option(metavar="MAG", help="Only transients predicted to be this bright.")]
Vetted = Annotated[bool, Option("--vetted", help="Every row is known to be a supernova, so leave p_sn out.")]
FetchLightCurves = Annotated[
    bool,
    Option("--fetch-light-curves", help="Ask ALeRCE for the position and photometry of each ZTF or Rubin name."),
]
