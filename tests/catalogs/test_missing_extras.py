"""Catalog modules import without their extras, and name the extra when they are used."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["hats", "cdshealpix", "httpx", "platformdirs", "tenacity"]))
from hostcast.catalogs.hats_builder import build_catalog
from hostcast.catalogs.loading import open_catalogs
from hostcast.catalogs.services import Services
from hostcast.errors import HostcastError
try:
    {call}
except HostcastError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("call", "extra"),
    [
        ("build_catalog('missing.csv', 'output')", "hats"),
        ("open_catalogs(['.'], dereddened=False)", "hats"),
        ("Services()", "online"),
        ("open_catalogs([], dereddened=False, online=True)", "online"),
    ],
)
def test_call_without_extra_names_the_extra(call, extra):
    completed = subprocess.run([sys.executable, "-c", SCRIPT.format(call=call)], capture_output=True, text=True)
    assert f"'{extra}' extra" in completed.stdout, completed.stderr
