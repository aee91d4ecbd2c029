"""Write docs/commands.md from the commands' own help: python tools/generate_commands.py"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from hostcast.cli import app

PAGE_PATH = Path(__file__).parents[1] / "docs" / "commands.md"
_HEADER = """<!-- Written by tools/generate_commands.py. Edit the commands, not this page. -->
# Commands

`hostcast COMMAND --help` prints the same. A fault that you can correct is one line and a non-zero exit.
[Inputs](inputs.md) and [outputs](reference.md) describe the files.
"""


def _format_parameter(usage: str, description: str) -> str:
    return f"| `{usage.replace('|', '/')}` | {description.replace('|', '/').replace('  [', ' [')} |"


def _format_commands(group: Any, prefix: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _format_commands(command, f"{prefix} {name}")
            continue
        records = (parameter.get_help_record(Context(command)) for parameter in command.params)
        rows = [_format_parameter(*record) for record in records if record]
        yield "\n".join([f"## {prefix} {name}", "", command.help, "", "| Argument | Meaning |", "|---|---|", *rows, ""])


def render_page() -> str:
    return "\n".join([_HEADER, *_format_commands(get_command(app), "hostcast")])


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
