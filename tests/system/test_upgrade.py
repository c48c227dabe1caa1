"""A running pipeline of 0.1.0 becomes today's, one process at a time, and partly goes back."""

import json
import subprocess
import sys

import jsonschema
import numpy as np
import pytest

from ksharp.kafka.store import open_store
from ksharp.pipeline.inspect import read_models
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.model import ModelSettings
from tests.chaos.feed import Feed
from tests.support.checker import check
from tests.support.history import History, caught_up
from tests.support.pipeline import Pipeline
from tests.support.processes import run_ksharp
from tests.support.waiting import wait_until
from tests.support.workload import MODELS, Workload
from tests.system.release import Release

OLD = Release("0.1.0")
ORDER = "merger", "worker", "label"
ROLL_BACK = "label", "worker"  # the old merger cannot read today's state
MODEL = ModelSettings(dim=4, scales=(1.0, 2.0, 0.5, 4.0), half_life_s=600, model_by="key")
FLAGS = "--scales=1,2,0.5,4", "--half-life=10m", "--model-by=key"
OLD_CLIENT = """
import json, sys
import ksharp.client
bootstrap, topic, model, rows = sys.argv[1:]
with ksharp.client.CentersClient(bootstrap, topic) as client:
    print(json.dumps([ksharp.__file__, client.predict(json.loads(rows), model).tolist()]))
"""


def test_a_rolling_upgrade_loses_nothing_and_old_readers_go_on(kafka, start_ksharp, tmp_path):
    pipeline = Pipeline(kafka, start_ksharp, *FLAGS, dim=MODEL.dim)
    pipeline.keep_summaries()
    services = {role: pipeline.start(role, env=OLD.env) for role in ORDER}
    with Feed(kafka, pipeline.topic, 2, Workload(0, MODEL.dim)) as feed:
        await_work(pipeline, services)
        before = newest(pipeline)
        # The old merger would stop at a command.
        assert "upgrade the merger" in pipeline.command("drop", "--model=alpha", "--yes").stderr
        for role in ORDER:
            assert services[role].stop() == 0
            services[role] = pipeline.start(role)
            await_work(pipeline, services)
        new_labels = pipeline.labels()[-200:]
        for role in ROLL_BACK:
            assert services[role].stop() == 0
            services[role] = pipeline.start(role, env=OLD.env)
        await_work(pipeline, services)
    wait_until(lambda: caught_up(pipeline.names, 1, kafka.committed, kafka.ends), "no lag")
    assert [service.stop() for service in services.values()] == [0, 0, 0]
    assert pipeline.start("merger", env=OLD.env).wait() == 1

    history = history_of(pipeline)
    assert len(history.vectors) == feed.sent
    assert check(history) == []
    after = newest(pipeline)
    for model, document in after.items():
        assert document["version"] > before[model]["version"]
        for cluster_id, center in centers_by_id(before[model]).items():
            assert centers_by_id(document)[cluster_id] == pytest.approx(center, abs=2)

    shown = run_ksharp("centers", "--json", *pipeline.where, env=OLD.env, check=True).stdout
    assert [json.loads(line) for line in shown.splitlines()] == [after[m] for m in sorted(after)]
    centers = centers_by_id(after["alpha"])
    assert predict_as_released(pipeline, "alpha", list(centers.values())) == list(centers)
    labels = jsonschema.Draft202012Validator(OLD.schema("label"))
    for label in new_labels:
        labels.validate(label)
    assert "malformed" in run_ksharp("rejects", *pipeline.where, env=OLD.env, check=True).stdout

    pipeline.start("merger")
    np.save(tmp_path / "reversed.npy", list(centers.values())[::-1])
    assert pipeline.command("pin", tmp_path / "reversed.npy", "--model=alpha").returncode == 0
    assert predict_as_released(pipeline, "alpha", list(centers.values())) == [2, 1, 0]


def await_work(pipeline, services):
    """Until each service has committed more vectors, and each model has had enough to settle."""
    for service in services.values():
        goal = service.metric("ksharp_vectors_total") + 300
        service.wait_until(lambda s=service, n=goal: s.metric("ksharp_vectors_total") >= n, "work")
    assert len(newest(pipeline)) == len(MODELS)


def newest(pipeline):
    return {document["model"]: document for document in pipeline.documents()}


def centers_by_id(document):
    return {cluster["id"]: cluster["center"] for cluster in document["clusters"]}


def history_of(pipeline):
    kafka, names = pipeline.kafka, pipeline.names
    store = open_store(ConnectionSettings(bootstrap_servers=kafka.bootstrap))
    state = read_models(store, names).summaries

    def records_of(topic):
        return kafka.read(topic) if store.has_topic(topic) else []

    return History.read(names, MODEL, None, records_of, state)


def predict_as_released(pipeline, model, rows):
    arguments = pipeline.kafka.bootstrap, pipeline.topic, model, json.dumps(rows)
    command = [sys.executable, "-c", OLD_CLIENT, *arguments]
    source, ids = json.loads(subprocess.check_output(command, env=OLD.env, timeout=60))
    assert source.startswith(OLD.env["PYTHONPATH"])
    return ids
