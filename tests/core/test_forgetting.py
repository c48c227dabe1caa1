import itertools

import numpy as np
import pytest

from ksharp.core.forgetting import Forgetting
from ksharp.core.points import Points
from ksharp.core.reduce.pieces import condense, summarize
from tests.support.live_models import (
    EPOCH_MS,
    HALF_LIFE,
    HOUR_MS,
    WINDOW,
    blobs,
    clustered,
    points,
    setup,
    true_cost,
)


def result_of(forgetting, *batches, k=1, **sizes):
    spec, params = setup(k, batches[0].vectors.shape[1], forgetting, **sizes)
    return clustered(spec, params, *batches).results()["default"]


@pytest.mark.parametrize("chunk_size", [7, 100, 1000])
@pytest.mark.parametrize("order", [1, -1])
def test_a_half_life_halves_weights_in_either_order(order, chunk_size):
    batches = [points([0] * 100, hours=0), points([3] * 100, hours=1)][::order]
    result = result_of(HALF_LIFE, *batches, chunk_size=chunk_size)
    assert result.centers[0, 0] == pytest.approx(2)
    assert result.weight == pytest.approx(150)
    assert result.cost_bound == pytest.approx(50 * 4 + 100 * 1)
    assert (result.count, result.time_ms) == (200, EPOCH_MS + HOUR_MS)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("forgetting", [HALF_LIFE, WINDOW])
def test_forgetting_equals_weighting_each_vector_by_its_age(forgetting, seed):
    rng = np.random.default_rng(seed)
    vectors = blobs(rng, 8 * np.eye(3), each=400)
    hours = rng.uniform(0, 40, len(vectors))
    order = np.argsort(hours + rng.normal(0, 5 * seed, len(hours)))
    batch = points(vectors, hours, rng.uniform(0.5, 2, len(hours)))[order]
    if forgetting.half_life_ms:
        weights = batch.weights * 2.0 ** ((batch.times_ms - batch.times_ms.max()) / HOUR_MS)
    else:
        weights = batch.weights * (batch.times_ms >= EPOCH_MS + 36 * HOUR_MS)

    result = result_of(forgetting, batch, k=3, chunk_size=100, cells=30, cell_budget=150)

    assert result.count == len(vectors)
    assert result.weight == pytest.approx(weights.sum())
    assert result.weights @ result.centers == pytest.approx(weights @ batch.vectors)
    cost = true_cost(batch.vectors, result.centers, weights)
    assert cost * (1 - 1e-9) <= result.cost_bound <= 1.15 * cost


def test_a_window_drops_whole_panes_and_still_counts_them():
    batches = [points([hour] * 10, hours=hour + 0.5) for hour in range(6)]
    result = result_of(WINDOW, *batches, chunk_size=10)
    assert (result.count, result.weight) == (60, 40)
    assert result.centers[0, 0] == pytest.approx(3.5)
    assert WINDOW.window_at(result.time_ms) == (EPOCH_MS + 2 * HOUR_MS, EPOCH_MS + 6 * HOUR_MS)


def test_a_window_includes_its_start_and_not_the_instant_before():
    times_ms = EPOCH_MS + np.array([-1, 0, 4 * HOUR_MS - 1])
    for rows, chunk_size in itertools.product(itertools.permutations(range(3)), (1, 3)):
        batch = Points(np.array([[100.0], [1], [3]]), times_ms=times_ms)[np.array(rows)]
        result = result_of(WINDOW, batch, chunk_size=chunk_size)
        assert (result.count, result.weight, result.centers[0, 0]) == (3, 2, 2)


@pytest.mark.parametrize("forgetting", [HALF_LIFE, WINDOW])
@pytest.mark.parametrize("chunk_size", [10, 1000])
def test_a_partition_that_lags_by_days_is_counted_and_moves_nothing(forgetting, chunk_size):
    current, lagging = points([5] * 10, hours=240), points([-1e6] * 10, hours=0)
    result = result_of(forgetting, current, lagging, current, lagging, chunk_size=chunk_size)
    assert (result.count, result.time_ms) == (40, EPOCH_MS + 240 * HOUR_MS)
    assert (result.weight, result.centers[0, 0]) == pytest.approx((20, 5))


@pytest.mark.parametrize("step_hours", [0.004, 24])
def test_a_year_of_half_lives_neither_overflows_nor_underflows(step_hours):
    hours = np.r_[np.arange(365) * step_hours, 24 * 365 + np.arange(2) / 3600]
    batch = points(np.r_[np.full(365, 1e9), 0, 3], hours, weights=np.r_[np.full(365, 1e12), 1, 1])
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        result = result_of(Forgetting(half_life_ms=1000), batch, chunk_size=1)
    assert result.count == 367
    assert (result.weight, result.centers[0, 0]) == pytest.approx((1.5, 2))


@pytest.mark.parametrize("forgetting", [HALF_LIFE, WINDOW])
def test_one_models_clock_does_not_age_another(forgetting):
    spec, params = setup(1, 1, forgetting, model_by="key")
    idle, busy = points([1] * 5, hours=0, models="idle"), points([2], hours=900, models="busy")
    results = clustered(spec, params, idle, busy).results()
    assert results["idle"].weight == pytest.approx(5)
    assert results["idle"].time_ms == EPOCH_MS


@pytest.mark.parametrize("forgetting", [HALF_LIFE, WINDOW])
def test_condensing_keeps_each_models_count_and_weight(forgetting):
    rng = np.random.default_rng(0)
    spec, params = setup(2, 2, forgetting, model_by="key", cells=200)
    hours, models = np.sort(rng.uniform(0, 4, 3000)), rng.choice(["a", "b"], 3000)
    batch = points(rng.normal(size=(3000, 2)), hours, models=models)
    chunks = (batch[start : start + 300] for start in range(0, 3000, 300))
    pieces = [piece for chunk in chunks for piece in summarize(chunk, spec, params, rng)]

    condensed = condense(pieces, spec, params, rng)

    assert len(condensed) == 2 * forgetting.panes
    assert sum(len(piece.summary) for piece in condensed) <= 200
    for model in "ab":
        own = [piece for piece in condensed if piece.model == model]
        times_ms = batch.times_ms[models == model]
        weight = sum(forgetting.decay(time_ms, times_ms.max()) for time_ms in times_ms)
        assert sum(piece.count for piece in own) == len(times_ms)
        assert sum(piece.summary.weight for piece in own) == pytest.approx(weight)
