"""Under faults, each reading is in its source's baseline once, and labellers get what is stored."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ksharp.pipeline.inspect import read_models
from ksharp.stored.baselines import join_parts
from ksharp.stored.centers import DocumentFollower
from tests.simulation.scenario import DIM, Scenario
from tests.simulation.world import NAMES, World


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_no_seed_loses_or_doubles_a_reading(seed):
    drawn = Scenario.draw(random.Random(seed))
    model = replace(drawn.model, model_by=None, baseline_by="key")
    world = World(seed, scenario=replace(drawn, model=model, operated=False))

    assert world.run() == []

    accepted = Counter()
    for record, expected in world.history().inputs.values():
        accepted[record.key().decode()] += len(expected.vectors)
    fleet = read_models(world.log.store, NAMES).models["default"].fleet
    [table] = fleet.baselines.tables.values()
    weights = table.take(np.arange(len(fleet.counts))).weights
    if fleet.waiting:
        weights[fleet.baselines.rows_of(fleet.waiting.sources)] += fleet.waiting.counts
    for counts in fleet.counts, weights:
        assert dict(zip(fleet.baselines.sources, counts.tolist(), strict=True)) == accepted

    follower = DocumentFollower(baselines=True)
    follower.catch_up(world.log.read(NAMES.centers))
    [published] = join_parts(follower.baselines("default"), DIM).tables.values()
    assert np.array_equal(published.means, table.means)
