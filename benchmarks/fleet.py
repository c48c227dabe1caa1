"""Incidents on real servers, against a z-score and an Isolation Forest for each server."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

from benchmarks.measure import parser, print_table
from benchmarks.streams import broker
from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.model.incidents import GAP_MS
from tests.support.pipeline import own_pipeline
from tests.support.processes import run_ksharp

K = 30
PERCENTILE = 99.9
_FALSE_ALARMS = 0.2  # a server a day
_DAY_MINUTES = 1440
_START_MS = 19_700 * 86_400_000
_STEP_MINUTES = 720  # through Kafka, each step is learned before the next is sent

# For the minutes from 0 on: scores, and which pass the 99.9th percentile of the learned minutes.
Verdicts = tuple[Float64s, Mask]


@dataclass(frozen=True)
class Servers:
    values: Float64s
    hosts: Ints
    minutes: Ints
    incident: Mask

    @property
    def learned(self) -> Mask:
        return self.minutes < 0

    def columns(self, rows: Mask) -> dict[str, list[object]]:
        fields = {f"m{at}": column.tolist() for at, column in enumerate(self.values[rows].T)}
        times_ms = _START_MS + 60_000 * self.minutes[rows]
        return {"host": self.hosts[rows].tolist(), "time": times_ms.tolist(), **fields}

    def alarms(self, flagged: Mask) -> tuple[int, float]:
        """The incidents that are caught, and the false alarms a server a day."""
        scored, caught, false = ~self.learned, 0, 0
        for host in np.unique(self.hosts):
            own = self.hosts[scored] == host
            incident, rows = self.incident[scored][own], np.flatnonzero(flagged[own])
            numbers = incident * np.cumsum(np.diff(incident.astype(int), prepend=0) == 1)
            caught += np.count_nonzero(np.unique(numbers[rows]))
            apart = np.diff(self.minutes[scored][own][rows]) * 60_000 > GAP_MS
            alarms = np.split(rows, np.flatnonzero(apart) + 1) if len(rows) else []
            false += sum(not incident[alarm[0] : alarm[-1] + 1].any() for alarm in alarms)
        return caught, false / len(np.unique(self.hosts)) / (self.minutes.max() / _DAY_MINUTES)

    def row(self, name: str, scores: Float64s, flagged: Mask) -> list[object]:
        precision = average_precision_score(self.incident[~self.learned], scores)
        caught, false = self.alarms(flagged)
        thresholds = np.quantile(scores, 1 - np.geomspace(1e-4, 0.05, 120))
        trials = (self.alarms(scores > threshold) for threshold in thresholds)
        best = max((found for found, alarms in trials if alarms <= _FALSE_ALARMS), default=0)
        return [name, f"{precision:.3f}", caught, f"{false:.2f}", best]


def by_each_server(servers: Servers, score: Callable[[Float64s, Float64s], Float64s]) -> Verdicts:
    scores = np.empty(len(servers.values))
    for host in np.unique(servers.hosts):
        own = servers.hosts == host
        scores[own] = score(servers.values[own & servers.learned], servers.values[own])
    threshold = np.percentile(scores[servers.learned], PERCENTILE)
    return scores[~servers.learned], scores[~servers.learned] > threshold


def greatest_z(learned: Float64s, rows: Float64s) -> Float64s:
    return np.abs((rows - learned.mean(axis=0)) / learned.std(axis=0).clip(min=1e-3)).max(axis=1)


def isolation_forest(learned: Float64s, rows: Float64s) -> Float64s:
    return -IsolationForest(random_state=0).fit(learned).score_samples(rows)


def by_files(servers: Servers, *flags: str) -> Verdicts:
    with TemporaryDirectory() as folder:
        past, later, model, out = (
            Path(folder, name) for name in ("past.parquet", "later.parquet", "m.json", "l.parquet")
        )
        pq.write_table(pa.table(servers.columns(servers.learned)), past)
        pq.write_table(pa.table(servers.columns(~servers.learned)), later)
        reading = "--time-column=time", "--time-column-unit=ms", *flags
        for command in (
            ("fit", past, "-k", K, "--scales=auto", "-o", model),
            ("label", later, "--centers", model, "-o", out),
        ):
            run_ksharp(*command, *reading).check_returncode()
        labels = pq.read_table(out)
    return labels["outlier_score"].to_numpy(), labels["outlier_percentile"].to_numpy() >= PERCENTILE


def through_kafka(servers: Servers, *flags: str) -> Verdicts:
    """In time order. The pipeline goes on learning, incidents and all, while it labels."""
    dim = servers.values.shape[1]
    fields = ",".join(f"m{at}" for at in range(dim))
    reading = "--format=json", f"--fields={fields}", "--time-field=time", "--time-unit=ms"
    flags = *reading, "--scales=auto", "--baseline-by=field:host", *flags
    steps = np.maximum(servers.minutes // _STEP_MINUTES, -1)
    with broker() as kafka, own_pipeline(kafka, *flags, partitions=1, k=K, dim=dim) as pipeline:
        for step in np.unique(steps):
            columns = servers.columns(steps == step)
            rows = (
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            )
            kafka.produce(pipeline.topic, [json.dumps(row).encode() for row in rows])
            if step < 0:
                pipeline.start("run")
            pipeline.await_no_lag()
            pipeline.await_no_lag(pipeline.names.merger_group, pipeline.names.summaries)
            if step < 0:
                pipeline.start("label")
            pipeline.await_no_lag(pipeline.names.labeller_group)
        labels = pipeline.labels()[servers.learned.sum() :]
    scores, percentiles = np.array(
        [(x["outlier_score"], x["outlier_percentile"]) for x in labels]
    ).T
    return scores, percentiles >= PERCENTILE


def rows(servers: Servers, *, quick: bool) -> Iterator[list[object]]:
    methods: dict[str, Callable[[Servers], Verdicts]] = {
        "Greatest z-score, by server": partial(by_each_server, score=greatest_z),
        "Isolation Forest, by server": partial(by_each_server, score=isolation_forest),
        "ksharp": lambda _: by_files(servers, "--exclude=host"),
        "ksharp `--baseline-by`": lambda _: by_files(servers, "--baseline-by=field:host"),
    }
    if not quick:
        methods["The same, through Kafka"] = through_kafka
        methods["The same, with `--half-life 7d`"] = lambda _: through_kafka(
            servers, "--half-life=7d"
        )
    for name, method in methods.items():
        yield servers.row(name, *method(servers))


def main() -> None:
    arguments = parser(__doc__).parse_args()
    if arguments.data is None:
        print("\nSkipped the servers, which need --data.")
        return
    with np.load(arguments.data / "servers.npz") as archive:
        hosts, minutes = (archive[name].astype(np.int64) for name in ("host", "minute"))
        servers = Servers(archive["X"].astype(np.float64), hosts, minutes, archive["labels"] == 1)
    header = ["Method", "Average precision", "Caught at 99.9", "False alarms a server a day"]
    header.append(f"Caught at {_FALSE_ALARMS} false alarms")
    print_table("76 incidents on 12 servers", header, rows(servers, quick=arguments.quick))


if __name__ == "__main__":
    main()
