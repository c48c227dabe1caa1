import random

from ksharp.errors import TransientError
from ksharp.pipeline.jobs import set_up_worker
from tests.simulation.scenario import DIM, Scenario
from tests.simulation.world import NAMES
from tests.support.memory_log import MemoryLog
from tests.support.memory_loop import Recorder, memory_loop, turn_until
from tests.support.workload import Workload


def test_lag_shows_while_every_batch_fails_and_returns_to_zero(monkeypatch):
    def fail(*_):
        raise TransientError("The registry is away.")

    log, observer, rng = MemoryLog(), Recorder(), random.Random(0)
    log.create_pipeline(NAMES, tiers=2)
    setup = set_up_worker(log.store, Scenario.draw(rng).settings("worker", rng))
    loop = memory_loop(log, setup.job, setup.group, setup.topic, observer=observer)
    workload = Workload(0, DIM)
    log.produce(NAMES.vectors, [workload.next()[1] for _ in range(5)], key=b"model")

    monkeypatch.setattr("ksharp.roles.worker.Worker.accept", fail)
    turn_until(lambda: observer.failures, loop)
    assert observer.last_lag == {0: 5}

    monkeypatch.undo()
    turn_until(lambda: observer.last_lag == {0: 0}, loop)
