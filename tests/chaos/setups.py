"""The pipelines that chaos runs. No one can have every feature."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.model import ModelSettings
from tests.chaos.faults import SESSION_S, TRANSACTION_TIMEOUT_S
from tests.support.workload import MODELS

NAMES = ConnectionSettings(topic="vectors").names
DIM = 16
OUTLIER_PERCENTILE = 90
HEARTBEAT_MS = 300
HELD_CHUNK_SIZE = 60
_CELLS_PER_MODEL = 4000  # which leaves room for a sample large enough for percentiles
_HOUR_S = 3600


@dataclass(frozen=True)
class Setup:
    model: ModelSettings
    max_k: int | None = None  # for -k auto
    given_ids: tuple = ()  # of the centers for --init
    held: bool = False  # workers send several chunks as one summary
    next_half_life_s: int | None = None  # it is rolled out in mid-storm
    half_life_was_s: int | None = None
    tiers: int = 1
    group_protocol: str = "classic"

    @property
    def shifting(self):
        """Whether groups come and go. A baseline discounts such a change, so its sum is off."""
        return not self.model.baseline_by

    @property
    def given(self):
        return dict(zip(self.given_ids, np.eye(len(self.given_ids), DIM).tolist(), strict=True))

    @property
    def environment(self):
        folder = Path(__file__).with_name("small_chunks")
        small_chunks = {"PYTHONPATH": str(folder), "CHAOS_CHUNK_SIZE": str(HELD_CHUNK_SIZE)}
        return small_chunks if self.held else {}

    def with_next_half_life(self):
        model = replace(self.model, half_life_s=self.next_half_life_s)
        was_s = self.model.half_life_s
        return replace(self, model=model, next_half_life_s=None, half_life_was_s=was_s)

    def arguments(self, bootstrap, folder):
        """Short intervals and timeouts, so that many faults fall inside a commit or a take-over."""
        model = self.model
        flags = {
            "--bootstrap-servers": bootstrap,
            "--topic": NAMES.vectors,
            "-k": "auto" if self.max_k else 3,
            "--max-k": self.max_k,
            "--init": self.given_ids and self._save_centers(folder / "given.npz"),
            "--dim": model.dim,
            "--metric": model.metric,
            "--half-life": model.half_life_s and f"{model.half_life_s}s",
            "--half-life-was": self.half_life_was_s and f"{self.half_life_was_s}s",
            "--model-by": model.model_by,
            "--baseline-by": model.baseline_by,
            "--model-wait": "1h",  # The checker expects a cluster in each label.
            "--cell-budget": _CELLS_PER_MODEL * (len(MODELS) if model.model_by else 1),
            "--outliers": OUTLIER_PERCENTILE,
            "--emit-interval": "300ms",
            "--connect-timeout": "60s",
            "--tiers": self.tiers,
            "--group-protocol": self.group_protocol,
        }
        if self.held:  # Chunks are held for half the interval, which is most of a worker's time.
            flags |= {"--cells": HELD_CHUNK_SIZE // 2, "--flush-interval": "800ms"}
        else:
            flags |= {"--chunk-size": 200, "--cells": 100, "--flush-interval": "200ms"}
        options = [f"transaction.timeout.ms={1000 * TRANSACTION_TIMEOUT_S}"]
        if self.group_protocol == "classic":
            options += [f"session.timeout.ms={1000 * SESSION_S}"]
            options += [f"heartbeat.interval.ms={HEARTBEAT_MS}"]
        pairs = [*flags.items(), *(("-X", option) for option in options)]
        return [word for pair in pairs if pair[1] for word in pair]

    def _save_centers(self, path):
        np.savez(path, centers=[*self.given.values()], ids=self.given_ids)
        return path


# Half-lives are in event time, of which an hour passes in about 40 seconds.
SETUPS = {
    "init": Setup(ModelSettings(dim=DIM, half_life_s=48 * _HOUR_S), given_ids=(7, 8, 9), held=True),
    "keys": Setup(
        ModelSettings(dim=DIM, metric="cosine", half_life_s=_HOUR_S // 2, model_by="key"),
        max_k=6,
        held=True,
        next_half_life_s=_HOUR_S,
    ),
    "baselines": Setup(ModelSettings(dim=DIM, baseline_by="key"), max_k=6),
}
