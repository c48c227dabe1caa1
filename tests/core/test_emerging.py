"""What is new is found, and nothing else is."""

import numpy as np
import pytest

from ksharp.core.sample.emerging import new_groups
from tests.support.live_models import clustered, points, setup


def topics(rng, means, rows, spread):
    return rng.normal(means[rng.integers(len(means), size=rows)], spread)


@pytest.mark.parametrize(("dim", "spread"), [(2, 0.01), (16, 0.5), (128, 1.0)])
def test_a_small_new_group_is_found_and_a_steady_stream_has_none(dim, spread):
    rng = np.random.default_rng(dim)
    means = rng.normal(size=(21, dim))
    vectors = topics(rng, means[1:], 2000, spread)
    assert new_groups(vectors) == []

    new = np.sort(rng.choice(np.arange(1400, 2000), 20, replace=False))
    vectors[new] = topics(rng, means[:1], 20, spread)
    [group] = new_groups(vectors)
    assert len(np.setxor1d(group, new)) <= 3


def test_equal_records_are_new_only_if_they_were_not_there_before():
    rng = np.random.default_rng(0)
    vectors = rng.integers(3, size=(2000, 2)).astype(float)
    assert new_groups(vectors) == []
    flood = np.full((300, 2), 9.0)
    assert [group.tolist() for group in new_groups(np.r_[vectors, flood])] == [[*range(2000, 2300)]]


@pytest.mark.parametrize("seed", range(3))
def test_a_known_group_that_grows_rises_and_does_not_emerge(seed):
    rng = np.random.default_rng(seed)
    means = np.array([[0, 0], [30, 0]])
    before, after = topics(rng, means[[0] * 9 + [1]], 3000, 1), topics(rng, means, 1000, 1)
    clusterer = clustered(*setup(2, 2), points(before), points(after))
    description = clusterer.results()["default"].description
    assert description.emerging == []
    assert description.recent_shares == pytest.approx([0.5, 0.5], abs=0.05)
