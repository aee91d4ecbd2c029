"""Fixtures and hooks for the entire test suite."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
lazy import fcntl

import polars as pl
import pytest
from hypothesis import settings
lazy import pooch

import hostcast
lazy from hostcast.cli import run
lazy from hostcast.datasets.cache import DataCache

REPOSITORY = Path(__file__).parents[1]
SHARED = Path(os.environ.get("HOSTCAST_SHARED", REPOSITORY.parent / "shared" / "data"))
TEST_DATA_DIRECTORY = REPOSITORY / "build" / "test-data"

# Set before any test runs, so that neither a test nor its subprocess writes to the user's data cache.
os.environ["HOSTCAST_DATA"] = str(TEST_DATA_DIRECTORY)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def convert_skip_to_failure(report):
    """With HOSTCAST_REQUIRE_ALL=1, fail a skipped test, unless it is one that HOSTCAST_LIVE opts in to."""
    if os.environ.get("HOSTCAST_REQUIRE_ALL") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if "HOSTCAST_LIVE" not in reason:
            report.outcome, report.longrepr = "failed", f"HOSTCAST_REQUIRE_ALL=1 forbids skipping. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return convert_skip_to_failure((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return convert_skip_to_failure((yield))


@pytest.fixture(scope="session")
def classifier():
    return hostcast.Classifier(survey="ztf-bts")


@pytest.fixture(scope="session")
def shared():
    """The directory of public data."""
    if not SHARED.is_dir():
        pytest.skip(f"needs the public data in {SHARED}, or in HOSTCAST_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def cache(shared):
    """A complete data cache in build/, filled from the user's cache, from ``shared``, or else by downloading."""
    test_cache, user_cache = DataCache(TEST_DATA_DIRECTORY), DataCache(Path(pooch.os_cache("hostcast")))
    TEST_DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with TEST_DATA_DIRECTORY.with_suffix(".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)  # Each xdist worker runs this fixture.
        for name in test_cache.sources:
            if not test_cache.has_file(name) and user_cache.has_file(name):
                (TEST_DATA_DIRECTORY / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(user_cache.directory / name, TEST_DATA_DIRECTORY / name)
        assert [source.name for source, is_cached in test_cache.fetch_sources(shared) if not is_cached] == []
    return test_cache


@dataclass(frozen=True)
class TrainTestSplit:
    """A default model, the rows that it was trained on, and test rows that share no host with them."""

    model_path: Path
    training: pl.DataFrame
    test: pl.DataFrame


@pytest.fixture(scope="session")
def split(tmp_path_factory):
    """FLEET's dereddened supernovae, with a model trained on two of the five folds."""
    fleet = hostcast.shipped_labels().filter(sample="fleet")
    training, model_path = fleet.filter(pl.col("fold") < 2), tmp_path_factory.mktemp("split") / "model.safetensors"
    hostcast.train(training, model_path, survey="ztf-bts", dereddened=True, score=False)
    return TrainTestSplit(model_path, training, fleet.filter(pl.col("fold") >= 2))


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Run hostcast in this process, in an empty directory. Returns (exit code or message, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            run([str(argument) for argument in arguments])
        return (exit_info.value.code, *capfd.readouterr())

    return run_command


@pytest.fixture
def process(tmp_path):
    """Start hostcast in a subprocess, which is killed when the test ends."""
    processes = []

    def start_process(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path} | options
        processes.append(subprocess.Popen([sys.executable, "-m", "hostcast", *map(str, arguments)], **options))
        return processes[-1]

    yield start_process
    for child in processes:
        with child:  # Closes the pipes and reaps the process.
            child.kill()
