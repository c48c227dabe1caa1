"""Tables 1 and 2 of Ailon, Jaiswal and Monteleoni (NIPS 2009), with ksharp beside them."""

import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.datasets import load
from benchmarks.measure import parser, print_table, true_cost
from benchmarks.published import TABLE_1, TABLE_2
from ksharp.core.arrays import Float64s, Rng
from ksharp.core.clusterer import Clusterer
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.model import Finish
from ksharp.core.params import Params, Seeding, choose_params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.reduce.paper_reducers import kmeans_plus_plus, kmeans_sharp
from ksharp.core.seeding import seed
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary

Reducer = Callable[[Summary, int, Params, Rng], Summary]
# Centers for the rows: one set, or one for each way to end.
Method = Callable[[Float64s, int, Rng], list[Float64s]]
ENDINGS: tuple[Seeding, ...] = ("kmeans++", "greedy")


def norm25() -> tuple[Float64s, float]:
    """400 points of variance 1 at each of 25 vertices of a cube, and the optimal cost at k=25."""
    rng = np.random.default_rng(0)
    vertices = 500 * (rng.choice(2**15, 25, replace=False)[:, None] >> np.arange(15) & 1)
    blobs = vertices[:, None] + rng.standard_normal((25, 400, 15))
    optimum = float(((blobs - blobs.mean(axis=1, keepdims=True)) ** 2).sum())
    return rng.permutation(blobs.reshape(-1, 15)), optimum


def random_rows(rows: Float64s, k: int, rng: Rng) -> Float64s:
    return rows[seed(rows, np.ones(len(rows)), k, "random", rng)]


def batch_lloyd(rows: Float64s, k: int, rng: Rng) -> list[Float64s]:
    """From random rows until no label changes."""
    centers, before = random_rows(rows, k, rng), np.full(len(rows), -1)
    while not np.array_equal(labels := nearest(rows, centers)[0], before):
        for cluster in np.unique(labels):
            centers[cluster] = rows[labels == cluster].mean(axis=0)
        before = labels
    return [centers]


def online_lloyd(rows: Float64s, k: int, rng: Rng) -> list[Float64s]:
    """From random rows, one pass in which each center is the running mean of the rows it won."""
    centers, counts = random_rows(rows, k, rng), np.zeros(k)
    for row in rows:
        gaps = row - centers
        winner = np.einsum("ij,ij->i", gaps, gaps).argmin()
        counts[winner] += 1
        centers[winner] += gaps[winner] / counts[winner]
    return [centers]


def one_pass(
    rows: Float64s, k: int, rng: Rng, *, reducer: Reducer, memory: int, levels: int = 1
) -> list[Float64s]:
    """Reduce `memory` points at a time, level by level, then seed on the sites. No Lloyd step."""
    params = choose_params(k, rows.shape[1], chunk_size=memory)
    sites, weights = rows, np.ones(len(rows))
    for _ in range(levels):
        cuts = [slice(start, start + memory) for start in range(0, len(sites), memory)]
        chunks = [Summary(weights[cut], sites[cut], np.zeros_like(weights[cut])) for cut in cuts]
        union = Summary.concatenate([reducer(chunk, len(rows), params, rng) for chunk in chunks])
        assert union.sites is not None
        sites, weights = union.sites, union.weights
    return [sites[seed(sites, weights, k, ending, rng)] for ending in ENDINGS]


def ksharp(rows: Float64s, k: int, rng: Rng, *, memory: int | None = None) -> list[Float64s]:
    """The default, or the same with its chunk and its cells at rest each held to `memory`."""
    dim, cells = rows.shape[1], memory and memory // 4
    params = choose_params(k, dim, chunk_size=memory, cells=cells, cell_budget=memory)
    clusterer = Clusterer(Spec(Space(dim)), params, int(rng.integers(2**31)))
    clusterer.add(Points(rows))
    return [clusterer.results(Finish(sampled=False))[DEFAULT_MODEL].centers]


def mean_costs(method: Method, rows: Float64s, k: int, runs: int) -> list[float]:
    outcomes = [method(rows, k, np.random.default_rng(run)) for run in range(runs)]
    costs = [[true_cost(rows, centers) for centers in outcome] for outcome in outcomes]
    return [statistics.mean(column) for column in zip(*costs, strict=True)]


def table_1(sets: dict[str, Float64s], runs: int, ks: tuple[int, ...]) -> Iterator[list[object]]:
    for (name, k), published in TABLE_1.items():
        if name in sets and k in ks:
            rows = sets[name]
            chunk = math.isqrt(len(rows) * k)
            methods: list[Method] = [
                batch_lloyd,
                online_lloyd,
                partial(one_pass, reducer=kmeans_sharp, memory=chunk),
                partial(one_pass, reducer=kmeans_plus_plus, memory=chunk),
                ksharp,
            ]
            *ours, default = (mean_costs(method, rows, k, runs) for method in methods)
            cells = [figures(costs, theirs) for costs, theirs in zip(ours, published, strict=True)]
            yield [name, k, *cells, figure(default[0]), f"{default[0] / min(published):.4f}"]


def table_2(sets: dict[str, Float64s], runs: int) -> Iterator[list[object]]:
    for (name, k, levels, memory), published in TABLE_2.items():
        if name in sets:
            method = partial(one_pass, reducer=kmeans_sharp, memory=memory, levels=levels)
            costs = mean_costs(method, sets[name], k, runs)
            (held,) = mean_costs(partial(ksharp, memory=memory), sets[name], k, runs)
            (default,) = mean_costs(ksharp, sets[name], k, runs)
            cells = [figures(costs, published), figure(held), figure(default)]
            yield [name, k, levels, memory, *cells, f"{default / published:.4f}"]


def figures(costs: list[float], published: float) -> str:
    return f"{' / '.join(map(figure, costs))} ({figure(published)})"


def figure(cost: float) -> str:
    return f"{cost:.3e}".replace("e+0", "e").replace("e+", "e")


def main() -> None:
    options = parser(__doc__).parse_args()
    runs, ks = (1, (5,)) if options.quick else (10, (5, 10, 15, 20, 25))
    generated, optimum = norm25()
    sets = {"norm25": generated}
    if options.data:
        for name in ("Cloud", "Spambase"):
            sets[name] = load(options.data, name.lower()).astype(np.float64)
    header = ["Set", "k", "BL", "OL", "DC-1", "DC-2", "ksharp", "ksharp ÷ best published"]
    print_table(f"Table 1: mean cost of {runs} runs", header, table_1(sets, runs, ks))
    (found,) = mean_costs(ksharp, generated, 25, runs)
    print(f"\nOn norm25 at k=25, ksharp costs {found / optimum:.4f} times the optimum.")
    if not options.data:
        print("\nSkipped without --data: Cloud, Spambase and Table 2.")
        return
    header = ["Set", "k", "Levels", "Memory", "k-means#", "ksharp in that memory", "ksharp"]
    title = f"Table 2: mean cost of {runs} runs, by memory in points"
    print_table(title, [*header, "ksharp ÷ published"], table_2(sets, runs))


if __name__ == "__main__":
    main()
