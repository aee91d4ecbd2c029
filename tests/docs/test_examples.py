"""Every example of the manual, and the notebook. Services are mock servers on loopback."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mock_servers import SkyServices, start_mock_server
from simulated_tns import make_tns_dump, make_tns_row

import hostcast
from hostcast.io.result_schema import COLUMN_TYPES, LIGHT_CURVE_COLUMN_TYPES

ROOT = Path(__file__).parents[2]


def extract_examples(page):
    if page.suffix == ".ipynb":
        cells = json.loads(page.read_text())["cells"]
        return [("python", "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))]
    return re.findall(r"(?ms)^```(bash|python)\n(.*?)^```", page.read_text())


PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.ipynb")]
    if extract_examples(page)
]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    working_directory = tmp_path / "examples" if page.suffix == ".ipynb" else tmp_path
    with (
        start_mock_server(SkyServices()) as sky,
        start_mock_server(lambda *_: make_tns_dump([make_tns_row(0, name="2023ixf")])) as tns,
    ):
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOSTCAST_LEGACY_URL": f"{sky}/tap/sync",
            "HOSTCAST_PANSTARRS_URL": f"{sky}/dr2",
            "HOSTCAST_CACHE": str(tmp_path / "cache"),
            "HOSTCAST_TNS_URL": tns,
            "TNS_API_KEY": "",
            "TNS_USER_ID": "1",
            "TNS_USER_NAME": "test",
        }
        for language, code in extract_examples(page):
            interpreter = ["bash", "-e", "-c"] if language == "bash" else [sys.executable, "-c"]
            completed = subprocess.run(
                [*interpreter, code], cwd=working_directory, env=environment, capture_output=True, text=True
            )
            assert completed.returncode == 0, f"{code}\n{completed.stderr}"
            assert "could not be read" not in completed.stderr


def test_readme_table_matches_the_terminal_output(command, monkeypatch):
    readme = (ROOT / "README.md").read_text()
    command_line, expected = re.search(r"(?ms)^```bash\nhostcast ([^\n]*)\n```\s*```text\n(.*?)^```", readme).groups()
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no escape sequences
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    code, output, _ = command(*shlex.split(command_line))
    assert code == 0
    assert [line.rstrip() for line in output.splitlines()] == expected.splitlines()


def test_command_reference_matches_the_commands():
    page = runpy.run_path(str(ROOT / "tools" / "generate_commands.py"))
    assert page["PAGE_PATH"].read_text() == page["render_page"]()


def test_reference_describes_every_output_column():
    reference, table = (ROOT / "docs" / "reference.md").read_text(), {"name": ["A"], "ra": [210.9], "dec": [54.3]}
    names = {
        *COLUMN_TYPES,
        *LIGHT_CURVE_COLUMN_TYPES,
        *hostcast.associate(table),
        *hostcast.associate(table, method="pcc"),
    }
    assert {name for name in names if f"`{name}`" not in reference} == set()
