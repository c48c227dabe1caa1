"""Workers and tiers cut their cells by the published centers, and do without them."""

import msgpack
import numpy as np
import pytest

from ksharp.core.params import choose_params
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError, TransientError
from ksharp.roles.guides import KnownGuides, guided_models
from ksharp.runtime.records import Output
from ksharp.stored.centers import Update
from ksharp.stored.summaries import decode_summary
from tests.support.documents import split_document
from tests.support.memory_log import MemoryLog
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.memory_ports import MemoryTail

ROWS = 600
SIZES = {"k": 2, "dim": 8, "cells": 16, "chunk_size": ROWS}
# They part the cloud at a plane that no blind cut would choose.
CENTERS = np.array([[1.0] + [0.0] * 7, [-1.0] + [0.0] * 7])


def document(centers=CENTERS, model="default", **fields):
    clusters = [
        {"id": index, "center": center, "weight": 1.0, "cost": 1.0}
        for index, center in enumerate(centers.tolist())
    ]
    head = {"schema": 1, "model": model, "version": 1, "count": 2, "metric": "euclidean"}
    return head | {"dim": centers.shape[1], "clusters": clusters} | fields


def publish(log, topic, published, limit_bytes=2**20):
    for key, value in split_document(published, limit_bytes):
        log.append(Output(topic, key, value, partition=0))


def follows_the_guide(pipeline, *loops, chunks=1):
    """Send a cloud, and tell whether each cell of its summaries lies on one side of the plane."""
    before = len(pipeline.log.read(pipeline.names.summaries))
    rows = np.random.default_rng(before).normal(size=(chunks * ROWS, 8))

    def pieces():
        records = pipeline.log.read(pipeline.names.summaries)[before:]
        return [p for r in records for p in decode_summary(r.value(), Spec(Space(8))).pieces]

    pipeline.send([msgpack.packb(row) for row in rows.tolist()])
    turn_until(lambda: sum(piece.count for piece in pieces()) == len(rows), *loops)
    right = sum(one.summary.weights[one.summary.means[:, 0] > 0].sum() for one in pieces())
    # Cells that straddle the plane have means nearer to it than their vectors are.
    spread = sum(one.summary.weights @ np.abs(one.summary.means[:, 0]) for one in pieces())
    expected = pytest.approx(np.abs(rows[:, 0]).sum(), rel=0.005)
    return right == (rows[:, 0] > 0).sum() and spread == expected


def test_a_worker_goes_on_blind_and_takes_up_centers_when_they_come():
    pipeline = MemoryPipeline(**SIZES)
    worker = pipeline.loop("worker")
    assert not follows_the_guide(pipeline, worker)

    publish(pipeline.log, pipeline.names.centers, document())

    assert follows_the_guide(pipeline, worker)


def test_a_tier_keeps_the_borders_of_the_guide():
    pipeline = MemoryPipeline(tiers=2, **SIZES)
    publish(pipeline.log, pipeline.names.centers, document())
    loops = pipeline.loop("worker"), pipeline.loop("worker", tier=2)

    assert follows_the_guide(pipeline, *loops, chunks=4)


@pytest.mark.parametrize("value", [b"{", b"[]", b'{"schema": 99}', b"8"])
def test_a_document_that_cannot_be_read_stops_no_worker(value):
    pipeline = MemoryPipeline(**SIZES)
    pipeline.log.append(Output(pipeline.names.centers, b"default", value, partition=0))

    assert not follows_the_guide(pipeline, pipeline.loop("worker"))


@pytest.mark.parametrize(("error", "warnings"), [(KsharpError, 1), (TransientError, 0)])
def test_a_worker_that_cannot_read_the_centers_goes_on(monkeypatch, caplog, error, warnings):
    def refuse(_):
        raise error("Cannot read the centers.")

    pipeline = MemoryPipeline(**SIZES)
    publish(pipeline.log, pipeline.names.centers, document())
    worker = pipeline.loop("worker")
    with monkeypatch.context() as patched:
        patched.setattr(MemoryTail, "poll", refuse)
        assert not follows_the_guide(pipeline, worker, chunks=3)

    assert caplog.text.count("without a guide") == warnings
    assert not pipeline.heard["worker"].failures
    assert follows_the_guide(pipeline, worker, chunks=8) == (error is TransientError)


def test_a_worker_on_a_backlog_solves_a_guide_of_its_own(monkeypatch):
    seen = []
    guides_for = KnownGuides.guides_for
    monkeypatch.setattr(
        KnownGuides, "guides_for", lambda *args: seen.append(guides_for(*args)) or seen[-1]
    )
    pipeline = MemoryPipeline(**SIZES)
    follows_the_guide(pipeline, pipeline.loop("worker"), chunks=4)

    assert [list(guides) for guides in seen] == [[], ["default"], ["default"], ["default"]]


def published(*documents, limit_bytes=2**20):
    log = MemoryLog()
    log.create_topic("centers", 1)
    for one in documents:
        publish(log, "centers", one, limit_bytes)
    return log.read("centers")


def test_a_guide_needs_all_parts_of_a_document_in_the_workers_space():
    centers = np.random.default_rng(0).normal(size=(40, 8))
    guides = KnownGuides(Space(8), choose_params(40, 8))
    *first, last = published(document(centers), limit_bytes=2000)

    guides.learn(first)
    assert not guides.guides_for({"default": 10**5})
    guides.learn([last])
    assert (guides.guides_for({"default": 10**5})["default"].centers == centers).all()
    guides.learn(published(document(centers[:, :4])))
    assert not guides.guides_for({"default": 10**5})


def test_only_so_many_models_are_held_and_a_busy_one_gets_its_place():
    params = choose_params(2, 8, cells=16, chunk_size=64)
    guides = KnownGuides(Space(8), params)
    names = [f"model {index}" for index in range(20)]
    records = published(*(document(model=name) for name in names))

    guides.learn(records)
    assert guides.merged_vectors == 0  # nothing has been parsed yet
    assert not guides.guides_for({names[-1]: 64})
    guides.learn(records)
    assert list(guides.guides_for({names[-1]: 64})) == names[-1:]
    guides.learn(records)
    assert len(guides.guides_for(dict.fromkeys(names, 64))) <= guided_models(params)


def test_of_many_documents_only_those_that_a_chunk_needs_are_parsed(monkeypatch):
    monkeypatch.setattr("ksharp.roles.guides._MOST_UNPARSED_BYTES", 1000)
    parsed, parse = [], Update.document
    monkeypatch.setattr(Update, "document", lambda one: parsed.append(one.model) or parse(one))
    guides = KnownGuides(Space(8), choose_params(2, 8))
    sizes = {f"small {index}": 3 for index in range(20)} | {"large": 1000}
    guides.guides_for(sizes)

    guides.learn(published(*(document(model=name) for name in sizes)))

    assert list(guides.guides_for(sizes)) == parsed == ["large"]


def test_pinned_centers_guide_as_if_nothing_were_known_of_their_members():
    def guide_of(published_document):
        guides = KnownGuides(Space(8), choose_params(2, 8))
        guides.learn(published(published_document))
        return guides.guides_for({"default": 10**5})["default"]

    assert guide_of(document()).errors.all()
    assert not guide_of(document(pinned_ms=1)).errors.any()
