import numpy as np
import pytest

from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.matching import NEW, match
from ksharp.core.solve.solver import evaluate, solve
from ksharp.core.summary import Summary
from tests.support.live_models import (
    EPOCH_MS,
    HALF_LIFE,
    HOUR_MS,
    WINDOW,
    blobs,
    clustered,
    points,
    setup,
)


def column(values):
    return np.array(values, dtype=float)[:, None]


def clusters(groups, centers):
    """Cells of 200 points about each of the groups, and their clusters under these centers."""
    rows = blobs(np.random.default_rng(0), column(groups), each=200)
    summary = Summary(np.ones(len(rows)), rows, np.zeros(len(rows)))
    return evaluate(summary, column(centers), "euclidean"), summary


@pytest.mark.parametrize(
    ("groups", "old", "later_groups", "new", "heirs"),
    [
        ([0, 50, 99], [0, 50, 99], [0, 50, 99], [99, 0, 50], [0, 50, 99]),
        ([0, 50, 99], [0, 50, 99], [2, 52, 97], [2, 52, 97], [2, 52, 97]),
        ([0, 50, 99], [0, 50, 99], [0, 50, 900], [0, 50, 900], [0, 50, None]),
        ([0, 50, 99], [0, 50, 99], [0, 50, 109], [0, 50, 109], [0, 50, None]),
        ([0, 0, 9, 99], [3, 99], [0, 0, 9, 99], [0, 9, 99], [0, 99]),
        ([0, 0, 9, 99], [0, 9, 99], [0, 0, 9, 99], [3, 99], [3, None, 99]),
        ([0, 99], [0, 99], [0, 20, 20, 20, 99], [0, 20, 99], [0, 99]),
        ([0, 99], [0, 99], [0, 20, 20, 20, 99], [15, 99], [None, 99]),
    ],
    ids=["reordered", "wandered", "far", "near", "split", "joined", "flooded", "outnumbered"],
)
def test_an_id_follows_its_members(groups, old, later_groups, new, heirs):
    before, _ = clusters(groups, old)
    matched = match(before, before.centers, *clusters(later_groups, new), "euclidean")
    kept = dict(zip(matched.predecessors.tolist(), matched.solution.centers[:, 0], strict=True))
    assert [kept.get(index) for index in range(len(old))] == heirs
    assert (matched.predecessors == NEW).sum() == len(new) - sum(one is not None for one in heirs)


def live(k, batches, forgetting=HALF_LIFE, hours=0.25, **options):
    """The result after each batch."""
    spec, params = setup(k, batches[0].shape[1], forgetting, **options)
    clusterer, results = clustered(spec, params), []
    for step, batch in enumerate(batches):
        unit = np.linalg.norm(batch, axis=1, keepdims=True) if params.metric == "cosine" else 1
        clusterer.add(points(batch / unit, hours=step * hours))
        results.append(clusterer.results()["default"])
    return results


def id_at(result, place):
    return result.ids[nearest(np.array([place], float), result.centers)[0][0]]


@pytest.mark.parametrize(("dim", "metric"), [(2, "euclidean"), (64, "euclidean"), (64, "cosine")])
@pytest.mark.parametrize("wanders", [True, False])
@pytest.mark.slow
def test_a_group_that_wanders_keeps_its_id_and_a_slide_to_another_does_not(dim, metric, wanders):
    rng = np.random.default_rng(0)
    others, start = -100 * np.eye(2, dim), 100 * np.eye(dim)[0]
    end = start + 12 * np.eye(dim)[1]
    batches = []
    for share in np.clip(np.arange(-4, 44) / 30, 0, 1):
        moved = np.full(60, share) if wanders else rng.random(60) < share
        rows = start + moved[:, None] * (end - start) + rng.normal(size=(60, dim))
        batches.append(np.vstack([rows, blobs(rng, others, each=30)]))
    results = live(3, batches, metric=metric)
    retired = [one for result in results for one in result.retired]
    assert retired == ([] if wanders else [id_at(results[0], start)])


def test_a_slide_over_data_that_stays_retires_the_id():
    """Ever more rows come in the middle of an even stretch, and draw the centers there."""
    rng = np.random.default_rng(0)
    batches = [rng.beta(peak, peak, (150, 1)) for peak in np.geomspace(1, 30, 20)]
    first, *_, last = live(8, batches, hours=1)
    assert last.centers.min() > np.sort(first.centers[:, 0])[1]
    _, before, after = np.intersect1d(first.ids, last.ids, return_indices=True)
    assert np.abs(first.centers[before] - last.centers[after]).max() < 1 / 8


@pytest.mark.parametrize("seed", range(3))
def test_an_outlier_moves_no_id_from_one_blob_to_another(seed):
    rng = np.random.default_rng(seed)
    places = np.array([[0, 0], [10, 0], [0, 12], [14, 14], [30, 5]])
    batches = [blobs(rng, places, each=40) for _ in range(24)]
    batches[4][0] = 3000
    homes = {}
    for result in live(5, batches, WINDOW, hours=0.5):
        for cluster, center in zip(result.ids.tolist(), result.centers, strict=True):
            if (gaps := np.linalg.norm(places - center, axis=1)).min() < 1:
                assert homes.setdefault(cluster, gaps.argmin()) == gaps.argmin()
    assert set(homes.values()) == set(range(5))


def test_a_small_new_topic_gets_a_new_id_and_steady_topics_keep_theirs():
    """The topics overlap, so the new one saves under 1% of the whole cost."""
    rng = np.random.default_rng(0)
    new, *topics = rng.normal(size=(21, 96)) * 0.6
    weights = np.geomspace(1, 4, 20)

    def batch(new_rows):
        picks = rng.choice(topics, 400, p=weights / weights.sum())
        return blobs(rng, [*picks, *[new] * new_rows], each=1)

    results = live(24, [batch(0) for _ in range(10)] + [batch(8) for _ in range(8)])
    assert sum(len(result.born) for result in results[4:10]) < 4
    last = results[-1]
    at = np.flatnonzero(last.ids == id_at(last, new))[0]
    assert np.linalg.norm(last.centers[at] - new) < np.linalg.norm(new) / 2
    assert last.ids[at] >= results[9].next_id
    assert EPOCH_MS + 10 * HOUR_MS / 4 <= last.first_seen_ms[at] < last.time_ms


def test_births_are_listed_while_the_data_has_too_few_vectors():
    clusterer = clustered(*setup(10, 2), points([[0, 0], [50, 0], [0, 50]]))
    first = clusterer.results()["default"]
    clusterer.add(points(np.random.default_rng(0).uniform(0, 50, (1000, 2))))
    second = clusterer.results()["default"]
    assert (first.ids.tolist(), first.born) == ([0, 1, 2], (0, 1, 2))
    assert (second.count, len(second.ids)) == (1003, 10)
    assert set(second.ids) == (set(first.ids) - set(second.retired)) | set(second.born)
    assert min(second.born) == 3


@pytest.mark.parametrize("seed", range(3))
def test_keeping_ids_never_traps_the_model_when_the_data_moves(seed):
    rng = np.random.default_rng(seed)
    spec, params = setup(12, 4, WINDOW, chunk_size=600, cells=200)
    clusterer, centers = clustered(spec, params), rng.uniform(0, 30, (12, 4))
    for hour in range(0, 24, 4):
        centers[rng.integers(12, size=3)] = rng.uniform(0, 30, (3, 4))
        clusterer.add(points(blobs(rng, centers, each=50), hours=hour))
        cold = solve(clusterer.summary(), params, rng)
        assert clusterer.results()["default"].cost_bound <= 1.01 * cold.cost_bound
