"""An HTTP server, and its /metrics, /healthz and /readyz."""

import re
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from ksharp.errors import KsharpError
from ksharp.ops.metrics import RoleObserver

_SHUTDOWN_POLL_S = 0.1


def serve(
    listen: str, registry: CollectorRegistry, observers: Sequence[RoleObserver]
) -> AbstractContextManager[tuple[str, int]]:
    return listening(listen, _application(registry, observers))


@contextmanager
def listening(listen: str, application: WSGIApplication) -> Iterator[tuple[str, int]]:
    """Answer on threads of its own while the block runs. Yields the bound host and port."""
    with _bind(listen) as server:
        server.set_app(application)
        threading.Thread(
            target=server.serve_forever, args=[_SHUTDOWN_POLL_S], name="http", daemon=True
        ).start()
        try:
            yield str(server.server_address[0]), server.server_port
        finally:
            server.shutdown()


class _Server(ThreadingWSGIServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up or stalls is no news, and a traceback would break the log."""


class _ServerV6(_Server):
    address_family = socket.AF_INET6


class _Handler(WSGIRequestHandler):
    timeout = 10  # seconds that a silent client may hold a thread

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would drown the log."""


def _bind(listen: str) -> _Server:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]+)):([0-9]{1,5})", listen)
    if not match or int(match[3]) > 65_535:
        raise KsharpError(
            f"--listen expects HOST:PORT, such as 127.0.0.1:9464 or [::]:9464, found {listen!r}."
        )
    kind = _ServerV6 if match[1] else _Server
    try:
        return kind((match[1] or match[2], int(match[3])), _Handler)
    except OSError as error:
        raise KsharpError(
            f"Cannot listen on {listen}: {error.strerror}. Give --listen another address; "
            "port 0 picks a free one."
        ) from error


def _application(registry: CollectorRegistry, observers: Sequence[RoleObserver]) -> WSGIApplication:
    metrics: WSGIApplication = make_wsgi_app(registry)

    def route(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        match environ["PATH_INFO"]:
            case "/metrics":
                return metrics(environ, start)
            case "/healthz":
                status, text = _verdict({o.role: o.alive() for o in observers}, "loop has stalled")
            case "/readyz":
                status, text = _verdict({o.role: o.ready() for o in observers}, "waiting for Kafka")
            case _:
                status, text = "404 Not Found", "Try /metrics, /healthz or /readyz.\n"
        start(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [text.encode()]

    return route


def _verdict(passed: Mapping[str, bool], complaint: str) -> tuple[str, str]:
    text = "".join(f"{role}: {'ok' if ok else complaint}\n" for role, ok in passed.items())
    return "200 OK" if all(passed.values()) else "503 Service Unavailable", text
