"""What the loop needs of a log, a role and an observer.

Any call on a log may raise TransientError, which the loop recovers from, or KsharpError, which
ends the service.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeVar

from ksharp.runtime.records import Batch, Checkpoint, Now, Offsets, Output, Record, Report

T = TypeVar("T")
Stage = Literal["restore", "poll", "accept", "checkpoint", "commit"]


class Assignment(NamedTuple):
    partitions: frozenset[int]
    epoch: int  # rises whenever a partition is gained, revoked or lost


class Extent(NamedTuple):
    first: int  # the oldest offset still kept
    end: int  # the next offset to be written, open transactions included


class Wait(NamedTuple):
    """A partition that a role cannot go on with."""

    offset: int  # where to read it from afterwards
    model: str  # what it waits for
    since_s: float


class Source(Protocol):
    """One group member on the input topic. Only the loop's thread uses it."""

    @property
    def assignment(self) -> Assignment:
        """Changes only inside `poll`. After a change the source is paused."""

    def poll(self, max_records: int, timeout_s: float) -> Batch:
        """Committed records, in order, and none if paused or if the assignment changed.

        A position that the log no longer holds is a TransientError.
        """

    def resume(self, offsets: Offsets) -> None:
        """While paused: deliver these partitions from these offsets. Others stay paused."""

    def pause(self) -> None: ...

    def membership(self) -> object:
        """Proof of ownership for `Sink.commit`. It goes stale when the group moves on."""

    def ends(self) -> Offsets:
        """The last known end of each assigned partition, without a round trip."""

    def close(self) -> None: ...


class Sink(Protocol):
    """A transactional producer."""

    def open(self) -> None:
        """Start a new epoch: fence, and settle the open transaction of, any holder of this id."""

    def commit(self, checkpoint: Checkpoint, membership: object) -> None:
        """All or nothing. After TransientError the outcome is unknown and `open` comes next."""

    def close(self) -> None: ...


class Tail(Protocol):
    def poll(self) -> Sequence[Record]:
        """Committed records that have arrived, from the topics' start. It does not wait."""

    def close(self) -> None: ...


class Store(Protocol):
    """Blocking reads and writes outside the group."""

    def has_topic(self, topic: str) -> bool:
        """Whether an optional topic can be used. Without it a job leaves its feature out."""

    def topic_id(self, topic: str) -> str:
        """Differs once the topic has been deleted and made again."""

    def extents(self, topic: str) -> Mapping[int, Extent]: ...

    def offsets_at(self, topic: str, time_ms: int) -> Offsets:
        """Each partition's first record stamped at or after the time, or else its end."""

    def committed(self, group: str, topic: str, partitions: Collection[int]) -> Offsets:
        """The group's offsets, where it has any, once pending transactions have settled."""

    def read(self, topic: str) -> Iterator[Record]:
        """Every committed record up to the present end, once transactions before it settle."""

    def read_between(self, topic: str, extents: Mapping[int, Extent]) -> Iterator[Record]:
        """As `read`, for these stretches of these partitions. It may go past their ends."""

    def tail(self, topics: Sequence[str]) -> Tail: ...

    def write(self, outputs: Sequence[Output]) -> None:
        """Durably, outside any transaction."""

    def trim(self, topic: str, offsets: Offsets) -> None:
        """Let the records below these offsets go, if that is allowed. It does not wait."""

    def record_limit_bytes(self, topic: str) -> int:
        """The most that one record's key, value and headers may add up to."""


class Role(Protocol):
    """Pure state: no I/O and no clock. It lives and dies with one assignment."""

    def room(self) -> int:
        """How many records the next batch may hold. Zero pauses the input."""

    def accept(self, batch: Batch, now: Now) -> None:
        """Called on every turn, with an empty batch too."""

    def due(self, now: Now, closing: bool) -> bool:
        """Whether a checkpoint is ready. When closing, whether anything can still be committed."""

    def checkpoint(self, now: Now) -> Checkpoint:
        """The role goes on as if this were committed; if it is not, the role is thrown away."""


@dataclass(frozen=True)
class Restored:
    """A role rebuilt from what is committed, and where its input starts."""

    role: Role
    offsets: Offsets  # for every assigned partition
    side: Tail | None = None
    report: Report = None  # to show before the first commit
    waits: Callable[[], Mapping[int, Wait]] = dict  # by partition; those are paused
    prepare: Callable[[Sequence[Record]], None] | None = None  # I/O that a batch needs first
    after_commit: Callable[[Offsets], None] | None = None  # given the offsets just committed

    def accept(self, batch: Batch, now: Now) -> None:
        if self.prepare:
            self.prepare(batch.records)
        self.role.accept(batch, now)


class Job(Protocol):
    """A role's dealings with the Store."""

    def restore(self, partitions: frozenset[int]) -> Restored:
        """Called after `Sink.open`, so every predecessor is fenced."""

    def verify(self, checkpoint: Checkpoint | None) -> None:
        """A last look at the log before a commit, and with None now and then while idle.

        It must reach the broker: success is what makes the service ready.
        """


class Helper(Protocol):
    def run(self, task: Callable[[], T], keep_alive: Callable[[], None]) -> T:
        """Run the task to its end, calling `keep_alive` on this thread while it takes long."""


class Observer(Protocol):
    """Hears what the loop does, on the loop's thread."""

    def turned(self) -> None: ...
    def reached_broker(self) -> None: ...
    def failed(self, error: Exception) -> None:
        """A TransientError. The service is unready until it reaches the broker again."""

    def assigned(self, partitions: frozenset[int]) -> None:
        """The assignment changed. Any role was dropped."""

    def restored(self, report: Report) -> None: ...
    def committed(self, report: Report) -> None: ...
    def aborted(self) -> None: ...
    def lag(self, records: Mapping[int, int]) -> None: ...
    def waiting(self, seconds: Mapping[int, float]) -> None:
        """How long each partition that waits has done so."""

    def spent(self, stage: Stage, seconds: float) -> None: ...
