"""What a group of sampled records is about: a few examples, and keywords."""

import json
from typing import Any

import numpy as np
from msgspec import UNSET, Struct, UnsetType, field

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.sample.keywords import Vocabulary
from ksharp.core.sample.rows import Sample
from ksharp.core.space import Metric

EXAMPLES = 3
# The oldest member is as bad an example as one this much of the way from the nearest to the
# farthest, and each half-life adds to that.
_AGE_PENALTY = 0.3
_HALF_LIFE_PENALTY = 0.1
# Two examples are one if their squared distance is under this share of the group's median.
_LEAST_GAP = 0.25


class Example(Struct):
    """A real record."""

    text: str | None
    fields: dict[str, Any]  # By their names in --keep
    distance: float  # From the center, as in a label
    time_ms: int | UnsetType = UNSET  # Its event time, if it has one

    @property
    def line(self) -> str:
        """Its text, or else its fields, on one line."""
        return " ".join((self.text or self.fields_line).split())

    @property
    def fields_line(self) -> str:
        return ", ".join(
            f"{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in self.fields.items()
        )


class Profile(Struct):
    keywords: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    name: str = ""


class Profiler:
    """Profiles of the rows of one readable sample, which is oldest first."""

    def __init__(self, sample: Sample, decays: Float64s, metric: Metric) -> None:
        self._sample = sample
        self._decays = decays
        self._metric = metric
        absent = [None] * len(sample)
        raw_texts = absent if sample.texts is None else sample.texts.tolist()
        self._texts = [text.decode(errors="replace") if text else None for text in raw_texts]
        self._fields = absent if sample.fields is None else sample.fields.tolist()
        self._shown = np.array([any(row) for row in zip(self._texts, self._fields, strict=True)])
        self._vocabulary = None
        if sample.texts is not None:
            self._vocabulary = Vocabulary([text or "" for text in self._texts], decays)

    def profile(self, members: Ints, center: Floats) -> Profile:
        """Members are ascending."""
        members = members[self._shown[members]]
        if not len(members):
            return Profile()
        return Profile(self.keywords(members), self._examples(members, center))

    def keywords(self, members: Ints) -> list[str]:
        return list(self._vocabulary.keywords(members)) if self._vocabulary and len(members) else []

    def _examples(self, members: Ints, center: Floats) -> list[Example]:
        offsets = self._sample.vectors[members] - center
        squared = np.vecdot(offsets, offsets)
        places = np.searchsorted(np.sort(squared), squared) / len(members)
        penalties = _AGE_PENALTY * np.linspace(1, 0, len(members))
        penalties -= _HALF_LIFE_PENALTY * np.log2(self._decays[members])
        penalties += [self._texts[member] is None for member in members]
        least_gap = _LEAST_GAP * np.median(squared)
        chosen: dict[object, int] = {}  # by wording
        apart = np.ones(len(members), bool)
        for at in np.argsort(places + penalties, kind="stable").tolist():
            if apart[at] and (wording := self._wording(members[at])) not in chosen:
                chosen[wording] = at
                if len(chosen) == EXAMPLES:
                    break
                gaps = offsets - offsets[at]
                apart &= np.vecdot(gaps, gaps) >= least_gap
        distances = squared / 2 if self._metric == "cosine" else np.sqrt(squared)
        return [self._example(members[at], float(distances[at])) for at in chosen.values()]

    def _wording(self, row: int) -> object:
        """Equal for rows that say the same."""
        text = self._texts[row]
        return self._fields[row] if text is None else tuple(text.casefold().split())

    def _example(self, row: int, distance: float) -> Example:
        fields = json.loads(self._fields[row] or "{}")
        time_ms = int(self._sample.times_ms[row]) or UNSET
        return Example(self._texts[row], fields, float(f"{distance:.4g}"), time_ms)
