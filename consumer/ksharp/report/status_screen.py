"""A pipeline's status: what it holds, what in it needs attention, and how it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ksharp.core.model.percentiles import LEAST_RECORDS
from ksharp.core.model.staleness import Staleness
from ksharp.stats import RECENT_CHANGE_S
from ksharp.stored.merger_status import MergerStatus, ResultStatus
from ksharp.text import duration_text, printable

RECENT_S = 600
# A loss needs attention for longer, so that an hourly check cannot miss it.
_RECENT_LOSS_S = 2 * 3600
# As in the alerts: the share of records that may be rejected, and the fit ratio that is drift.
_REJECTED_SHARE = 0.01
_VERDICTS = {"clear": "", "unclear": "; the data has no clear k", "at_max_k": ", at --max-k"}
_POOR_FIT = 2.0

_LOSSES = {
    "missed": ("records deleted before a worker read them", "Raise the retention, or add workers"),
    "excess_vectors": ("vectors of models past the limit", "Raise --max-models, or drop a model"),
    "skipped_summaries": ("summaries skipped", "The merger's log names them"),
    "missed_summary_offsets": ("summaries deleted unread", "Raise their topic's retention"),
    "gap_offsets": ("input offsets in no summary", "The merger's log names them"),
    "overlap_offsets": ("input offsets counted twice", "Start over under a new --name"),
}


@dataclass(frozen=True)
class RoleStatus:
    role: str
    alive: int
    idle: int  # of those alive, the ones without a partition
    lag: int | None  # in offsets; None before the role's first run
    old_lag: int  # the part of it that is stamped over RECENT_S ago
    rate: float  # offsets a second
    committed_ms: int | None
    absent: Sequence[str] = ()  # flags and their paths, which no record has had


@dataclass(frozen=True)
class RecentRejects:
    """Of the last RECENT_S."""

    by_reason: dict[str, int]
    more: bool  # there were too many to count them all
    share: float = 0.0  # of the records that the workers read, estimated


@dataclass(frozen=True)
class Status:
    pipeline: str
    now_ms: int
    roles: list[RoleStatus]  # the workers first
    models: int
    merger: MergerStatus | None
    rejects: RecentRejects

    def attention(self) -> list[str]:
        """Each thing that is wrong, with what to do about it."""
        faults = [*filter(None, map(self._role_fault, self.roles)), *self._result_faults()]
        faults += [
            f"{role.role.capitalize()}: no record has had {path}. Correct it, or drop it."
            for role in self.roles
            for path in role.absent
        ]
        if self.merger and self.merger.fleet and (silent := self.merger.fleet.silent):
            faults.append(f"Sources have fallen silent: {silent:,}. Check that they run and send.")
        if self.rejects.share > _REJECTED_SHARE:
            faults.append("Records are being rejected. `ksharp rejects` shows examples.")
        for name, text, age_s in self._losses():
            if age_s < _RECENT_LOSS_S:
                faults.append(f"{text}. {_LOSSES[name][1]}.")
        return faults

    def as_json(self) -> dict[str, Any]:
        merger = msgspec.to_builtins(self.merger) if self.merger else {}
        return {
            "pipeline": self.pipeline,
            "time_ms": self.now_ms,
            "roles": {
                role.role: {
                    "alive": role.alive,
                    "idle": role.idle,
                    "lag": role.lag,
                    "rate": round(role.rate, 1),
                    "committed_ms": role.committed_ms,
                }
                for role in self.roles
            },
            "models": self.models,
            "count": merger.get("count", 0),
            "waiting": merger.get("waiting", 0),
            "waiting_since_ms": merger.get("waiting_since_ms"),
            "scored": merger.get("scored"),
            "fleet": merger.get("fleet"),
            "result": merger.get("newest"),
            "stalest": merger.get("stalest"),
            "totals": merger.get("omissions", {}),
            "lost_ms": merger.get("lost_ms", {}),
            "recent_rejects": self.rejects.by_reason,
            "pinned": merger.get("pinned", 0),
            "pins": merger.get("pins", []),
            "emerging": merger.get("emerging", []),
            "attention": self.attention(),
        }

    def as_text(self) -> str:
        rows = [(role.role, _role_text(role)) for role in self.roles]
        rows += [*self._result_rows(), *self._scoring_rows(), ("rejects", self._rejects_text())]
        losses = [text for _, text, _ in self._losses()]
        rows += [("losses", text) for text in losses or ["none"]]
        rows += [("pin", text) for text in [*self._pin_texts()] or ["none"]]
        rows += [("emerging", text) for text in [*self._emerging_texts()] or ["nothing"]]
        faults = [f"- {fault}" for fault in self.attention()]
        verdict = ["Needs attention:", *faults] if faults else ["Nothing needs attention."]
        lines = [f"Pipeline {self.pipeline}", *(f"{name:10} {text}" for name, text in rows)]
        return "\n".join(map(printable, [*lines, "", *verdict]))

    def _role_fault(self, role: RoleStatus) -> str | None:
        name = role.role.capitalize()
        if not role.alive:
            retire = f", or delete the group {self.pipeline}.labellers" * (role.role == "labellers")
            return f"{name}: none is running. Read the last one's log and start one{retire}."
        # Old stamps alone prove nothing: a producer may be replaying the past just now.
        if role.old_lag and role.committed_ms and self._age_s(role.committed_ms) > RECENT_S:
            return f"{name}: no commit {self._since(role.committed_ms)}. Read the log."
        if role.old_lag and role.rate and (role.lag or 0) > role.rate * RECENT_S:
            remedy = "Add a tier" if role.role == "merger" else "Add more, up to one a partition"
            behind = duration_text((role.lag or 0) / role.rate)
            return f"{name}: {behind} behind at this rate. {remedy}."
        return None

    def _result_faults(self) -> Iterator[str]:
        if not (self.merger and self.merger.newest):
            yield "No result has been reported. Check that vectors arrive, with `ksharp check`."
            return
        for result in filter(None, (self.merger.newest, self.merger.worst_fit)):
            if result.change_point_ms and self._age_s(result.change_point_ms) < RECENT_CHANGE_S:
                age = duration_text(self._age_s(result.change_point_ms))
                yield (
                    f"The vectors of model {result.model!r} changed suddenly {age} ago. Look "
                    "upstream for a new embedding model, other units or a new source."
                )
            elif (result.fit_ratio or 0) > _POOR_FIT and self._age_s(result.made_ms) < RECENT_S:
                yield (
                    f"New vectors fit model {result.model!r} {result.fit_ratio:.3g} times worse "
                    "than the earlier ones. If that lasts, forget sooner or raise k."
                )
            if result.k_verdict == "at_max_k":
                yield f"Model {result.model!r} has as many clusters as --max-k allows. Raise that."
        for model, staleness in self._staleness():
            if staleness.stale_since:
                yield (
                    f"The pinned or --init centers of model {model!r} are stale. Rebuild what "
                    "uses them from the live centers, and pin those."
                )

    def _staleness(self) -> list[tuple[str, Staleness]]:
        results = (self.merger.newest, self.merger.stalest) if self.merger else ()
        return [(one.model, one.staleness) for one in results if one and one.staleness]

    def _result_rows(self) -> Iterator[tuple[str, str]]:
        if not (self.merger and (newest := self.merger.newest)):
            yield "result", "none yet"
            return
        if self.models > 1:
            yield "models", f"{self.models:,}, of {self.merger.count:,} vectors in all"
        if since_ms := self.merger.waiting_since_ms:
            longest = self._since(since_ms)
            yield "waiting", f"{self.merger.waiting:,} changed models, the longest {longest}"
        age = duration_text(self._age_s(newest.made_ms))
        clusters = f"{newest.clusters:,} clusters of {newest.count:,} vectors"
        yield "result", f"{newest.model} v{newest.version}, {age} old, {clusters}"
        if newest.k_verdict:
            yield "k", f"chosen by -k auto{_VERDICTS[newest.k_verdict]}"
        yield "drift", _drift_text(newest)
        for model, old in self._staleness():
            imbalances = f"imbalance {old.imbalance:.2f}, live {old.live_imbalance:.2f}"
            yield "staleness", f"{old.ratio:.2f}{f' in {model}' * (self.models > 1)}; {imbalances}"

    def _scoring_rows(self) -> Iterator[tuple[str, str]]:
        if not (self.merger and self.merger.newest) or (scored := self.merger.scored) is None:
            return
        needs = f"; a model needs {LEAST_RECORDS:,} vectors" * (scored < self.models)
        yield "scored", f"{scored:,} of {self.models:,} models can flag outliers{needs}"
        if fleet := self.merger.fleet:
            excess = f"; {fleet.excess_readings:,} readings of others had no room for a baseline"
            yield "sources", f"{fleet.sources:,}" + excess * bool(fleet.excess_readings)
            for one in fleet.latest_silent:
                yield "silent", f"{one.source}, for {duration_text(one.silent_ms / 1000)}"
            if others := fleet.silent - len(fleet.latest_silent):
                yield "silent", f"and {others:,} other sources"

    def _rejects_text(self) -> str:
        reasons = [f"{count:,} {reason}" for reason, count in self.rejects.by_reason.items()]
        recent = ", ".join(reasons or ["none"]) + (" and more" if self.rejects.more else "")
        total = self.merger.omissions.rejected if self.merger else 0
        in_all = f"; {total:,} in all" if total else ""
        return f"{recent} in the last {duration_text(RECENT_S)}{in_all}"

    def _pin_texts(self) -> Iterator[str]:
        if self.merger:
            for pin in self.merger.pins:
                yield f"{pin.model} v{pin.version}, {self._since(pin.since_ms)}"
            if others := self.merger.pinned - len(self.merger.pins):
                yield f"and {others:,} other models"

    def _emerging_texts(self) -> Iterator[str]:
        for group in self.merger.emerging if self.merger else ():
            of_model = f" of {group.model}" if self.models > 1 else ""
            yield f"{group.count:,} records{of_model}: {group.caption}"

    def _losses(self) -> Iterator[tuple[str, str, float]]:
        """Each kind that has occurred: its name, its total in words, and the age of its last."""
        if not self.merger:
            return
        for name, count in self.merger.losses().items():
            age_s = self._age_s(self.merger.lost_ms.get(name, self.now_ms))
            yield name, f"{count:,} {_LOSSES[name][0]}, the last {duration_text(age_s)} ago", age_s

    def _age_s(self, time_ms: int) -> float:
        return (self.now_ms - time_ms) / 1000

    def _since(self, time_ms: int) -> str:
        return f"for {duration_text(self._age_s(time_ms))}"


def _role_text(role: RoleStatus) -> str:
    idle = f" ({role.idle} standing by)" if role.idle else ""
    if role.lag is None:
        return f"{role.alive} alive{idle}"
    return f"{role.alive} alive{idle}, lag {role.lag:,}, {role.rate:,.1f} records/s"


def _drift_text(result: ResultStatus) -> str:
    measures = {"center shift": result.center_shift, "fit ratio": result.fit_ratio}
    known = [f"{name} {value:.3g}" for name, value in measures.items() if value is not None]
    return ", ".join(known) or "not measured yet"
