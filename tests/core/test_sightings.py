"""Emerging groups over time: ids, the clusters that they become, volume and daily cycles."""

import numpy as np

from ksharp.core.model.model import Finish
from ksharp.core.model.models import Models
from ksharp.core.sample.chunks import reduce_chunk
from tests.support.live_models import HALF_LIFE, blobs, points, setup

PLACES = 30 * np.eye(2)


def results(spec, params, batches):
    models, rng = Models(spec, params, 1), np.random.default_rng(0)
    for index, batch in enumerate(batches):
        models.add(reduce_chunk(batch, index, spec, params, {}, rng, sent=True), rng)
        yield models.by_name["default"].next_result(spec, params, rng, Finish())


def announced(found):
    return [one.sighting.id for r in found for one in r.description.emerging if one.is_new]


def test_a_group_keeps_its_id_and_names_the_cluster_that_it_became():
    rng = np.random.default_rng(0)
    extras = [[], [[-99, 0]], [[-99, 0]], [[0, -99]]]
    batches = [
        points(
            rng.permutation(
                np.r_[blobs(rng, PLACES, 300), blobs(rng, np.reshape(extra, (-1, 2)), 40)]
            ),
            hour,
        )
        for hour, extra in enumerate(extras)
    ]
    found = list(results(*setup(4, 2), batches))
    assert announced(found) == [0, 1]
    last = found[-1]
    for group, place in enumerate([[-99, 0], [0, -99]]):
        center = last.centers[last.ids.tolist().index(last.cluster_of_group(group))]
        assert np.abs(center - place).max() < 1


def test_one_in_a_hundred_of_a_backlogs_newest_records_is_found():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(110_000, 16))
    vectors[-11_000::100, 0] += 12
    spec, params = setup(2, 16, chunk_size=110_000)
    [result] = results(spec, params, [points(vectors, np.linspace(0, 1, len(vectors)))])
    [group] = result.description.emerging
    assert 60 < group.count < 160


def test_readings_that_follow_the_day_are_no_news_but_a_fault_among_them_is():
    rng, hours = np.random.default_rng(0), np.arange(3000) / 100
    vectors = 10 * np.sin(2 * np.pi * hours / 24)[:, None] + rng.normal(size=(len(hours), 2))
    vectors[-200::8] += [30, -30]
    batches = (points(vectors, hours)[start : start + 200] for start in range(0, 3000, 200))
    found = list(results(*setup(5, 2, HALF_LIFE), batches))
    assert (announced(found[:-1]), announced(found[-1:])) == ([], [0])
