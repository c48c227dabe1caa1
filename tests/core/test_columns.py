from dataclasses import dataclass

import numpy as np
import pytest

from ksharp.core.points import Points
from ksharp.core.reduce.chunker import Chunker
from ksharp.core.summary import Summary


@dataclass(frozen=True, eq=False)
class Tagged(Points):
    tags: np.ndarray | None = None


def tagged(start, end):
    return Tagged(np.arange(start, end, dtype=float)[:, None], tags=np.arange(start, end))


def test_a_new_column_stays_with_its_rows_through_chunks():
    chunker, chunks = Chunker(4, 1), []
    for start, end in (0, 3), (3, 4), (4, 8), (8, 9):
        chunker.append(tagged(start, end))
        chunks += [chunker.take(reuse=False)] if chunker.full else []
    chunks.append(chunker.points())
    assert [chunk.tags.tolist() for chunk in chunks] == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]
    taken = Tagged.concatenate(chunks)[np.array([8, 2])]
    assert taken.tags.tolist() == taken.vectors[:, 0].tolist() == [8, 2]


def test_a_chunk_ends_with_a_whole_record():
    chunker, records = Chunker(4, 1), np.array([0, 1, 1, 2, 2, 2, 3])
    assert (chunker.fitting(7), chunker.fitting(7, records), chunker.fitting(3)) == (4, 6, 3)


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="one length"):
        Points(np.zeros((3, 1)), np.ones(2))


def test_a_missing_column_takes_its_default_or_is_refused():
    plain = Points(np.zeros((2, 1)))
    weighted = Points(np.zeros((1, 1)), np.array([5.0]))
    assert Points.concatenate([plain, weighted]).weights.tolist() == [1, 1, 5]
    dated = Points(np.zeros((1, 1)), times_ms=np.array([7]))
    assert Points.concatenate([plain, dated]).times_ms.tolist() == [0, 0, 7]
    with pytest.raises(ValueError, match="models"):
        Points.concatenate([plain, Points(np.zeros((1, 1)), models=np.array(["a"], object))])


def test_summaries_add_their_rounding_and_means_stand_in_for_sites():
    plain = Summary(np.ones(1), np.array([[1.0]]), np.zeros(1), rounding=0.5)
    sampled = Summary(np.ones(1), np.array([[2.0]]), np.zeros(1), np.array([[3.0]]), 0.25)
    both = Summary.concatenate([plain, sampled])
    assert (both.sites.tolist(), both.rounding, both[:1].rounding) == ([[1], [3]], 0.75, 0.75)
