"""The pipeline that a seed runs."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import PipelineSettings
from ksharp.settings.service import ServiceSettings

CONNECTION = ConnectionSettings(topic="vectors")
DIM = 8
_SMALL_BYTES = 1000


@dataclass(frozen=True)
class Scenario:
    model: ModelSettings
    partitions: int
    tiers: int
    chunk_size: int
    limit_bytes: int  # a small one splits summaries, state and centers into parts
    ks: tuple = (3,)  # each service picks one as it starts, as in a rolling change
    loses: str | None = None  # a topic that is now and then deleted and made again
    outliers: float | None = None
    operated: bool = False  # models are pinned, unpinned and dropped
    init: Path | None = None
    next_half_life_s: float | None = None  # it is rolled out in mid-storm
    half_life_was_s: float | None = None

    @staticmethod
    def draw(rng):
        forgetting = rng.choice([{}, {}, {"half_life_s": 5.0}, {"window_s": 6.0, "pane_s": 2.0}])
        models = rng.choice([{}, {}, {}, {"model_by": "key"}, {"model_by": "key", "max_models": 2}])
        metric = rng.choice(["euclidean", "euclidean", "cosine"])
        limit_bytes = rng.choice([_SMALL_BYTES, 1_000_000])
        return Scenario(
            ModelSettings(dim=DIM, metric=metric, **forgetting, **models),
            partitions=rng.randint(1, 4),
            tiers=rng.randint(1, 2),
            chunk_size=rng.choice([4, 16]),
            limit_bytes=limit_bytes,
            ks=rng.choice([(3,), (3,), (1, 2, 4)]),
            loses=rng.choice([None, None, None, "centers", "progress"]),
            # A small record has no room for a document's percentiles.
            outliers=None if limit_bytes == _SMALL_BYTES else 60,
            operated=rng.random() < 0.4,
        )

    @property
    def roles(self):
        """Two of each, so that there is always one to take over."""
        return 2 * ["worker", "merger", "labeller", *["tier"] * (self.tiers - 1)]

    def with_next_half_life(self):
        model = replace(self.model, half_life_s=self.next_half_life_s)
        was_s = self.model.half_life_s
        return replace(self, model=model, next_half_life_s=None, half_life_was_s=was_s)

    def settings(self, role, rng):
        return PipelineSettings(
            CONNECTION,
            AlgorithmSettings(
                k=rng.choice(self.ks),
                chunk_size=self.chunk_size,
                cells=6,
                cell_budget=24,
                init=self.init,
            ),
            self.model,
            InputSettings(),
            ServiceSettings(
                flush_interval_s=0.7,
                emit_interval_s=1.5,
                model_wait_s=math.inf,  # so that the checker can expect a cluster in each label
                outliers=self.outliers,
                half_life_was_s=self.half_life_was_s,
                tiers=self.tiers,
                tier=2 if role == "tier" else 1,
            ),
        )
