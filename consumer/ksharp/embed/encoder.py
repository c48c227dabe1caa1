"""Texts to vectors. A text's vector depends on that text and the model alone."""

import hashlib
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock

import numpy as np

from ksharp.embed.model_files import ModelFiles, model_files
from ksharp.embed.network import Network, Vectors
from ksharp.limits import MAX_TOKENS
from ksharp.threads import thread_limit

CACHE_BYTES = 32 * 2**20
_ENTRY_BYTES = 256  # beside its vector
# A run of more tokens than this is no faster, since it leaves the processor's cache.
_RUN_TOKENS = MAX_TOKENS
# Memory grows with the square of a text's length, so few runs of long texts go at once.
LONG_RUNS, _SHORT_RUNS, _SHORT_TOKENS = 4, 12, 128
# No more of a text is tokenized than could fill the tokens.
_CHARACTERS_A_TOKEN = 32
# Each run reads all the weights, so a batch must hold many texts of each length.
BATCH_S, _MOST_TEXTS = 2.0, 1024
_PROBES = "one", "two", "9", "?"


class Encoder:
    """Safe to share between threads."""

    def __init__(self, files: ModelFiles) -> None:
        self._network = network = Network(files)
        self.dim = network.dim
        self._seconds_a_text = 0.02  # of late
        self._most_characters = _CHARACTERS_A_TOKEN * files.recipe.max_tokens
        self._no_tokens = network.tokens("")
        self._run_tokens = _RUN_TOKENS if self._may_batch() else 1
        self._recent = OrderedDict[bytes, bytes]()  # vectors, by the digests of their texts
        self._most_recent = CACHE_BYTES // (4 * self.dim + _ENTRY_BYTES)
        self._lock = Lock()

    def batch_size(self) -> int:
        """How many texts a service should take at once, to be back at its loop soon."""
        return max(thread_limit(), min(_MOST_TEXTS, int(BATCH_S / self._seconds_a_text)))

    def encode(self, texts: Sequence[str]) -> Vectors:
        """(n, dim), not made unit. A text with no token gives zeros."""
        cut = [text.strip()[: self._most_characters].encode(errors="replace") for text in texts]
        keys = [hashlib.blake2b(text, digest_size=16).digest() for text in cut]
        with self._lock:
            recent = self._recent
            new = {key: text for key, text in zip(keys, cut, strict=True) if key not in recent}
            vectors = self._embed([text.decode() for text in new.values()])
            recent.update(zip(new, map(np.ndarray.tobytes, vectors), strict=True))
            joined = b"".join(map(recent.__getitem__, keys))
            for key in keys:
                recent.move_to_end(key)
            while len(recent) > self._most_recent:
                recent.popitem(last=False)
        return np.frombuffer(joined, np.float32).reshape(len(texts), self.dim)

    def _embed(self, texts: list[str]) -> Vectors:
        started_s = time.monotonic()
        tokens = list(map(self._network.tokens, texts))
        vectors = np.zeros((len(texts), self.dim), np.float32)

        def run(rows: list[int]) -> None:
            vectors[rows] = self._network.run([tokens[row] for row in rows])

        runs = list(self._runs(tokens))
        short = [rows for rows in runs if len(tokens[rows[0]]) <= _SHORT_TOKENS]
        for some, most in (runs[: len(runs) - len(short)], LONG_RUNS), (short, _SHORT_RUNS):
            with ThreadPoolExecutor(min(thread_limit(), most)) as pool:
                list(pool.map(run, some))
        if texts:
            self._seconds_a_text = (time.monotonic() - started_s) / len(texts)
        return vectors

    def _runs(self, tokens: list[list[int]]) -> Iterator[list[int]]:
        """Rows of one length each, the longest first. Padding would cost time and change bits."""
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            if ids != self._no_tokens:
                by_length[len(ids)].append(row)
        for length, rows in sorted(by_length.items(), reverse=True):
            step = max(1, self._run_tokens // length)
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def _may_batch(self) -> bool:
        """Not if a text's neighbours change its vector, as they do in a quantized model."""
        tokens = [self._network.tokens(f"{word} a {word} b {word}") for word in _PROBES]
        alike = [ids[: min(map(len, tokens))] for ids in tokens]
        try:
            together = self._network.run(alike)
        except Exception:  # A graph may be exported for one text at a time.
            return False
        return np.array_equal(together, np.vstack([self._network.run([ids]) for ids in alike]))


_load = cache(Encoder)


def encoder_for(model: str) -> Encoder:
    """A process loads each model once."""
    return _load(model_files(model))
