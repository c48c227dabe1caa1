"""Prints real sentences as JSON Lines: docstrings from Python's own library, one a minute.

Those of `ipaddress` only come near the end.
"""

import ast
import json
import random
import sysconfig
from datetime import UTC, datetime, timedelta
from pathlib import Path

USUAL = ["_pydecimal", "asyncio", "email", "logging", "mailbox", "tarfile", "threading", "zipfile"]
LATE = "ipaddress"
START = datetime(2025, 6, 1, tzinfo=UTC)


def sentences(module: str) -> list[tuple[str, str]]:
    root = Path(sysconfig.get_path("stdlib"))
    found = set()
    for path in [*root.glob(f"{module}.py"), *root.glob(f"{module}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found.add(" ".join((ast.get_docstring(node) or "").split("\n\n")[0].split()))
    return [(module, text) for text in sorted(found) if 20 <= len(text) <= 120]


def main() -> None:
    rng = random.Random(0)
    usual = [row for module in USUAL for row in sentences(module)]
    rng.shuffle(usual)
    last = usual[-200:] + rng.sample(sentences(LATE), 30)
    rng.shuffle(last)
    for minute, (module, text) in enumerate(usual[:-200] + last):
        time = (START + timedelta(minutes=minute)).isoformat()
        print(json.dumps({"time": time, "module": module, "text": text}))


if __name__ == "__main__":
    main()
