"""Starting from given centers."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans

from ksharp.estimator import StreamingKMeans
from tests.support.live_models import blobs

PLACES = np.array([[0.0, 50], [50, 0], [-50, -50], [50, 50]])


@pytest.fixture
def rows():
    return blobs(np.random.default_rng(0), PLACES, each=200)


def test_the_first_result_is_lloyds_from_the_given_centers():
    rows = np.random.default_rng(0).uniform(size=(500, 2))
    ours = clone(StreamingKMeans(5, init=rows[:5])).fit(rows)
    theirs = KMeans(5, init=rows[:5], n_init=1, tol=0).fit(rows)
    assert ours.cluster_centers_ == pytest.approx(theirs.cluster_centers_)
    assert ours.cluster_ids_.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("options", [{}, {"scales": [1, 10]}, {"metric": "cosine"}])
def test_ids_outlast_a_stream_that_reaches_one_cluster_after_another(rows, options):
    model = StreamingKMeans(4, init=PLACES + 3, **options)
    for batch in np.array_split(rows, 80):
        assert model.partial_fit(batch).cluster_ids_.tolist() == [0, 1, 2, 3]
    assert model.predict(PLACES).tolist() == [0, 1, 2, 3]
    assert model.cluster_weights_ == pytest.approx([200] * 4)


def test_a_center_that_no_data_ever_reaches_is_given_up_in_the_end(rows):
    model = StreamingKMeans(4, init=[*PLACES[:3], [1e4, 1e4]])
    for _ in range(7):
        ids = model.partial_fit(rows).cluster_ids_
    assert 3 not in ids
    assert model.cluster_weights_ == pytest.approx([1400] * 4)


@pytest.mark.parametrize(("init", "seeding"), [("k-means++", "auto"), ("random", "random")])
def test_scikit_learns_names_choose_the_seeding(rows, init, seeding):
    named = clone(StreamingKMeans(9, init=init, random_state=0)).fit(rows)
    seeded = StreamingKMeans(9, seeding=seeding, random_state=0).fit(rows)
    assert np.array_equal(named.cluster_centers_, seeded.cluster_centers_)


@pytest.mark.parametrize(
    ("init", "message"),
    [
        (PLACES[:3], "init has 3 centers, but n_clusters is 4"),
        (np.ones((4, 3)), "expected centers of 2 numbers, found 3"),
        (PLACES * np.nan, "NaN"),
        (lambda X, k, random_state: X[:k], "found a function"),
        ("missing.npy", "missing.npy"),
        ({"schema": 1}, "cannot be read"),
    ],
)
def test_centers_that_do_not_fit_are_refused(rows, init, message):
    with pytest.raises(ValueError, match=message):
        StreamingKMeans(4, init=init).fit(rows)
