"""Bare bytes of a longer vector do not pass for several vectors."""

import msgpack
import numpy as np
import pytest

from tests.support.records import NOW_MS, decoder, record

RAW = {"format": "raw", "dtype": "float32le"}


def floats(count):
    return np.ones(count, "<f4").tobytes()


def rejected(dim, *batches, **settings):
    """How many records of each batch are rejected. A batch is its records' sizes, in rows."""
    raw = decoder(dim, **RAW, **settings)
    counts = []
    for sizes in batches:
        found = raw.decode([record(floats(size * dim)) for size in sizes], NOW_MS)
        assert len(found.points) + sum(sizes[one.index] for one in found.rejects) == sum(sizes)
        counts.append(len(found.rejects))
    return counts


@pytest.mark.parametrize("factor", [2, 3, 4, 8])
def test_a_longer_embedding_is_rejected_from_the_first_record(factor):
    assert rejected(384, [factor] * 300, [1, factor, 1]) == [300, 1]


def test_a_binary_field_is_guarded_too_and_the_remedy_works():
    records = [record(msgpack.packb({"v": floats(768)}))]
    settings = {"field": "v", "dtype": "float32le"}
    [reject] = decoder(384, **settings).decode(records, NOW_MS).rejects
    assert reject.reason == "wrong_dimension"
    assert reject.detail.endswith(
        "found 768; if they are 2 vectors, set --rows-per-record to 2 or more"
    )
    assert len(decoder(384, rows_per_record=2, **settings).decode(records, NOW_MS).points) == 2


@pytest.mark.parametrize(("dim", "refused"), [(3, 0), (384, 4)])
def test_a_records_fate_does_not_depend_on_its_neighbours(dim, refused):
    sizes = [*[1] * 100, 2, 2, 2, 3, 100, 9]
    assert sum(rejected(dim, sizes)) == refused
    assert sum(rejected(dim, *([size] for size in sizes))) == refused
    assert sum(rejected(dim, sizes[::-1])) == refused


def test_in_few_dimensions_a_change_after_single_vectors_is_warned_of(caplog):
    assert rejected(3, [1] * 60, [1] * 60, [2] * 200) == [0, 0, 0]
    [warning] = caplog.messages
    assert "from 1 to 2 vectors" in warning


def test_a_producer_that_batches_loses_nothing_under_the_setting():
    assert rejected(384, [100, 2, 1, 8], rows_per_record=100) == [0]


def test_a_given_limit_holds_for_batches_too():
    assert rejected(384, [100, 3, 200], rows_per_record=100) == [1]


def test_batches_that_double_are_warned_of_once(caplog):
    assert rejected(4, [10] * 100, [20] * 100, [10] * 100, [7]) == [0, 0, 0, 0]
    [warning] = caplog.messages
    assert "from 10 to 20 vectors" in warning
