"""A worker on a long backlog sends several chunks in one summary."""

import msgpack
import numpy as np
import pytest

from ksharp.core import params
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.roles import held_chunks
from ksharp.stored.summaries import decode_summary
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline

CHUNK, CELLS = 64, 8


@pytest.fixture(autouse=True)
def small_default_chunks(monkeypatch):
    monkeypatch.setattr(params, "_default_chunk_size", lambda *_: CHUNK)


def backlog(chunks, **settings):
    """Three rows a record, so that no chunk ends with a batch."""
    pipeline = MemoryPipeline(cells=CELLS, **{"flush_interval_s": 50.0} | settings)
    rows = np.random.default_rng(0).normal(size=(chunks * (CHUNK // 3 + 1), 3, 2))
    pipeline.send([msgpack.packb(matrix.tolist()) for matrix in rows])
    return pipeline, rows.reshape(-1, 2)


def sent(pipeline):
    records = pipeline.log.read(pipeline.names.summaries)
    return [decode_summary(record.value(), Spec(Space(2))) for record in records]


def work_off(pipeline, rows):
    """The chunks in each summary, once every row is in exactly one."""
    turn_until(
        lambda: sum(one.tally.accepted for one in sent(pipeline)) >= len(rows),
        pipeline.loop("worker"),
    )
    summaries = sent(pipeline)
    cells = [piece.summary for one in summaries for piece in one.pieces]
    assert sum(piece.count for one in summaries for piece in one.pieces) == len(rows)
    assert sum(one.weights @ one.means for one in cells) == pytest.approx(rows.sum(axis=0))
    assert max(map(len, cells)) <= CELLS
    edges = [edge for one in summaries for _, *span in one.ranges for edge in span]
    assert edges[1:-1:2] == edges[2::2]
    return [one.tally.accepted // CHUNK for one in summaries]


def test_summaries_take_more_chunks_as_the_stream_grows():
    chunks = work_off(*backlog(90))
    assert chunks[:7] == [1] * 7
    assert max(chunks) == held_chunks.MOST_CHUNKS


def test_a_chunk_size_that_was_asked_for_is_sent_chunk_by_chunk():
    assert work_off(*backlog(20, chunk_size=CHUNK)) == [1] * 20


def test_held_cells_stay_within_their_bound(monkeypatch):
    monkeypatch.setattr(held_chunks, "MOST_HELD_VALUES", 1)
    assert work_off(*backlog(20)) == [1] * 20


def test_chunks_that_a_killed_worker_held_are_read_again():
    pipeline, rows = backlog(11)
    loop = pipeline.loop("worker")
    for _ in range(30):
        loop.turn()
    assert 0 < sum(one.tally.accepted for one in sent(pipeline)) < len(rows)
    loop.close()
    work_off(pipeline, rows)
