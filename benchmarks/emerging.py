"""How soon a new topic or a flood is announced, and how often nothing is.

The topic stream is WordNet's glosses from all branches of the noun tree but one: 200 to each ten
minutes, with a result after each. After three hours the last branch joins, with 4 to a slice.
MiniBatchKMeans announces nothing, so it is credited as soon as any center is the new topic's.
DBSTREAM is taken to announce each micro-cluster whose weight reaches 8.
"""

import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import load, mixture
from benchmarks.measure import parser, print_table, timed
from ksharp.core.arrays import Floats, Ints, Mask
from ksharp.core.divergences import squared_euclidean
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.models import Models
from ksharp.core.params import choose_params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.pieces import summarize
from ksharp.core.sample.chunks import draw_samples
from ksharp.core.sample.description import describe
from ksharp.core.space import Metric, Space
from ksharp.core.spec import Spec
from ksharp.stored.sample import pack_sample, unpack_sample
from ksharp.stored.summaries import SummaryMessage, encode_summary
from ksharp.threads import limit_threads

K = 50
SLICE_ROWS, NEW_ROWS, SLICES = 200, 4, 36
SLICE_MS, START_MS = 600_000, 1_700_000_000_000
HALF_LIFE = Forgetting(half_life_ms=6 * SLICE_MS)
STEADY_SLICES = 50
FLOODS = ("smurf.", "neptune.", "back.", "teardrop.")  # of KDD Cup 1999
JUDGING_ROWS = 9  # a center is the new topic's if most of so many rows nearest to it are
DBSTREAM_RADIUS, DBSTREAM_WEIGHT = 1.0, 8

# Takes a slice, and returns the centers that it puts forward.
Watcher = Callable[[Floats], Floats]


class Slice(NamedTuple):
    vectors: Floats
    new: Mask


class Outcome(NamedTuple):
    records: float  # of the new topic, when a center of theirs was put forward; else infinity
    others: int  # centers put forward before that, from the second hour on


def ksharp(dim: int, metric: Metric = "cosine") -> Watcher:
    """A worker's sample as it is sent, and the merger's test. Each group is put forward once."""
    spec, params = Spec(Space(dim, metric), HALF_LIFE), choose_params(K, dim, metric=metric)
    models, rng = Models(spec, params, 1), np.random.default_rng(0)
    clock = iter(range(START_MS, sys.maxsize, SLICE_MS))

    def watch(vectors: Floats) -> Floats:
        times_ms = next(clock) + np.arange(len(vectors)) * SLICE_MS // len(vectors)
        chunk = Points(vectors, times_ms=times_ms)
        # Neither cells nor centers have any part in the test, so one of each will do.
        models.fold(summarize(chunk[-1:], spec, params, rng)[0], rng)
        for name, sample in draw_samples(chunk, params, rng):
            models.keep(name, unpack_sample(pack_sample(sample), dim), rng)
        model = models.by_name[DEFAULT_MODEL]
        description = describe(model.sample(), model.summary().means[:1], spec, model.sightings)
        model.sightings = description.sightings
        news = [group.sighting.center for group in description.emerging if group.is_new]
        return np.reshape(news, (-1, dim))

    return watch


def mini_batch(dim: int) -> Watcher:
    from sklearn.cluster import MiniBatchKMeans

    model = MiniBatchKMeans(K, random_state=0)
    return lambda vectors: model.partial_fit(vectors).cluster_centers_


def dbstream(dim: int) -> Watcher:
    from river.cluster import DBSTREAM

    model = DBSTREAM(DBSTREAM_RADIUS, fading_factor=1 / (6 * SLICE_ROWS), cleanup_interval=200)
    announced = {}  # by identity, since its own ids are used again

    def watch(vectors: Floats) -> Floats:
        for vector in vectors.tolist():
            model.learn_one(dict(enumerate(vector)))
        heavy = [one for one in model.micro_clusters.values() if one.weight >= DBSTREAM_WEIGHT]
        news = [one for one in heavy if id(one) not in announced]
        announced.update((id(one), one) for one in news)
        return np.reshape([[*one.center.values()] for one in news], (-1, dim))

    return watch


def stream(rows: Floats, old: Ints, new: Ints, seed: int, each: int = NEW_ROWS) -> Iterator[Slice]:
    """No row comes twice, so a small branch may run out."""
    rng = np.random.default_rng(seed)
    old, new = rng.permutation(old), rng.permutation(new)
    for index in range(SLICES):
        joined = max(0, index - SLICES // 2 + 1)
        extra = new[max(0, joined - 1) * each : joined * each]
        picks = rng.permutation([*old[index * SLICE_ROWS :][:SLICE_ROWS], *extra])
        yield Slice(rows[picks], np.isin(picks, extra))


def follow(watch: Watcher, slices: Iterable[Slice]) -> Outcome:
    seen: list[Slice] = []
    others = 0
    for one in slices:
        seen.append(one)
        centers = watch(one.vectors)
        if len(centers) and len(seen) > SLICES // 2:
            vectors, new = map(np.concatenate, zip(*seen[-SLICES // 2 :], strict=True))
            distances = squared_euclidean(vectors)(centers)
            closest = np.argpartition(distances, JUDGING_ROWS, axis=1)[:, :JUDGING_ROWS]
            if (new[closest].mean(axis=1) > 0.5).any():
                return Outcome(float(new.sum()), others)
        others += len(centers) * (len(seen) > SLICES // 6)
    return Outcome(np.inf, others)


def false_alarms(rows: Floats, metric: Metric, results: int) -> int:
    """Over shuffled streams, in none of which a row comes twice."""
    alarms = 0
    for start in range(0, results, STEADY_SLICES):
        watch, slices = ksharp(rows.shape[1], metric), min(STEADY_SLICES, results - start)
        picks = np.random.default_rng(start).choice(len(rows), (slices, SLICE_ROWS), replace=False)
        alarms += sum(len(watch(rows[one])) for one in picks)
    return alarms


def _topic_row(
    name: str, start: Callable[[int], Watcher], rows: Floats, labels: Ints, branches: Ints
) -> list[object]:
    def run(branch: int) -> Outcome:
        old = np.flatnonzero((labels >= 0) & (labels != branch))
        slices = stream(rows, old, np.flatnonzero(labels == branch), seed=branch)
        return follow(start(rows.shape[1]), slices)

    seconds, outcomes = timed(lambda: [run(branch) for branch in branches.tolist()], repeats=1)
    found, others = zip(*outcomes, strict=True)
    return [
        name,
        _count(statistics.median(found)),
        f"{sum(records <= 60 for records in found)} of {len(found)}",
        "" if start is mini_batch else f"{statistics.mean(others):.0f}",
        f"{seconds / len(found):.1f}",
    ]


def _labels(folder: Path, name: str) -> tuple[Ints, list[str]]:
    with np.load(folder / f"{name}.npz") as archive:
        return archive["labels"], archive["label_names"].tolist()


def _flood_row(name: str, rows: Floats, normal: Ints, flood: Ints) -> list[object]:
    watch = ksharp(rows.shape[1], "euclidean")
    return [name.rstrip("."), _count(follow(watch, stream(rows, normal, flood, 0)).records)]


def _count(records: float) -> str:
    return "never" if records == np.inf else f"{records:g}"


def _sampling_share(dim: int) -> str:
    """What a worker spends on the sample of a full chunk, over what it spends on guided cells."""
    spec, params = Spec(Space(dim)), choose_params(100, dim)
    rows = mixture(params.chunk_size, dim, 100)
    chunk, rng = Points(rows, times_ms=np.zeros(len(rows), np.int64)), np.random.default_rng(0)

    centers = rows[:100].astype(np.float64)
    labels, squared = nearest(rows, centers)
    sizes = (np.bincount(labels, weights) for weights in (np.ones(len(rows)), squared))
    guides = {DEFAULT_MODEL: Guide.of(centers, *sizes, "euclidean")}

    def send(message: SummaryMessage) -> object:
        return encode_summary(message, spec, 10**6)

    cells_s, _ = timed(lambda: send(SummaryMessage(summarize(chunk, spec, params, rng, guides))))
    sample_s, _ = timed(lambda: send(SummaryMessage(samples=draw_samples(chunk, params, rng))))
    return f"{sample_s / cells_s:.1%}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="every branch, and 1,000 results")
    options = arguments.parse_args()
    limit_threads(1)
    costs = ([dim, _sampling_share(dim)] for dim in ([8] if options.quick else [8, 128, 1536]))
    print_table("The sample's cost to a worker", ["Dimensions", "Of the time to reduce"], costs)
    if not options.data:
        return

    texts, _ = Space(384, "cosine").admit(load(options.data, "wordnet"))
    labels, names = _labels(options.data, "wordnet")
    branches = np.arange(len(names))[:: 1 if options.full else 12 if options.quick else 2]
    contenders = [("ksharp", ksharp, branches), ("MiniBatchKMeans", mini_batch, branches)]
    if find_spec("river") and not options.quick:  # it is too slow for every branch
        contenders.append(("River's DBSTREAM", dbstream, branches[:: 3 if options.full else 6]))
    print_table(
        "A new topic: its records until it is found",
        ["Method", "Median records", "Within 60", "False alarms a run", "CPU seconds a run"],
        (_topic_row(name, start, texts, labels, some) for name, start, some in contenders),
    )

    kdd = load(options.data, "kddcup99_10pct")
    kinds, names = _labels(options.data, "kddcup99_10pct")
    normal, *floods = (np.flatnonzero(kinds == names.index(one)) for one in ("normal.", *FLOODS))
    found = (_flood_row(name, kdd, normal, one) for name, one in zip(FLOODS, floods, strict=True))
    print_table("A flood among KDD's normal traffic", ["Attack", "Its records until found"], found)

    results = 1000 if options.full else 10 if options.quick else 50
    steady: list[tuple[str, Floats, Metric]] = [("WordNet", texts[labels >= 0], "cosine")]
    steady += [("KDD, normal", kdd[normal], "euclidean"), ("KDD, all", kdd, "euclidean")]
    alarms = ([name, results, false_alarms(rows, metric, results)] for name, rows, metric in steady)
    print_table("Steady streams", ["Stream", "Results", "False alarms"], alarms)


if __name__ == "__main__":
    main()
