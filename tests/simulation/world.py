"""One seed's run: a producer, the services and their faults, then calm until all is committed."""

import random
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from ksharp.core.model import percentiles
from ksharp.pipeline.inspect import read_models
from ksharp.runtime.records import Output
from ksharp.stored.progress import decode_progress
from tests.simulation.faults import Faults
from tests.simulation.process import Process
from tests.simulation.scenario import CONNECTION, DIM, Scenario
from tests.simulation.scheduler import ScheduledLog
from tests.support.checker import Anomaly, check
from tests.support.documents import DocumentJoiner
from tests.support.history import History, caught_up
from tests.support.operator import Operator
from tests.support.workload import Workload

NAMES = CONNECTION.names
_STORM_S = 14.0
_RECOVERY_S = 60.0
_LAST_COMMAND_S = 11.0  # records follow it, so that the run ends with a model
_ROLL_OUT_S = 6.0
_FEW_RECORDS = 8  # for percentiles, as a seed has far fewer records than they really take


class World:
    def __init__(self, seed, faults=30, scenario=None):
        self.rng = random.Random(seed)
        self.scenario = scenario or Scenario.draw(self.rng)
        self.log = ScheduledLog(self.rng)
        self.faults = Faults(self.rng, faults)
        self._processes = []
        self._workload = Workload(seed, DIM)
        self._operator = Operator(self.rng, NAMES, self.scenario.limit_bytes)
        self.log.create_pipeline(NAMES, self.scenario.partitions, self.scenario.tiers)
        for topic in (NAMES.summaries, NAMES.state, NAMES.centers):
            self.log.create_topic(topic, limit_bytes=self.scenario.limit_bytes)

    def run(self):
        """The anomalies found."""
        for role in self.scenario.roles:
            self._start(role)
        self.log.spawn(self._storm)
        least_records = _FEW_RECORDS if self.scenario.outliers else percentiles.LEAST_RECORDS
        try:
            with patch.object(percentiles, "LEAST_RECORDS", least_records):
                self.log.run_until(lambda: False, _STORM_S + 1)
                finished = self.log.run_until(self._caught_up, _STORM_S + _RECOVERY_S)
        finally:
            self.log.abandon()
        if not finished:
            return [Anomaly("stuck", f"still behind {_RECOVERY_S:g} s after the last fault")]
        return check(self.history())

    def ended(self, process):
        self._start(process.role)

    def history(self):
        model, outliers = self.scenario.model, self.scenario.outliers
        state = read_models(self.log.store, NAMES).summaries
        was_s = self.scenario.half_life_was_s
        return replace(
            History.read(NAMES, model, outliers, self.log.history, state),
            former_half_life_ms=was_s and 1000 * was_s,
            given=dict(enumerate(np.load(init).tolist())) if (init := self.scenario.init) else {},
        )

    def _start(self, role):
        self._processes.append(process := Process(self, role))
        self.log.spawn(process.main, self.rng.uniform(0, 0.5), process)

    def _storm(self):
        while self.log.now_s < _STORM_S:
            self._produce(self.rng.choice(list(self.log.ends(NAMES.vectors))))
            if self.rng.random() < 0.005:
                self.log.add_partition(NAMES.vectors)
            if self.rng.random() < 0.3:
                self.log.compact(self.rng.choice([NAMES.progress, NAMES.state, NAMES.centers]))
            if self.rng.random() < 0.03 and self.log.groups:
                self._reset(self.rng.choice(sorted(self.log.groups)))
            if self.rng.random() < 0.05 and self.scenario.loses:
                self._lose(getattr(NAMES, self.scenario.loses))
            if self.scenario.operated and self.rng.random() < 0.4:
                self._command()
            if self.scenario.next_half_life_s and self.log.now_s > _ROLL_OUT_S:
                self._roll_out()
            self.log.suspend(self.rng.uniform(0, 0.5))
        self.faults.disarm()
        # The merger commits lost offsets again only with its next summary.
        for partition in 2 * list(self.log.ends(NAMES.vectors)):
            self._produce(partition)

    def _command(self):
        joiner = DocumentJoiner()
        joined = [joiner.add(one.key(), one.value()) for one in self.log.history(NAMES.centers)]
        if self.log.now_s < _LAST_COMMAND_S:
            for output in self._operator.next(list(filter(None, joined))):
                self.log.append(output)

    def _roll_out(self):
        """The services restart one by one, so old and new run side by side for a while."""
        self.scenario = self.scenario.with_next_half_life()
        for process in self._processes:
            self.log.spawn(process.stop.set, self.rng.uniform(0, 4))

    def _lose(self, topic):
        """Not before a label is committed: aborted ones alone would rightly stop a labeller."""
        if self.log.history(NAMES.labels):
            self.log.remake_topic(topic)

    def _reset(self, group):
        """Kafka drops a group's offsets only while it has no member."""
        if self.scenario.loses == "progress" and group != NAMES.worker_group():
            return  # only the workers' offsets can be rebuilt without either
        self.log.groups[group].disband()
        self.log.forget_offsets(group)

    def _produce(self, partition):
        """A few records, some late. Half the time they are in a transaction, which may abort."""
        transaction = self.log.begin("producer") if self.rng.random() < 0.5 else None
        for _ in range(self.rng.randint(1, 4)):
            output = Output(NAMES.vectors, *self._workload.next(), partition=partition)
            time_ms = self.log.clock().wall_ms - self.rng.randrange(3000)
            self.log.append(output, transaction, time_ms)
        if transaction:
            self.log.end(transaction, commit=self.rng.random() < 0.7)

    def _caught_up(self):
        def committed(group, topic):
            return {key[2]: at for key, at in self.log.offsets.items() if key[:2] == (group, topic)}

        if not caught_up(NAMES, self.scenario.tiers, committed, self.log.ends):
            return False
        status = decode_progress(self.log.read(NAMES.progress)).status
        return not (status and status.waiting)
