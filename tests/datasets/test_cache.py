"""The data cache, against a mock server on the loopback interface."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hostcast import HostcastError
from hostcast.datasets.cache import DataCache, DataSource

CONTENT = b"galaxies"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "source"
    directory.mkdir()
    (directory / "a.csv").write_bytes(CONTENT)
    return directory


@pytest.fixture
def server_url(source_directory):
    handler = partial(SimpleHTTPRequestHandler, directory=source_directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_fetch_sources_replaces_a_corrupt_file(server_url, tmp_path):
    cache = DataCache(tmp_path / "cache", [DataSource("x/a.csv", SHA256, f"{server_url}/a.csv")])
    list(cache.fetch_sources())
    cache.get_path("x/a.csv").write_bytes(b"corrupt")
    with pytest.raises(HostcastError, match="hostcast data"):
        cache.get_path("x/a.csv")
    list(cache.fetch_sources())
    assert cache.get_path("x/a.csv").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "sha256", "expected_message"),
    [("a.csv", "0" * 64, f"checksum {SHA256}, expected 0000"), ("b.csv", SHA256, "cannot download b.csv")],
    ids=["wrong checksum", "not found"],
)
def test_failed_fetch_leaves_the_cache_empty(server_url, tmp_path, name, sha256, expected_message):
    cache = DataCache(tmp_path / "cache", [DataSource(name, sha256, f"{server_url}/{name}")])
    with pytest.raises(HostcastError, match=expected_message):
        list(cache.fetch_sources())
    assert not list((tmp_path / "cache").iterdir())


def test_derived_source_requires_a_local_copy(source_directory, tmp_path):
    cache = DataCache(tmp_path / "cache", [DataSource("a.csv", SHA256, "derived")])
    assert [is_cached for _, is_cached in cache.fetch_sources()] == [False]
    assert [is_cached for _, is_cached in cache.fetch_sources(source_directory)] == [True]
