"""The guide to texts, on real sentences. It downloads the embedding model."""

import json
import os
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
    sooner = "--flush-interval", "1s", "--emit-interval", "2s"
    service = start_ksharp(*shlex.split(run)[1:], "--bootstrap-servers", kafka.bootstrap, *sooner)

    def events():
        return [json.loads(record.value()) for record in kafka.read(f"ksharp-{topic}.events")]

    def emerged():
        return [event for event in events() if event["event"] == "emerged"]

    count = len((folder / "docstrings.jsonl").read_text().splitlines())
    service.wait_until(lambda: service.metric("ksharp_vectors_total", role="merger") == count)
    groups = service.wait_until(emerged, "the emerging group")
    assert groups[-1]["examples"][0]["fields"] == {"module": "ipaddress"}
    assert_tells_subjects(shell(show, folder))
    shell(name, folder)
    assert "My first cluster" in shell(show, folder)
