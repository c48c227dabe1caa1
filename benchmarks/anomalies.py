"""Outlier scores against Isolation Forest and Half-Space Trees, and on a SYN flood."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from river.anomaly import HalfSpaceTrees
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks.measure import parser, print_table
from ksharp.core.arrays import Float64s, Mask
from ksharp.core.scales import learn_scales
from ksharp.estimator import StreamingKMeans
from ksharp.stored.vectors import pack_vectors
from tests.support.clients import Kafka
from tests.support.documents import load_centers
from tests.support.kafka import start_kafka
from tests.support.live_models import MergerRig, points, setup
from tests.support.pipeline import own_pipeline

K = 30
KS = (10, K, 100)
_FOREST_SEEDS = 3
_PIPELINES = 5  # at once: each spends most of its time waiting for the broker
_RARE_SHARE = 0.05
_BATCH_ROWS = 2000
_STEADY_BATCHES, _FLOOD_BATCHES = 30, 8


class Task(NamedTuple):
    """The first half is learned, anomalies and all, and the second is scored."""

    name: str
    rows: Float64s
    anomalous: Mask

    @property
    def halves(self) -> tuple[Float64s, Float64s]:
        return self.rows[: len(self.rows) // 2], self.rows[len(self.rows) // 2 :]

    def auc(self, scores: Iterable[float]) -> float:
        return float(roc_auc_score(self.anomalous[len(self.rows) // 2 :], list(scores)))


def public_tasks(folder: Path) -> Iterator[Task]:
    for path in sorted((folder / "anomalies").glob("*.npz")):
        with np.load(path) as archive:
            yield Task(path.stem, archive["X"].astype(np.float64), archive["labels"] == 1)


def bundled_tasks() -> Iterator[Task]:
    """One class of a set that comes with scikit-learn is made rare, or anomalies are generated."""
    rng = np.random.default_rng(0)

    def mixed(name: str, usual: Float64s, odd: Float64s) -> Task:
        rows = np.vstack([usual, rng.permutation(odd)[: round(_RARE_SHARE * len(usual))]])
        order = rng.permutation(len(rows))
        return Task(name, rows[order], order >= len(usual))

    rows, classes = datasets.load_breast_cancer(return_X_y=True)
    yield mixed("breast cancer", rows[classes == 1], rows[classes == 0])
    rows, classes = datasets.load_digits(return_X_y=True)
    for digit in range(10):
        yield mixed("digits, each rare in turn", rows[classes != digit], rows[classes == digit])
    usual, wide = (
        datasets.make_blobs(6000, 10, centers=8, cluster_std=spread, random_state=0)[0]
        for spread in (np.linspace(0.5, 2, 8), 3)
    )
    yield mixed("blobs and their fringes", usual, wide)
    tails = np.exp(rng.normal(size=(2, 6000, 12)) * np.linspace(0.2, 2, 12))
    yield mixed("heavy tails", tails[0], tails[1] * np.tile([8, 1, 1, 1], 3))


def by_ksharp(task: Task, k: int) -> float:
    learned, scored = task.halves
    model = StreamingKMeans(k, scales="auto", random_state=0).fit(learned)
    return task.auc(-model.score_samples(scored))


def by_isolation_forest(task: Task) -> float:
    learned, scored = task.halves
    forests = (IsolationForest(random_state=seed).fit(learned) for seed in range(_FOREST_SEEDS))
    return float(np.mean([task.auc(-forest.score_samples(scored)) for forest in forests]))


def by_half_space_trees(task: Task) -> float:
    learned, scored = task.halves
    low, span = learned.min(axis=0), np.ptp(learned, axis=0)
    learned, scored = ((half - low) / np.where(span > 0, span, 1) for half in task.halves)
    trees = HalfSpaceTrees(window_size=min(250, len(learned)), seed=0)
    # They remember only their last whole window.
    for row in learned[-trees.window_size :].tolist():
        trees.learn_one(dict(enumerate(row)))
    return task.auc(trees.score_one(dict(enumerate(row))) for row in scored.tolist())


def through_kafka(task: Task, kafka: Kafka) -> float:
    """The labeller is far behind: every record has been learned before it is labelled."""
    shape = {"partitions": 1, "k": K, "dim": task.rows.shape[1]}
    with own_pipeline(kafka, "--scales", "auto", **shape) as pipeline:
        kafka.produce(pipeline.topic, pack_vectors(task.rows))
        pipeline.start("run")
        pipeline.await_document(count=len(task.rows))
        pipeline.start("label")
        pipeline.await_no_lag(pipeline.names.labeller_group)
        labels = pipeline.labels()
    return task.auc(label["outlier_score"] for label in labels[len(labels) // 2 :])


def all_through_kafka(tasks: Sequence[Task], kafka: Kafka) -> dict[str, float]:
    with ThreadPoolExecutor(_PIPELINES) as pool:
        aucs = pool.map(partial(through_kafka, kafka=kafka), tasks)
        return {task.name: auc for task, auc in zip(tasks, aucs, strict=True)}


def compare(title: str, tasks: Iterable[Task], kafka: dict[str, float] | None = None) -> None:
    """Tasks of one name share a row."""

    def aucs(task: Task) -> list[float]:
        ours = [by_ksharp(task, k) for k in KS] + ([kafka[task.name]] if kafka else [])
        return [*ours, by_isolation_forest(task), by_half_space_trees(task)]

    def rows() -> Iterator[list[str]]:
        table = []
        for name, group in groupby(tasks, lambda task: task.name):
            table.append(np.mean([aucs(task) for task in group], axis=0))
            yield [name, *(f"{auc:.3f}" for auc in table[-1])]
        yield ["mean", *(f"{auc:.3f}" for auc in np.mean(table, axis=0))]

    ours = [*(f"k={k}" for k in KS), *([f"Kafka, k={K}"] if kafka else [])]
    print_table(title, ["Set", *ours, "Isolation Forest", "HalfSpaceTrees"], rows())


def flood(folder: Path) -> Iterator[list[str]]:
    """A merger learns normal connections, and then a stream that is three parts SYN flood."""
    with np.load(folder / "kddcup99_10pct.npz") as archive:
        rows, kinds = archive["X"], archive["label_names"][archive["labels"]]
    rng = np.random.default_rng(0)
    normal, neptune = (rng.permutation(rows[kinds == kind]) for kind in ("normal.", "neptune."))
    rig = MergerRig(*setup(K, rows.shape[1], scales=learn_scales(normal[:10_000])))
    normal, neptune = (rig.spec.space.admit(kind)[0] for kind in (normal, neptune))
    steady, mixed, unseen = np.split(normal, [_STEADY_BATCHES * _BATCH_ROWS, 64_000])
    flooded = np.vstack([mixed, neptune[: _FLOOD_BATCHES * _BATCH_ROWS - len(mixed)]])
    for name, stream in ("normal", steady), ("flood", rng.permutation(flooded)):
        batches = np.split(stream, len(stream) // _BATCH_ROWS)
        documents = [rig.merge(points(batch)) for batch in batches]
        ratios = [ratio for one in documents if (ratio := one["drift"]["fit_ratio"])]
        centers = load_centers(documents[-1])
        assert centers.calibration
        usual, attack = (
            centers.calibration.rank(centers.assign(kind)[2])
            for kind in (unseen, neptune[-20_000:])
        )
        shares = np.mean(usual >= 99), np.mean(usual >= 99.9), np.mean(attack >= 99)
        yield [name, f"{min(ratios):.2f}-{max(ratios):.2f}", *(f"{one:.2%}" for one in shares)]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    compare("Anomalies in bundled and generated sets: ROC AUC", bundled_tasks())
    if arguments.data is None or arguments.quick:
        print("\nSkipped ADBench and the flood, which need --data and no --quick.")
        return
    tasks = list(public_tasks(arguments.data))
    with start_kafka() as kafka:
        live = all_through_kafka(tasks, kafka)
    compare("Anomalies in ADBench: ROC AUC", tasks, live)
    header = ["After", "`fit_ratio`", "Normal ≥ 99", "Normal ≥ 99.9", "Flood ≥ 99"]
    print_table("A SYN flood in KDD Cup 1999", header, flood(arguments.data))


if __name__ == "__main__":
    main()
