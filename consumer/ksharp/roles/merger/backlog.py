"""The changed models that wait for a solve, and which of them the next emit takes."""

import math
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from ksharp.core.model.model import Model
from ksharp.runtime.records import Offsets

# Saving a model takes about a hundredth of a solve. However slow the saves, an emit solves one
# model for this many saved, so that its time is not spent on saves alone.
_SAVES_PER_SOLVE = 32
_LEAST_SOLVES = 4


class _Place(NamedTuple):
    since_ms: int  # when an emit first found the model changed
    covered: Offsets  # the input below these is in its last result


def work_of(model: Model) -> float:
    """A solve's time grows about as the root of the cells, since large ones search less."""
    return math.sqrt(model.cells + 1)


class Backlog:
    """The most changed and the longest waiting take turns, so that no model starves."""

    def __init__(self, covered: Offsets) -> None:
        """`covered` is what the results were last known to reach."""
        self._places: dict[str, _Place] = {}  # the longest waiting first
        self._merged = covered  # as of the last emit
        self._first_covered: Offsets | None = None  # of the oldest model with no result

    def __len__(self) -> int:
        return len(self._places)

    @property
    def since_ms(self) -> int | None:
        return next((place.since_ms for place in self._places.values()), None)

    @property
    def lacks_first_results(self) -> bool:
        return self._first_covered is not None

    def covered(self, merged: Offsets) -> Offsets:
        """Of the input that is merged, what the published results reach."""
        return next((place.covered for place in self._places.values()), merged)

    def known(self, merged: Offsets) -> Offsets:
        """Of the input that is merged, how far every model has a first result."""
        return merged if self._first_covered is None else self._first_covered

    def take(
        self,
        changed: Sequence[Model],
        owed: Collection[str],
        merged: Offsets,
        wall_ms: int,
        *,
        allowance: float,
        saves: int,
    ) -> list[Model]:
        """The models for one emit, in the order given. The `owed` are taken whatever it costs."""
        by_name = {model.name: model for model in changed}
        places = {name: place for name, place in self._places.items() if name in by_name}
        newcomer = _Place(wall_ms, self._merged)
        places |= {name: newcomer for name in by_name if name not in places}
        oldest = [by_name[name] for name in places]
        taken = {*owed, *_chosen(oldest, allowance, max(_LEAST_SOLVES, saves // _SAVES_PER_SOLVE))}

        self._places = {name: place for name, place in places.items() if name not in taken}
        firsts = (one.covered for name, one in self._places.items() if not by_name[name].result)
        self._merged, self._first_covered = merged, next(firsts, None)
        return [model for model in changed if model.name in taken]


def _chosen(oldest: list[Model], allowance: float, least: int) -> set[str]:
    """After the `least`, first results go before all others, since labellers wait for them."""
    most_changed = sorted(oldest, key=_change, reverse=True)
    turns = list(dict.fromkeys(chain.from_iterable(zip(most_changed, oldest, strict=True))))
    new = (model for model in oldest if model.result is None)
    chosen: set[str] = set()
    for model in dict.fromkeys(chain(turns[:least], new, turns)):
        if allowance <= 0 and len(chosen) >= least:
            break
        chosen.add(model.name)
        allowance -= work_of(model)
    return chosen


def _change(model: Model) -> float:
    """How far its new vectors could move its centers, in standard errors of the last result."""
    if (last := model.result) is None or not last.count:
        return math.inf
    remembered = min(last.count, last.weight) if model.forgetting else last.count
    return (model.count - last.count) / math.sqrt(remembered)
