"""The words that set some texts apart from the rest, in any language that spaces its words."""

import unicodedata
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from ksharp.core.arrays import Float64s, Ints

KEYWORDS = 8
# A word must be this many times as common inside as outside. That leaves out most function words.
_LEAST_LIFT = 2.0
_LONGEST_WORD = 32  # in characters; longer ones are identifiers
# Words that differ only in so short an ending, after so long a stem, count as one. Where both
# have an ending, the stem must be a letter longer.
_ENDING, _STEM = 2, 3
_JOINERS = "\u200c\u200d"  # which Persian and Indic scripts put inside words


class _Separators(dict[int, int]):
    """A table for `str.translate`. A regex's \\\\w would cut words at each combining mark."""

    def __missing__(self, code: int) -> int:
        inside = unicodedata.category(chr(code))[0] in "LMN" or chr(code) in _JOINERS
        return self.setdefault(code, code if inside else ord(" "))


class Vocabulary:
    """Which of some weighted texts hold which words."""

    def __init__(self, texts: Sequence[str], weights: Float64s) -> None:
        separators = _Separators()
        codes: dict[str, int] = {}
        self._codes = [
            [codes.setdefault(word, len(codes)) for word in _words(text, separators)]
            for text in texts
        ]
        self._words = list(codes)
        self._weights = weights
        _, _, self._totals = self._occurrences(np.arange(len(texts)))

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
        telling = np.flatnonzero((lifts >= _LEAST_LIFT) & (texts >= min(2, len(members))))
        chosen: list[str] = []
        for code in codes[telling[np.argsort(-scores[telling], kind="stable")]]:
            word = self._words[code]
            if any(map(str.isalpha, word)) and not any(_alike(word, other) for other in chosen):
                chosen.append(word)
            if len(chosen) == KEYWORDS:
                break
        return tuple(chosen)

    def _occurrences(self, members: Ints) -> tuple[Ints, Ints, Float64s]:
        """The words of these texts, and for each the number and weight of those that hold it."""
        lists = [self._codes[member] for member in members]
        every = np.array([code for codes in lists for code in codes], np.int64)
        codes, places, texts = np.unique(every, return_inverse=True, return_counts=True)
        weights = np.repeat(self._weights[members], [len(codes) for codes in lists])
        return codes, texts, np.bincount(places, weights).astype(np.float64)


def _words(text: str, separators: _Separators) -> list[str]:
    words = unicodedata.normalize("NFKC", text).lower().translate(separators).split()
    return [
        word
        for word in dict.fromkeys(words)
        if len(word) <= _LONGEST_WORD and (len(word) > 1 or not word.isascii())
    ]


def _alike(one: str, other: str) -> bool:
    stem = sum(takewhile(bool, map(str.__eq__, one, other)))
    endings = one[stem:], other[stem:]
    inflected = all(len(end) <= _ENDING and not any(map(str.isdigit, end)) for end in endings)
    return inflected and stem >= _STEM + all(endings)
