"""``hostcast data``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hostcast.errors import require_extra
lazy from hostcast.datasets.cache import DataCache
lazy from hostcast.training.rebuild import rebuild_all


@require_extra("train")
def data(
    source_directory: Annotated[
        Path | None, Option("--from", metavar="DIR", help="Take files from this directory where it has them.")
    ] = None,
    rebuild: Annotated[
        Path | None,
        Option(metavar="DIR", help="Then remake the shipped catalogue and models, into this directory."),
    ] = None,
) -> None:
    """Bring the public data behind the catalogue and models to a cache, checked by checksum."""
    cache = DataCache()
    for source, is_cached in cache.fetch_sources(source_directory):
        status = "ok     " if is_cached else "skipped"
        print(
            f"{status} {source.name}{'' if is_cached else ' (it has no address: give it with --from)'}",
            file=sys.stderr,
        )
    print(f"The cache is {cache.directory}", file=sys.stderr)
    if rebuild is not None:
        for message in rebuild_all(cache, rebuild):
            print(message, file=sys.stderr)
