"""Short calls, on one thread and by CPU time: a small fit, one row, many centers, many models."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from threadpoolctl import threadpool_limits

from benchmarks import contenders, datasets
from benchmarks.measure import parser, print_table, timed, true_cost
from benchmarks.speed import Rows, Run
from ksharp.client import CentersClient
from ksharp.core.arrays import Floats
from ksharp.core.clusterer import Clusterer
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.packed import PackedCenters
from ksharp.core.model.model import Finish
from ksharp.core.params import choose_params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.estimator import StreamingKMeans
from ksharp.stored.document import to_document


def small_fits(run: Run) -> Rows:
    """Several seeds, since KMeans takes as many steps as its start needs."""
    rng = np.random.default_rng(0)
    embeddings, main = run.embeddings(), run.main_stream(images=5000)
    shapes = [(embeddings, 2000, 10, 10), (embeddings, 20_000, 50, 3), (embeddings, 5000, 25, 5)]
    shapes += [(main, 10_000, 20, 5), (("mixture", datasets.mixture(1000, 8, 12)), 1000, 8, 10)]
    for (name, whole), count, k, seeds in shapes:
        rows = whole[rng.permutation(len(whole))[: max(4 * k, run.size(count))]]

        def fits(kind: type, rows: Floats = rows, k: int = k, seeds: int = seeds) -> float:
            return sum(kind(k, random_state=seed).fit(rows).inertia_ for seed in range(seeds))

        (ours_s, ours), (theirs_s, theirs) = (
            timed(partial(fits, kind)) for kind in (StreamingKMeans, KMeans)
        )
        times = (f"{seconds / seeds * 1e3:.0f}" for seconds in (ours_s, theirs_s))
        ratios = f"{theirs_s / ours_s:.2f}×", f"{ours / theirs:.3f}"
        yield [name, f"{len(rows):,}", rows.shape[1], k, *times, *ratios]


def one_row(run: Run) -> Rows:
    """The peers are scikit-learn's predict, and the line of numpy that a user would write."""
    for dim, k in (20, 30), (384, 100), (384, 1000):
        rows = datasets.mixture(4 * k, dim, k)
        model, peer = StreamingKMeans(k).fit(rows), MiniBatchKMeans(k, init="random").fit(rows)
        with _client(rows, k) as client:
            calls = client.predict, model.predict, peer.predict, _by_numpy(peer.cluster_centers_)
            times = [_microseconds(call, rows[:1], run.size(1000)) for call in calls]
        yield [dim, k, *(f"{time:.1f}" for time in times), f"{min(times[2:]) / times[0]:.2f}×"]


def many_centers(run: Run) -> Rows:
    """Exact labels by lists, against the same search through all centers."""
    sets = [("mixture", datasets.mixture(100_000, dim, 300)) for dim in (3, 16)]
    for name, rows in *sets, run.main_stream(images=6000), run.embeddings():
        rows = np.random.default_rng(0).permutation(rows)[: run.size(60_000) + 4200]
        centers, points = rows[: max(4200, run.size(16_384))], rows[-run.size(10_000) :]
        index, flat = CenterIndex(centers), PackedCenters(centers.astype(np.float64))
        ours_s, theirs_s = (timed(partial(one.nearest, points))[0] for one in (index, flat))
        rate = f"{len(points) / ours_s:,.0f}"
        yield [name, rows.shape[1], f"{len(centers):,}", rate, f"{theirs_s / ours_s:.1f}×"]


def many_models(run: Run) -> Rows:
    """The peer keeps a MiniBatchKMeans for each key, and feeds it 256 rows at a time."""
    keys, k, rows = run.size(1000), 8, datasets.mixture(run.size(1_000_000), 20, 12)
    names = np.array([f"key {key}" for key in range(keys)], object)
    models = names[np.random.default_rng(0).integers(keys, size=len(rows))]

    def ours() -> dict[str, Floats]:
        clusterer = Clusterer(Spec(Space(20), model_by="key"), choose_params(k, 20), seed=0)
        for batch in contenders.batches(Points(rows, models=models)):
            clusterer.add(batch)
        results = clusterer.results(Finish(sampled=False))
        return {name: result.centers for name, result in results.items()}

    def theirs() -> dict[str, Floats]:
        waiting = defaultdict(list)
        found = defaultdict(partial(MiniBatchKMeans, k, init="random", compute_labels=False))
        for name, row in zip(models, rows, strict=True):
            waiting[name].append(row)
            if len(waiting[name]) == 256:
                found[name].partial_fit(np.array(waiting.pop(name)))
        for name, rest in waiting.items():
            found[name].partial_fit(np.array(rest))
        return {name: model.cluster_centers_ for name, model in found.items()}

    def cost(centers: dict[str, Floats]) -> float:
        members = Points(rows, models=models).rows_by_model()
        return sum(true_cost(rows[at], centers[name]) for name, at in members.items())

    (ours_s, our_centers), (theirs_s, their_centers) = timed(ours, 1), timed(theirs, 1)
    ratios = f"{theirs_s / ours_s:.2f}×", f"{cost(our_centers) / cost(their_centers):.3f}"
    yield [f"{keys:,}", f"{len(rows):,}", f"{ours_s:.1f}", f"{theirs_s:.1f}", *ratios]


def _client(rows: Floats, k: int) -> CentersClient:
    """One whose centers came from these rows. No broker is asked, as none is for a prediction."""
    spec = Spec(Space(rows.shape[1]))
    clusterer = Clusterer(spec, choose_params(k, rows.shape[1]), seed=0)
    clusterer.add(Points(rows))
    with patch("ksharp.client.open_store"), patch("ksharp.client.CentersReader") as reader:
        reader().latest.return_value = [to_document(clusterer.results()[DEFAULT_MODEL], spec, 0)]
        return CentersClient("127.0.0.1:9092", "vectors")


def _by_numpy(centers: Floats) -> Callable[[Floats], object]:
    return lambda row: np.linalg.norm(centers - row, axis=1).argmin()


def _microseconds(call: Callable[[Floats], object], row: Floats, count: int) -> float:
    return timed(lambda: [call(row) for _ in range(count)])[0] / count * 1e6


def main() -> None:
    options = parser(__doc__).parse_args()
    run, ratios = Run(options.data, options.quick, full=False), ("Rate ratio", "Cost ratio")
    with threadpool_limits(1):
        header = ["Set", "Rows", "dim", "k", "ms", "Its ms", *ratios]
        print_table("fit, against scikit-learn's KMeans", header, small_fits(run))
        header = ["dim", "k", "CentersClient", "Estimator", "scikit-learn", "numpy"]
        print_table("predict on one row, µs", [*header, "Client's rate ratio"], one_row(run))
        header = ["Set", "dim", "k", "Rows/s", "Rate ratio"]
        print_table("Exact labels, against a scan of all centers", header, many_centers(run))
        header = ["Keys", "Rows", "Seconds", "Its seconds", *ratios]
        print_table("A model for each key: k=8, 20 dimensions", header, many_models(run))


if __name__ == "__main__":
    main()
