"""Small models, and a merger on a MemoryLog that is fed summaries directly."""

import json

import numpy as np
import pytest

from ksharp.core.clusterer import Clusterer
from ksharp.core.forgetting import Forgetting
from ksharp.core.params import choose_params
from ksharp.core.points import Points
from ksharp.core.reduce.pieces import summarize
from ksharp.core.sample.chunks import draw_samples
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.names import Names
from ksharp.roles.claims import claim_origin, read_progress
from ksharp.roles.merger.job import MergerJob
from ksharp.roles.merger.models import MergerPlan
from ksharp.stored.commands import KEY, Command, encode_command
from ksharp.stored.summaries import SummaryMessage, encode_summary
from ksharp.stored.tally import Tally
from tests.support.documents import DocumentJoiner
from tests.support.memory_log import MemoryLog
from tests.support.memory_loop import Recorder, memory_loop, turn_until

HOUR_MS = 3_600_000
EPOCH_MS = 1_700_002_800_000  # on the hour
HALF_LIFE = Forgetting(half_life_ms=HOUR_MS)
WINDOW = Forgetting(window_ms=4 * HOUR_MS, pane_ms=HOUR_MS)
FOREVER = Forgetting()


def setup(k, dim, forgetting=FOREVER, *, metric="euclidean", scales=None, model_by=None, **sizes):
    spec = Spec(Space(dim, metric, scales), forgetting, model_by)
    return spec, choose_params(k, dim, metric=metric, **sizes)


def points(vectors, hours=None, weights=None, models=None):
    """A column may be one value for all rows."""
    vectors = np.asarray(vectors, dtype=float)
    vectors = vectors[:, None] if vectors.ndim == 1 else vectors

    def column(values, dtype):
        return None if values is None else np.full(len(vectors), values, dtype)

    times_ms = None if hours is None else EPOCH_MS + np.round(np.asarray(hours) * HOUR_MS)
    return Points(
        vectors, column(weights, float), column(times_ms, np.int64), column(models, object)
    )


def blobs(rng, centers, each=100, spread=1.0):
    centers = np.asarray(centers, dtype=float)
    rows = np.repeat(centers, each, axis=0)
    return rows + spread * rng.standard_normal(rows.shape)


def clustered(spec, params, *batches, seed=0):
    clusterer = Clusterer(spec, params, seed)
    for batch in batches:
        clusterer.add(batch)
    return clusterer


def true_cost(vectors, centers, weights=1):
    squared = ((vectors[:, None] - np.asarray(centers)) ** 2).sum(axis=2)
    return float((weights * squared.min(axis=1)).sum())


class MergerRig:
    names = Names("pipe", "vectors")

    def __init__(
        self, spec, params, *, limit_bytes=1_000_000, max_models=1000, pinned=True, **plan
    ):
        self.plan = plan  # further fields of the MergerPlan
        self.spec, self.params = spec, params
        self.limit_bytes, self.max_models = limit_bytes, max_models
        self.log = MemoryLog()
        self.log.create_pipeline(self.names, limit_bytes=limit_bytes)
        self.rng = np.random.default_rng(0)
        self.input_offset = 0
        self.loop = None
        self._joiner, self._joined = DocumentJoiner(), []
        if pinned:
            self.claim_origin()
        self.restart()

    def claim_origin(self):
        names = self.names
        claim_origin(self.log.store, names, names.worker_group(), names.vectors, "earliest")

    def restart(self):
        """Whatever is not committed is lost, as in a kill."""
        if self.loop:
            self.loop.close()
        self.observer = Recorder()
        plan = MergerPlan(self.spec, self.params, 0, 1.0, self.max_models, **self.plan)
        job = MergerJob(self.log.store, self.names, plan)
        group, topic = self.names.merger_group, self.names.summaries
        self.loop = memory_loop(self.log, job, group, topic, observer=self.observer)

    def encode(self, batch=None, **tally):
        """The records that a worker would write for the next input."""
        pieces = [] if batch is None else summarize(batch, self.spec, self.params, self.rng)
        tally = Tally(accepted=0 if batch is None else len(batch), **tally)
        start = self.input_offset
        self.input_offset += sum(vars(tally).values())
        samples = [] if batch is None else draw_samples(batch, self.params, self.rng)
        message = SummaryMessage(pieces, tally, [(0, start, self.input_offset)], samples)
        return encode_summary(message, self.spec, self.limit_bytes)

    def produce(self, values):
        self.log.produce(self.names.summaries, values)

    def send(self, batch=None, **tally):
        self.produce(self.encode(batch, **tally))

    def merge(self, batch=None, **tally):
        """Send, and return the newest document once that is committed."""
        self.send(batch, **tally)
        return self.settle()

    def command(self, action, model="default", document=None):
        """Send, and return the merger's answer."""
        text = json.dumps(document).encode() if document else b""
        command = Command(str(self.log.ends(self.names.summaries)[0]), action, model, text)
        self.log.produce(self.names.summaries, encode_command(command, self.limit_bytes), key=KEY)
        self.settle()
        [answer] = [one for one in self.status().answers if one.id == command.id]
        return answer

    def status(self):
        return read_progress(self.log.store, self.names).status

    def settle(self):
        end = self.log.ends(self.names.summaries)[0]
        key = self.names.merger_group, self.names.summaries, 0
        turn_until(lambda: self.log.offsets.get(key) == end, self.loop)
        return self.newest()

    def idle(self, seconds=10):
        until_s = self.log.now_s + seconds
        turn_until(lambda: self.log.now_s >= until_s, self.loop)

    def die_after_next_commit(self):
        def die(report):
            raise SystemExit

        self.observer.committed = die
        with pytest.raises(SystemExit):
            self.idle()

    def documents(self):
        """Every one that was ever committed."""
        for record in self.log.history(self.names.centers)[len(self._joined) :]:
            self._joined.append(self._joiner.add(record.key(), record.value()))
        return [document for document in self._joined if document]

    def newest(self):
        return (self.documents() or [None])[-1]


def stored(writes):
    """Keys and values as the records of a topic."""
    log = MemoryLog()
    topic = log.create_topic("stored")
    for key, value in writes:
        log.produce(topic, [value], key=key)
    return log.read(topic)
