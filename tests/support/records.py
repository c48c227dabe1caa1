"""Input records, and a decoder for them, with no broker."""

from ksharp.core.forgetting import Forgetting
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.pipeline.decoding import make_decoder
from ksharp.runtime.records import Output
from ksharp.settings.input import InputSettings
from tests.support.memory_topics import MemoryRecord

NOW_MS = 1_800_000_000_000


def record(value, key=None, headers=(), time_ms=NOW_MS, offset=0):
    return MemoryRecord(Output("vectors", key, value, headers), 0, offset, time_ms)


def decoder(dim=2, *, metric="euclidean", forgetting=None, model_by=None, **settings):
    spec = Spec(Space(dim, metric), forgetting or Forgetting(), model_by)
    return make_decoder(InputSettings(**settings), spec)


def decode(items, dim=2, **settings):
    """An item is a record or just its value."""
    records = [item if hasattr(item, "value") else record(item) for item in items]
    ready = decoder(dim, **settings)
    ready.prepare(records)
    return ready.decode(records, NOW_MS)


def reasons(decoded):
    return [reject.reason for reject in decoded.rejects]
