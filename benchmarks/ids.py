"""How often a live model replaces ids, what keeping them costs, and whether a new topic gets one.

The stream is that of `benchmarks.emerging`: a topic with 2% of the traffic joins half way.
"""

import statistics
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import load
from benchmarks.emerging import HALF_LIFE, SLICE_MS, SLICES, START_MS, K, Slice, stream
from benchmarks.measure import parser, print_table
from ksharp.core.clusterer import Clusterer
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.model import Finish
from ksharp.core.params import choose_params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.threads import limit_threads

SETTLING_SLICES = 12  # two half-lives, while the model's weight still grows


class Outcome(NamedTuple):
    births: float  # a result, once settled
    cost_ratio: float  # of the last result, over a fresh fit's
    records: float  # of the new topic, when they were most of some cluster's weight
    taken_over: int  # the results in which such a cluster had an id from before the topic came


def follow(slices: list[Slice]) -> Outcome:
    dim = slices[0].vectors.shape[1]
    spec, params = Spec(Space(dim, "cosine"), HALF_LIFE), choose_params(K, dim, metric="cosine")
    live, fresh = Clusterer(spec, params, seed=0), Clusterer(spec, params, seed=0)
    vectors, new = map(np.concatenate, zip(*slices, strict=True))
    times_ms = START_MS + SLICE_MS * np.repeat(range(SLICES), [len(one.new) for one in slices])
    weights = 2 ** ((times_ms - times_ms[-1]) / HALF_LIFE.half_life_ms)
    births, records, taken_over, first_new_id, end = [], np.inf, 0, 0, 0
    for one in slices:
        start, end = end, end + len(one.new)
        live.add(Points(one.vectors, times_ms=times_ms[start:end]))
        result = live.results(Finish(sampled=False))[DEFAULT_MODEL]
        births.append(len(result.born))
        if not new[:end].any():
            first_new_id = result.next_id
            continue
        labels = nearest(vectors[:end], result.centers)[0]
        theirs = np.bincount(labels, np.where(new, weights, -weights)[:end], K) > 0
        if theirs.any():
            records = min(records, new[:end].sum())
            taken_over += bool((result.ids[theirs] < first_new_id).any())
    fresh.add(Points(vectors, times_ms=times_ms))
    kept, refitted = (
        weights @ nearest(vectors, answer.centers)[1]
        for answer in (result, fresh.results(Finish(sampled=False))[DEFAULT_MODEL])
    )
    return Outcome(statistics.mean(births[SETTLING_SLICES:]), kept / refitted, records, taken_over)


def main() -> None:
    options = parser(__doc__).parse_args()
    if not options.data:
        print("Skipped the ids of a topic stream, which needs --data.")
        return
    limit_threads(1)
    rows, _ = Space(384, "cosine").admit(load(options.data, "wordnet"))
    with np.load(options.data / "wordnet.npz") as archive:
        labels, names = archive["labels"], archive["label_names"].tolist()

    def row(branch: int) -> list[object]:
        old = np.flatnonzero((labels >= 0) & (labels != branch))
        found = follow([*stream(rows, old, np.flatnonzero(labels == branch), seed=branch)])
        own_id = "never" if found.records == np.inf else f"{found.records} records"
        taken = f"{found.taken_over} results"
        return [names[branch], f"{found.births:.2f}", f"{found.cost_ratio:.4f}", own_id, taken]

    print_table(
        f"Ids on a topic stream at k={K}",
        ["New topic", "Births a result", "Cost ÷ fresh fit", "Own cluster after", "Old id for"],
        map(row, range(0, len(names), len(names) if options.quick else 4)),
    )


if __name__ == "__main__":
    main()
