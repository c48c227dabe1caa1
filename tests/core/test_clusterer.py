from copy import deepcopy

import numpy as np
import pytest

from ksharp.core.clusterer import Clusterer
from ksharp.core.model.models import Models
from ksharp.core.params import fair_share
from ksharp.core.points import Points
from ksharp.core.reduce.pieces import summarize
from ksharp.errors import KsharpError
from ksharp.pipeline.memory import most_cells
from tests.support.live_models import (
    FOREVER,
    HALF_LIFE,
    WINDOW,
    blobs,
    clustered,
    points,
    setup,
    true_cost,
)

SMALL = {"chunk_size": 200, "cells": 40, "cell_budget": 200}


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return points(rng.permutation(blobs(rng, 9 * np.eye(3), each=650)))


def cells_of(clusterer):
    summary = clusterer.summary()
    return np.c_[summary.weights, summary.errors, summary.means].tolist()


@pytest.mark.parametrize(("batch_size", "threads"), [(1, 1), (77, 1), (200, 2), (5000, 3)])
def test_batching_and_threads_change_nothing(rows, batch_size, threads):
    spec, params = setup(3, 3, **SMALL)
    clusterer = Clusterer(spec, params, 0, threads=threads)
    for start in range(0, len(rows), batch_size):
        clusterer.add(rows[start : start + batch_size])
    expected = clustered(spec, params, rows).results()["default"]
    assert np.array_equal(clusterer.results()["default"].centers, expected.centers)


def test_asking_for_results_and_resuming_change_no_later_cell(rows):
    spec, params = setup(3, 3, **SMALL)
    clusterer = Clusterer(spec, params, 0, threads=2)
    for start in range(0, len(rows), 330):
        clusterer.add(rows[start : start + 330])
        clusterer = Clusterer.resume(deepcopy(clusterer.snapshot()))
        assert clusterer.results()["default"].ids.tolist() == [0, 1, 2]
    assert cells_of(clusterer) == cells_of(clustered(spec, params, rows))


def test_the_callers_arrays_may_be_reused():
    batch = points([1, 1], weights=2)
    clusterer = clustered(*setup(1, 1), batch)
    batch.vectors[:], batch.weights[:] = 7, 100
    result = clusterer.results()["default"]
    assert (result.centers[0, 0], result.weight) == (1, 4)


def test_batches_may_differ_in_precision_and_in_having_weights():
    narrow = Points(np.zeros((3, 1), np.float32))
    wide = points([1e8 + 0.5], weights=5)
    result = clustered(*setup(2, 1), narrow, wide, narrow).results()["default"]
    assert (result.centers.tolist(), result.weights.tolist()) == ([[0], [1e8 + 0.5]], [6, 5])


def test_a_chunk_size_beyond_memory_is_harmless_on_a_short_stream():
    clusterer = clustered(*setup(1, 1, chunk_size=10**15), points([1]), points([3]))
    assert clusterer.results()["default"].centers.tolist() == [[2]]


def test_weights_carry_across_chunks():
    batches = points([0], weights=9000), points([10], weights=1000)
    result = clustered(*setup(1, 1, chunk_size=1), *batches).results()["default"]
    assert (result.count, result.weight) == (2, 10_000)
    assert result.centers[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("forgetting", [FOREVER, HALF_LIFE, WINDOW])
def test_merging_equals_one_stream_and_leaves_the_other_as_it_was(rows, forgetting):
    spec, params = setup(3, 3, forgetting, **SMALL)
    rows = points(rows.vectors, hours=np.linspace(0, 20, len(rows)) if forgetting else None)
    one, other = (clustered(spec, params, rows[first::2]) for first in (1, 0))
    before = cells_of(other)
    one.merge(other)
    merged, whole = (c.results()["default"] for c in (one, clustered(spec, params, rows)))
    assert (merged.count, merged.time_ms) == (whole.count, whole.time_ms)
    assert merged.weights @ merged.centers == pytest.approx(whole.weights @ whole.centers)
    assert cells_of(other) == before


def test_models_of_different_meanings_do_not_merge():
    with pytest.raises(KsharpError, match="same settings"):
        clustered(*setup(1, 2)).merge(clustered(*setup(1, 2, metric="cosine")))


def test_no_rows_make_no_results():
    assert clustered(*setup(1, 2, HALF_LIFE, model_by="key")).results() == {}


def test_many_models_get_longer_chunks_however_rows_are_batched(monkeypatch):
    monkeypatch.setattr("ksharp.core.params._MOST_CHUNK_ROWS", 500)
    spec, params = setup(2, 2, model_by="key", chunk_size=500)
    rows = points(
        np.random.default_rng(0).normal(size=(7000, 2)), models=["a", "b", "c", "d"] * 1750
    )
    whole, batched = clustered(spec, params, rows), Clusterer(spec, params, seed=0, threads=2)
    for start in range(0, len(rows), 333):
        batched.add(rows[start : start + 333])
    assert len(whole.snapshot().open_chunk) == 7000 - 500 - 4 * 1024
    for name, result in batched.results().items():
        assert result.count == 1750
        assert np.array_equal(result.centers, whole.results()[name].centers)


def test_a_model_too_many_is_an_error_that_names_the_setting():
    clusterer = Clusterer(*setup(1, 1, model_by="key"), seed=0, max_models=2)
    clusterer.add(points([1, 2, 3], models=["a", "b", "c"]))
    with pytest.raises(KsharpError, match="--max-models is 2, but 'c'"):
        clusterer.results()


@pytest.mark.parametrize(
    ("sizes", "expected"), [([], 100), ([10, 20], 100), ([10, 500, 80], 45), ([70, 70, 70], 33)]
)
def test_the_fair_share_is_the_highest_cap_that_fits(sizes, expected):
    assert fair_share(sizes, 100) == expected


@pytest.mark.parametrize(("forgetting", "count"), [(FOREVER, 30), (FOREVER, 200), (WINDOW, 10)])
def test_one_budget_covers_all_models_and_panes(forgetting, count):
    rng = np.random.default_rng(0)
    spec, params = setup(2, 2, forgetting, model_by="key", cells=200, cell_budget=1000)
    models = Models(spec, params, max_models=count)
    for hour in range(8):
        names = rng.integers(count * (hour + 1) // 8, size=1000).astype(str)
        batch = points(rng.normal(size=(1000, 2)), hour if forgetting else None, models=names)
        for piece in summarize(batch, spec, params, rng):
            models.fold(piece, rng)
            assert models.cells <= most_cells(spec, params, count)
    assert models.cells == sum(model.cells for model in models.by_name.values())
    assert sum(model.count for model in models.by_name.values()) == 8000


def test_a_large_model_keeps_its_quality_among_many_small_ones():
    rng = np.random.default_rng(0)
    spec, params = setup(5, 2, model_by="key", chunk_size=1000, cells=300, cell_budget=1500)
    vectors = rng.uniform(size=(8000, 2))
    names = np.where(np.arange(8000) % 40, "large", np.arange(8000).astype(str))
    clusterer = clustered(spec, params, points(vectors, models=names))
    result = clusterer.results()["large"]
    assert len(clusterer.summary("large")) > 200
    assert result.cost_bound <= 1.03 * true_cost(vectors[names == "large"], result.centers)
