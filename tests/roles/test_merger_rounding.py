"""A large result is published with short numbers, and is otherwise like any other."""

import json

import numpy as np
import pytest

from ksharp.core.kernels.nearest import nearest
from ksharp.errors import KsharpError
from ksharp.limits import MAX_DIM
from ksharp.stored.state.state import read_state
from tests.support.live_models import MergerRig, points, setup
from tests.support.memory_pipeline import MemoryPipeline

K, DIM = 40, 512


@pytest.fixture
def rig():
    return MergerRig(*setup(K, DIM), limit_bytes=2**20)


def centers_of(document):
    return np.array([cluster["center"] for cluster in document["clusters"]])


def test_short_centers_keep_their_bound_and_their_ids_across_a_restart(rig):
    groups = rig.rng.normal(size=(K, DIM))
    rows = groups.repeat(10, axis=0) + rig.rng.normal(size=(10 * K, DIM)) / 2
    first = rig.merge(points(rows))
    assert len(json.dumps(centers_of(first).tolist())) < 10 * K * DIM
    cost = nearest(rows, centers_of(first))[1].sum()
    assert cost <= first["cost_bound"] < 1.002 * cost

    rig.restart()
    second = rig.merge(points(rows[:1]))
    assert (second["born"], second["retired"]) == ([], [])
    assert (centers_of(second) == centers_of(first)).all(axis=1).sum() == K - 1


def test_the_state_rewrites_only_the_centers_that_moved(rig):
    rows = rig.rng.normal(size=(K, DIM)).repeat(10, axis=0) + rig.rng.normal(size=(10 * K, DIM)) / 2
    rig.merge(points(rows))
    before = len(rig.log.history(rig.names.state))
    document = rig.merge(points(rows[:1]))

    written = rig.log.history(rig.names.state)[before:]
    assert sum(len(record.value() or b"") for record in written) < 8 * K * DIM / 3
    rig.log.compact(rig.names.state)
    [model] = read_state(rig.log.read(rig.names.state)).models
    assert (model.result.centers == centers_of(document)).all()


@pytest.mark.parametrize(
    ("dim", "size", "metric"),
    [(50_000, 1e-3, "cosine"), (MAX_DIM, 1e-200, "euclidean"), (MAX_DIM, 1e14, "euclidean")],
)
def test_one_vector_of_the_most_dimensions_is_published_with_a_true_bound(dim, size, metric):
    rig = MergerRig(*setup(2, dim, metric=metric, model_by="key"))
    row = size * rig.rng.normal(size=(1, dim))
    row /= np.linalg.norm(row) if metric == "cosine" else 1
    document = rig.merge(points(row, models="new"))

    assert centers_of(document) == pytest.approx(row, rel=1e-6, abs=0)
    cost = ((centers_of(document) - row) ** 2).sum() / (2 if metric == "cosine" else 1)
    assert cost <= document["clusters"][0]["cost"] == document["cost_bound"]


@pytest.mark.parametrize("role", ["worker", "merger"])
def test_a_dimension_that_cannot_fit_a_record_is_refused_at_the_start(role):
    with pytest.raises(KsharpError, match="leave out --scales"):
        MemoryPipeline(dim=40_000, scales=(1 / 3,) * 40_000).loop(role)
    pipeline = MemoryPipeline(dim=10_000)
    pipeline.log.create_topic(pipeline.names.centers, limit_bytes=100_000)
    with pytest.raises(KsharpError, match=r"Raise max\.message\.bytes"):
        pipeline.loop(role)
