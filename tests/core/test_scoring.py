"""Models that are labelled together give each row what its own model gives it alone."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from ksharp.core.deferred import objects
from ksharp.core.model.labels import Label
from ksharp.core.model.percentiles import calibrate, periods_of
from ksharp.core.model.ranges import measure_ranges
from ksharp.core.model.scoring import Centers, label_points
from ksharp.core.points import Points
from ksharp.core.space import Space

DIM, ROWS = 4, 200


def model_and_rows(rng, name, space, calibrated, ranged, columns):
    k, spread, alike = rng.integers(1, 6), rng.uniform(0.5, 3), np.ones(ROWS)
    places = rng.normal(0, 10, (k, DIM))
    rows = places[rng.integers(k, size=ROWS)] + rng.normal(0, spread, (ROWS, DIM))
    ids, weights = rng.choice(100, k, replace=False), rng.uniform(10, 50, k)
    clusters = ids, places, weights, weights * DIM * spread**2
    names = {one: f"{name} {one}" for one in ids[1:].tolist()}
    model = Centers(name, int(rng.integers(99)), ROWS, space, *clusters, None, columns, names)
    if ranged:
        ranges = measure_ranges(rows, alike, periods_of(alike), space)
        ranges = replace(ranges, variance=rng.uniform(0.5, 2), unit=rng.uniform(0.5, 2))
        model = replace(
            model, ranges=ranges if ranged == "widths" else replace(ranges, widths=None)
        )
    if calibrated:
        model = replace(model, calibration=calibrate(model.assign(rows)[2], alike))
    return model, rows[: rng.choice([1, 5, 30])]


@pytest.mark.parametrize("why_percentile", [60, 99.9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_models_label_as_each_does_alone(dtype, why_percentile):
    rng, space = np.random.default_rng(0), Space(DIM, scales=(1.0, 10.0, 0.5, 3.0))
    kinds = [*product([False, True], [None, "limits", "widths"], [(), tuple("abcd")])] * 4
    made = [model_and_rows(rng, f"m{at}", space, *kind) for at, kind in enumerate(kinds)]
    models = {model.model: model for model, _ in made[3:]}
    names = objects([model.model for model, rows in made for _ in rows])
    vectors = np.concatenate([rows for _, rows in made]).astype(dtype)
    vectors[rng.random(len(names)) < 0.1, 0] = np.nan
    vectors[rng.random(len(names)) < 0.1, 1] = 1e6
    points = Points(vectors, models=names)[rng.permutation(len(names))]

    found = label_points(points, models, why_percentile)

    for name, rows in points.rows_by_model().items():
        if name in models:
            expected = models[name].labels(points.vectors[rows], why_percentile).each(rows)
        else:
            expected = [Label(row, name, reason="no_model") for row in rows]
        assert found[rows].each(rows) == expected
    explained = np.array([why is not None for why in found.why])
    assert explained[(points.vectors[:, 1] == 1e6) & (found.cluster >= 0)].all()
    assert not explained[found.cluster >= 0].all()
