import msgpack

from ksharp.pipeline.jobs import set_up_worker
from ksharp.runtime.loop import STUCK_S, Loop
from tests.support.memory_loop import Recorder, turn_until
from tests.support.memory_pipeline import MemoryPipeline, pipeline_settings


class TurnCounter(Recorder):
    turns = 0

    def turned(self):
        self.turns += 1


def test_long_compute_keeps_the_loop_turning_and_a_stuck_commit_does_not():
    pipeline = MemoryPipeline()
    log, observer, turned_late = pipeline.log, TurnCounter(), {}

    class SlowHelper:
        def run(self, task, keep_alive):
            log.advance(STUCK_S + 1)
            before = observer.turns
            keep_alive()
            turned_late[getattr(task, "func", task).__name__] = observer.turns > before
            return task()

    setup = set_up_worker(log.store, pipeline_settings(**pipeline.settings))
    source, sink = log.source(setup.group, setup.topic), log.sink(setup.transactional_id)
    pipeline.send([msgpack.packb([1.0, 2.0])])

    turn_until(
        lambda: observer.reports, Loop(source, sink, setup.job, observer, SlowHelper(), log.clock)
    )

    assert turned_late == {
        **dict.fromkeys(["restore", "accept", "checkpoint"], True),
        **dict.fromkeys(["open", "verify", "commit"], False),
    }
