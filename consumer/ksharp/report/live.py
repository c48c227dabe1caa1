"""The page, kept live over HTTP. It changes nothing."""

import ipaddress
from collections.abc import Callable, Iterable
from urllib.parse import parse_qs, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ksharp.errors import KsharpError, TransientError
from ksharp.report.contents import Contents
from ksharp.report.page import as_json, render_page

_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
]


def live_application(contents: Callable[[str | None], Contents], *, local: bool) -> WSGIApplication:
    """`contents` gives a model's, or the largest one's. A `local` server is on loopback."""

    def answer(environ: WSGIEnvironment) -> tuple[str, str, bytes]:
        # Another site can point its own name at loopback, and would then read the examples.
        if local and not is_loopback(environ.get("HTTP_HOST", "")):
            return "403 Forbidden", "text/plain", b"Open it as localhost, or give --listen."
        if environ["REQUEST_METHOD"] != "GET":
            return "405 Method Not Allowed", "text/plain", b"The report is read-only."
        if (path := environ["PATH_INFO"]) not in ("/", "/data"):
            return "404 Not Found", "text/plain", b"The report is at /."
        query = parse_qs(environ.get("QUERY_STRING", ""), keep_blank_values=True)
        try:
            found = contents(query["model"][0] if "model" in query else None)
        except (KsharpError, TransientError) as error:
            return "503 Service Unavailable", "text/plain", str(error).encode(errors="replace")
        if path == "/":
            return "200 OK", "text/html", render_page(found)
        return "200 OK", "application/json", as_json(found).encode()

    def route(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        status, kind, body = answer(environ)
        start(status, [("Content-Type", f"{kind}; charset=utf-8"), *_HEADERS])
        return [body]

    return route


def is_loopback(address: str) -> bool:
    """Of HOST or HOST:PORT."""
    try:
        host = urlsplit(f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
