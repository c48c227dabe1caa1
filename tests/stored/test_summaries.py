from dataclasses import replace

import msgpack
import numpy as np
import pytest

from ksharp.core.reduce.pieces import Piece, summarize
from ksharp.core.solve.solver import evaluate
from ksharp.core.summary import Summary
from ksharp.errors import KsharpError
from ksharp.stored.summaries import SummaryMessage, decode_summary, encode_summary
from ksharp.stored.tally import Tally
from tests.support.live_models import HALF_LIFE, blobs, points, setup, true_cost


def cells(rng, size, dim, error=1.0):
    weights = rng.integers(1, 50, size).astype(float)
    return Summary(weights, rng.normal(size=(size, dim)), error * weights)


def shipped(summary, spec, limit_bytes=1_000_000):
    message = SummaryMessage([Piece("m", 5, round(summary.weight), summary)])
    values = encode_summary(message, spec, limit_bytes)
    pieces = [piece for value in values for piece in decode_summary(value, spec).pieces]
    return values, Summary.concatenate([piece.summary for piece in pieces])


@pytest.mark.parametrize("seed", range(20))
def test_parts_fit_and_stand_alone_and_add_up(seed):
    rng = np.random.default_rng(seed)
    dim, limit_bytes = int(rng.integers(1, 40)), int(rng.integers(1600, 6000))
    spec, _ = setup(1, dim, HALF_LIFE, scales=(2.0,) * dim, model_by="key")
    summaries = [cells(rng, rng.integers(1, 90), dim, rng.choice([0, 1])) for _ in range(5)]
    summaries[0] = replace(summaries[0], sites=summaries[0].means + 1)
    pieces = [
        Piece("é" * 30 * at, 2**61 + at, round(summary.weight), summary)
        for at, summary in enumerate(summaries)
    ]
    ranges = [(2**30 + partition, 2**61, 2**62) for partition in range(300)]
    tally = Tally(2**60, 2**60, 2**60, 2**60)

    values = encode_summary(SummaryMessage(pieces, tally, ranges), spec, limit_bytes)

    assert max(map(len, values)) <= limit_bytes
    parts = [decode_summary(value, spec) for value in values]
    assert [part.tally for part in parts] == [Tally()] * (len(parts) - 1) + [tally]
    assert [span for part in parts for span in part.ranges] == ranges
    for piece in pieces:
        slices = [one for part in parts for one in part.pieces if one.model == piece.model]
        assert all((s.count, s.time_ms) == (s.summary.weight, piece.time_ms) for s in slices)
        whole = Summary.concatenate([one.summary for one in slices])
        assert np.array_equal(whole.weights, piece.summary.weights)
        assert np.array_equal(whole.errors, piece.summary.errors)
        assert np.array_equal(whole.sites, piece.summary.sites)
        assert np.allclose(whole.means, piece.summary.means, rtol=0, atol=1e-6)


def test_the_counts_of_a_weighted_summarys_parts_add_up_exactly():
    rng = np.random.default_rng(0)
    spec, _ = setup(1, 8)
    piece = Piece("m", 0, 1001, cells(rng, 300, 8).scaled(0.37))
    values = encode_summary(SummaryMessage([piece]), spec, 1000)
    assert sum(decode_summary(value, spec).pieces[0].count for value in values) == 1001


def test_means_are_narrowed_where_that_is_harmless():
    summary = cells(np.random.default_rng(0), 200, 64)
    far = replace(summary, means=summary.means + 1e8)
    (value,), back = shipped(far, setup(1, 64)[0])
    assert len(value) < 0.55 * far.means.nbytes
    moved = far.weights @ ((back.means - far.means) ** 2).sum(axis=1)
    assert moved <= 1e-9 * far.errors.sum()
    assert back.rounding > 0


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_bound_holds_for_blobs_both_far_apart_and_close_together(scale):
    rng = np.random.default_rng(0)
    centers = scale * np.array([[0], [1e8], [1e8 + 10]])
    vectors = blobs(rng, centers, each=300, spread=scale)
    spec, params = setup(3, 1, cells=60)
    (piece,) = summarize(points(vectors), spec, params, rng)
    _, back = shipped(piece.summary, spec)
    cost = true_cost(vectors, centers)
    assert cost * (1 - 1e-7) <= evaluate(back, centers, "euclidean").cost_bound <= 1.01 * cost


def test_a_summary_without_cells_fits_any_meaning():
    message = SummaryMessage([], Tally(rejected=3), [(0, 0, 3)], [])
    (value,) = encode_summary(message, setup(1, 2)[0], 1000)
    assert decode_summary(value, setup(1, 9, metric="cosine")[0]) == message


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (setup(1, 3), "expected --dim 3, found 2"),
        (setup(1, 2, metric="cosine"), "expected --metric cosine, found 'euclidean'"),
        (setup(1, 2, scales=(1.0, 2.0)), "expected --scales"),
        (setup(1, 2, HALF_LIFE), "expected --half-life 3600000ms"),
    ],
)
def test_another_meaning_is_refused_by_name(other, message):
    (value,), _ = shipped(cells(np.random.default_rng(0), 4, 2), setup(1, 2)[0])
    with pytest.raises(KsharpError, match=message):
        decode_summary(value, other[0])


def test_a_newer_schema_asks_for_an_upgrade():
    with pytest.raises(KsharpError, match=r"newer ksharp.*upgrade"):
        decode_summary(msgpack.packb({"schema": 3}), setup(1, 2)[0])


def test_a_cell_that_no_record_can_hold_names_the_topic_setting():
    with pytest.raises(KsharpError, match=r"max\.message\.bytes"):
        shipped(cells(np.random.default_rng(0), 5, 500), setup(1, 500)[0], limit_bytes=2000)
