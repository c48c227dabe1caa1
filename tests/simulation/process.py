"""One service in the simulation: the real loop and job, with a fault possible at every step."""

from contextlib import suppress
from threading import Event

from ksharp.errors import KsharpError, TransientError
from ksharp.pipeline.jobs import SET_UP
from ksharp.runtime.loop import Loop
from ksharp.runtime.threads import KEEP_ALIVE_S
from tests.support.memory_loop import Recorder


class InjectedFatalError(KsharpError):
    pass


class Process:
    def __init__(self, world, role):
        self.world = world
        self.role = role
        self.source = self.sink = self.group = None
        self.stop = Event()
        self.observer = Recorder()
        self._keep_alive = None  # while the helper runs a task
        self._kept_alive_s = 0.0
        self._keep_alive_error = None

    def main(self):
        try:
            self._loop().run(self.stop)
        except InjectedFatalError:
            pass
        except KsharpError as error:
            # During a change a service may be refused. If that lasts, the run ends as stuck.
            if not (self.world.scenario.half_life_was_s and "--half-life" in str(error)):
                raise
        self.world.ended(self)

    def step(self, name):
        self.world.faults.strike(self, name)
        self.wait(self.world.rng.expovariate(200))

    def wait(self, seconds):
        """Let time pass. If this is the helper's time, the loop's own thread polls meanwhile."""
        log = self.world.log
        log.suspend(seconds)
        if self._keep_alive and log.now_s - self._kept_alive_s >= KEEP_ALIVE_S:
            keep_alive, self._keep_alive = self._keep_alive, None
            try:
                keep_alive()
            except (TransientError, KsharpError) as error:
                self._keep_alive_error = error
            else:
                self._keep_alive, self._kept_alive_s = keep_alive, log.now_s

    def run(self, task, keep_alive):
        """The Helper port. As on a real thread, the task outlives a failure of `keep_alive`."""
        self._keep_alive, self._kept_alive_s = keep_alive, self.world.log.now_s
        try:
            self.step("helper.run")
            return task()
        finally:
            error, self._keep_alive, self._keep_alive_error = self._keep_alive_error, None, None
            if error:
                raise error

    def _loop(self):
        log = self.world.log
        setup = None
        while setup is None:
            with suppress(TransientError):
                kind = "worker" if self.role == "tier" else self.role
                setup = SET_UP[kind](
                    log.store, self.world.scenario.settings(self.role, self.world.rng)
                )
        self.group = log.groups[setup.group]
        self.source = log.source(setup.group, setup.topic)
        self.sink = log.sink(setup.transactional_id)
        return Loop(self.source, self.sink, setup.job, self.observer, self, log.clock)
