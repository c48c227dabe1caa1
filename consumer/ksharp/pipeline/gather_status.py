"""Gathers a pipeline's status from its groups, its topics' ends and the progress topic."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ksharp.errors import KsharpError
from ksharp.kafka.groups import Members, group_members
from ksharp.kafka.store import KafkaStore
from ksharp.names import Names
from ksharp.report.status_screen import RECENT_S, RecentRejects, RoleStatus, Status
from ksharp.roles.recovery import later_tiers
from ksharp.runtime.ports import Extent
from ksharp.runtime.records import Offsets, Record, system_clock
from ksharp.stored.progress import Progress
from ksharp.stored.rejects import read_reject

_RATE_S = 60
# Rejects may be many and large, so the reasons are those of the last few.
_REJECTS_READ = 500


def read_status(store: KafkaStore, names: Names) -> Status:
    """It reads no cells and no centers, so it takes as long for any size of model."""
    store, now_ms = store.stable(), system_clock().wall_ms
    if not store.has_topic(names.progress):
        raise KsharpError(
            f"Pipeline {names.pipeline} has never run, or this user may not see {names.progress}. "
            "Check --topic and --name, and the ACLs."
        )
    stages = [("workers", names.worker_group(), names.vectors)]
    for tier in later_tiers(store, names):
        stages.append((f"tier {tier}", names.worker_group(tier), names.tier_input(tier)))
    stages.append(("merger", names.merger_group, names.summaries))
    stages.append(("labellers", names.labeller_group, names.vectors))
    with ThreadPoolExecutor() as pool:
        rejects = pool.submit(_recent_rejects, store, names, now_ms)
        members = pool.submit(group_members, store, [group for _, group, _ in stages])
        commits = _Commits(names, store.read(names.progress))
    roles = [
        RoleStatus(
            role,
            *members.result().get(group, Members(0, 0)),
            *_backlog(store, topic, commits.offsets(group), now_ms),
            commits.rate(group, now_ms),
            commits.last_ms(group),
            commits.progress.absent.get(group, ()),
        )
        for role, group, topic in stages
    ]
    progress = commits.progress
    if names.labeller_group not in members.result():
        roles.pop()  # labellers are optional
    # A tier that was removed leaves its topic behind.
    roles = [one for one in roles if one.alive or one.lag != 0 or not one.role.startswith("tier")]
    models = progress.merged.models if progress.merged else 0
    recent, rejected = rejects.result()
    read = commits.passed(names.worker_group(), now_ms - 1000 * RECENT_S)[0]
    recent = replace(recent, share=rejected / max(read, rejected, 1))
    return Status(names.pipeline, now_ms, roles, models, progress.status, recent)


class _Commits:
    """The progress topic, with when each group had got how far."""

    def __init__(self, names: Names, records: Iterable[Record]) -> None:
        self.progress = Progress()
        self._names = names
        self._totals: dict[str, dict[int, int]] = defaultdict(dict)  # by group and time
        for record in records:
            self.progress.follow([record])
            match (record.key() or b"").decode(errors="replace").split("/"):
                case ["offset" | "origin", group, _]:
                    self._note(group, record)
                case ["merged"]:
                    self._note(names.merger_group, record)

    def offsets(self, group: str) -> Offsets | None:
        """None if the group has not said."""
        progress = self.progress
        if group == self._names.merger_group:
            return {0: progress.status.offset} if progress.status else None
        origin = progress.origins.get(group)
        return {**origin.starts, **progress.offsets.get(group, {})} if origin else None

    def last_ms(self, group: str) -> int | None:
        return max(self._totals[group], default=None)

    def rate(self, group: str, now_ms: int) -> float:
        """Offsets a second, over the last minute or since the group began."""
        offsets, since_ms = self.passed(group, now_ms - 1000 * _RATE_S)
        return 1000 * offsets / max(1000, now_ms - since_ms)

    def passed(self, group: str, since_ms: int) -> tuple[int, int]:
        """The offsets since then, or since the group began; and the later of the two."""
        totals = self._totals[group]
        # Compaction leaves one old record a partition, and the sums mean nothing before the last.
        earlier = [time_ms for time_ms in totals if time_ms <= since_ms]
        if (first_ms := max(earlier, default=min(totals, default=None))) is None:
            return 0, since_ms
        return totals[max(totals)] - totals[first_ms], max(first_ms, since_ms)

    def _note(self, group: str, record: Record) -> None:
        if (offsets := self.offsets(group)) is not None:
            self._totals[group][record.timestamp()[1]] = sum(offsets.values())


def _backlog(
    store: KafkaStore, topic: str, offsets: Offsets | None, now_ms: int
) -> tuple[int | None, int]:
    """The lag, and how much of it is stamped over RECENT_S ago."""
    if offsets is None:
        return None, 0
    extents = store.extents(topic)
    reached = {p: max(at.first, offsets.get(p, 0)) for p, at in extents.items()}
    lag = sum(max(0, extents[p].end - offset) for p, offset in reached.items())
    recent = store.offsets_at(topic, now_ms - 1000 * RECENT_S) if lag else reached
    return lag, sum(max(0, recent.get(p, 0) - offset) for p, offset in reached.items())


def _recent_rejects(store: KafkaStore, names: Names, now_ms: int) -> tuple[RecentRejects, float]:
    """With an estimate of how many they are in all."""
    if not store.has_topic(names.rejects):
        return RecentRejects({}, more=False), 0
    starts = store.offsets_at(names.rejects, now_ms - 1000 * RECENT_S)
    ends = {partition: at.end for partition, at in store.extents(names.rejects).items()}
    stretches = {p: Extent(max(starts[p], end - _REJECTS_READ), end) for p, end in ends.items()}
    rejects = map(read_reject, store.read_between(names.rejects, stretches))
    reasons = Counter(reject.reason for reject in rejects if reject)
    read = sum(end - first for first, end in stretches.values())
    written = sum(end - starts[partition] for partition, end in ends.items())
    recent = RecentRejects(dict(reasons.most_common()), more=written > read)
    return recent, reasons.total() * written / max(read, 1)
