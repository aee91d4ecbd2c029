"""Retries and error messages of the HTTP client, against a mock server."""

import pytest
from mock_servers import start_mock_server

from hostcast.io.http import HttpClient, ServiceError


@pytest.fixture(autouse=True)
def _skip_backoff(monkeypatch):
    monkeypatch.setattr("tenacity.wait_random_exponential", lambda _: lambda _: 0)


@pytest.mark.parametrize(("status", "attempt_count"), [(302, 1), (404, 1), (408, 3), (429, 3), (503, 3)])
def test_only_retryable_statuses_are_retried(status, attempt_count):
    paths = []

    def get_response(path, *_):
        paths.append(path)
        return status, b"", {"Location": "/redirected"}

    with start_mock_server(get_response) as base_url, pytest.raises(ServiceError) as raised:
        HttpClient(30).send_request(bytes, "GET", f"{base_url}/table")
    assert paths == ["/table"] * attempt_count
    assert (raised.value.status, raised.value.is_retryable) == (status, attempt_count > 1)


def test_error_names_url_without_query_or_credentials():
    with start_mock_server(lambda *_: (404, b"", {})) as base_url, pytest.raises(ServiceError) as raised:
        HttpClient(30).send_request(bytes, "GET", base_url.replace("//", "//user:password@") + "/table?ra=150")
    assert str(raised.value) == f"{base_url}/table returned HTTP status 404"


def test_oversized_response_raises(monkeypatch):
    monkeypatch.setattr("hostcast.io.http._MAX_RESPONSE_BYTES", 10)
    with start_mock_server(lambda *_: bytes(11)) as base_url, pytest.raises(ServiceError, match="limit of 10 bytes"):
        HttpClient(30).send_request(bytes, "GET", base_url)
