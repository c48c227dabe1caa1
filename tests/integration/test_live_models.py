"""Forgetting, cosine, weights and a model for each key at once, from a file to labels."""

import json

import numpy as np
import pytest

from ksharp.client import CentersClient
from tests.support.processes import run_ksharp
from tests.support.waiting import wait_until

NOON_S = 1_700_049_600
TENANTS = "north/east", "süd"
COLUMNS = (
    *("--model-column=tenant", "--weight-column=w"),
    *("--time-column=t", "--time-column-unit=s", "--reject-bad-rows"),
)
FIELDS = "--field=vector", "--weight-field=weight", "--time-field=time", "--model-by=key"


def write_hour(path, hour):
    """Each tenant has vectors of any length near two axes. The last row holds no vector."""
    rng = np.random.default_rng(hour)
    vectors = rng.normal(np.eye(3)[np.arange(80) // 2 % 2], 0.05) * rng.uniform(1, 99, (80, 1))
    rows = [
        f"{TENANTS[row % 2]},{1 + row % 3},{NOON_S + 3600 * hour + row},{x},{y},{z}"
        for row, (x, y, z) in enumerate(vectors)
    ]
    path.write_text("\n".join(["tenant,w,t,x,y,z", *rows, f"süd,1,{NOON_S},NA,0,0"]), "utf-8")
    return vectors


def by_axis(document):
    clusters = sorted(document["clusters"], key=lambda cluster: np.argmax(cluster["center"]))
    return np.array([[one["weight"], one["cost"], *one["center"]] for one in clusters])


@pytest.mark.parametrize("forgetting", ["--half-life=1h", "--window=2h"])
def test_a_restarted_pipeline_agrees_with_fit_and_labels_each_row(
    new_pipeline, tmp_path, forgetting
):
    spec = "--metric=cosine", forgetting
    pipeline = new_pipeline(*spec, *FIELDS, partitions=1, k=2, dim=3)
    paths = [tmp_path / f"{hour}.csv" for hour in (1, 2, 0)]  # the last is late
    vectors = np.vstack([write_hour(path, int(path.stem)) for path in paths])
    pipeline.start("label")

    with CentersClient(pipeline.kafka.bootstrap, pipeline.topic) as client:

        def send_and_run(files, count):
            sent = pipeline.command("produce", *files, *COLUMNS)
            assert "as not_numeric" in sent.stderr
            service = pipeline.start("run")
            wait_until(
                lambda: {client.document(name)["count"] for name in TENANTS} == {count}, "centers"
            )
            assert service.stop() == 0

        send_and_run(paths[:1], 40)
        send_and_run(paths[1:], 120)
        live = [client.document(name) for name in TENANTS]

    fitted = run_ksharp("fit", *paths, "-k2", "--json", *spec, *COLUMNS, check=True)
    for document, line in zip(live, fitted.stdout.splitlines(), strict=True):
        assert by_axis(document) == pytest.approx(by_axis(json.loads(line)), rel=1e-3)
        assert (document["rejected"], document["retired"]) == (0, [])

    labels = wait_until(lambda: len(found := pipeline.labels()) >= 240 and found, "labels")
    documents = {(one["model"], one["version"]): one for one in pipeline.documents()}
    assert [label["offset"] for label in labels] == list(range(240))
    for label, vector in zip(labels, vectors, strict=True):
        clusters = documents[label["model"], label["version"]]["clusters"]
        cosines = {one["id"]: vector @ one["center"] / np.linalg.norm(vector) for one in clusters}
        assert label["model"] == TENANTS[label["offset"] % 2]
        assert label["cluster"] == max(cosines, key=cosines.get)
        assert label["distance"] == pytest.approx(1 - max(cosines.values()), abs=1e-6)
