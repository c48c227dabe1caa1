"""A model's specification: its space, forgetting and key. Summaries merge only if these agree."""

from dataclasses import dataclass, field

from ksharp.core.forgetting import Forgetting
from ksharp.core.space import Space


@dataclass(frozen=True)
class Spec:
    space: Space
    forgetting: Forgetting = field(default_factory=Forgetting)
    model_by: str | None = None  # "key", "header:NAME" or "field:PATH"
    # Likewise. It changes no cluster, so a pipeline may take it up or leave it at any time.
    baseline_by: str | None = field(default=None, compare=False)

    def by_setting(self) -> dict[str, object]:
        """Plain values under their flags' names, to store and to compare."""
        scales, embedding = self.space.scales, self.space.embedding
        return {
            "dim": self.space.dim,
            "metric": self.space.metric,
            "scales": None if scales is None else list(scales),
            "half-life": _duration(self.forgetting.half_life_ms),
            "window": _duration(self.forgetting.window_ms),
            "pane": _duration(self.forgetting.pane_ms),
            "model-by": self.model_by,
            # Left out if there is none, so that services of earlier releases read what they know.
            **({"embed": str(embedding)} if embedding else {}),
        }


def _duration(milliseconds: int | None) -> str | None:
    return None if milliseconds is None else f"{milliseconds}ms"
