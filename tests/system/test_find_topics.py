"""The guide to topics, on real sentences. It downloads the embedding model."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import DOCS, examples
from tests.support.processes import run_ksharp

EMBED, FIT, SERVE, SHOW = examples("guides/find-topics.md", "sh")


def shell(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("topics")
    (folder / "examples").symlink_to(DOCS.parent / "examples")
    shell(EMBED, folder)
    return folder


def assert_tells_topics(table):
    """The docstrings differ a little from one Python to the next."""
    clusters, _, emerging = table.partition("Emerging: ")
    assert all(word in clusters for word in ("transport", "archive", "mailbox"))
    assert "address" in emerging.splitlines()[1]


def test_a_file_shows_its_topics_and_the_new_one(folder):
    assert_tells_topics(shell(FIT, folder))
    assert "module=ipaddress" in (folder / "report.html").read_text()


def test_a_pipeline_shows_them_and_announces_the_new_one(folder, kafka, start_ksharp, monkeypatch):
    monkeypatch.setenv("KSHARP_BOOTSTRAP_SERVERS", kafka.bootstrap)
    topic = kafka.create_topic(partitions=4)
    script = (SERVE + SHOW).replace("--topic docstrings", f"--topic {topic}").replace("\\\n", "")
    produce, run, show = script.splitlines()
    shell(produce, folder)
    here = ("--bootstrap-servers", kafka.bootstrap)
    service = start_ksharp(*shlex.split(run)[1:], *here)

    def table():
        return run_ksharp(*shlex.split(show)[1:], *here).stdout

    service.wait_until(lambda: "Emerging" in table(), "the emerging group")
    assert_tells_topics(table())
    events = [json.loads(record.value()) for record in kafka.read(f"ksharp-{topic}.events")]
    [emerged] = [event for event in events if event["event"] == "emerged"]
    assert emerged["examples"][0]["fields"] == {"module": "ipaddress"}
