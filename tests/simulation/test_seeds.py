"""The real loop and roles, under faults at every call. `python -m tests.simulation` replays one."""

import pytest

from tests.simulation.faults import AIMS
from tests.simulation.world import World

SEEDS = 200


@pytest.mark.timeout(900)
def test_no_seed_loses_or_doubles_a_record():
    struck = set()
    for seed in range(SEEDS):
        world = World(seed)
        replay = f"To replay it: python -m tests.simulation --seed {seed}"
        try:
            anomalies = world.run()
        except Exception as error:
            error.add_note(replay)
            raise
        assert anomalies == [], replay
        struck.update(aim for _, aim in world.faults.struck)
    assert {(aim.call, aim.fault) for aim in struck} == {(aim.call, aim.fault) for aim in AIMS}
    assert {(aim.role, aim.call) for aim in struck} == {(aim.role, aim.call) for aim in AIMS}


def test_a_seed_replays_exactly():
    first, second = World(7), World(7)
    first.run()
    second.run()
    assert first.faults.struck == second.faults.struck
    assert first.history().documents == second.history().documents
