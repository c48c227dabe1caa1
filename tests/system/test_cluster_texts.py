"""The guide to texts, on real sentences. It downloads the embedding model."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import DOCS, examples

GET, FIT, LABEL, SERVE, SHOW = examples("guides/cluster-texts.md", "sh")


def shell(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "examples").symlink_to(DOCS.parent / "examples")
    shell(GET, folder)
    return folder


def assert_tells_subjects(table):
    """The docstrings differ a little from one Python to the next."""
    clusters, _, emerging = table.partition("Emerging: ")
    assert "-k auto chose" in clusters
    assert all(word in clusters for word in ("transport", "archive", "mailbox"))
    assert "address" in "".join(emerging.splitlines()[:2])


def test_a_file_shows_its_subjects_and_the_new_one(folder):
    assert_tells_subjects(shell(FIT, folder))
    assert "zip" in json.loads(shell(LABEL, folder))["name"]


def test_a_pipeline_shows_them_and_announces_the_new_one(
    folder, kafka, start_ksharp, program, monkeypatch
):
    program("kcat")
    monkeypatch.setenv("KSHARP_BOOTSTRAP_SERVERS", kafka.bootstrap)
    topic = kafka.create_topic()
    script = (SERVE + SHOW).replace(" docstrings ", f" {topic} ").replace("\\\n", "")
    script = script.replace(" docstrings\n", f" {topic}\n")
    produce, run, show, name = script.replace("localhost:9092", kafka.bootstrap).splitlines()
    shell(produce, folder)
    count = len((folder / "docstrings.jsonl").read_text().splitlines())
    # Results on the way would sway k, and the machine's speed would decide when they come.
    one_chunk = "--chunk-size", count, "--flush-interval", "1h", "--emit-interval", "1s"
    service = start_ksharp(
        *shlex.split(run)[1:], *one_chunk, "--bootstrap-servers", kafka.bootstrap
    )

    def emerged():
        events = (json.loads(record.value()) for record in kafka.read(f"ksharp-{topic}.events"))
        return [event for event in events if event["event"] == "emerged"]

    service.wait_until(lambda: service.metric("ksharp_vectors_total", role="merger") == count)
    [group] = service.wait_until(emerged, "the emerging group")
    assert group["examples"][0]["fields"] == {"module": "ipaddress"}
    assert_tells_subjects(table := shell(show, folder))
    first_id = re.search(r"^ *(\d+) ", table, re.MULTILINE)[1]
    shell(name.replace(" ID ", f" {first_id} "), folder)
    assert "My first cluster" in shell(show, folder)
