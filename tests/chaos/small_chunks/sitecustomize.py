"""Makes the default chunk small, in a service that has this folder on its PYTHONPATH.

A worker holds chunks only without --chunk-size, and at the real default only after a million
vectors, which is more than the checker can follow.
"""

import os

from ksharp.core import params

params._default_chunk_size = lambda *_: int(os.environ["CHAOS_CHUNK_SIZE"])
