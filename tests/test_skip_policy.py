"""HOSTCAST_REQUIRE_ALL, with which CI fails instead of skipping."""

from pathlib import Path

import pytest

SKIPPING_TESTS = """
import pytest

def test_needs_data(shared): ...

def test_needs_browser():
    pytest.skip("needs chromium")

@pytest.mark.skipif(True, reason="opt in with HOSTCAST_LIVE")
def test_opt_in(): ...

@pytest.mark.xfail
def test_expected_failure():
    assert False
"""


@pytest.mark.parametrize(
    ("require_all", "expected"), [("", {"skipped": 4}), ("1", {"skipped": 1, "failed": 1, "errors": 2})]
)
def test_require_all_fails_every_skip_except_opt_in_tests(pytester, monkeypatch, require_all, expected):
    monkeypatch.setenv("HOSTCAST_REQUIRE_ALL", require_all)
    monkeypatch.setenv("HOSTCAST_SHARED", str(pytester.path / "missing"))
    pytester.makeconftest(Path(__file__).with_name("conftest.py").read_text())
    pytester.makepyfile(test_skips=SKIPPING_TESTS, test_module="import pytest; pytest.importorskip('missing_module')")
    pytester.runpytest_subprocess("--continue-on-collection-errors").assert_outcomes(xfailed=1, **expected)
