"""How a long-running service behaves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import click

from ksharp.errors import KsharpError
from ksharp.limits import DEFAULT_HISTORY_MIB, MAX_TIERS
from ksharp.settings.define import Duration, FloatRange, Moment, file_setting, setting

_TIER = click.IntRange(1, MAX_TIERS)


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    flush_interval_s: float = setting(
        "Longest that a worker holds a record before it sends a summary.", Duration(), 5.0
    )
    emit_interval_s: float = setting("How often the merger publishes centers.", Duration(), 10.0)
    start: Literal["earliest", "latest"] | int = setting(
        "Where a first run begins: earliest, latest, an age such as 2h, or a date and time.",
        Moment("earliest", "latest"),
        "earliest",
    )
    half_life_was_s: float | None = setting(
        "Change the pipeline's half-life from this to --half-life.", Duration(), None
    )
    history_mib: int = setting(
        "Most MiB of past results to keep.", click.IntRange(1, 4096), DEFAULT_HISTORY_MIB
    )
    centers: Path | None = file_setting(
        "Label by these centers, not the pipeline's: .json, .npz, .csv or .npy."
    )
    outliers: float | None = setting(
        "The labeller also writes labels from this outlier percentile up to NAME.outliers.",
        FloatRange(50, 100),
        None,
    )
    model_wait_s: float | None = setting(
        "Longest that a new model's record holds back the labels of known models.",
        Duration(),
        None,
        default_text="4 flush and emit intervals, at least 1m",
    )
    listen: str = setting(
        "HOST:PORT for /metrics, /healthz and /readyz. Port 0 picks one.",
        str,
        "127.0.0.1:0",
    )
    tiers: int = setting("Tiers of workers between the vectors and the merger.", _TIER, 1)
    tier: int = setting("This worker's tier. Tier 1 reads vectors, the rest summaries.", _TIER, 1)
    group_protocol: Literal["classic", "consumer"] = setting(
        "Kafka's group protocol.", click.Choice(["classic", "consumer"]), "classic"
    )
    replication_factor: int | None = setting(
        "Replicas of the topics that ksharp creates.",
        click.IntRange(1, 2**15 - 1),
        None,
        default_text="3, or all brokers if fewer",
    )
    threads: int | None = setting(
        "Most CPU cores to compute on.", click.IntRange(1, 1024), None, default_text="the CPU quota"
    )
    log_level: str = setting(
        "Lowest level of message to log.",
        click.Choice(["debug", "info", "warning", "error"]),
        "info",
    )

    @property
    def longest_model_wait_s(self) -> float:
        return self.model_wait_s or max(60.0, 4 * (self.flush_interval_s + self.emit_interval_s))

    def __post_init__(self) -> None:
        if self.tier > self.tiers:
            raise KsharpError(f"--tier is {self.tier}, but --tiers is {self.tiers}. Raise --tiers.")
