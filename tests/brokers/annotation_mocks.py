"""Mocks of Lasair's and SkyPortal's annotation APIs on loopback, written from their clients and handlers."""

import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from mock_servers import serve_handler

_LASAIR_FIELDS = {"objectId", "topic", "classification", "version", "explanation", "classdict", "url"}


class AnnotationServices:
    """The state of both services. Each entry of ``lost_responses`` is a method that succeeds once with status 503."""

    token = "mock-token-0123"

    def __init__(self):
        self.lasair_topic, self.lasair_annotations = "classes", {}
        self.source_ids, self.skyportal_annotations = set(), []
        self.requests, self.lost_responses = [], []

    def handle_request(self, method, path, authorization, body):
        self.requests.append((method, path))
        is_lasair = path.startswith("/lasair/")
        if authorization != f"{'Token' if is_lasair else 'token'} {self.token}":
            return 401, {"detail": "Invalid token."}
        response = self._handle_lasair(path, body) if is_lasair else self._handle_skyportal(method, path, body)
        if method in self.lost_responses:
            self.lost_responses.remove(method)
            return 503, {}
        return response

    def _handle_lasair(self, path, body):
        messages = {"/lasair/api/annotate/": [body], "/lasair/api/annotatelist/": body.get("annotations")}[path]
        for message in messages:
            if not message.keys() >= _LASAIR_FIELDS or len(message["version"]) > 16 or not message["classification"]:
                return 400, {}
            if message["topic"] != self.lasair_topic:
                return 200, {"error": f"Annotator error: topic {message['topic']} does not exist for {self.token}"}
            self.lasair_annotations[message["objectId"]] = message | {"classdict": json.loads(message["classdict"])}
        return 200, {"status": "success", "n": len(messages)}

    def _handle_skyportal(self, method, path, body):
        source_id, annotation_id = re.fullmatch(r"/api/sources/([^/]+)/annotations(?:/(\d+))?", path).groups()
        existing = [item for item in self.skyportal_annotations if item["obj_id"] == source_id]
        if method == "GET":
            return 200, {"status": "success", "data": existing}
        if method == "PUT":
            (annotation,) = (item for item in existing if item["id"] == int(annotation_id))
            if annotation.get("is_read_only"):
                return 403, {"status": "error"}
            annotation.update(body)
            return 200, {"status": "success", "data": {}}
        if source_id not in self.source_ids:
            return 404, {"status": "error"}
        if any(item["origin"] == body["origin"] for item in existing):
            return 400, {"status": "error", "message": "Annotation already exists"}
        self.skyportal_annotations.append(body | {"id": len(self.skyportal_annotations), "obj_id": source_id})
        return 200, {"status": "success", "data": {"annotation_id": len(self.skyportal_annotations) - 1}}


@contextmanager
def start_annotation_services(monkeypatch):
    """Serve both mocks, point the environment at them, and yield their ``AnnotationServices``."""
    services = AnnotationServices()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            is_json = self.headers.get("Content-Type") == "application/json"
            body = json.loads(text) if is_json else dict(parse_qsl(text, keep_blank_values=True))
            status, response = services.handle_request(self.command, self.path, self.headers["Authorization"], body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        do_POST = do_PUT = do_GET

        def log_message(self, *_):
            pass

    with serve_handler(Handler) as url:
        monkeypatch.setenv("HOSTCAST_LASAIR_URL", f"{url}/lasair/api")
        monkeypatch.setenv("HOSTCAST_SKYPORTAL_URL", f"{url}/")
        monkeypatch.setenv("LASAIR_TOKEN", services.token)
        monkeypatch.setenv("SKYPORTAL_TOKEN", f"{services.token}\n")
        yield services
