"""Under faults, each reading is in its source's baseline once, and labellers get what is stored."""

import random
from dataclasses import replace

import pytest

from tests.simulation.scenario import Scenario
from tests.simulation.world import World


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_no_seed_loses_or_doubles_a_reading(seed):
    drawn = Scenario.draw(random.Random(seed))
    model = replace(drawn.model, model_by=None, baseline_by="key")
    world = World(seed, scenario=replace(drawn, model=model, operated=False))
    assert world.run() == []
    assert world.history().fleet.baselines.tables
