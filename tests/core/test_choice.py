"""-k auto: the curve, the k that is taken from it, and how a live model follows its data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score, silhouette_score

from ksharp.core.clusterer import Clusterer
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model import choosing
from ksharp.core.model.choice import Choice, pick
from ksharp.core.model.curve import trace
from ksharp.core.model.model import Finish
from ksharp.core.model.silhouette import Probes
from ksharp.core.params import choose_params
from ksharp.core.points import Points
from ksharp.core.reduce.reducers import reduce_points
from ksharp.core.solve.solver import solve
from ksharp.core.solve.ward import ward
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from tests.core.streams import as_cells, blobs

MINUTE_MS = 60_000


def random(seed=0):
    return np.random.default_rng(seed)


def curve_of(rows, max_k=16, cells=1000):
    params = choose_params("auto", rows.shape[1], max_k=max_k)
    summary = reduce_points(rows, None, cells, params, random()).summary
    return trace(summary, Probes.of(rows, np.ones(len(rows)), len(rows)), params)


def chosen(rows, max_k=16, cells=1000):
    curve = curve_of(rows, max_k, cells)
    at, verdict = pick(curve, max_k)
    return curve.ks[at], verdict


def test_ward_is_scipys_with_a_weight_for_copies():
    points, counts = random().normal(size=(40, 3)), random().integers(1, 4, 40)
    tree, copies = ward(points, counts.astype(float)), linkage(points.repeat(counts, 0), "ward")
    assert tree.costs == pytest.approx(copies[-39:, 2] ** 2 / 2)
    assert adjusted_rand_score(tree.cut(6).repeat(counts), fcluster(copies, 6, "maxclust")) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_silhouette_is_scikit_learns_under_squared_distance(metric):
    rows = Space(5, metric).admit(blobs(3 * np.eye(4, 5), 15))[0]
    solution = solve(as_cells(rows), choose_params(4, 5, metric=metric), random())
    exact = silhouette_score(rows, nearest(rows, solution.centers)[0], metric="sqeuclidean")
    found = Probes.of(rows, np.ones(60), 60).silhouette(solution, metric)
    assert found == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    ("centers", "sizes"),
    [
        pytest.param(30 * np.eye(2), 300, id="a pair"),
        pytest.param(6 * np.eye(7, 32), 300, id="overlapping"),
        pytest.param(random(2).uniform(0, 200, (8, 2)), 300, id="scattered"),
        pytest.param([[0, 0], [1e8, 0], [1e8 + 20, 0]], 300, id="nested"),
        pytest.param(20 * np.eye(4, 8), [3000, 100, 50, 20], id="lopsided"),
        pytest.param(20 * np.eye(3), 5, id="few rows"),
        pytest.param(3 * random().normal(size=(47, 16)), 20, id="between the growing steps"),
    ],
)
def test_the_number_of_blobs_is_found(centers, sizes):
    assert chosen(blobs(centers, sizes), max_k=64) == (len(centers), "clear")


@pytest.mark.parametrize("dim", [1, 2, 32])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_data_without_clusters_has_no_clear_k(shape, dim):
    assert chosen(getattr(random(3), shape)(size=(3000, dim)), max_k=40)[1] == "unclear"


def test_running_out_of_cells_is_no_knee():
    assert chosen(random(4).normal(size=(1000, 2)), cells=6)[1] == "unclear"


def test_more_groups_than_the_limit_are_told():
    assert chosen(blobs(10 * np.eye(20), 50), max_k=12) == (12, "at_max_k")


def test_one_far_row_does_not_hide_the_groups():
    rows = np.concatenate([blobs(6 * np.eye(7, 32), 100), np.full((1, 32), 1e4)])
    assert chosen(rows) == (8, "clear")


def test_copies_of_a_few_vectors_are_clusters_and_single_vectors_are_not():
    rows = random(5).normal(size=(4, 3))
    assert chosen(rows.repeat(50, axis=0)) == (4, "clear")
    assert chosen(rows)[1] == chosen(rows[:1])[1] == chosen(rows[[0] * 9])[1] == "unclear"


def test_the_curve_starts_at_the_scatter_and_is_near_that_of_full_solves():
    rows = blobs(random(6).uniform(0, 30, (10, 6)), 100)
    curve = curve_of(rows)
    assert curve.ks.tolist() == list(range(1, 17))
    assert curve.costs[0] == pytest.approx(((rows - rows.mean(axis=0)) ** 2).sum())
    full = [solve(as_cells(rows), choose_params(k, 6), random()).cost_bound for k in (4, 10, 16)]
    assert curve.costs[[3, 9, 15]] == pytest.approx(full, rel=0.02)


class Live:
    """A model of the last five minutes."""

    def __init__(self):
        spec = Spec(Space(16), Forgetting(window_ms=5 * MINUTE_MS, pane_ms=MINUTE_MS))
        self.clusterer = Clusterer(spec, choose_params("auto", 16, max_k=12, chunk_size=500), 0)
        self.minute = 10**7

    def run(self, groups, minutes):
        for _ in range(minutes):
            self.minute += 1
            rows = blobs(8 * np.eye(16)[groups], 60, seed=self.minute)
            self.clusterer.add(Points(rows, None, np.full(len(rows), self.minute * MINUTE_MS)))
            yield self.clusterer.results(Finish(rationed=True))["default"]


@pytest.mark.slow
def test_k_and_ids_stay_on_a_steady_stream_and_follow_a_group(monkeypatch):
    searches = []
    monkeypatch.setattr(choosing, "trace", lambda *args: searches.append(1) or trace(*args))
    live = Live()
    assert {tuple(result.ids) for result in live.run(range(5), 40)} == {(0, 1, 2, 3, 4)}
    assert len(searches) <= 4
    assert {tuple(result.ids) for result in live.run(range(6), 8)} == {(0, 1, 2, 3, 4, 5)}
    *_, last = results = list(live.run(range(1, 6), 8))
    assert (last.k, last.choice.verdict, last.next_id) == (5, "clear", 6)
    assert sum(len(result.retired) for result in results) == 1


def test_endless_change_gets_one_search_in_fifty_results():
    choice, searches = Choice(12, count=10**6), 0
    for _ in range(1000):
        choice = choice.after_result()
        if choice.is_due(10**6 + 1, 100, 0.5, births=1, rationed=True):
            choice, searches = choice.after_search("clear", 10**6, 0.5), searches + 1
    assert 20 <= searches <= 24


def test_a_change_of_k_or_of_its_limit_is_solved_for_without_new_data():
    auto = choose_params("auto", 8, max_k=12)
    clusterer = Clusterer(spec := Spec(Space(8), Forgetting()), auto, 0)
    clusterer.add(Points(blobs(10 * np.eye(6, 8), 50)))
    model = clusterer._with_open_chunk().by_name["default"]
    fixed, narrow = replace(auto, auto=False, k=6), replace(auto, k=4, max_k=4)
    for params, k, verdict in (fixed, 6, None), (auto, 6, "clear"), (narrow, 4, "at_max_k"):
        result = model.next_result(spec, params, random(), Finish())
        assert (result.k, result.choice and result.choice.verdict) == (k, verdict)
        assert not model.needs_solving(params)


@pytest.mark.parametrize(("texts_a_group", "copies"), [(15, 3), (15, 200), (1, 50)])
def test_copies_of_one_text_are_no_group_among_many_texts(texts_a_group, copies):
    distinct = blobs(10 * np.eye(6, 8), texts_a_group)
    picks = random().permutation(np.arange(len(distinct)).repeat(copies))
    texts = np.array([b"text %d" % pick for pick in picks], object)
    clusterer = Clusterer(Spec(Space(8)), choose_params("auto", 8, max_k=128), 0)
    clusterer.add(Points(distinct[picks], texts=texts))
    assert clusterer.results()["default"].k == 6
