"""A worker run from the image as its own user."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_until
from tests.system.daemons import daemon
from tests.system.debian import needs_root
from tests.system.image import built_image

pytestmark = [needs_root, pytest.mark.timeout(900)]


@pytest.fixture
def buildah(program, tmp_path):
    with built_image(program, tmp_path) as buildah:
        yield buildah


def test_a_worker_runs_from_the_image_as_its_own_user(buildah, kafka, start_ksharp, tmp_path):
    entrypoint = json.loads(buildah("inspect", "ksharp"))["OCIv1"]["config"]["Entrypoint"]
    container = buildah("from", "--pull-never", "ksharp")
    # Its user cannot save bytecode, so any that is missing or stale would slow every start.
    imports = ["sh", "-c", "python -v -c 'import ksharp.pipeline.serve' 2>&1"]
    loaded = buildah("run", "--isolation=chroot", container, "--", *imports)
    assert set(re.findall(r"code object from '?/opt/\S+\.(pyc?)", loaded)) == {"pyc"}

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
