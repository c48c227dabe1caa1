"""`elbow`, `report` and `label FILE` against a running pipeline."""

import json

import msgpack
import numpy as np

from tests.support.pages import page_contents
from tests.support.processes import run_ksharp


def test_a_live_pipeline_is_explored_from_its_state(kafka, start_ksharp, tmp_path):
    rng = np.random.default_rng(0)
    rows = 30 * np.eye(4)[rng.integers(4, size=600)] + rng.normal(size=(600, 4))
    topic = kafka.create_topic()
    kafka.produce(topic, [msgpack.packb(rows.tolist())])
    pipeline = ("--bootstrap-servers", kafka.bootstrap, "--topic", topic)
    intervals = ("--flush-interval=200ms", "--emit-interval=200ms")
    service = start_ksharp("run", *pipeline, "-k2", "--dim=4", *intervals)
    saved = tmp_path / "centers.json"
    service.wait_until(
        lambda: not run_ksharp("centers", *pipeline, "-o", str(saved)).returncode, "centers"
    )

    elbow = run_ksharp("elbow", *pipeline, "--max-k=8", "--json")
    assert json.loads(elbow.stdout)["suggested_k"] == 4

    page = tmp_path / "report.html"
    assert run_ksharp("report", *pipeline, "-o", str(page)).returncode == 0
    assert page_contents(page)["summary"].startswith("600 records in 2 clusters")

    np.save(tmp_path / "rows.npy", rows)
    labels = run_ksharp("label", str(tmp_path / "rows.npy"), "--centers", str(saved))
    ids = [json.loads(line)["cluster"] for line in labels.stdout.splitlines()]
    clusters = json.loads(saved.read_text())["clusters"]
    assert [ids.count(one["id"]) for one in clusters] == [one["weight"] for one in clusters]
