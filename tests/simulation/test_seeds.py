"""The real loop and roles, under faults at every call. `python -m tests.simulation` replays one."""

from functools import cache

import pytest

from tests.simulation.faults import AIMS
from tests.simulation.world import World

SEEDS, GROUPS = 200, 10


@cache
def struck_in(seed):
    """The aims of the faults that struck, once the run is seen to have no anomaly."""
    world = World(seed)
    replay = f"To replay it: python -m tests.simulation --seed {seed}"
    try:
        anomalies = world.run()
    except Exception as error:
        error.add_note(replay)
        raise
    assert anomalies == [], replay
    return {aim for _, aim in world.faults.struck}


@pytest.mark.slow
@pytest.mark.parametrize("group", range(GROUPS))
def test_no_seed_loses_or_doubles_a_record(group):
    assert set().union(*map(struck_in, range(group, SEEDS, GROUPS)))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_seeds_strike_every_call_with_every_fault():
    def pairs(aims):
        return {pair for aim in aims for pair in ((aim.call, aim.fault), (aim.role, aim.call))}

    missing, seeds = pairs(AIMS), iter(range(SEEDS))
    while missing and (seed := next(seeds, None)) is not None:
        missing -= pairs(struck_in(seed))
    assert not missing


def test_a_seed_replays_exactly():
    first, second = World(7), World(7)
    first.run()
    second.run()
    assert first.faults.struck == second.faults.struck
    assert first.history().documents == second.history().documents
