"""Speed in memory, on one thread and by CPU time: the estimator, the solver and the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import contenders, datasets
from benchmarks.measure import parser, print_table, timed, true_cost
from ksharp.core.arrays import Floats
from ksharp.core.clusterer import Clusterer
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels import loops, numpy_loops
from ksharp.core.kernels.loops import Nearest, Shortlists, reassign
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.model import Finish
from ksharp.core.params import choose_params
from ksharp.core.points import Points
from ksharp.core.reduce.levels import Levels
from ksharp.core.reduce.partition import FAN_OUT
from ksharp.core.reduce.reducers import reduce_points
from ksharp.core.solve.solver import solve
from ksharp.core.space import Space
from ksharp.core.spec import Spec

Rows = Iterator[list[object]]

_PRICED_BATCHES = 25  # costs are taken on so much of a stream


@dataclass(frozen=True)
class Run:
    data: Path | None
    quick: bool
    full: bool

    @property
    def repeats(self) -> int:
        return 3 if self.full else 1

    def size(self, full: int) -> int:
        return max(1, full // 20) if self.quick else full

    def main_stream(self, images: int = 60_000) -> tuple[str, Floats]:
        if self.data:
            return "patches", datasets.patches(self.data, self.size(images))
        return "mixture", datasets.mixture(self.size(16 * images), 144, 300)

    def embeddings(self) -> tuple[str, Floats]:
        if self.data:
            return "WordNet", datasets.load(self.data, "wordnet")[: self.size(117_659)]
        return "mixture", datasets.mixture(self.size(117_659), 384, 5000)

    def seconds(self, contender: contenders.Contender, rows: Floats, k: int, passes: int) -> float:
        return timed(partial(contender, contenders.batches(rows, passes), k), self.repeats)[0]


def streams(run: Run) -> Iterator[tuple[str, list[Floats], int]]:
    """Each stream's name, batches and k."""
    name, rows = run.main_stream()
    yield name, contenders.batches(rows, 10), 100
    if run.full:
        yield name, contenders.batches(rows, 3), 1000
    name, rows = run.embeddings()
    stream = contenders.shuffled_passes(rows, 26)
    yield from ((name, stream, k) for k in (256, 1000))
    if run.data and run.full:
        stream = contenders.batches(datasets.shifted_images(run.data, run.size(70_000)), 8)
        yield from (("shifted images", stream, k) for k in (256, 1000))
    if run.full:
        stream = contenders.batches(datasets.mixture(run.size(300_000), 768, 2000), 8)
        yield from (("mixture", stream, k) for k in (256, 1000))
    yield "mixture", contenders.batches(datasets.mixture(run.size(1_000_000), 16, 300), 10), 100


def against_mini_batch(run: Run) -> Rows:
    for name, stream, k in streams(run):
        count, sample = sum(map(len, stream)), np.concatenate(stream[:_PRICED_BATCHES])
        (ours_s, ours), (theirs_s, theirs) = (
            timed(partial(contender, stream, k), run.repeats)
            for contender in (contenders.ksharp, contenders.mini_batch)
        )
        cost = true_cost(sample, ours) / true_cost(sample, theirs)
        rates = f"{count / ours_s:,.0f}", f"{count / theirs_s:,.0f}", f"{theirs_s / ours_s:.2f}×"
        yield [name, sample.shape[1], k, f"{count:,}", *rates, f"{cost:.3f}"]


def with_features(run: Run) -> Rows:
    """What a half-life, cosine and text cost the engine. It has no decoding to do here."""
    readings = datasets.mixture(run.size(1_000_000), 20, 40).astype(np.float64)
    shapes = ("mixture", readings, 6, 30, "euclidean"), (*run.embeddings(), 12, 100, "cosine")
    for name, rows, passes, k, metric in shapes:
        stream = contenders.batches(rows, passes)
        plain_s, rich_s = (
            timed(partial(_engine, stream, k, space, rich), run.repeats)[0]
            for space, rich in ((Space(rows.shape[1]), False), (Space(rows.shape[1], metric), True))
        )
        rates = (f"{passes * len(rows) / seconds:,.0f}" for seconds in (plain_s, rich_s))
        yield [name, rows.shape[1], k, metric, *rates, f"{plain_s / rich_s:.2f}×"]


def _engine(stream: list[Floats], k: int, space: Space, rich: bool) -> None:
    spec = Spec(space, Forgetting(half_life_ms=3_600_000 if rich else None))
    clusterer = Clusterer(spec, choose_params(k, space.dim, metric=space.metric), seed=0)
    texts = np.array([b"text %d" % row for row in range(contenders.BATCH_ROWS)], object)
    for second, batch in enumerate(stream, start=10**9):
        columns = {"times_ms": np.full(len(batch), 1000 * second), "texts": texts[: len(batch)]}
        clusterer.add(Points(space.admit(batch)[0], **columns if rich else {}))
    clusterer.results(Finish(sampled=False))


def against_super_kmeans(run: Run) -> Rows:
    (name, rows), k = run.embeddings(), run.size(4096)
    whole = np.concatenate(contenders.shuffled_passes(rows, 9))
    ours_s, ours = timed(partial(contenders.ksharp, contenders.batches(whole), k), run.repeats)
    cost = true_cost(rows, ours)
    for mode, quantizer in ("defaults", "f32"), ("8-bit", "sq8"):
        work = partial(contenders.super_kmeans, [whole], k, quantizer)
        theirs_s, theirs = timed(work, run.repeats)
        ratios = f"{theirs_s / ours_s:.2f}×", f"{cost / true_cost(rows, theirs):.3f}"
        yield [name, k, f"{len(whole):,}", mode, f"{ours_s:.1f}", f"{theirs_s:.1f}", *ratios]


def growth_and_compiled_gain(run: Run) -> Rows:
    _, rows = run.main_stream()
    short_s, long_s = (run.seconds(contenders.ksharp, rows, 100, passes) for passes in (1, 10))
    yield ["Time for 10 passes over time for 1", f"{long_s / short_s:.2f}×"]
    if loops.backend is numpy_loops:
        yield ["Compiled loops over numpy's", "skipped: they are not built"]
        return
    with patch.object(loops, "backend", numpy_loops):
        numpy_s = run.seconds(contenders.ksharp, rows, 100, 1)
    yield ["Rate with the compiled loops over that with numpy's", f"{numpy_s / short_s:.2f}×"]


def warm_against_cold(run: Run) -> Rows:
    """The levels are full and have been reduced; one more summary came since the warm centers."""
    params, rng, levels = choose_params(100, 128), np.random.default_rng(0), Levels()
    rows = datasets.mixture(run.size(1_000_000), 128, 300)

    def fold() -> None:
        chunk = rows[rng.integers(len(rows), size=run.size(params.chunk_size))]
        summary = reduce_points(chunk, None, params.cells, params, rng).summary
        levels.add(summary, params.cell_budget)
        levels.shrink(params.cell_budget, params, rng)

    while len(levels.blocks) < 2 or levels.cells < params.cell_budget - 2 * params.cells:
        fold()
    centers = solve(levels.summary(), params, rng).centers
    fold()
    summary = levels.summary()
    (cold_s, cold), (warm_s, warm) = (
        timed(partial(solve, summary, params, rng, start), 3) for start in (None, centers)
    )
    times = f"{cold_s * 1e3:.0f}", f"{warm_s * 1e3:.0f}", f"{cold_s / warm_s:.1f}×"
    yield [f"{len(summary):,}", *times, f"{warm.cost_bound / cold.cost_bound:.4f}"]


def kernel_shares(run: Run) -> Rows:
    """Multiply-adds a second, against those of a large square sgemm."""
    square = datasets.mixture(1024, 1024, 1)
    sgemm_rate = 1024**3 / timed(lambda: square @ square, 9)[0]
    for dim in (16, 128, 768):
        points = datasets.mixture(run.size(choose_params(100, dim).chunk_size), dim, 300)
        centers, rows = points[:256].astype(np.float64), np.arange(len(points))
        lists = Shortlists(np.array([0, FAN_OUT]), np.arange(FAN_OUT))

        def search(points=points, rows=rows, centers=centers, lists=lists) -> None:
            at = Nearest(np.zeros_like(rows), np.empty(len(rows)))
            reassign(points, rows, centers, lists, at)

        works = (search, FAN_OUT), (partial(nearest, points, centers), len(centers))
        rates = (points.size * width / timed(work, 5)[0] for work, width in works)
        yield [dim, *(f"{rate / sgemm_rate:.0%}" for rate in rates)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="more streams, and medians of three")
    arguments.add_argument("--build", help="of the compiled loops, such as avx2")
    options = arguments.parse_args()
    if options.build and loops.backend.use_build(options.build) != options.build:
        arguments.error(f"this CPU cannot run the build {options.build}")
    run = Run(options.data, options.quick, options.full)
    if not run.data:
        print("No --data: generated streams stand in for the real ones.")
    ratios = "Rate ratio", "Cost ratio"
    with threadpool_limits(1):
        print_table(
            "partial_fit and the last solve, against MiniBatchKMeans at its fastest",
            ["Stream", "dim", "k", "Rows", "Rows/s", "Its rows/s", *ratios],
            against_mini_batch(run),
        )
        print_table(
            "The engine on bare vectors, and with a half-life, text and the metric",
            ["Stream", "dim", "k", "Metric", "Bare rows/s", "With them", "Rate ratio"],
            with_features(run),
        )
        if run.full and find_spec("superkmeans"):
            print_table(
                "Centers for a vector index, against SuperKMeans with all rows in memory",
                ["Stream", "k", "Rows", "Its mode", "Seconds", "Its seconds", *ratios],
                against_super_kmeans(run),
            )
        else:
            print("SuperKMeans is skipped: it needs --full, and to be installed.")
        print_table("The first stream, k=100", ["What", "Ratio"], growth_and_compiled_gain(run))
        print_table(
            "A warm solve against a cold one: k=100, 128 dimensions, levels full",
            ["Cells", "Cold, ms", "Warm, ms", "Rate ratio", "Cost ratio"],
            warm_against_cold(run),
        )
        print_table(
            "Share of sgemm's rate",
            ["dim", f"The reducer's search of {FAN_OUT} sites", "Exact nearest of 256 centers"],
            kernel_shares(run),
        )


if __name__ == "__main__":
    main()
