"""`-k auto` against tools that also find the number of clusters, on data with known classes."""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.measure import parser, print_table, timed
from benchmarks.pipeline import send, start_services
from benchmarks.streams import broker
from ksharp.core.arrays import Floats, Ints
from ksharp.core.kernels.loops import join_points
from ksharp.core.kernels.nearest import nearest
from ksharp.core.space import Metric
from ksharp.estimator import StreamingKMeans
from tests.support.clients import Kafka
from tests.support.pipeline import DEFAULT_INTERVALS, own_pipeline

TEXTS = ("wordnet", "banking77", "clinc150")
QUICK_ROWS = 2000
PASSES = 18  # of CLINC150, which makes a hundred times the model's sample


class Labelled(NamedTuple):
    name: str
    rows: Floats
    classes: Ints
    metric: Metric = "cosine"
    domains: Ints | None = None  # each row's, where classes come in groups

    def part(self, name: str, chosen: Ints) -> "Labelled":
        domains = None if self.domains is None else self.domains[chosen]
        return Labelled(name, self.rows[chosen], self.classes[chosen], self.metric, domains)

    def agreement(self, labels: Ints) -> float:
        return float(adjusted_mutual_info_score(self.classes, labels))


def texts(folder: Path, name: str) -> Labelled:
    """The labelled rows, shuffled, as unit vectors."""
    with np.load(folder / f"{name}.npz") as archive:
        rows, classes = archive["X"].astype(np.float32), archive["labels"]
        domains = archive.get("domains")
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(classes >= 0))
    return Labelled(name, rows, classes, "cosine", domains).part(name, chosen)


def other_sets(whole: list[Labelled]) -> Iterator[Labelled]:
    for one, count in zip(whole, (8, 20, 40), strict=False):
        kept = np.random.default_rng(1).choice(np.unique(one.classes), count, replace=False)
        yield one.part(f"{one.name}, some classes", np.flatnonzero(np.isin(one.classes, kept)))
    yield Labelled("digits", *load_digits(return_X_y=True), "euclidean")
    yield Labelled("blobs", *make_blobs(2000, 16, centers=37, random_state=0), "euclidean")


def ksharp(data: Labelled) -> Ints:
    return StreamingKMeans("auto", metric=data.metric, random_state=0).fit(data.rows).labels_


def evoc(data: Labelled) -> Ints:
    from evoc import EVoC

    return _without_noise(data, EVoC(random_state=0).fit_predict(data.rows.astype(np.float32)))


def bertopic(data: Labelled) -> Ints:
    """UMAP and HDBSCAN, with BERTopic's default settings."""
    from hdbscan import HDBSCAN
    from umap import UMAP

    reducer = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
    reduced = reducer.fit_transform(data.rows.astype(np.float32))
    return _without_noise(data, HDBSCAN(min_cluster_size=10).fit_predict(reduced))


def _without_noise(data: Labelled, labels: Ints) -> Ints:
    """A row that a peer calls noise goes to the nearest cluster's mean, which helps the peer."""
    noise, labels = labels < 0, labels.astype(np.int64)
    if noise.any() and not noise.all():
        means = join_points(data.rows[~noise], np.ones((~noise).sum()), labels[~noise]).means
        labels[noise] = nearest(data.rows[noise], means)[0]
    return labels


def comparison(sets: list[Labelled], methods: list[Callable[[Labelled], Ints]]) -> Iterator[list]:
    for method in methods:  # The peers compile on first use, which is left out of their time.
        method(sets[0].part("", np.arange(min(len(sets[0].rows), 4200))))
    scores = {}
    for data in sets:
        cells, scores[data.name] = [], []
        for method in methods:
            seconds, labels = timed(lambda: method(data), repeats=1)  # noqa: B023
            scores[data.name].append(score := data.agreement(labels))
            cells.append(f"{score:.3f} (k={len(np.unique(labels))}, {seconds:.1f} s)")
        yield [data.name, len(np.unique(data.classes)), *cells]
        if data.name == TEXTS[-1]:
            yield ["mean of these", "", *(f"{one:.3f}" for one in np.mean([*scores.values()], 0))]


def through_kafka(kafka: Kafka, data: Labelled, passes: int) -> list[object]:
    """The first pass comes in parts, so that k must grow with the data."""
    shape = {"partitions": 4, "k": "auto", "dim": data.rows.shape[1]}
    with own_pipeline(kafka, *DEFAULT_INTERVALS, "--metric", data.metric, **shape) as pipeline:
        start_services(pipeline)
        for part in [*np.array_split(data.rows, 10), *[data.rows] * (passes - 1)]:
            send(pipeline, part)
            time.sleep(1)
        pipeline.await_no_lag()
        pipeline.await_no_lag(pipeline.names.merger_group, pipeline.names.summaries)
        last = pipeline.documents()[-1]
    labels = nearest(data.rows, np.array([one["center"] for one in last["clusters"]]))[0]
    of_themes = ""
    if data.domains is not None and last["themes"]:
        themes = np.array([one["theme"] for one in last["clusters"]])[labels]
        of_themes = f"{adjusted_mutual_info_score(data.domains, themes):.3f}"
    return [data.name, f"{last['count']:,}", last["k"], f"{data.agreement(labels):.3f}", of_themes]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--no-peers", action="store_true", help="they take most of the time")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", module="umap|hdbscan|evoc|sklearn")
    whole = [texts(options.data, name) for name in TEXTS] if options.data else []
    sets = [*whole, *other_sets(whole)]
    if options.quick:
        sets = [one.part(one.name, np.arange(len(one.rows))[:QUICK_ROWS]) for one in sets]
    methods = {"ksharp": ksharp} | (
        {} if options.no_peers else {"EVoC": evoc, "BERTopic": bertopic}
    )
    print_table(
        "Adjusted mutual information with the true classes (k found, CPU time)",
        ["Set", "Classes", *methods],
        comparison(sets, list(methods.values())),
    )
    runs = [(data, 1) for data in sets[: len(whole)] or sets[-1:]]
    runs = runs[-1:] if options.quick else runs + [(data, PASSES) for data in whole[-1:]]
    with broker() as kafka:
        print_table(
            "-k auto through Kafka, with two workers",
            ["Set", "Counted", "k", "AMI", "AMI of themes with domains"],
            (through_kafka(kafka, *run) for run in runs),
        )


if __name__ == "__main__":
    main()
