"""A text's words, by ICU's word breaker, which also knows the scripts that have no spaces."""

import html
import re
import unicodedata
from functools import cache, lru_cache

import numpy as np

from ksharp.core.arrays import Mask

_LONGEST_WORD = 32  # in characters; longer ones are identifiers
# A sample changes little from one result to the next, so its texts are broken only once.
_CACHED_TEXTS, _CACHED_PIECES = 2**14, 2**12

# A text may have been cut inside its last tag.
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|$)|<[/!]?[a-z-][^<>]*(?:>|$)", re.I | re.S)
_ADDRESS = re.compile(r"(?:[a-z]{2,8}://|www\.)[!-~]*|[\w.+-]{1,64}@[\w-]+\.[!-~]+", re.A)
_SERIAL = re.compile(r"[\w:.+-]{6,}", re.A)  # a time or an id, if it has two runs of digits
_TWO_NUMBERS = re.compile(r"\d\D+\d")
# ICU cuts at the signs in wi-fi, c++ and c#, but not at the connectors that stand in for them.
_SIGNS, _CONNECTORS = "-+#", "\u203f\u2040\u2054"
_SIGN_IN_WORD = re.compile(r"(?<=\w)-(?=\w)|(?<=[a-z])(?:\+\+|#)(?![a-z])")
_HIDE, _SHOW = str.maketrans(_SIGNS, _CONNECTORS), str.maketrans(_CONNECTORS, _SIGNS)
# Wide, bold and joined letters lie here. Lower down, NFKC would undo spellings that ICU looks for.
_STYLED = re.compile("[\u2000-\U0010ffff]+")
_PLAIN = str.maketrans({"\u2019": "'", "\u2010": "-", "\ufe0e": None, "\ufe0f": None})


@lru_cache(_CACHED_TEXTS)
def words_of(text: str) -> str:
    """Its distinct words in lower case, with spaces between: a list would take more memory."""
    if "<" in text:
        text = _MARKUP.sub(" ", text)
    text = html.unescape(text)
    if not text.isascii():
        text = _STYLED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    words: list[str] = []
    for piece in text.lower().split():
        bare = piece.strip(".,;:!?\"'()")
        words += (bare,) if bare.isascii() and bare.isalpha() else _broken(bare).split()
    return " ".join(
        word
        for word in dict.fromkeys(words)
        if len(word) <= _LONGEST_WORD and (len(word) > 1 or not word.isascii())
    )


def stop_languages(words: list[str]) -> Mask:
    """(words, languages): whether each is a function word of each language."""
    rows, table = _stop_words()
    found: Mask = table[[rows.get(word, -1) for word in words]]
    return found


@lru_cache(_CACHED_PIECES)
def _broken(piece: str) -> str:
    from icu4py.breakers import WordBreaker

    piece = _ADDRESS.sub(" ", piece)
    piece = _SERIAL.sub(lambda run: " " if _TWO_NUMBERS.search(run[0]) else run[0], piece)
    piece = _SIGN_IN_WORD.sub(lambda sign: sign[0].translate(_HIDE), piece)
    words = (word for word in WordBreaker(piece, "") if any(map(str.isalpha, word)))
    return " ".join(words).translate(_SHOW)


@cache
def _stop_words() -> tuple[dict[str, int], Mask]:
    """Each word's row in a table of languages. The last row is for all other words."""
    import stopwordsiso

    lists = list(map(stopwordsiso.stopwords, sorted(stopwordsiso.langs())))
    rows = {word: row for row, word in enumerate(set().union(*lists))}
    table = np.zeros((len(rows) + 1, len(lists)), bool)
    for language, words in enumerate(lists):
        table[[rows[word] for word in words], language] = True
    return rows, table
