"""Weights, event times and model names."""

import math
from datetime import UTC, datetime

import msgpack
import msgpack_numpy
import numpy as np
import pytest

from ksharp.core.forgetting import Forgetting
from tests.support.records import NOW_MS, decode, reasons, record

VECTOR = [1.0, -2.5]
HOUR = Forgetting(half_life_ms=3_600_000)


def event(rows=VECTOR, **fields):
    return msgpack.packb({"v": rows, **fields}, datetime=True)


def test_only_the_value_is_touched_when_no_setting_needs_more():
    class ValueOnly:
        def value(self):
            return event()

    points = decode([ValueOnly()], field="v").points
    assert (len(points), points.weights, points.times_ms, points.models) == (1, None, None, None)


def test_without_forgetting_a_time_counts_and_a_bad_one_costs_no_record():
    values = [event(t=1_600_000_000_000), event(t="never"), event(), event(t=10**15)]
    decoded = decode(values, field="v", time_field="t")
    assert decoded.points.times_ms.tolist() == [1_600_000_000_000, 0, 0, 0]


def test_weights_are_shared_by_a_record_or_given_by_row():
    values = [
        event(w=2),
        event([VECTOR] * 2, w=0.5),
        event([VECTOR] * 2, w=[3, 4]),
        msgpack_numpy.packb({"v": np.ones((2, 2)), "w": np.array([5, 6], "f4")}),
        msgpack_numpy.packb({"v": np.ones(2), "w": np.float32(7)}),
    ]
    weights = decode(values, field="v", weight_field="w").points.weights
    assert weights.tolist() == [2, 0.5, 0.5, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("weight", [0, -1, 1e13, math.nan, math.inf, "one", True, None, [1, 2]])
def test_a_bad_weight_is_rejected(weight):
    decoded = decode(
        [event(w=1), event(w=weight), event(), event(w=2)], field="v", weight_field="w"
    )
    assert decoded.points.weights.tolist() == [1, 2]
    assert reasons(decoded) == ["bad_weight"] * 2


def test_values_stay_with_their_rows_when_other_rows_are_bad():
    rows = [([1], 1), ([2, 2], 2), ([math.nan, 3], 3), ([4, 4], -4), ([5, 5], 5)]
    items = [*({"v": vector, "w": weight} for vector, weight in rows), {"v": [6, 6]}]
    decoded = decode([msgpack.packb(items)], field="*.v", weight_field="*.w")
    assert decoded.points.vectors.tolist() == [[2, 2], [5, 5]]
    assert (decoded.points.weights.tolist(), decoded.rows.tolist()) == ([2, 5], [1, 4])
    assert decoded.rejects[0].rows == (0, 2, 3, 5)


def test_time_is_the_records_timestamp():
    year_2200_ms = 7_258_118_400_000
    stamps = [NOW_MS - 10**9, None, year_2200_ms, -1, NOW_MS + 1000]
    decoded = decode([record(event(), time_ms=ms) for ms in stamps], field="v", forgetting=HOUR)
    assert decoded.points.times_ms.tolist() == [NOW_MS - 10**9, NOW_MS + 1000]
    assert reasons(decoded) == ["bad_time"] * 3


@pytest.mark.parametrize(
    ("stamp", "unit"),
    [
        (1_700_000_000_500, "ms"),
        ("1700000000500", "ms"),
        (1_700_000_000.5, "s"),
        (1_700_000_000_500_000, "us"),
        (1_700_000_000_500_000_000, "ns"),
        ("2023-11-14T22:13:20.5Z", "ms"),
        ("2023-11-15T00:13:20.500+02:00", "s"),
        ("2023-11-14 22:13:20.5", "ms"),
        (datetime(2023, 11, 14, 22, 13, 20, 500_000, UTC), "ms"),
    ],
)
def test_time_from_a_field(stamp, unit):
    decoded = decode([event(t=stamp)], field="v", time_field="t", time_unit=unit, forgetting=HOUR)
    assert decoded.points.times_ms.tolist() == [1_700_000_000_500]


@pytest.mark.parametrize(
    "stamp",
    [
        *(0, -5, 1_700_000_000, 1_700_000_000_500_000, 1e300, math.nan, math.inf, "9" * 5000),
        *("2200-01-01", "0001-01-01", "noon", True, None, msgpack.Timestamp(2**62)),
    ],
    ids=lambda stamp: repr(stamp)[:20],
)
def test_an_absurd_time_is_rejected(stamp):
    decoded = decode([event(t=stamp)], field="v", time_field="t", forgetting=HOUR)
    assert reasons(decoded) == ["bad_time"]


def test_a_stamp_that_would_empty_a_short_window_is_rejected():
    ahead = [record(event(), time_ms=NOW_MS + 60_000)]
    minute = Forgetting(window_ms=60_000, pane_ms=5000)
    assert reasons(decode(ahead, field="v", forgetting=minute)) == ["bad_time"]
    assert reasons(decode(ahead, field="v", forgetting=HOUR)) == []
    assert reasons(decode(ahead, field="v", forgetting=minute, max_clock_skew_s=61.0)) == []


@pytest.mark.parametrize(
    ("model_by", "name"), [("key", "é/1"), ("header:tenant", "last"), ("field:t.id", "42")]
)
def test_the_model_comes_from_key_header_or_field(model_by, name):
    headers = [("tenant", b"first"), ("tenant", b"last"), ("other", None)]
    named = record(event([VECTOR] * 2, t={"id": 42}), key="é/1".encode(), headers=headers)
    decoded = decode([named, event()], field="v", model_by=model_by)
    assert decoded.points.models.tolist() == [name, name]
    assert reasons(decoded) == ["bad_model"]


@pytest.mark.parametrize("key", [b"", b"\xff", b"x" * 257])
def test_a_bad_model_name_is_rejected(key):
    assert reasons(decode([record(event(), key=key)], field="v", model_by="key")) == ["bad_model"]
