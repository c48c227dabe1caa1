import numpy as np
import pytest

from ksharp.core.model.successors import find_successors
from ksharp.core.solve.solver import evaluate
from ksharp.core.summary import Summary
from tests.support.live_models import blobs


def clusters(groups, centers):
    rows = blobs(np.random.default_rng(0), np.array(groups, float)[:, None], each=200)
    cells = Summary(np.ones(len(rows)), rows, np.zeros(len(rows)))
    return evaluate(cells, np.array(centers, float)[:, None], "euclidean"), cells


@pytest.mark.parametrize(
    ("groups", "old", "later_groups", "new", "expected"),
    [
        ([0, 0, 0, 20, 99], [5, 99], [0, 0, 0, 20, 99], [20, 0, 99], {8: 0.75, 7: 0.25}),
        ([0, 99], [0, 99], [0, -40, -40, 99], [-40, 0, 99], {8: 1}),
        ([0, 99], [0, 99], [-500, 60, 99], [-500, 60, 99], {8: 1}),
    ],
    ids=["split", "newcomers were never members", "forgotten"],
)
def test_a_retired_cluster_names_where_its_members_went(groups, old, later_groups, new, expected):
    before, _ = clusters(groups, old)
    after, cells = clusters(later_groups, new)
    found = find_successors(before, np.array([0, 1]), after, np.array([7, 8, 1]), cells)
    assert list(found) == [0]
    assert [one.cluster for one in found[0]] == list(expected)
    assert dict(found[0]) == pytest.approx(expected)
