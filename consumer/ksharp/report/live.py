"""The page, kept live over HTTP. It changes nothing."""

from collections.abc import Callable, Iterable
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ksharp.errors import KsharpError, TransientError
from ksharp.report.contents import Contents
from ksharp.report.page import as_json, render_page

# Whatever address the server has, a forwarded port comes from these too.
_LOCAL_PEERS = "127.0.0.1", "::1", "::ffff:127.0.0.1"
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
]


def live_application(contents: Callable[[str | None], Contents]) -> WSGIApplication:
    """`contents` gives a model's, or the largest one's."""

    def answer(environ: WSGIEnvironment) -> tuple[str, str, bytes]:
        # Another site can point its own name at loopback, and would then read the examples.
        if environ["REMOTE_ADDR"] in _LOCAL_PEERS and not _is_loopback(
            environ.get("HTTP_HOST", "")
        ):
            return "403 Forbidden", "text/plain", b"From this machine, open it as localhost."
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


def _is_loopback(address: str) -> bool:
    """Of HOST or HOST:PORT."""
    try:
        host = urlsplit(f"//{address}").hostname or ""
        return host == "localhost" or (ip := ip_address(host)).is_loopback or ip.is_unspecified
    except ValueError:
        return False
