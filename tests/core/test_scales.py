import numpy as np
import pytest

from ksharp.core.scales import ScaleSample, learn_scales


@pytest.fixture
def column():
    return np.random.default_rng(0).normal(size=(5000, 1))


def test_a_scale_is_about_the_standard_deviation_in_any_unit(column):
    rows = np.hstack([1e-9 * column, column + 1e8, 1e12 * column])
    assert learn_scales(rows) == pytest.approx((1e-9, 1, 1e12), rel=0.05)


def test_wild_readings_hardly_change_it(column):
    column[:50] = 1e14
    assert learn_scales(column) == pytest.approx((1,), rel=0.05)


def test_a_rare_flag_has_a_scale_that_does_not_shrink_without_end():
    flags = np.arange(10_000)[:, None] < [2500, 200, 25, 1]
    assert learn_scales(flags.astype(np.float32)) == (0.5, 0.1414, 0.1414, 0.1414)


def test_a_constant_column_is_measured_in_its_own_size():
    assert learn_scales(np.array([[0, -250, 0.1 + 0.2], [0, -250, 0.3]])) == (1, 250, 0.3)


def test_the_sample_is_fair_to_a_long_stream_however_it_is_batched():
    rows = np.linspace(-1, 1, 100_000)[:, None]
    whole, batched = ScaleSample(1), ScaleSample(1)
    whole.add(rows)
    for batch in np.array_split(rows, 37):
        batched.add(batch)
    assert whole.scales() == batched.scales() == pytest.approx((3**-0.5,), rel=0.02)
