"""``hostcast catalog build`` and ``hostcast catalog info``."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from hostcast.cli.options import Dereddened
lazy from hostcast.catalogs.hats_builder import build_catalog
lazy from hostcast.catalogs.loading import describe_catalog

catalog = Typer(no_args_is_help=True, help="Tile galaxy tables of any size, and describe a catalogue.")


@catalog.command()
def build(
    files: Annotated[list[Path], Argument(metavar="FILES", help="One survey's tables, or directories of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The new catalogue's directory.")],
    dereddened: Dereddened = False,
) -> None:
    """Write a HATS catalogue, for --catalog and for LSDB."""

    def print_progress(step: str) -> None:
        if sys.stderr.isatty():
            print(step, end="\x1b[K\r", file=sys.stderr)

    _print_description(build_catalog(files, output, dereddened=dereddened, progress=print_progress))


@catalog.command()
def info(
    source: Annotated[str, Argument(metavar="PATH", help="A HATS catalogue or its address, a table, or 'nearby'.")],
) -> None:
    """Say what a catalogue holds, and how hostcast reads it."""
    _print_description(describe_catalog(source))


def _print_description(description: dict[str, Any]) -> None:
    for key, value in description.items():
        print(f"{key}: {f'{value:,}' if isinstance(value, int) else 'unknown' if value != value else value}")
