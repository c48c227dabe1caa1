"""Tells of the models that have found no place, in the log and in the rejects topic."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ksharp.core.reduce.pieces import Piece
from ksharp.core.rejects import Reject
from ksharp.roles.output import OutputTopic
from ksharp.runtime.records import Now, Output, Record
from ksharp.stored.codec import to_json
from ksharp.stored.rejects import reject_output

log = logging.getLogger(__name__)

# A reject's headers outweigh a small vector many times, so only a few models get one each.
_OWN_REJECTS = 10
_MODELS_PER_REJECT = 200
_MOST_MODELS = 50_000  # to hold between checkpoints, in about 10 MiB
_BETWEEN_WARNINGS_S = 60.0


class Excess:
    """The vectors that were turned away since the last checkpoint, by model."""

    def __init__(self, max_models: int, rejects: OutputTopic) -> None:
        self._max_models = max_models
        self._rejects = rejects
        self._vectors: Counter[str] = Counter()
        self._source = _StandIn("", 0, (0, -1))  # the last summary that had any
        self._next_warning_s = -math.inf

    @property
    def full(self) -> bool:
        return len(self._vectors) >= _MOST_MODELS

    def add(self, pieces: Iterable[Piece], source: Record) -> None:
        for piece in pieces:
            self._vectors[piece.model] += piece.count
            self._source = _StandIn(source.topic(), source.offset(), source.timestamp())

    def take(self, now: Now) -> list[Output]:
        """The rejects, largest model first."""
        ranked, self._vectors = self._vectors.most_common(), Counter()
        if ranked and now.steady_s >= self._next_warning_s:
            self._next_warning_s = now.steady_s + _BETWEEN_WARNINGS_S
            log.warning("turned away %s. Raise it, or run `ksharp drop`", self._detail(ranked))
        shared = range(_OWN_REJECTS, len(ranked), _MODELS_PER_REJECT)
        groups = [[model] for model in ranked[:_OWN_REJECTS]]
        groups += [ranked[start : start + _MODELS_PER_REJECT] for start in shared]
        return [self._reject(group) for group in groups]

    def _reject(self, models: list[tuple[str, int]]) -> Output:
        key = models[0][0].encode() if len(models) == 1 else None
        stand_in = replace(self._source, _key=key, _value=to_json(dict(models)))
        reject = Reject("too_many_models", self._detail(models))
        return reject_output(self._rejects.topic, stand_in, reject, self._rejects.limit_bytes)

    def _detail(self, models: list[tuple[str, int]]) -> str:
        others = f" and {len(models) - 1} others" if len(models) > 1 else ""
        return (
            f"{sum(count for _, count in models)} vectors of model {models[0][0]!r}{others}, "
            f"past the {self._max_models} models that --max-models allows"
        )


@dataclass(frozen=True)
class _StandIn:
    """A Record that stands where a summary does, with a key and value of its own."""

    _topic: str
    _offset: int
    _timestamp: tuple[int, int]
    _key: bytes | None = None
    _value: bytes | None = None

    def topic(self) -> str:
        return self._topic

    def partition(self) -> int:
        return 0

    def offset(self) -> int:
        return self._offset

    def key(self) -> bytes | None:
        return self._key

    def value(self) -> bytes | None:
        return self._value

    def headers(self) -> None:
        return None

    def timestamp(self) -> tuple[int, int]:
        return self._timestamp
