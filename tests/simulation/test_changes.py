"""A start from given centers, a change of half-life and a merger short of time, under faults."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from ksharp.settings.model import ModelSettings
from ksharp.stored.progress import decode_progress
from tests.simulation.scenario import DIM, Scenario
from tests.simulation.world import NAMES, World

SEEDS = [*range(6), 21]  # the last also loses the progress topic in mid-change


def scenario_of(seed, **changes):
    return replace(Scenario.draw(random.Random(seed)), **changes)


@pytest.mark.parametrize("seed", SEEDS)
def test_given_centers_are_applied_exactly_once(seed, tmp_path):
    np.save(path := tmp_path / "centers.npy", np.eye(3, DIM))
    world = World(
        seed, scenario=scenario_of(seed, model=ModelSettings(dim=DIM), ks=(3,), init=path)
    )
    assert world.run() == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_new_half_life_loses_nothing_and_is_never_taken_back(seed):
    model = ModelSettings(dim=DIM, half_life_s=5.0, model_by="key" if seed % 2 else None)
    world = World(seed, scenario=scenario_of(seed, model=model, next_half_life_s=20.0))
    assert world.run() == []
    assert world.history().former_half_life_ms == 5000


@pytest.mark.parametrize("seed", range(4))
def test_a_merger_with_time_for_one_solve_an_emit_loses_nothing(seed, monkeypatch):
    monkeypatch.setattr("ksharp.roles.merger.backlog._LEAST_SOLVES", 1)
    monkeypatch.setattr("ksharp.roles.merger.backlog.work_of", lambda _: math.inf)
    world = World(seed, scenario=scenario_of(seed, model=ModelSettings(dim=DIM, model_by="key")))
    assert world.run() == []
    reports = (decode_progress([one]).status for one in world.log.history(NAMES.progress))
    assert any(status and status.waiting for status in reports)
