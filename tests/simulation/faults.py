"""What can go wrong, and at which calls."""

import math
from collections import defaultdict
from typing import NamedTuple

from ksharp.errors import TransientError
from tests.simulation.process import InjectedFatalError
from tests.simulation.scheduler import SESSION_S, TRANSACTION_TIMEOUT_S

_LOOP_CALLS = ("source.poll", "source.polled", "source.resume", "helper.run")
_OPEN_CALLS = ("sink.open", "sink.opened")
_COMMIT_CALLS = ("sink.begin", "sink.produce", "sink.offsets", "sink.end", "sink.ended")
_READ_CALLS = ("store.topic_id", "store.extents", "store.read", "store.fetch", "store.limit")
_WRITE_CALLS = ("store.write", "store.written")
_TAIL_CALLS = ("store.tail", "tail.poll")
_COMMON = (*_LOOP_CALLS, *_OPEN_CALLS, *_COMMIT_CALLS, *_READ_CALLS, *_WRITE_CALLS, *_TAIL_CALLS)
CALLS = {
    "worker": (*_COMMON, "store.has_topic", "store.committed"),
    "tier": (*_COMMON, "store.trim", "store.has_topic", "store.committed"),
    "merger": (*_COMMON, "store.trim", "store.has_topic"),
    "labeller": (*_COMMON, "store.committed"),
}
# These come on every turn or record, so a fault lets more of them pass first.
_FREQUENT = {
    "source.poll",
    "source.polled",
    "helper.run",
    "tail.poll",
    "sink.produce",
    "store.fetch",
}


def transient_error(process, rng):
    """At `sink.end` the transaction stays open; at `sink.ended` it has committed."""
    raise TransientError("injected")


def late_commit(process, rng):
    """The commit times out, but is still on its way to the broker."""
    log, transaction = process.world.log, process.sink.transaction
    log.spawn(lambda: log.end(transaction, commit=True), rng.uniform(0, 1))
    raise TransientError("injected")


def fatal_error(process, rng):
    raise InjectedFatalError("injected")


def crash(process, rng):
    process.world.ended(process)
    _freeze(process, math.inf)


def zombie(process, rng):
    """Frozen past its session, and half the time past its transaction's timeout too."""
    _freeze(process, rng.uniform(SESSION_S, 2 * TRANSACTION_TIMEOUT_S - SESSION_S))


def expulsion(process, rng):
    """It loses its partitions at once, and takes a while over the call."""
    if process.source:
        process.source.expire()
    process.wait(rng.uniform(0, 1.5))


def revocation(process, rng):
    """The call is so slow that the loop polls meanwhile, and the group rebalances."""
    if process.group:
        process.group.shuffle(rng)
    process.wait(1.0)
    process.wait(rng.uniform(0, 1))


def termination(process, rng):
    process.stop.set()


def _freeze(process, seconds):
    log = process.world.log
    if process.source:
        log.spawn(process.source.expire, SESSION_S)
    log.suspend(seconds)


class Aim(NamedTuple):
    role: str
    call: str
    fault: object

    def __str__(self):
        return f"{self.fault.__name__} of a {self.role} at {self.call}"


_ANYWHERE = (transient_error, fatal_error, crash, zombie, expulsion, revocation, termination)
AIMS = [
    *(Aim(role, call, fault) for role in CALLS for call in CALLS[role] for fault in _ANYWHERE),
    *(Aim(role, "sink.end", late_commit) for role in CALLS),
]


class Faults:
    """A seed's share of all aims. Each strikes once, after some such calls have passed."""

    def __init__(self, rng, count):
        self._rng = rng
        self._armed = defaultdict(list)
        self.struck = []  # (time, Aim)
        for aim in rng.sample(AIMS, count):
            most = 40 if aim.call in _FREQUENT else 1 if aim.call in _WRITE_CALLS else 5
            self._armed[aim.role, aim.call] += [None] * rng.randrange(most) + [aim]

    def strike(self, process, call):
        assert call in CALLS[process.role], f"no fault is aimed at {call} of a {process.role}"
        armed = self._armed[process.role, call]
        if armed and (aim := armed.pop(0)):
            self.struck.append((process.world.log.now_s, aim))
            aim.fault(process, self._rng)

    def disarm(self):
        self._armed.clear()
