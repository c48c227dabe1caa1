"""As much of Schema Registry's REST API as Confluent's serializers and ksharp use, on loopback."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_NO_SCHEMA = 404, {"error_code": 40403, "message": "Schema not found"}
_NO_PAGE = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class Registry:
    def __init__(self):
        self.url = None
        self.schemas = []
        self.requests = 0
        self.credentials = None  # "user:password", if it is to ask for them
        self.failure = None  # a status to give every request, or "hang up"
        self.has_guids = True
        self.compiles = True  # whether it heeds format=serialized

    def serve_as_text(self, texts):
        """Act as a registry that keeps only Protobuf's source. `texts` are by subject."""
        self.compiles = False
        for known in self.schemas:
            known["schema"] = texts.get(known["subject"], known["schema"])

    def register(self, subject, entry):
        """The entry, with its id, GUID and version."""
        entry = {key: entry[key] for key in ("schema", "schemaType", "references") if key in entry}
        versions = [known for known in self.schemas if known["subject"] == subject]
        for known in versions:
            if known["schema"] == entry["schema"]:
                return known
        numbers = {"id": len(self.schemas) + 1, "version": len(versions) + 1}
        self.schemas.append({**entry, **numbers, "subject": subject, "guid": str(uuid.uuid4())})
        return self.schemas[-1]

    def answer(self, target, authorization, body):
        self.requests += 1
        if self.failure:
            return self.failure, {"error_code": self.failure, "message": f"for {authorization}"}
        given = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if self.credentials not in (None, given):
            return 401, {"error_code": 401, "message": f"Unauthorized: {given}"}
        address = urlsplit(target)
        form = parse_qs(address.query).get("format")
        match [unquote(part) for part in address.path.split("/")[1:]]:
            case ["subjects", subject, "versions"] | ["subjects", subject] if body:
                return 200, self.register(subject, json.loads(body))
            case ["subjects", subject, "versions", version]:
                return self._find(form, subject=subject, version=int(version))
            case ["schemas", "ids", number] if int(number) < 2**31:
                return self._find(form, id=int(number))
            case ["schemas", "guids", guid] if self.has_guids:
                return self._find(form, guid=guid)
        return _NO_PAGE

    def _find(self, form, **wanted):
        for known in self.schemas:
            if wanted.items() <= known.items():
                protobuf = known.get("schemaType") == "PROTOBUF"
                if protobuf and self.compiles and form != ["serialized"]:
                    return 200, {**known, "schema": 'syntax = "proto3";'}
                return 200, known
        return _NO_SCHEMA


@contextmanager
def serve_registry(tls_context=None):
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if registry.failure == "hang up":
                return
            status, answer = registry.answer(self.path, self.headers.get("Authorization", ""), body)
            payload = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        registry.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()
