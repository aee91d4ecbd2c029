"""The command line. Commands import lazily, so that none loads another's libraries."""

import os
import signal
import sys
from typing import Annotated

import typer

from hostcast import __version__
from hostcast.cli.annotate import annotate
from hostcast.cli.catalog import catalog
from hostcast.cli.classify import associate, classify
from hostcast.cli.data import data
from hostcast.cli.evaluate import evaluate
from hostcast.cli.inspect import inspect
from hostcast.cli.plan import plan
from hostcast.cli.population import population
from hostcast.cli.select import select
from hostcast.cli.stream import stream
from hostcast.cli.tns import tns
from hostcast.cli.train import train
from hostcast.errors import HostcastError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS = classify, inspect, associate, select, plan, population, train, evaluate, data, tns, stream, annotate
for command in _COMMANDS:
    app.command()(command)
app.add_typer(catalog, name="catalog")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"hostcast {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Classify transients from their host galaxies, the moment they appear."""


def _handle_signal(signal_number: int, _: object) -> None:
    print("hostcast: interrupted; earlier files are unchanged", file=sys.stderr)
    raise SystemExit(128 + signal_number)


def main() -> None:
    """Run the command in ``sys.argv``, as the entry point of a process."""
    # Batches run on hostcast's own threads, so starting the BLAS thread pool would only delay the first result.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _handle_signal)
    run(sys.argv[1:])


def run(arguments: list[str]) -> None:
    """Run one command.

    Parameters
    ----------
    arguments : list of str
        The command line, without the program's name.

    Raises
    ------
    SystemExit
        Always. Its code is a message of one line for an error that a user can correct.
    """
    try:
        app(arguments, prog_name="hostcast")
    except HostcastError as error:
        sys.exit(f"hostcast: {error}")
    except UnicodeError as error:
        sys.exit(f"hostcast: a file is not UTF-8 text ({error}): save it as UTF-8")
    except OSError as error:
        sys.exit(f"hostcast: {error.filename}: {error.strerror}" if error.filename else f"hostcast: {error}")
