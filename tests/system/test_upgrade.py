"""What each release has written, to its topics and as estimators, is taken over whole."""

import dataclasses
import json
import subprocess
import sys

import jsonschema
import numpy as np
import pytest

from ksharp.estimator import StreamingKMeans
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
from tests.system.release import COMMITS, Release

ORDER = "merger", "worker", "label"
ROLL_BACK = "label", "worker"  # an old merger need not read today's state
MODEL = ModelSettings(dim=4, scales=(1.0, 2.0, 0.5, 4.0), half_life_s=600, model_by="key")
FLAGS = "--scales=1,2,0.5,4", "--half-life=10m", "--model-by=key"
WORDS = "refund", "parcel", "password"
OLD_ESTIMATOR = """
import json, pickle, sys
import joblib, numpy as np
import ksharp.estimator
how, path = sys.argv[1:]
rows = np.random.default_rng(0).normal(size=(5000, 8))
model = ksharp.estimator.StreamingKMeans(np.int64(5), chunk_size=900, cells=100).fit(rows)
with open(path, "wb") as file:
    joblib.dump(model, file) if how == "joblib" else pickle.dump(model, file, int(how[-1]))
print(json.dumps([ksharp.__file__, model.cluster_centers_.tolist(), model.labels_.tolist()]))
"""
OLD_CLIENT = """
import json, sys
import ksharp.client
bootstrap, topic, model, rows = sys.argv[1:]
with ksharp.client.CentersClient(bootstrap, topic) as client:
    print(json.dumps([ksharp.__file__, client.predict(json.loads(rows), model).tolist()]))
"""


@pytest.fixture(params=COMMITS)
def old(request):
    return Release(request.param)


def test_a_rolling_upgrade_loses_nothing_and_old_readers_go_on(old, kafka, start_ksharp, tmp_path):
    pipeline = Pipeline(kafka, start_ksharp, *FLAGS, dim=MODEL.dim)
    pipeline.keep_summaries()
    services = {role: pipeline.start(role, env=old.env) for role in ORDER}
    with Feed(kafka, pipeline.topic, 2, Workload(0, MODEL.dim)) as feed:
        await_work(pipeline, services)
        before = newest(pipeline)
        if old.version == "0.1.0":  # whose merger would stop at a command
            assert "upgrade the merger" in pipeline.command("drop", "--model=alpha", "--yes").stderr
        for role in ORDER:
            assert services[role].stop() == 0
            services[role] = pipeline.start(role)
            await_work(pipeline, services)
        new_labels = pipeline.labels()[-200:]
        for role in ROLL_BACK:
            assert services[role].stop() == 0
            services[role] = pipeline.start(role, env=old.env)
        await_work(pipeline, services)
    wait_until(lambda: caught_up(pipeline.names, 1, kafka.committed, kafka.ends), "no lag")
    assert [service.stop() for service in services.values()] == [0, 0, 0]
    if old.version == "0.1.0":
        assert pipeline.start("merger", env=old.env).wait() == 1

    history = history_of(pipeline)
    assert len(history.vectors) == feed.sent
    assert check(history) == []
    after = newest(pipeline)
    for model, document in after.items():
        assert document["version"] > before[model]["version"]
        for cluster_id, center in centers_by_id(before[model]).items():
            assert centers_by_id(document)[cluster_id] == pytest.approx(center, abs=2)

    shown = run_ksharp("centers", "--json", *pipeline.where, env=old.env, check=True).stdout
    assert [json.loads(line) for line in shown.splitlines()] == [after[m] for m in sorted(after)]
    centers = centers_by_id(after["alpha"])
    assert predict_as_released(old, pipeline, "alpha", list(centers.values())) == list(centers)
    labels = jsonschema.Draft202012Validator(old.schema("label"))
    for label in new_labels:
        labels.validate(label)
    assert "malformed" in run_ksharp("rejects", *pipeline.where, env=old.env, check=True).stdout

    pipeline.start("merger")
    np.save(tmp_path / "reversed.npy", list(centers.values())[::-1])
    assert pipeline.command("pin", tmp_path / "reversed.npy", "--model=alpha").returncode == 0
    assert predict_as_released(old, pipeline, "alpha", list(centers.values())) == [2, 1, 0]


def test_texts_scales_a_pin_and_the_history_of_0_2_0_carry_over(kafka, start_ksharp):
    old, rng = Release("0.2.0"), np.random.default_rng(0)
    flags = "--format=json", "--fields=x,y", "--text-field=text", "--keep=n", "--scales=auto"
    pipeline = Pipeline(kafka, start_ksharp, *flags)

    def send(count, texts):
        rows = rng.normal(100 * (np.arange(count) % 3)[:, None], 1, (count, 2)) * [1, 1000]
        records = [{"x": x, "y": y, "text": texts[n % 3], "n": n} for n, (x, y) in enumerate(rows)]
        kafka.produce(pipeline.topic, [json.dumps(record).encode() for record in records])

    def centers(*flags, env=None):
        shown = run_ksharp("centers", "--json", *pipeline.where, *flags, env=env)
        return json.loads(shown.stdout or "{}")

    send(3000, WORDS)
    service = pipeline.start("run", env=old.env)
    first = pipeline.await_document(count=3000)
    send(600, WORDS)
    second = pipeline.await_document(count=3600)
    run_ksharp("pin", f"--version={first['version']}", *pipeline.where, env=old.env, check=True)
    pinned = centers(env=old.env)
    assert service.stop() == 0

    pipeline.start("run")
    send(300, [None] * 3)  # so any keyword comes from the old sample
    wait_until(lambda: centers("--at=1ms").get("count") == 3900, "a result under the pin")
    assert written_by(pinned, centers()) == pinned
    for past in first, second:
        assert written_by(past, centers(f"--version={past['version']}")) == past

    assert pipeline.command("unpin").returncode == 0
    after = pipeline.await_document(count=3900)
    assert (after["scales"], after["columns"]) == (first["scales"], ["x", "y"])
    assert after["outlier_percentiles"]
    for now, before in zip(after["clusters"], second["clusters"], strict=True):
        assert (now["id"], now["first_seen_ms"]) == (before["id"], before["first_seen_ms"])
        assert now["keywords"] == before["keywords"] == [now["examples"][0]["text"]]
        assert now["weight"] == 1300


@pytest.mark.parametrize("how", ["pickle 2", "pickle 4", "pickle 5", "joblib"])
def test_an_estimator_of_each_release_loads(old, how, tmp_path):
    command = [sys.executable, "-c", OLD_ESTIMATOR, how, tmp_path / "model"]
    source, centers, labels = json.loads(subprocess.check_output(command, env=old.env))
    assert source.startswith(old.env["PYTHONPATH"])
    model = StreamingKMeans.load(tmp_path / "model")
    assert (model.cluster_centers_.tolist(), model.labels_.tolist()) == (centers, labels)
    assert model.partial_fit(np.ones((7, 8))).cluster_weights_.sum() == 5007


def written_by(old, document):
    """The document without the fields that came after the old one's release."""
    if isinstance(old, dict):
        return {name: written_by(old[name], document[name]) for name in old}
    if isinstance(old, list):
        return [written_by(*pair) for pair in zip(old, document, strict=True)]
    return document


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

    return dataclasses.replace(History.read(names, MODEL, None, records_of, state), upgraded=True)


def predict_as_released(old, pipeline, model, rows):
    arguments = pipeline.kafka.bootstrap, pipeline.topic, model, json.dumps(rows)
    command = [sys.executable, "-c", OLD_CLIENT, *arguments]
    source, ids = json.loads(subprocess.check_output(command, env=old.env, timeout=60))
    assert source.startswith(old.env["PYTHONPATH"])
    return ids
