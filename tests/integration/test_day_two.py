"""`status --follow`, `label --centers` and `check --init`, as processes on a real broker."""

import json
import os
import signal
from pathlib import Path

import numpy as np

from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_until


def test_status_follows_a_labeller_that_works_by_a_file_alone(kafka, start_ksharp, tmp_path):
    pipeline = Pipeline(kafka, start_ksharp, partitions=1)
    pipeline.send(3)
    np.save(tmp_path / "centers.npy", [[200, 200], [0, 0], [100, 100]])
    labeller = start_ksharp("label", *pipeline.where, "--centers", tmp_path / "centers.npy")
    labeller.wait_until(lambda: len(pipeline.labels()) >= 3, "labels")
    assert [label["cluster"] for label in pipeline.labels()] == [1, 2, 0]

    status = start_ksharp("status", *pipeline.where, "--follow", "--json")

    def shows(**expected):
        newest = status.events()[-1]["roles"]["labellers"] if status.events() else {}
        return expected.items() <= newest.items()

    status.wait_until(lambda: shows(alive=1, lag=0), "a labeller at work")
    assert labeller.stop() == 0
    pipeline.send(5)
    status.wait_until(lambda: shows(alive=0, lag=5), "its lag")
    assert "Labellers: none is running" in json.dumps(status.events()[-1]["attention"])

    os.kill(child_of(status), signal.SIGKILL)  # as when librdkafka aborts
    pipeline.send(1)
    status.wait_until(lambda: "client stopped" in status.log and shows(lag=6), "a new look")
    state = Path(f"/proc/{child_of(status)}/cmdline")
    status.kill()
    wait_until(lambda: not (state.exists() and state.read_bytes()), "its child to end")


def child_of(service):
    pid = service.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])


def test_check_reads_the_first_centers_until_the_pipeline_has_its_own(pipeline, tmp_path):
    np.save(path := tmp_path / "centers.npy", [[0, 0], [100, 100]])
    pipeline.send(3)
    refused = pipeline.command("check", *pipeline.flags, "--init", path)
    assert refused.returncode == 1
    assert "--init has 2 centers, but --k is 3" in refused.stdout

    pipeline.start("run", "-k", 2, "--init", path)
    pipeline.await_document(count=3)
    passed = pipeline.command("check", *pipeline.flags, "--init", path)
    assert passed.returncode == 0, passed.stdout
    assert "is not applied" in passed.stdout
