import numpy as np
import pytest

from ksharp.stored.coverage import MAX_RANGES, Coverage


@pytest.mark.parametrize("seed", range(30))
def test_the_audit_agrees_with_counting_each_offset(seed):
    rng = np.random.default_rng(seed)
    coverage, seen = Coverage(), np.zeros(120, int)
    for start, length in rng.integers([5, 0], [100, 15], (12, 2)).tolist():
        assert coverage.add(3, start, start + length) == (seen[start : start + length] > 0).sum()
        seen[start : start + length] += 1
    top = np.flatnonzero(seen).max() + 1
    missing = 5 + np.flatnonzero(seen[5:top] == 0)
    assert coverage.overlap_offsets == np.maximum(seen - 1, 0).sum()
    assert coverage.gap_offsets({3: 5}) == len(missing)
    assert coverage.unbroken({3: 5, 4: 9}) == {3: min(missing, default=top), 4: 9}


def test_ranges_in_any_order_close_into_one_span():
    coverage = Coverage()
    for index in np.random.default_rng(0).permutation(500).tolist():
        coverage.add(0, 10 * index, 10 * index + 10)
    assert coverage == Coverage({0: [(0, 5000)]})


def test_endless_gaps_are_counted_in_bounded_space():
    coverage = Coverage()
    for index in range(3 * MAX_RANGES):
        coverage.add(0, 10 * index, 10 * index + 7)
    assert len(coverage.ranges[0]) == MAX_RANGES
    assert coverage.gap_offsets({0: 0}) == 3 * (3 * MAX_RANGES - 1)
