"""Makes the default chunk small, in a service that has this folder on its PYTHONPATH.

A worker holds chunks only without --chunk-size, and at the real default only after a million
vectors, which is more than the checker can follow. No output shows that it did, so its log says so.
"""

import logging
import os

from ksharp.core import params
from ksharp.roles.held_chunks import HeldChunks

_take = HeldChunks.take


def _take_and_tell(held, rng):
    if held.chunks > 1:
        logging.getLogger("ksharp").info("joined held chunks")
    return _take(held, rng)


params._default_chunk_size = lambda *_: int(os.environ["CHAOS_CHUNK_SIZE"])
HeldChunks.take = _take_and_tell
