"""The real Dockerfile, built with buildah, and a worker run from the image as its own user.

Two Debian trees stand in for the Python images, so that no image registry is needed. The chroot
isolation needs no container runtime.
"""

import json
import os
import shutil
import signal
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_until
from tests.system.daemons import daemon

ROOT = Path(__file__).parents[2]
SLIM = "python3,python-is-python3,ca-certificates"
BASES = {
    "python:3.11-slim-bookworm": SLIM,
    "python:3.11-bookworm": f"{SLIM},python3-venv,python3-dev,python3-pip,gcc,libc6-dev",
}
TRUSTED = "/etc/ssl/certs/ca-certificates.crt"

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root"),
    pytest.mark.timeout(900),
]


class Buildah:
    """With a store of its own."""

    def __init__(self, path, folder):
        self.command = [path, f"--root={folder}/store", f"--runroot={folder}/run"]

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()


@pytest.fixture
def buildah(program, tmp_path):
    """It holds the base images."""
    buildah = Buildah(program("buildah"), tmp_path)
    for name, packages in BASES.items():
        tree = tmp_path / "tree"
        options = f"--cache-dir={tmp_path}", "--variant=minbase", f"--include={packages}"
        subprocess.run([program("debootstrap"), *options, "bookworm", tree], check=True)
        # Inside the build, pip trusts whom it trusts outside.
        shutil.copy(ssl.get_default_verify_paths().cafile, f"{tree}{TRUSTED}")
        base = buildah("from", "scratch")
        buildah("add", base, tree, "/")
        buildah("config", "--env=PATH=/usr/bin", f"--env=PIP_CERT={TRUSTED}", base)
        buildah("commit", "--rm", base, name)
        shutil.rmtree(tree)
    yield buildah
    buildah("rm", "--all")
    buildah("rmi", "--all")


def test_a_worker_runs_from_the_image_as_its_own_user(buildah, kafka, start_ksharp, tmp_path):
    buildah("build", "--isolation=chroot", "--pull-never", "--tag=ksharp", ROOT)
    entrypoint = json.loads(buildah("inspect", "ksharp"))["OCIv1"]["config"]["Entrypoint"]
    container = buildah("from", "--pull-never", "ksharp")
    pipeline = Pipeline(kafka, start_ksharp)
    pipeline.start("merger")
    pipeline.send(900)

    worker = [*entrypoint, "worker", *pipeline.where, *map(str, pipeline.flags)]
    run = ["run", "--isolation=chroot", "--env=KSHARP_LISTEN=127.0.0.1:0", container, "--"]
    telling_its_id = ["sh", "-c", 'echo $$; exec "$@"', "sh"]
    log_path = tmp_path / "image.log"
    with daemon([*buildah.command, *run, *telling_its_id, *worker], log_path) as process:
        pid = int(wait_until(lambda: log_path.read_text().split(), "its process id")[0])
        try:
            pipeline.await_document(count=900)
            assert Path(f"/proc/{pid}").stat().st_uid == 10001
            loaded = Path(f"/proc/{pid}/maps").read_text()
            assert "/opt/ksharp/lib/python3.11/site-packages/ksharp/core/_native" in loaded
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        assert process.wait(30) == 0
