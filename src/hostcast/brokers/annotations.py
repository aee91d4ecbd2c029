"""Send results to Lasair and SkyPortal as annotations. Only the classification is sent: no position or redshift."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from itertools import batched
from typing import Any, Protocol
from urllib.parse import urlsplit

import polars as pl

from hostcast.brokers.results import select_probability_columns
from hostcast.errors import HostcastError
from hostcast.io.http import HttpClient, ServiceError, read_timeout_seconds

#: The columns that are sent, by object name.
type Annotations = Mapping[str, Mapping[str, Any]]

#: The columns of ``classify`` that ``send_annotations`` reads, in addition to the probabilities.
_TEXT_COLUMNS = ("best_class", "best_type", "evidence", "model_version")
_REQUIRED_COLUMNS = ("name", "status", "p_sn", "best_class")
_LASAIR_RUBIN_URL, _LASAIR_ZTF_URL = "https://api.lasair.lsst.ac.uk/api", "https://lasair-ztf.lsst.ac.uk/api"
_LASAIR_BATCH_COUNT, _LASAIR_VERSION_LENGTH = 1000, 16
_SKYPORTAL_ORIGIN = "hostcast"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_RUBIN_NAME, _ZTF_NAME = re.compile(r"[0-9]{1,19}"), re.compile(r"ZTF[0-9]{2}[a-z]{7}")
#: A SkyPortal id. It needs no escaping in a URL path.
_SKYPORTAL_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)


class Annotator(Protocol):
    """A service that accepts annotations.

    Attributes
    ----------
    service_name : str
    """

    service_name: str

    def send(self, annotations: Annotations) -> Counter[str]:
        """Send ``annotations``, and count the objects by outcome. The operation is idempotent."""


def select_annotation_columns(results: pl.DataFrame) -> pl.DataFrame:
    """Reduce results to the columns that ``send_annotations`` reads.

    Parameters
    ----------
    results : polars.DataFrame
        An output of ``classify``, whose columns may all be text.

    Returns
    -------
    polars.DataFrame
        With ``mjd``, which is null if ``results`` has none.

    Raises
    ------
    HostcastError
        If ``results`` is not such an output.
    """
    if missing_columns := [name for name in _REQUIRED_COLUMNS if name not in results.columns]:
        raise HostcastError(f"annotations need the output of classify, but found no {', '.join(missing_columns)}")
    return results.select(
        pl.col("name", "status").cast(pl.String),
        pl.col(select_probability_columns(results.columns)).cast(pl.Float64, strict=False).fill_nan(None).round(4),
        pl.col([name for name in _TEXT_COLUMNS if name in results.columns]).cast(pl.String),
        mjd=(pl.col("mjd") if "mjd" in results.columns else pl.lit(None)).cast(pl.Float64, strict=False),
    )


def send_annotations(results: pl.DataFrame, annotators: Sequence[Annotator]) -> Iterator[str]:
    """Send the latest classification of each named object.

    Parameters
    ----------
    results : polars.DataFrame
        An output of ``classify``. An object's latest row has the largest ``mjd``, or else is its last.
    annotators : sequence of Annotator

    Yields
    ------
    str
        A summary of one line, after each service has finished.

    Raises
    ------
    HostcastError
        If ``results`` is not such an output, or a request fails.
    """
    rows = select_annotation_columns(results).filter(pl.col("name").is_not_null(), pl.col("status") == "ok")
    latest_rows = rows.sort("mjd", maintain_order=True).drop("mjd", "status").iter_rows(named=True)
    annotations = {
        row.pop("name"): {key: value for key, value in row.items() if value is not None} for row in latest_rows
    }
    for annotator in annotators:
        counts = annotator.send(annotations) + Counter({"rows without a name or a class": len(results) - len(rows)})
        outcomes = "; ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
        yield f"{annotator.service_name}: {outcomes or 'nothing to send'}"


class _TokenClient:
    """A JSON API, whose token and address come from the environment variables of the given names."""

    def __init__(self, token_variable: str, scheme: str, url_variable: str, default_url: str = "") -> None:
        self._token = os.environ.get(token_variable, "").strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise HostcastError(f"set {token_variable} to your API token, in ASCII and without spaces")
        self.url = (os.environ.get(url_variable) or default_url).strip().rstrip("/")
        try:
            parts = urlsplit(self.url)
        except ValueError:
            parts = urlsplit("")
        is_loopback = parts.scheme == "http" and parts.hostname in _LOOPBACK_HOSTS
        if parts.scheme != "https" and not is_loopback:
            raise HostcastError(f"set {url_variable} to the service's address, with https:// to protect the token")
        self._headers = {"Authorization": f"{scheme} {self._token}"}
        self._client, self._token_variable = HttpClient(read_timeout_seconds(30)), token_variable

    def send_request(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        """Send a request, and return the JSON object of the response."""
        url = f"{self.url}/{path}"
        try:
            return self._client.send_request(self._parse_response, method, url, headers=self._headers, **request)
        except ServiceError as error:
            if error.status in (401, 403):
                raise ServiceError(f"{error}: check {self._token_variable}", status=error.status) from None
            raise

    def _parse_response(self, body: bytes) -> dict[str, Any]:
        try:
            response = json.loads(body)
        except ValueError:
            response = None
        if not isinstance(response, dict):
            raise ServiceError("the response to an annotation is not a JSON object: check the service's address")
        if "error" in response:  # Lasair reports a refusal with status 200.
            cause = str(response["error"]).replace(self._token, "***")
            raise HostcastError(f"the annotation was refused: {cause!r:.300}")
        return response


class LasairAnnotator:
    """An annotator of Lasair, which replaces an object's earlier annotation in the same topic.

    The token is ``LASAIR_TOKEN``, and the address ``HOSTCAST_LASAIR_URL``, by default that of Lasair for Rubin.

    Parameters
    ----------
    topic : str
        An annotator that the token's user owns.

    Raises
    ------
    HostcastError
        If the token or the address is unusable.
    """

    service_name = "Lasair"

    def __init__(self, topic: str) -> None:
        self._topic, self._version = topic, version("hostcast")[:_LASAIR_VERSION_LENGTH]
        self._client = _TokenClient("LASAIR_TOKEN", "Token", "HOSTCAST_LASAIR_URL", _LASAIR_RUBIN_URL)

    def send(self, annotations: Annotations) -> Counter[str]:
        """Send ``annotations``: Rubin's objects in batches, and ZTF's one at a time. Count the objects by outcome."""
        rubin_names, ztf_names = (list(filter(name.fullmatch, annotations)) for name in (_RUBIN_NAME, _ZTF_NAME))
        if ztf_names and self._client.url == _LASAIR_RUBIN_URL:
            raise HostcastError(f"{ztf_names[0]} is a ZTF object: set HOSTCAST_LASAIR_URL to {_LASAIR_ZTF_URL}")
        for names in batched(rubin_names, _LASAIR_BATCH_COUNT, strict=False):
            # Lasair's client calls the id objectId, and the queue behind its server diaObjectId.
            messages = [self._build_message(name, annotations[name]) | {"diaObjectId": int(name)} for name in names]
            self._client.send_request("POST", "annotatelist/", json={"annotations": messages})
        for name in ztf_names:
            self._client.send_request("POST", "annotate/", data=self._build_message(name, annotations[name]))
        sent_count = len(rubin_names) + len(ztf_names)
        return Counter({"sent": sent_count, "not named by ZTF or Rubin": len(annotations) - sent_count})

    def _build_message(self, name: str, columns: Mapping[str, Any]) -> dict[str, Any]:
        best_type = columns.get("best_type", "SN")
        return {
            "objectId": int(name) if name.isdigit() else name,
            "topic": self._topic,
            "classification": f"SN {columns.get('best_class', '')}".strip() if best_type == "SN" else best_type,
            "version": self._version,
            "explanation": f"hostcast, from this evidence: {columns.get('evidence', 'unknown')}",
            "classdict": json.dumps(columns),
            "url": "",
        }


class SkyPortalAnnotator:
    """Annotations of SkyPortal's sources, with the origin ``hostcast``. No source is ever created.

    The token is ``SKYPORTAL_TOKEN``, and the address ``HOSTCAST_SKYPORTAL_URL``.

    Parameters
    ----------
    group_ids : sequence of int
        The groups that may see the annotations. If it is empty, SkyPortal selects all of the user's.

    Raises
    ------
    HostcastError
        If the token or the address is unusable.
    """

    service_name = "SkyPortal"

    def __init__(self, group_ids: Sequence[int] = ()) -> None:
        self._groups = {"group_ids": list(group_ids)} if group_ids else {}
        self._client = _TokenClient("SKYPORTAL_TOKEN", "token", "HOSTCAST_SKYPORTAL_URL")

    def send(self, annotations: Annotations) -> Counter[str]:
        """Create or update each of ``annotations``, and count the objects by outcome."""
        return Counter(
            self._send_annotation(name, columns) if _SKYPORTAL_NAME.fullmatch(name) else "not found"
            for name, columns in annotations.items()
        )

    def _send_annotation(self, name: str, columns: Mapping[str, Any]) -> str:
        path = f"api/sources/{name}/annotations"
        send_body = partial(
            self._client.send_request, json={"origin": _SKYPORTAL_ORIGIN, "data": columns} | self._groups
        )
        if (annotation_id := self._find_annotation_id(path)) is None:
            try:
                send_body("POST", path)
                return "created"
            except ServiceError as error:
                if error.status == 404:
                    return "not found"
                # Another process, or an attempt whose response was lost, may have created it meanwhile.
                if error.status != 400 or (annotation_id := self._find_annotation_id(path)) is None:
                    raise
        try:
            send_body("PUT", f"{path}/{annotation_id}")
        except ServiceError as error:
            if error.status != 403:
                raise
            return "not editable with this token"
        return "updated"

    def _find_annotation_id(self, path: str) -> int | None:
        existing = self._client.send_request("GET", path).get("data") or []
        return next((item["id"] for item in existing if item["origin"] == _SKYPORTAL_ORIGIN), None)


def create_annotators(lasair_topic: str | None, skyportal: bool, group_ids: Sequence[int]) -> list[Annotator]:
    """Create the annotators that the command-line options select.

    Parameters
    ----------
    lasair_topic, skyportal, group_ids
        The values of ``--lasair``, ``--skyportal`` and ``--skyportal-group``.

    Returns
    -------
    list of Annotator
        Empty if no service is selected.

    Raises
    ------
    HostcastError
        If the options are inconsistent, or a token or an address is unusable.
    """
    if group_ids and not skyportal:
        raise HostcastError("--skyportal-group needs --skyportal")
    annotators: list[Annotator] = [] if lasair_topic is None else [LasairAnnotator(lasair_topic)]
    return [*annotators, SkyPortalAnnotator(group_ids)] if skyportal else annotators
