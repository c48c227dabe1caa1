import numpy as np
import pytest

from ksharp.estimator import StreamingKMeans


@pytest.fixture
def rows():
    return np.random.default_rng(0).normal(size=(1000, 2)) * [1000, 0.01]


def test_learned_scales_let_a_small_column_raise_the_score(rows):
    model = StreamingKMeans(4, scales="auto", random_state=0).fit(rows)
    assert model.scales_ == pytest.approx([1000, 0.01], rel=0.1)
    assert np.median(model.score_samples(rows)) == pytest.approx(-1, abs=0.15)
    assert model.score_samples([[0, 0.1]])[0] < model.score_samples(rows).min()


def test_scales_are_learned_once_from_a_first_batch_that_is_large_enough(rows):
    model = StreamingKMeans(2, scales="auto")
    with pytest.raises(ValueError, match="first batch of 100 rows or more, found 5"):
        model.partial_fit(rows[:5])
    first = model.partial_fit(rows).scales_
    assert (model.partial_fit(50 * rows[:5]).scales_ == first).all()
    assert (StreamingKMeans(2, scales="auto").merge(model).scales_ == first).all()


def test_trim_keeps_a_wild_reading_from_taking_a_center(rows):
    rows[7] = 1e14
    model = StreamingKMeans(2, trim=0.002, random_state=0).fit(rows)
    assert np.abs(model.cluster_centers_).max() < 2000
    assert model.trimmed_weight_ + model.cluster_weights_.sum() == 1000


@pytest.mark.parametrize("trim", [-0.1, 0.9, float("nan")])
def test_a_trim_out_of_range_is_refused(rows, trim):
    with pytest.raises(ValueError, match="trim: "):
        StreamingKMeans(trim=trim).fit(rows)


def test_a_constant_column_that_changes_raises_the_score(rows):
    rows = np.column_stack([rows, np.zeros(len(rows))])
    model = StreamingKMeans(4, scales="auto", random_state=0).fit(rows)
    assert model.score_samples([[0, 0, 0.1]])[0] < model.score_samples(rows).min()
