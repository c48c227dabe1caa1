"""The one loop that every service runs: poll, hand over to the role, commit what it returns."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Event

from ksharp.errors import TransientError
from ksharp.runtime.ports import Helper, Job, Observer, Restored, Sink, Source, Stage, T
from ksharp.runtime.records import Batch, Checkpoint, Now

log = logging.getLogger(__name__)

KEEP_ALIVE_S = 1.0  # between polls while the helper works
_POLL_S = 0.1
_VERIFY_IDLE_S = 4.0
# Longer than any call that has timeouts of its own.
STUCK_S = 300.0
_FIRST_RETRY_S = 0.1
_LAST_RETRY_S = 4.0


class Loop:
    """There is one way to recover: drop the role, and rebuild it from what is committed."""

    def __init__(
        self,
        source: Source,
        sink: Sink,
        job: Job,
        observer: Observer,
        helper: Helper,
        clock: Callable[[], Now],
        keep_alive_s: float = KEEP_ALIVE_S,
    ) -> None:
        self._source = source
        self._sink = sink
        self._job = job
        self._observer = observer
        self._helper = helper
        self._clock = clock
        self._keep_alive_s = keep_alive_s

        self._assignment = source.assignment
        self._membership: object = None
        self._restored: Restored | None = None
        self._reading: set[int] = set()  # the partitions that the source delivers
        self._positions: dict[int, int] = {}
        self._committed: dict[int, int] = {}

        self._polled_s = self._verify_at_s = self._retry_at_s = clock().steady_s
        self._backoff_s = _FIRST_RETRY_S

    def run(self, stop: Event) -> None:
        """Turn until told to stop, then commit what is open."""
        try:
            while not stop.is_set():
                self.turn()
            self.flush()
        finally:
            self.close()

    def turn(self) -> None:
        with self._recovering():
            batch = self._next_batch()
            if restored := self._restored:
                self._report_lag()  # first, so that it grows while every batch fails
                self._feed(restored, batch)
            elif self._clock().steady_s < self._retry_at_s:
                return
            elif self._assignment.partitions:
                self._restore()
            if self._clock().steady_s >= self._verify_at_s:
                self._verify(None)

    def flush(self) -> None:
        with self._recovering():
            if restored := self._restored:
                self._commit_due(restored, closing=True)

    def close(self) -> None:
        self._drop_role()
        self._sink.close()
        self._source.close()

    def _next_batch(self) -> Batch:
        room = self._restored.role.room() if self._restored else 0
        waits = self._restored.waits() if self._restored else {}
        self._positions |= {partition: wait.offset for partition, wait in waits.items()}
        wanted = self._positions.keys() - waits.keys() if room else set()
        if wanted != self._reading:
            # All start again, since resuming drops what is fetched and not yet delivered.
            self._pause()
            if wanted:
                self._reading = wanted  # first, so that a resume that fails half way is paused
                self._source.resume({p: self._positions[p] for p in sorted(wanted)})
        with self._timed("poll"):
            return self._poll(room, _POLL_S)

    def _poll(self, room: int, timeout_s: float) -> Batch:
        self._observer.turned()
        batch = self._source.poll(max(room, 1), timeout_s)
        self._polled_s = self._clock().steady_s
        # Only directly after a poll is it known which partitions a membership stands for.
        self._membership = self._source.membership()
        if self._source.assignment != self._assignment:
            self._assignment = self._source.assignment
            log.info("assigned", extra={"partitions": sorted(self._assignment.partitions)})
            self._reading = set()
            self._drop_role()
            self._observer.assigned(self._assignment.partitions)
        return batch

    def _restore(self) -> None:
        assignment = self._assignment
        with self._timed("restore"):
            self._run_on_helper(self._sink.open, STUCK_S)
            self._restored = restored = self._run_on_helper(
                partial(self._job.restore, assignment.partitions)
            )
        self._poll(0, 0.0)  # still paused, so that no record fetched before the restore is used
        if self._assignment != assignment:
            self._drop_role()
            return
        self._positions = dict(restored.offsets)
        self._committed = dict(restored.offsets)
        self._observer.restored(restored.report)
        self._observer.reached_broker()
        log.info("restored", extra={"offsets": self._positions})

    def _feed(self, restored: Restored, batch: Batch) -> None:
        self._positions.update(batch.positions)
        if restored.side:
            batch = replace(batch, side=restored.side.poll())
        with self._timed("accept"):
            self._run_on_helper(partial(restored.accept, batch, self._clock()))
        now_s = self._clock().steady_s
        waits = restored.waits() if self._restored is restored else {}
        self._observer.waiting({p: now_s - wait.since_s for p, wait in waits.items()})
        self._commit_due(restored, closing=False)

    def _report_lag(self) -> None:
        ends = self._source.ends()
        self._observer.lag(
            {p: max(0, ends[p] - offset) for p, offset in self._committed.items() if p in ends}
        )

    def _commit_due(self, restored: Restored, *, closing: bool) -> None:
        # Time stands still here, or a role with slow checkpoints would always be due again.
        now = self._clock()
        while self._restored is restored and restored.role.due(now, closing):
            with self._timed("checkpoint"):
                checkpoint = self._run_on_helper(partial(restored.role.checkpoint, now))
            self._verify(checkpoint)
            if self._restored is restored:
                self._commit(checkpoint)
                if restored.after_commit:
                    self._run_on_helper(partial(restored.after_commit, checkpoint.offsets), STUCK_S)

    def _commit(self, checkpoint: Checkpoint) -> None:
        try:
            with self._timed("commit"):
                self._run_on_helper(
                    partial(self._sink.commit, checkpoint, self._membership), STUCK_S
                )
        except TransientError:
            self._observer.aborted()
            raise
        self._committed.update(checkpoint.offsets)
        self._backoff_s = _FIRST_RETRY_S
        self._observer.committed(checkpoint.report)
        self._observer.reached_broker()

    def _verify(self, checkpoint: Checkpoint | None) -> None:
        self._run_on_helper(partial(self._job.verify, checkpoint), STUCK_S)
        self._verify_at_s = self._clock().steady_s + _VERIFY_IDLE_S
        self._observer.reached_broker()

    def _run_on_helper(self, task: Callable[[], T], limit_s: float = math.inf) -> T:
        """Run a task on the helper. The role may have been dropped by the time it returns.

        Past the limit the loop stands still, so that liveness fails and the group moves on.
        """
        started_s = self._clock().steady_s

        def keep_alive() -> None:
            now_s = self._clock().steady_s
            if self._polled_s + self._keep_alive_s <= now_s < started_s + limit_s:
                self._pause()
                self._poll(0, 0.0)

        keep_alive()
        return self._helper.run(task, keep_alive)

    def _pause(self) -> None:
        if self._reading:
            self._reading = set()
            self._source.pause()

    def _drop_role(self) -> None:
        if self._restored and self._restored.side:
            self._restored.side.close()
        self._restored = None

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except TransientError as error:
            log.warning("starting again from the last commit: %s", error)
            self._drop_role()
            self._observer.failed(error)
            self._retry_at_s = self._verify_at_s = self._clock().steady_s + self._backoff_s
            self._backoff_s = min(2 * self._backoff_s, _LAST_RETRY_S)

    @contextmanager
    def _timed(self, stage: Stage) -> Iterator[None]:
        started_s = self._clock().steady_s
        yield
        self._observer.spent(stage, self._clock().steady_s - started_s)
