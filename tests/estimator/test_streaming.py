import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import get_args

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from ksharp.core.params import Reducer, Seeding
from ksharp.estimator import StreamingKMeans

CENTERS = 50 * np.eye(4, 6) + 1
SMALL = {"chunk_size": 500, "cells": 60, "cell_budget": 240, "random_state": 0}
START_S = 1_699_999_200  # on the hour


def blobs(count, centers=CENTERS, seed=0):
    rng = np.random.default_rng(seed)
    return centers[rng.integers(len(centers), size=count)] + rng.normal(size=(count, 6))


def streamed(batches, **parameters):
    model = StreamingKMeans(4, **SMALL | parameters)
    for batch in batches:
        model.partial_fit(batch)
    return model


def finds(model, centers, within=0.5):
    return cdist(centers, model.cluster_centers_).min(axis=1).max() < within


@pytest.mark.parametrize("seeding", get_args(Seeding))
@pytest.mark.parametrize("reducer", get_args(Reducer))
def test_every_reducer_and_seeding_finds_the_blobs_under_a_true_bound(reducer, seeding):
    rows = blobs(1700)
    model = streamed([rows], reducer=reducer, seeding=seeding, cell_budget=60, chunk_size=300)
    assert finds(model, CENTERS)
    assert model.cluster_weights_.sum() == model.n_samples_seen_ == 1700
    assert 1 - 1e-9 <= model.cost_bound_ / -model.score(rows) < 1.05


def test_each_reducer_and_seeding_takes_effect():
    rows = np.random.default_rng(1).normal(size=(700, 30))
    choices = [{"reducer": name} for name in get_args(Reducer)]
    choices += [{"seeding": name} for name in ("random", "kmeans++", "kmc2", "afkmc2")]
    choices += [{"seeding": "afkmc2", "chain_length": 3}]
    common = {"seeding": "greedy", "chunk_size": 700, "cells": 300, "random_state": 0}
    models = [StreamingKMeans(12, **common | choice).partial_fit(rows) for choice in choices]
    assert len({model.cluster_centers_.tobytes() for model in models}) == len(choices)


@pytest.mark.parametrize("levels", [1, 2, 5])
@pytest.mark.parametrize("reducer", get_args(Reducer))
def test_any_number_of_levels(reducer, levels):
    rows = blobs(3000)
    model = streamed([rows], reducer=reducer, levels=levels, chunk_size=100, cells=24)
    assert finds(model, CENTERS)
    assert model.cluster_weights_.sum() == 3000


def test_batching_does_not_change_the_result():
    rows = blobs(1800)
    whole = StreamingKMeans(4, **SMALL).fit(rows)
    parts = streamed(np.split(rows, [0, 1, 2, 2, 499, 1700]))
    np.testing.assert_array_equal(parts.cluster_centers_, whole.cluster_centers_)


def test_the_caller_may_reuse_its_arrays():
    rows, weights = blobs(300), np.ones(300)
    model = StreamingKMeans(4, **SMALL).partial_fit(rows, sample_weight=weights)
    rows[:], weights[:] = 0, 7
    model.cluster_centers_[:] = 0
    assert finds(model, CENTERS, within=1)
    assert model.cluster_weights_.sum() == 300


def test_reading_mid_stream_does_not_trap_later_results():
    rows = np.concatenate([blobs(700, CENTERS[[blob]], seed=blob) for blob in range(4)])
    watched = StreamingKMeans(4, **SMALL)
    for batch in np.array_split(rows, 20):
        assert len(watched.partial_fit(batch).cluster_centers_) == 4
    assert watched.cost_bound_ == pytest.approx(streamed([rows]).cost_bound_)


def test_a_pickled_stream_carries_on_as_the_original_does():
    original = streamed([blobs(1234)])
    assert finds(original, CENTERS)
    copy = pickle.loads(pickle.dumps(original))
    for model in (original, copy):
        model.partial_fit(blobs(900, seed=1))
    np.testing.assert_array_equal(copy.cluster_centers_, original.cluster_centers_)
    np.testing.assert_array_equal(copy.cluster_ids_, original.cluster_ids_)


def test_merged_estimators_stand_for_all_their_rows():
    left, right = streamed([blobs(1200, CENTERS[:2])]), streamed([blobs(700, CENTERS[2:])])
    total = StreamingKMeans(4, **SMALL).merge(left).merge(right)
    assert finds(total, CENTERS)
    assert total.cluster_weights_.sum() == total.n_samples_seen_ == 1900
    total.partial_fit(blobs(600))
    assert (left.cluster_weights_.sum(), right.cluster_weights_.sum()) == (1200, 700)


def test_weights_count_as_copies_across_batches():
    model = StreamingKMeans(1).partial_fit([[0], [1e6]], sample_weight=[9000, 0])
    model.partial_fit(np.full((1000, 1), 10))
    assert model.cluster_centers_ == pytest.approx(np.array([[1]]))
    assert (model.cluster_weights_.tolist(), model.n_samples_seen_) == ([10_000], 1001)
    assert model.score([[3], [2]], sample_weight=[2, 5]) == pytest.approx(-13)


def test_fewer_rows_than_clusters_give_fewer_clusters_until_more_come():
    model = StreamingKMeans(10).partial_fit(np.empty((0, 6)))
    with pytest.raises(NotFittedError):
        model.predict(CENTERS)
    assert model.partial_fit(blobs(3)).transform(CENTERS).shape == (4, 3)
    assert model.partial_fit(blobs(1000)).transform(CENTERS).shape == (4, 10)


def test_fit_starts_afresh_and_its_labels_go_when_the_centers_move():
    rows = blobs(400)
    model = streamed([np.ones((5, 2))]).fit(rows)
    distances = cdist(rows, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(rows), distances)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx((distances.min(axis=1) ** 2).sum())
    assert model.n_samples_seen_ == 400
    assert not hasattr(model.merge(streamed([rows])), "labels_")


def test_labels_are_those_of_the_last_batch_even_if_its_array_is_used_again():
    model, batch = streamed([blobs(400)]), blobs(50)
    model.partial_fit(batch, sample_weight=np.arange(50))
    expected, cost = model.predict(batch), -model.score(batch, sample_weight=np.arange(50))
    batch[:] = 0
    assert pickle.loads(pickle.dumps(model)).inertia_ == model.inertia_ == cost
    np.testing.assert_array_equal(model.labels_, expected)
    assert len(model.partial_fit(blobs(7)).labels_) == 7
    assert not hasattr(model.set_params(compute_labels=False).partial_fit(batch), "labels_")


def test_threads_that_read_just_after_a_batch_all_get_what_one_would():
    shared, alone = (StreamingKMeans(12, random_state=0) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        for seed in range(6):
            batch = blobs(300, CENTERS + 9 * seed, seed)
            expected = alone.partial_fit(batch).predict(batch)
            shared.partial_fit(batch)
            readers = [pool.submit(shared.predict, batch) for _ in range(3)]
            readers += [pool.submit(getattr, shared, "labels_") for _ in range(2)]
            for reader in readers:
                np.testing.assert_array_equal(reader.result(), expected)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_gives_what_its_dense_form_does(kind, monkeypatch):
    monkeypatch.setattr("ksharp.estimator.batches._DENSE_VALUES", 200)
    rows, weights = np.maximum(blobs(400), 0), np.arange(400) % 3
    dense, model = (
        StreamingKMeans(4, scales="auto", random_state=0).fit(X, sample_weight=weights)
        for X in (rows, kind(rows))
    )
    np.testing.assert_allclose(model.cluster_centers_, dense.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, dense.labels_)
    np.testing.assert_allclose(model.transform(kind(rows)), dense.transform(rows))
    rows[399, 0] = np.nan
    with pytest.raises(ValueError, match="Row 399 of X holds NaN"):
        model.partial_fit(kind(rows))
    assert model.n_samples_seen_ == dense.n_samples_seen_


def test_cosine_ignores_length_and_gives_unit_centers():
    rows = blobs(1500) * np.random.default_rng(2).lognormal(0, 3, (1500, 1))
    model = streamed([rows], metric="cosine")
    assert finds(model, CENTERS / np.linalg.norm(CENTERS, axis=1, keepdims=True), within=0.01)
    distances = cdist(rows, model.cluster_centers_, "cosine")
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_allclose(model.transform(rows), distances, atol=1e-12)
    assert -model.score(rows) == pytest.approx(distances.min(axis=1).sum())
    assert 1 - 1e-9 <= model.cost_bound_ / -model.score(rows) < 1.05


def test_scales_even_out_units_and_centers_keep_them():
    rows, scales = blobs(1500), np.array([1e-3, 1, 1, 1, 1e6, 1e3])
    model = streamed([rows * scales], scales=scales)
    assert cdist(CENTERS, model.cluster_centers_ / scales).min(axis=1).max() < 0.5
    assert len(set(model.predict(CENTERS * scales))) == 4


@pytest.mark.parametrize("half_life", ["1h", 3600, timedelta(hours=1)])
@pytest.mark.parametrize("stamp", [int, float, lambda seconds: np.datetime64(seconds, "s")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_half_life_halves_weights_in_event_time(half_life, stamp, order):
    model = StreamingKMeans(1, half_life=half_life)
    for value, time_s in [(0, START_S), (3, START_S + 3600)][::order]:
        model.partial_fit(np.full((100, 1), value), timestamps=stamp(time_s))
    assert model.cluster_centers_[0, 0] == pytest.approx(2)
    assert model.cluster_weights_[0] == pytest.approx(150)


def test_ids_last_as_long_as_their_clusters_stay_in_the_window():
    model = StreamingKMeans(4, window="2h", pane="1h", **SMALL)

    def ids_after(hour, centers):
        times_s = START_S + 3600 * hour + np.arange(600)
        model.partial_fit(blobs(600, centers, seed=hour), timestamps=times_s)
        return model.cluster_ids_[model.predict(centers)].tolist()

    first = ids_after(0, CENTERS)
    assert [ids_after(hour, CENTERS + hour / 10) for hour in range(1, 5)] == [first] * 4
    replaced = np.concatenate([CENTERS[:3], -10 * CENTERS[3:]])
    *kept, new = ids_after(8, replaced)
    assert kept == first[:3]
    assert new not in first
    assert (model.cluster_weights_.sum(), model.n_samples_seen_) == (600, 3600)


def test_a_label_keeps_its_meaning_when_another_cluster_retires():
    model = StreamingKMeans(4, window="1h", **SMALL).partial_fit(blobs(800), timestamps=START_S)
    before, moved = model.predict(CENTERS), CENTERS.copy()
    moved[before == 0] *= -9
    model.partial_fit(blobs(800, moved), timestamps=START_S + 7200)
    assert model.cluster_ids_.tolist() == [4, 1, 2, 3]
    np.testing.assert_array_equal(model.predict(moved), before)
