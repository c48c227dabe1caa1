"""The real Dockerfile, built with buildah.

Two Debian trees stand in for the Python images, so that no image registry is needed. The chroot
isolation needs no container runtime.
"""

import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.system.debian import debian_tree

_ROOT = Path(__file__).parents[2]
_SLIM = "python3,python-is-python3,ca-certificates"
_BASES = {
    "python:3.11-slim-bookworm": _SLIM,
    "python:3.11-bookworm": f"{_SLIM},python3-venv,python3-dev,python3-pip,gcc,libc6-dev",
}
_TRUSTED = "/etc/ssl/certs/ca-certificates.crt"


class Buildah:
    """With a store of its own."""

    def __init__(self, path, folder):
        self.command = [path, f"--root={folder}/store", f"--runroot={folder}/run"]

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()


@contextmanager
def built_image(program, folder):
    """A Buildah that holds the image `ksharp`."""
    buildah = Buildah(program("buildah"), folder)
    try:
        for name, packages in _BASES.items():
            base = buildah("from", "scratch")
            buildah("add", base, debian_tree(program, packages), "/")
            # Inside the build, pip trusts whom it trusts outside.
            buildah("add", base, ssl.get_default_verify_paths().cafile, _TRUSTED)
            buildah("config", "--env=PATH=/usr/bin", f"--env=PIP_CERT={_TRUSTED}", base)
            buildah("commit", "--rm", base, name)
        buildah("build", "--isolation=chroot", "--pull-never", "--tag=ksharp", _ROOT)
        yield buildah
    finally:
        buildah("rm", "--all")
        buildah("rmi", "--all")
