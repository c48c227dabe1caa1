"""The faults of a chaos run. Each waits for a target that is at work, and they may overlap."""

import time
from collections import Counter
from functools import cache

SESSION_S = 3
TRANSACTION_TIMEOUT_S = 5
# Dealt like cards, so that every twelve faults hold every kind.
DECK = (
    *[("kill", "worker")] * 3,
    *[("kill", "merger")] * 2,
    ("kill", "label"),
    ("kill", "broker"),
    ("freeze", "worker"),
    ("freeze", "merger"),
    ("freeze", "label"),
    *[("scale", "worker")] * 2,
)
_TIER_CARDS = (("kill", "tier"), ("kill", "tier"), ("freeze", "tier"))
_MOST_WORKERS = 4


class Faults:
    def __init__(self, cluster, fleet, rng):
        self.struck = Counter()
        self._cluster = cluster
        self._fleet = fleet
        self._rng = rng
        self._deck = DECK + (_TIER_CARDS if "tier" in fleet.wanted else ())
        self._hand = []
        self._dead_node = None
        self._revive_at_s = 0.0

    @property
    def calm(self):
        return self._dead_node is None and self._fleet.calm

    def tend(self):
        self._fleet.tend()
        if self._dead_node and time.monotonic() >= self._revive_at_s:
            self._dead_node.start()
            self._dead_node = None

    def strike(self):
        """Deal the first fault in hand that has a target, and say what it was. None if none has."""
        self._hand = self._hand or self._rng.sample(self._deck, len(self._deck))
        at_work = cache(self._fleet.at_work)  # asking takes time from the services
        for card in dict.fromkeys(self._hand):
            if told := self._play(*card, at_work):
                self._hand.remove(card)
                self.struck[" ".join(card)] += 1
                return told
        return None

    def _play(self, action, target, at_work):
        if target == "broker":
            return at_work("worker") and self._kill_broker()
        if not (working := at_work(target)):
            return None
        if action == "scale":
            workers = _MOST_WORKERS if self._fleet.wanted[target] == 1 else 1
            # All four must be at work, or scaling up would have shown nothing.
            if workers == 1 and len(working) < _MOST_WORKERS:
                return None
            self._fleet.wanted[target] = workers
            return f"scale to {workers} workers"
        service = self._rng.choice(working)
        if action == "kill":
            self._fleet.kill(target, service)
            return f"kill -9 {service.log_path.stem}"
        seconds = self._rng.uniform(SESSION_S + 0.5, TRANSACTION_TIMEOUT_S + 3)
        self._fleet.freeze(service, seconds)
        return f"SIGSTOP {service.log_path.stem} for {seconds:.1f} s"

    def _kill_broker(self):
        """One at a time: with two of three down, Kafka itself promises nothing."""
        if self._dead_node or not self._cluster.whole():
            return None
        index = self._rng.randrange(len(self._cluster.nodes))
        self._dead_node = self._cluster.nodes[index]
        self._dead_node.kill()
        self._revive_at_s = time.monotonic() + self._rng.uniform(1, 6)
        return f"kill -9 broker {index}"
