"""The words that set some texts apart from the rest."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count, takewhile

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.sample.words import stop_languages, words_of

KEYWORDS = 8
# A word must be this many times as common inside as outside. That leaves out most function words.
_LEAST_LIFT = 2.0
# Lists of function words also hold "bill" and "name", so these only count less: the shorter, the
# less, up to this length. One with this lift is no function word in these texts.
_FULL_LETTERS, _FULL_LIFT = 9, 64
# Words that differ only in so short an ending, after so long a stem, count as one. Where both
# have an ending, the stem must be a letter longer.
_ENDING, _STEM = 2, 3


class Vocabulary:
    """Which of some weighted texts hold which words."""

    def __init__(self, texts: Sequence[str], weights: Float64s) -> None:
        codes: defaultdict[str, int] = defaultdict(count().__next__)
        spaced = list(map(words_of, texts))
        self._lengths = np.array([words.count(" ") + bool(words) for words in spaced], np.int64)
        self._starts = self._lengths.cumsum() - self._lengths
        every = chain.from_iterable(map(str.split, spaced))
        self._codes = np.fromiter(map(codes.__getitem__, every), np.int64)
        self._words = list(codes)
        self._weights = weights
        self._totals = np.bincount(self._codes, np.repeat(weights, self._lengths))
        self._stops = stop_languages(self._words)
        self._stop_totals = np.einsum("i,ij->j", self._totals, self._stops)
        letters = np.array(list(map(len, self._words)))
        is_stop = self._stops[:, self._stop_totals.argmax()]
        self._worths = np.where(is_stop, np.minimum(letters / _FULL_LETTERS, 1) ** 1.5, 1)

    def keywords(self, members: Ints) -> tuple[str, ...]:
        """The best words for these texts, best first.

        As in class-based TF-IDF, a word scores by being common inside and rare outside. Each text
        counts a word once, so that no single text decides.
        """
        codes, texts, inside = self._occurrences(members)
        weight = self._weights[members].sum()
        # One more outside text, which holds every word, keeps a rare word's score finite.
        one = weight / len(members)
        rest = max(self._weights.sum() - weight, 0)
        outside = (np.maximum(self._totals[codes] - inside, 0) + one) / (rest + one)
        lifts = inside / weight / outside
        scores = inside * np.log(lifts) * -np.log(outside)
        scores *= np.clip((lifts / _FULL_LIFT) ** 2, self._worths[codes], 1)
        telling = np.flatnonzero((lifts >= _LEAST_LIFT) & (texts >= min(2, len(members))))
        foreign = self._foreign(codes, inside)[telling]
        chosen: list[str] = []
        for code in codes[telling[np.lexsort((-scores[telling], foreign))]]:
            if not any(_alike(self._words[code], other) for other in chosen):
                chosen.append(self._words[code])
            if len(chosen) == KEYWORDS:
                break
        return tuple(chosen)

    def _occurrences(self, members: Ints) -> tuple[Ints, Ints, Float64s]:
        """The words of these texts, and for each the number and weight of those that hold it."""
        lengths = self._lengths[members]
        ends = lengths.cumsum()
        every = np.arange(ends[-1]) + np.repeat(self._starts[members] + lengths - ends, lengths)
        codes, places, texts = np.unique(
            self._codes[every], return_inverse=True, return_counts=True
        )
        weights = np.repeat(self._weights[members], lengths)
        return codes, texts, np.bincount(places, weights).astype(np.float64)

    def _foreign(self, codes: Ints, inside: Float64s) -> Mask:
        """The function words of these texts' language, if the rest is mostly in another."""
        stops, total = self._stops[codes], inside.sum()
        language = int((found := inside @ stops).argmax())
        outside, rest = self._stop_totals[language] - found[language], self._totals.sum() - total
        is_foreign = found[language] * rest >= _LEAST_LIFT * outside * total
        foreign: Mask = stops[:, language] & is_foreign
        return foreign


def _alike(one: str, other: str) -> bool:
    if one in other.split("-") or other in one.split("-"):
        return True
    one, other = one.replace("-", ""), other.replace("-", "")
    stem = sum(takewhile(bool, map(str.__eq__, one, other)))
    endings = one[stem:], other[stem:]
    inflected = all(len(end) <= _ENDING and not any(map(str.isdigit, end)) for end in endings)
    return one == other or (inflected and stem >= _STEM + all(endings))
