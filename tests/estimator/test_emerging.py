import numpy as np
import pytest

from ksharp.estimator import StreamingKMeans


def test_a_new_group_shows_in_the_original_units_and_then_grows_old():
    rng, scales = np.random.default_rng(0), np.array([1, 1000])
    model = StreamingKMeans(1, scales=scales, random_state=0)
    assert model.partial_fit(rng.normal(size=(1000, 2)) * scales).emerging_centers_.shape == (0, 2)

    def batch(rows):
        return (rng.normal(size=(rows, 2)) + 9 * (rng.random((rows, 1)) < 0.1)) * scales

    [center] = model.partial_fit(batch(200)).emerging_centers_
    assert center == pytest.approx([9, 9000], rel=0.1)
    assert len(model.partial_fit(batch(5000)).emerging_centers_) == 0
