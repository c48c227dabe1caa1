"""The sources whose outliers come too thick to be chance, for an alert that names them."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from ksharp.core.arrays import Ints, ranks_in_groups
from ksharp.core.model.incidents import source_name
from ksharp.core.model.labels import Labels
from ksharp.core.points import DEFAULT_MODEL
from ksharp.runtime.records import Record
from ksharp.stats import Suspect
from ksharp.stored.codec import from_json
from ksharp.stored.labels import LabelRows

# Page's cumulative sum: an outlier adds 1 to its source's level, and any other reading takes away
# this many times the usual share of outliers, within these bounds.
_TIMES_USUAL, _LEAST_DRAIN, _MOST_DRAIN = 10, 0.05, 0.5
# A source is a suspect while its level is above this, which takes five outliers. It rises no higher
# than the most, so that a source that has recovered is soon cleared.
_SUSPECT_LEVEL, _MOST_LEVEL = 4.0, 8.0
_MOST_FOLLOWED = 2**14


@dataclass
class _Run:
    """A source's outliers since its level was last zero."""

    level: float = 0.0
    fields: Counter[str] = field(default_factory=Counter)  # by each one's first cause


class Suspects:
    """It follows only the sources that have had an outlier lately."""

    def __init__(self, percentile: float) -> None:
        self._drain = min(max(_TIMES_USUAL * (1 - percentile / 100), _LEAST_DRAIN), _MOST_DRAIN)
        self._runs: dict[Hashable, _Run] = {}  # the most recent last
        self._found: dict[Hashable, Suspect] = {}

    def add(self, labelled: LabelRows, outliers: Ints, records: Sequence[Record]) -> None:
        """`outliers` are places among the labels, ascending."""
        if len(outliers) or self._runs:
            self._follow(*_sources(labelled, records), labelled.labels, outliers)

    def take(self) -> list[Suspect]:
        """Those that have had an outlier since the last call."""
        found, self._found = self._found, {}
        return list(found.values())

    def _follow(
        self,
        sources: list[Any],
        name_of: Callable[[Any], str | None],
        labels: Labels,
        outliers: Ints,
    ) -> None:
        rows = outliers.tolist()
        codes = {sources[row]: row for row in rows}
        members = np.fromiter(map(codes.get, sources, repeat(-1)), np.int64, len(sources))
        order = np.argsort(members, kind="stable")
        earlier = np.empty(len(order), np.int64)  # the readings of each one's source before it
        earlier[order] = ranks_in_groups(members[order])
        passed: dict[Hashable, int] = {}
        for row in rows:
            run = self._drained(source := sources[row], earlier[row] - passed.get(source, 0))
            passed[source], run.level = earlier[row] + 1, min(run.level + 1, _MOST_LEVEL)
            run.fields[labels.why[row][0].name] += 1
            self._runs[source] = run
            if run.level > _SUSPECT_LEVEL and (name := name_of(source)):
                [(first, _)] = run.fields.most_common(1)
                self._found[source] = Suspect(name, first, run.fields.total())
        for source, count in Counter(filter(self._runs.__contains__, sources)).items():
            if (run := self._drained(source, count - passed.get(source, 0))).level:
                self._runs[source] = run
        for source in list(self._runs)[:-_MOST_FOLLOWED]:
            del self._runs[source]

    def _drained(self, source: Hashable, readings: int) -> _Run:
        run = self._runs.pop(source, None) or _Run()
        run.level -= self._drain * readings
        return run if run.level > 0 else _Run()


def _sources(
    labelled: LabelRows, records: Sequence[Record]
) -> tuple[list[Any], Callable[[Any], str | None]]:
    """What tells each label's source, chosen as `source_name` does, and how it becomes a name."""
    labels, fields = labelled.labels, labelled.fields
    if labels.source is not None:
        return labels.source.tolist(), lambda source: source
    if (labels.model != DEFAULT_MODEL).any():
        return labels.model.tolist(), lambda model: model
    if fields is not None and len(fields) and len(from_json(fields[:1].tolist()[0], dict)) == 1:
        return fields.tolist(), lambda kept: source_name(None, None, from_json(kept, dict), None)
    keys = [record.key() for record in records]
    return [keys[at] for at in labelled.indices.tolist()], partial(source_name, None, None, {})
