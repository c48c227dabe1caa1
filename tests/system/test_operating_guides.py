"""The guides to running a pipeline: each command, and the output shown for it."""

import json
import re
import shlex
import time

import numpy as np
import pytest

from ksharp.client import CentersClient
from tests.support.manual import examples
from tests.support.pages import page_contents
from tests.support.pipeline import Pipeline
from tests.support.processes import run_ksharp
from tests.support.waiting import wait_until

QUICK = {"KSHARP_FLUSH_INTERVAL": "200ms", "KSHARP_EMIT_INTERVAL": "200ms"}


class Guide:
    """Runs a page's commands in turn, under names that are fresh on the broker."""

    def __init__(self, page, names, env, start_ksharp):
        text = "".join(examples(page, "console")).replace("\\\n", "")
        self.steps = [step.split("\n", 1) for step in re.split(r"^\$ ", text, flags=re.M)[1:]]
        self._names, self._env, self._start = names, env | QUICK, start_ksharp

    def step(self):
        """Returns the service or the output, which must be the page's but for numbers."""
        command, shown = self.steps.pop(0)
        words = [self._names.get(word, word) for word in shlex.split(command)[1:]]
        if words[-1] == "&":
            return self._start(*words[:-1], env=self._env)
        done = run_ksharp(*words, env=self._env)
        assert done.returncode == 0, done.stdout + done.stderr
        output = done.stdout
        for name, fresh in reversed(self._names.items()):
            output = output.replace(fresh, name)
        expected = _shape(shown.removesuffix("...\n"))
        found = _shape(output)[: len(expected) if shown.endswith("...\n") else None]
        assert found == expected, f"$ {command}\n{output}"
        return output


def _shape(text):
    return re.sub(r"-?\d[\d,.]*(e[-+]\d+)?|─", "", text).split()


def newest(kafka, name):
    values = [record.value() for record in kafka.read(f"{name}.centers")]
    return json.loads(values[-1]) if values else {}


def await_centers(kafka, service, name, **expected):
    service.wait_until(lambda: '"restored"' in service.log, "its topics")
    service.wait_until(lambda: expected.items() <= newest(kafka, name).items(), str(expected))
    return newest(kafka, name)


def test_operate(kafka, start_ksharp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipeline = Pipeline(kafka, start_ksharp, "--model-by", "key")
    names = {"vectors": pipeline.topic, "successor": f"{pipeline.topic}-2"}
    env = {"KSHARP_BOOTSTRAP_SERVERS": kafka.bootstrap, "KSHARP_TOPIC": pipeline.topic}
    guide = Guide("guides/operate.md", names, env, start_ksharp)
    pipeline.send(300, key="globex")
    pipeline.send(600, key="acme")
    service, labeller = pipeline.start("run"), pipeline.start("label")
    labeller.wait_until(lambda: len(pipeline.labels()) == 900, "labels")
    pipeline.send(600, key="acme")
    pipeline.await_document(model="acme", count=1200)

    assert "1,500 vectors in all" in guide.step()
    assert "acme v1" in guide.step()
    guide.step()
    with CentersClient(kafka.bootstrap, pipeline.topic) as client:
        assert client.document("acme")["version"] == 1
        assert service.stop() == 0
        service = pipeline.start("run")

        def labelled_by_pin():
            pipeline.send(3, key="acme")
            return pipeline.labels()[-1]["version"] == 1

        labeller.wait_until(labelled_by_pin, "a label by the pin")
        pins = json.loads(pipeline.command("status", "--json").stdout)["pins"]
        assert [(pin["model"], pin["version"]) for pin in pins] == [("acme", 1)]
        guide.step()
        wait_until(lambda: client.document("acme")["version"] > 2, "the newest result")

    assert pipeline.command("report", "-o", "report.html").returncode == 0
    assert len(page_contents(tmp_path / "report.html")["periods"][0]["counts"]) == 3

    guide.step()
    count = len(kafka.read(pipeline.topic))
    successor = await_centers(kafka, guide.step(), names["successor"], count=count)
    given = json.loads((tmp_path / "acme.json").read_text())
    for before, after in zip(given["clusters"], successor["clusters"], strict=True):
        assert (after["id"], after["center"]) == (
            before["id"],
            pytest.approx(before["center"], abs=1),
        )
    guide.step()

    declined = run_ksharp("drop", "--model", "globex", env=env, input="n\n")
    assert (declined.returncode, "Erase model 'globex'" in declined.stdout) == (1, True)
    guide.step()
    assert pipeline.command("centers", "--model", "globex", "--version", 1).returncode == 1
    assert not guide.steps

    assert service.stop() == 0
    kafka.produce(pipeline.topic, [b"unread"])
    status = pipeline.command("status")
    assert (status.returncode, "- Workers: none is running" in status.stdout) == (1, True)
    assert "The command waits" in pipeline.command("pin", "--timeout", "1s").stderr
    merger = pipeline.start("merger")
    merger.wait_until(lambda: "pinned_ms" in pipeline.documents()[-1], "the queued pin")


def test_change_the_embedding_model(kafka, start_ksharp):
    topic, rng = kafka.create_topic(), np.random.default_rng(0)
    names = {"docs": topic, "docs-large": f"{topic}-large"}
    env = {"KSHARP_BOOTSTRAP_SERVERS": kafka.bootstrap}
    guide = Guide("guides/change-embedding-model.md", names, env, start_ksharp)

    def send(model, dim, count, age_s):
        rows = (np.eye(dim)[np.arange(count) % 3] + rng.normal(0, 0.01, (count, dim))).round(3)
        values = [json.dumps({"model": model, "embedding": row}) for row in rows.tolist()]
        kafka.produce(topic, values, timestamp=int(1000 * (time.time() - age_s)))

    send("small", 384, 500, age_s=86_400)
    send("small", 384, 40, age_s=60)
    send("large", 768, 300, age_s=60)
    service = guide.step()
    before = await_centers(kafka, service, names["docs-large"], count=300)
    assert "300 vectors" in guide.step()
    assert (before["skipped"], before["rejected"]) == (40, 0)

    assert service.stop() == 0
    after = await_centers(kafka, guide.step(), names["docs-large"], half_life_ms=3_600_000)
    assert after["weight"] == pytest.approx(before["weight"])
    assert (after["born"], after["retired"], guide.steps) == ([], [], [])
