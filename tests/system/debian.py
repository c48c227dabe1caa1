"""Small Debian systems, each made once and kept in .cache."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

_CACHE = Path(__file__).parents[2] / ".cache" / "debian"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")


def debian_tree(program, packages):
    """The root folder of a system with these comma-separated packages. Do not change it."""
    tree = _CACHE / hashlib.sha256(packages.encode()).hexdigest()[:12]
    if not tree.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=_CACHE))
        unfinished.chmod(0o755)
        options = f"--cache-dir={_CACHE}", "--variant=minbase", f"--include={packages}"
        subprocess.run([program("debootstrap"), *options, "bookworm", unfinished], check=True)
        for package in unfinished.glob("var/cache/apt/archives/*.deb"):
            package.unlink()
        unfinished.rename(tree)
    return tree
