"""Send HTTP requests with a deadline, a response size limit, and retries with exponential backoff."""

import os
import re
import time
from collections.abc import Callable
from threading import BoundedSemaphore
from typing import Any

import httpx
import tenacity

from hostcast import __version__
from hostcast.errors import HostcastError

_MAX_ATTEMPTS = 3
_MAX_WAIT_SECONDS = 120.0
_MAX_RESPONSE_BYTES = 500_000_000
MAX_CONCURRENT_REQUESTS = 4
#: After this many consecutive failures a service gets no requests for the cooldown, so that long inputs fail fast.
_MAX_CONSECUTIVE_FAILURES, _COOLDOWN_SECONDS = 8, 60.0


class ServiceError(HostcastError):
    """A failed request, or a response that cannot be used.

    Parameters
    ----------
    message : str
        The cause. Must not contain credentials.
    wait_seconds : float
        The delay that the service requested before a retry.
    status : int
        The HTTP status code, or 0 if the status was not the cause.

    Attributes
    ----------
    is_retryable : bool
        False for redirects and client errors other than 408 and 429, which a retry would repeat.
    """

    def __init__(self, message: str, *, wait_seconds: float = 0, status: int = 0) -> None:
        super().__init__(message)
        self.wait_seconds, self.status = wait_seconds, status
        self.is_retryable = not 300 <= status < 500 or status in (408, 429)


class CircuitBreaker:
    """A context manager that limits concurrent requests to one service, and rejects them during a cooldown."""

    def __init__(self) -> None:
        self._semaphore, self._failure_count = BoundedSemaphore(MAX_CONCURRENT_REQUESTS), 0
        self._cooldown_end, self._last_error = 0.0, ""

    def __enter__(self) -> None:
        self._semaphore.acquire()
        if time.monotonic() < self._cooldown_end:
            self._semaphore.release()
            raise ServiceError(self._last_error)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._failure_count = self._failure_count + 1 if error else 0
        if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
            self._cooldown_end, self._last_error = time.monotonic() + _COOLDOWN_SECONDS, str(error)
        self._semaphore.release()


def read_timeout_seconds(default_seconds: float) -> float:
    """Read the request timeout from ``HOSTCAST_TIMEOUT_SECONDS``.

    Parameters
    ----------
    default_seconds : float
        Used if the variable is unset or empty.

    Returns
    -------
    float
        The timeout in seconds.

    Raises
    ------
    HostcastError
        If the value is not a positive number.
    """
    text = os.environ.get("HOSTCAST_TIMEOUT_SECONDS") or str(default_seconds)
    if not text.replace(".", "", 1).isdigit() or float(text) == 0:
        raise HostcastError(f"HOSTCAST_TIMEOUT_SECONDS is {text!r}: set it to a number of seconds, such as 30")
    return float(text)


def _parse_retry_after(headers: httpx.Headers) -> float:
    """Parse the requested delay in seconds: 0 if there is none, and 60 if it is not a number."""
    value = headers.get("retry-after") or headers.get("x-rate-limit-reset") or ""
    return float(value) if value.replace(".", "", 1).isdigit() else 60.0 if value else 0.0


class HttpClient:
    """A thread-safe HTTP client.

    Redirects are not followed, since they could send an API key or a position to another host.

    Parameters
    ----------
    timeout_seconds : float
        The time limit of each attempt.
    user_agent : str
        The value of the ``User-Agent`` header.
    """

    def __init__(self, timeout_seconds: float, user_agent: str = f"hostcast/{__version__}") -> None:
        self._timeout_seconds = timeout_seconds
        self._client = httpx.Client(timeout=timeout_seconds, headers={"User-Agent": user_agent})

    def send_request[Parsed](self, parse: Callable[[bytes], Parsed], method: str, url: str, **request: Any) -> Parsed:
        """Send a request and parse the response, with up to three attempts.

        Parameters
        ----------
        parse : callable
            Takes the response body. Raises ``ServiceError`` for an error that was sent with status 200.
        method, url : str
            The HTTP method and the URL.
        **request
            Passed to ``httpx.Client.stream``.

        Returns
        -------
        object
            The result of ``parse``.

        Raises
        ------
        ServiceError
            If the last attempt fails, or an error is not retryable.
        """
        backoff = tenacity.wait_random_exponential(min(1, self._timeout_seconds / 10))

        def compute_wait_seconds(state: tenacity.RetryCallState) -> float:
            error = state.outcome and state.outcome.exception()
            return max(backoff(state), min(getattr(error, "wait_seconds", 0), _MAX_WAIT_SECONDS))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, ServiceError) and error.is_retryable),
            stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS),
            wait=compute_wait_seconds,
            reraise=True,
        )
        return retrying(lambda: parse(self._fetch_body(method, url, request)))

    def _fetch_body(self, method: str, url: str, request: dict[str, Any]) -> bytes:
        """Make one attempt. The deadline covers the entire body, where httpx's timeout covers each read."""
        deadline, body = time.monotonic() + self._timeout_seconds, bytearray()
        # The query can contain an unpublished position, and the user information a password.
        endpoint = re.sub(r"[^/?#]*@|[?#].*", "", url)
        try:
            with self._client.stream(method, url, **request) as response:
                if (status := response.status_code) != httpx.codes.OK:
                    raise ServiceError(
                        f"{endpoint} returned HTTP status {status}",
                        wait_seconds=_parse_retry_after(response.headers),
                        status=status,
                    )
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                    if len(body) > _MAX_RESPONSE_BYTES:
                        raise ServiceError(
                            f"response from {endpoint} exceeded the size limit of {_MAX_RESPONSE_BYTES:,} bytes"
                        )
        except httpx.TimeoutException:
            raise ServiceError(f"request to {endpoint} timed out after {self._timeout_seconds:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ServiceError(f"request to {endpoint} failed ({type(error).__name__})") from None
        return bytes(body)
