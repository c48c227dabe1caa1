"""Every metric that a service exports. The table in the docs is made from this."""

from dataclasses import dataclass
from typing import Literal

# Model names are users' text, and each one adds a series to every per-model metric.
MAX_MODEL_LABELS = 50
MAX_SOURCE_LABELS = 20  # likewise, for each metric that names a source

OUTCOMES = {
    "worker": ("accepted", "rejected", "skipped", "missed"),
    "merger": ("accepted", "rejected", "skipped", "missed"),
    "labeller": ("labelled", "unlabelled", "rejected", "skipped", "missed"),
}
STAGE_BUCKETS_S = (0.001, 0.01, 0.05, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0)


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()  # beside `pipeline` and `role`, which every series has


BUILD_INFO = Metric("ksharp_build_info", "gauge", "Always 1.", ("version",))
READY = Metric("ksharp_ready", "gauge", "1 while the role is ready, else 0.")
RECORDS = Metric("ksharp_records_total", "counter", "Input records, by outcome.", ("outcome",))
REJECTS = Metric("ksharp_rejects_total", "counter", "Rejects, by reason.", ("reason",))
VECTORS = Metric("ksharp_vectors_total", "counter", "Vectors summarized, merged or labelled.")
OUTLIERS = Metric(
    "ksharp_outliers_total", "counter", "Labels from the percentile of --outliers up, or from 99."
)
EXPECTED_OUTLIERS = Metric(
    "ksharp_expected_outliers_total", "counter", "How many of those a steady stream would have."
)
SOURCE_OUTLIERS = Metric(
    "ksharp_source_outliers",
    "gauge",
    f"Outliers so far of a source that has a run of them, for up to {MAX_SOURCE_LABELS} sources.",
    ("source", "field"),
)
SOURCES = Metric("ksharp_sources", "gauge", "Sources that --baseline-by follows.")
EXCESS_READINGS = Metric(
    "ksharp_excess_readings", "gauge", "Readings so far of sources past the limit on baselines."
)
SILENT_SOURCES = Metric("ksharp_silent_sources", "gauge", "Sources that have fallen silent.")
SOURCE_SILENCE = Metric(
    "ksharp_source_silent_seconds",
    "gauge",
    f"Event time since a silent source's last reading, for the latest {MAX_SOURCE_LABELS}.",
    ("source",),
)
LAST_VECTOR = Metric(
    "ksharp_last_vector_timestamp_seconds", "gauge", "When a commit last held any vectors."
)
LAG = Metric(
    "ksharp_lag_records", "gauge", "Offsets left in each assigned partition.", ("partition",)
)
WAIT = Metric(
    "ksharp_model_wait_seconds", "gauge", "Longest that a partition has now waited for a model."
)
PARTITIONS = Metric("ksharp_assigned_partitions", "gauge", "Input partitions that the role holds.")
STAGE_DURATION = Metric(
    "ksharp_stage_duration_seconds", "histogram", "Time in each stage of the loop.", ("stage",)
)
TRANSACTIONS = Metric(
    "ksharp_transactions_total", "counter", "Transactions, committed or aborted.", ("outcome",)
)
REBALANCES = Metric("ksharp_rebalances_total", "counter", "Changes of the role's assignment.")
RECOVERIES = Metric(
    "ksharp_recoveries_total", "counter", "Failures after which the role started over from Kafka."
)
MERGER_ACTIVE = Metric(
    "ksharp_merger_active", "gauge", "1 on the merger that holds the restored state, else 0."
)
EVENTS = Metric(
    "ksharp_events_total",
    "counter",
    "Clusters born, retired or spiked, and groups emerged.",
    ("event",),
)
NEWS = Metric(
    "ksharp_event_timestamp_seconds",
    "gauge",
    "When a group of this name emerged, or a cluster spiked. The newest 20 are kept.",
    ("model", "event", "name"),
)
LAST_RESULT = Metric(
    "ksharp_last_result_timestamp_seconds", "gauge", "When the newest result of any model was made."
)

# By the field of stats.MergerStats that each one shows.
STATE = {
    "state_bytes": Metric("ksharp_state_bytes", "gauge", "Size of the merger's stored state."),
    "state_cells": Metric("ksharp_state_cells", "gauge", "Cells in the merger's state."),
    "pinned_models": Metric("ksharp_pinned_models", "gauge", "Models that `ksharp pin` holds."),
    "history_bytes": Metric("ksharp_history_bytes", "gauge", "Size of the past results kept."),
    "models": Metric("ksharp_models", "gauge", "Models in the merger's state."),
    "waiting_models": Metric(
        "ksharp_waiting_models", "gauge", "Changed models that the last emit had no time to solve."
    ),
    "gap_offsets": Metric(
        "ksharp_gap_offsets", "gauge", "Input offsets that no merged summary accounts for."
    ),
    "overlap_offsets": Metric(
        "ksharp_overlap_offsets", "gauge", "Input offsets that more than one summary claims."
    ),
}


def _result(name: str, help: str) -> Metric:
    return Metric(f"ksharp_result_{name}", "gauge", help, ("model",))


RESULT_TIME = _result("timestamp_seconds", "When the model's result was made.")
# By the field of stats.ResultStats that each one shows.
RESULT = {
    "version": _result("version", "The result's version."),
    "count": _result("vectors", "Vectors that the model has counted."),
    "weight": _result("weight", "Their weight after forgetting."),
    "cost_bound": _result("cost_bound", "Upper bound on the result's k-means cost."),
    "clusters": _result("clusters", "Clusters in the result."),
    "center_shift": _result(
        "center_shift", "Root mean square move of the centers since the last result."
    ),
    "fit_ratio": _result(
        "fit_ratio", "How far the newest data lies from the model. Near 1 when steady."
    ),
    "change_point_s": _result(
        "change_point_timestamp_seconds", "When the fit ratio last rose suddenly, and stayed up."
    ),
    "staleness": _result(
        "staleness", "Cost under the pinned or --init centers, over the live cost."
    ),
    "imbalance": _result("imbalance", "How uneven those centers' clusters are. 1 is even."),
    "stale": _result("stale", "1 while those centers are stale."),
    "silhouette": _result("silhouette", "How well the clusters are separated, from -1 to 1."),
    "at_max_k": _result("at_max_k", "Under -k auto, 1 while the best k is --max-k."),
    "emerging": _result("emerging_groups", "Emerging groups in the result."),
}
# By the field of stats.ClusterStats that each one shows. Many scrapes add a label `cluster`.
CLUSTER = {
    field: Metric(f"ksharp_cluster_{field}", "gauge", help, ("model", "cluster_id"))
    for field, help in [
        ("share", "Share of the weight, for a model's ten heaviest clusters."),
        ("recent_share", "Their share of the recent records."),
    ]
}
# Apart from the shares, so that a new name does not break their series.
CLUSTER_INFO = Metric(
    "ksharp_cluster_info", "gauge", "Always 1. Their names.", ("model", "cluster_id", "name")
)

CATALOGUE = (
    *(BUILD_INFO, READY, RECORDS, REJECTS, VECTORS, LAST_VECTOR, LAG, WAIT, PARTITIONS),
    *(OUTLIERS, EXPECTED_OUTLIERS, SOURCE_OUTLIERS),
    *(SOURCES, EXCESS_READINGS, SILENT_SOURCES, SOURCE_SILENCE),
    *(STAGE_DURATION, TRANSACTIONS, REBALANCES, RECOVERIES, MERGER_ACTIVE),
    *STATE.values(),
    *(EVENTS, NEWS, LAST_RESULT, RESULT_TIME),
    *RESULT.values(),
    *CLUSTER.values(),
    CLUSTER_INFO,
)
