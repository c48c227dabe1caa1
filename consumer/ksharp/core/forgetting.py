"""How a model forgets, in event time."""

from dataclasses import dataclass

from ksharp.core.summary import Summary
from ksharp.limits import MIN_WEIGHT

# Beside the lightest vector that is accepted, a weight below this is lost in float64.
NEGLIGIBLE_WEIGHT = MIN_WEIGHT * 2.0**-53

# Stored weights are relative to a landmark in time, so decay rewrites no cell until it moves.
_HALF_LIVES_PER_LANDMARK = 16

# By then a model has a thousandth of its weight. Fewer would free places sooner.
_HALF_LIVES_TO_OUTLIVE = 10

_LEAST_SKEW_MS = 5_000
_MOST_SKEW_MS = 300_000


@dataclass(frozen=True)
class Forgetting:
    """A half-life, or a sliding window in panes, or neither."""

    half_life_ms: int | None = None
    window_ms: int | None = None
    pane_ms: int | None = None

    def __bool__(self) -> bool:
        return self.half_life_ms is not None or self.window_ms is not None

    @property
    def panes(self) -> int:
        """The most panes that a model holds. Without a window it holds one."""
        return self.window_ms // self.pane_ms if self.window_ms and self.pane_ms else 1

    @property
    def clock_skew_ms(self) -> int:
        """How far ahead of the clock a stamp may be. Such a stamp ages all else by that much."""
        if not (memory_ms := self.half_life_ms or self.window_ms):
            return _MOST_SKEW_MS
        return min(max(memory_ms // 10, _LEAST_SKEW_MS), _MOST_SKEW_MS)

    @property
    def faded_share(self) -> float:
        """A vector with less than this left of its weight is no longer worth a center."""
        return 2.0**-_HALF_LIVES_TO_OUTLIVE if self.half_life_ms else 0.0

    def pane_start_ms(self, time_ms: int) -> int:
        return time_ms - time_ms % self.pane_ms if self.pane_ms else 0

    def window_at(self, now_ms: int) -> tuple[int, int] | None:
        """The window's start and exclusive end. Its last pane is the one that holds `now_ms`."""
        if not (self.window_ms and self.pane_ms):
            return None
        end_ms = self.pane_start_ms(now_ms) + self.pane_ms
        return end_ms - self.window_ms, end_ms

    def expired(self, time_ms: int, now_ms: int) -> bool:
        window = self.window_at(now_ms)
        return window is not None and time_ms < window[0]

    def outlived(self, time_ms: int, now_ms: int) -> bool:
        """Whether a model with no data since `time_ms` would have nothing worth keeping now."""
        if self.half_life_ms:
            return now_ms - time_ms >= _HALF_LIVES_TO_OUTLIVE * self.half_life_ms
        return self.expired(time_ms, now_ms)

    def horizon_ms(self, now_ms: int) -> int:
        """Sampled records from before this are erased. It moves a pane or a half-life at a time."""
        if self.half_life_ms:
            return (now_ms // self.half_life_ms + 1 - _HALF_LIVES_TO_OUTLIVE) * self.half_life_ms
        window = self.window_at(now_ms)
        return window[0] if window else 0

    def landmark_ms(self, now_ms: int) -> int:
        """The time as of which a model's weights are stored."""
        if not self.half_life_ms:
            return 0
        return now_ms - now_ms % (_HALF_LIVES_PER_LANDMARK * self.half_life_ms)

    def decay(self, from_ms: int, to_ms: int) -> float:
        """The factor that takes a weight as of one time to another. It may underflow to zero."""
        return 2.0 ** ((from_ms - to_ms) / self.half_life_ms) if self.half_life_ms else 1.0


def faded(summary: Summary, factor: float) -> Summary:
    """The summary after decay. A cell that no longer weighs anything stays, for its counts."""
    return summary if factor == 1 else summary.scaled(factor, NEGLIGIBLE_WEIGHT)
