"""The compiled loops check what they are given before they touch it."""

import numpy as np
import pytest

native = pytest.importorskip("ksharp.core._native", reason="install with a C compiler")


def reassign_arguments():
    return {
        "points": np.zeros((6, 2), np.float32),
        "rows": np.arange(6),
        "centers": np.zeros((2, 2)),
        "starts": np.array([0, 2, 2]),
        "candidates": np.array([0, 1]),
        "tolerance": 0.0,
        "labels": np.zeros(6, np.int64),
        "distances": np.ones(6),
        "rivals": np.zeros(6, np.int64),
        "rival_distances": np.ones(6),
    }


def test_arrays_that_fit_are_searched():
    arguments = reassign_arguments()
    native.reassign(**arguments)
    assert not arguments["distances"].any()


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("points", np.zeros((6, 2), np.int32)),
        ("points", np.zeros((6, 4), np.float32)[:, ::2]),
        ("rows", np.array([6])),
        ("rows", np.array([-1])),
        ("centers", np.zeros((2, 3))),
        ("starts", np.array([0, 3, 3])),
        ("starts", np.array([2, 0, 2])),
        ("candidates", np.array([0, 2])),
        ("labels", np.full(6, 2)),
        ("distances", np.ones(5)),
        ("rivals", np.zeros(5, np.int64)),
    ],
)
def test_an_array_that_does_not_fit_is_refused(name, wrong):
    with pytest.raises(ValueError, match=f"{name}.* has the wrong type|rival_distances"):
        native.reassign(**reassign_arguments() | {name: wrong})


def test_pool_and_measure_refuse_a_label_out_of_range():
    points, rows, labels = np.zeros((3, 2)), np.arange(3), np.array([0, 0, 1])
    with pytest.raises(ValueError, match="indices"):
        native.pool(points, rows, np.ones(3), labels, np.zeros(1), np.zeros((1, 2)), np.zeros(1))
    with pytest.raises(ValueError, match="indices"):
        native.measure(points, rows, np.zeros((1, 2)), labels, np.zeros(3))
