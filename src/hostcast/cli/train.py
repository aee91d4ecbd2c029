"""``hostcast train``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hostcast.cli.options import Catalogs, Columns, Depth, Dereddened, LabeledSource, Survey
from hostcast.errors import HostcastError
lazy from hostcast.cli.input_files import parse_overrides
lazy from hostcast.training.train import train as train_model


def train(
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    source: LabeledSource = None,
    model: Annotated[str, Option(metavar="NAME", help="default, splash or whxe.")] = "default",
    tree: Annotated[Path | None, Option(help="A class tree, as JSON: each inner class and its children.")] = None,
    galaxies: Annotated[
        list[Path] | None,
        Option(help="Galaxies to train the mass and SFR network on. Repeat it for more files."),
    ] = None,
    grid_search: Annotated[
        bool, Option("--grid-search", help="Search that network's shape and learning rate.")
    ] = False,
    survey: Survey = None,
    depth: Depth = None,
    catalogs: Catalogs = None,
    dereddened: Dereddened = False,
    columns: Columns = None,
    seed: Annotated[int, Option(min=0, help="Of every random draw.")] = 0,
    score: Annotated[bool, Option(help="Refit up to three times, for an out-of-fold score.")] = True,
) -> None:
    """Train a model on your own supernovae or galaxies, for --model to take."""
    if source is None and not (tree or galaxies):
        raise HostcastError("give supernovae to train on, a --tree, or --galaxies")
    trained = train_model(
        source,
        output,
        model=model,
        tree=tree,
        galaxies=galaxies,
        grid_search=grid_search,
        survey=survey,
        depth=depth,
        catalog=catalogs,
        dereddened=dereddened,
        columns=parse_overrides("--column", columns),
        seed=seed,
        score=score,
    )
    print(trained.summary, file=sys.stderr)
