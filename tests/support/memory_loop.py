"""The real loop on a MemoryLog, turned by hand on the test's own thread."""

from ksharp.runtime.loop import Loop


class InlineHelper:
    def run(self, task, keep_alive):
        return task()


class Recorder:
    """An Observer that keeps what it hears."""

    def __init__(self):
        self.reports = []  # of commits
        self.restores = []
        self.failures = []
        self.aborts = 0
        self.partitions = frozenset()
        self.last_lag = {}
        self.waits_s = {}

    def turned(self):
        pass

    def reached_broker(self):
        pass

    def spent(self, stage, seconds):
        pass

    def failed(self, error):
        self.failures.append(error)

    def assigned(self, partitions):
        self.partitions = partitions

    def restored(self, report):
        self.restores.append(report)

    def committed(self, report):
        self.reports.append(report)

    def aborted(self):
        self.aborts += 1

    def waiting(self, seconds):
        self.waits_s = dict(seconds)

    def lag(self, records):
        self.last_lag = dict(records)


def memory_loop(log, job, group, topic, transactional_id=None, observer=None):
    source = log.source(group, topic)
    sink = log.sink(transactional_id or group)
    return Loop(source, sink, job, observer or Recorder(), InlineHelper(), log.clock)


def turn_until(condition, *loops, max_turns=5000):
    """The first true value of `condition()`. An idle turn moves the log's clock on."""
    for _ in range(max_turns):
        if value := condition():
            return value
        for loop in loops:
            loop.turn()
    raise AssertionError(f"The condition does not hold after {max_turns} turns")
