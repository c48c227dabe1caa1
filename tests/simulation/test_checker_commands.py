"""The checker, shown a history with commands and then that history with one thing wrong."""

from dataclasses import replace

import pytest

from ksharp.settings.model import ModelSettings
from ksharp.stored.commands import Answer
from tests.simulation.scenario import DIM, Scenario
from tests.simulation.world import World
from tests.support.checker import check


@pytest.fixture(scope="module")
def sound():
    model = ModelSettings(dim=DIM, model_by="key")
    scenario = Scenario(model, 2, tiers=1, chunk_size=16, limit_bytes=1_000_000, operated=True)
    world = World(seed=0, faults=0, scenario=scenario)
    assert world.run() == []
    return world.history()


def kinds(sound, **changes):
    return {anomaly.kind for anomaly in check(replace(sound, **changes))}


def test_a_command_that_is_lost_or_carried_out_twice(sound):
    assert "lost answer" in kinds(sound, answers=sound.answers[1:])
    assert kinds(sound, answers=[*sound.answers, sound.answers[0]]) == {"duplicate answer"}


def test_commands_that_were_refused_for_no_reason(sound):
    ends = {command.id for command in sound.commands if command.action in ("unpin", "drop")}
    answers = [Answer(one.id, refusal="no") if one.id in ends else one for one in sound.answers]
    assert "wrong answer" in kinds(sound, answers=answers)


def test_a_pin_that_was_never_served(sound):
    centers = [one for one in sound.centers if b"pinned_ms" not in (one.value() or b"")]
    assert "wrong pin" in kinds(sound, centers=centers)


def test_a_history_without_the_newest_result(sound):
    # Tombstones may follow it.
    newest = max(at for at, one in enumerate(sound.history) if one.value())
    assert "wrong history" in kinds(sound, history=sound.history[:newest])
