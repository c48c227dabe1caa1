"""The page as one file. Its policy lets only our own scripts run, and no request leave."""

import hashlib
import json
import re
from base64 import b64encode
from functools import cache
from importlib.resources import files
from string import Template

from ksharp.report.contents import Contents


def render_page(contents: Contents) -> bytes:
    own, library = files("ksharp.report"), chart_library()
    page, style, script = (
        (own / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    policy = [
        "default-src 'none'",
        f"script-src {_hash(library)} {_hash(script)}",
        # Plotly adds its rules to an empty style element.
        f"style-src {_hash(style)} {_hash('')}",
        f"connect-src '{'self' if contents['live'] else 'none'}'",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    # It adds the styles of its street maps too, unless an element has their id.
    unused = "".join(f'<meta id="{one}">' for one in re.findall(r'\.id="([0-9a-f]{64})"', library))
    parts = {"style": style, "library": library, "script": script, "data": as_json(contents)}
    return Template(page).substitute(parts, unused=unused, policy="; ".join(policy)).encode()


def as_json(contents: Contents) -> str:
    """With no `<`, so that users' text cannot end the element that holds it."""
    return json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")


@cache
def chart_library() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
