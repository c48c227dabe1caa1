"""What `ksharp status` makes of what it has read."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from ksharp.core.model.staleness import Staleness
from ksharp.report.status_screen import RecentRejects, RoleStatus, Status
from ksharp.stored.merger_status import (
    GroupStatus,
    MergerStatus,
    PinStatus,
    ResultStatus,
)
from ksharp.stored.tally import Omissions, Tally
from tests.support.live_models import MergerRig, points, setup
from tests.support.schemas import validate

NOW_MS = 10**12
HOUR_AGO_MS = NOW_MS - 3_600_000
RESULT = ResultStatus("default", 7, NOW_MS - 5000, 10**6, 10, 0.01, 1.0)
MERGER = MergerStatus(0, 10**6, Tally().to(Omissions), RESULT, None, 0, [], [], [])
STALE = Staleness(1.4, 9.0, 1.2, stale_since=5)
WORKERS = RoleStatus("workers", alive=2, idle=0, lag=500, old_lag=0, rate=100, committed_ms=NOW_MS)


def status(workers=None, merger=None, **changes):
    roles, own = (
        [replace(WORKERS, **workers or {})],
        msgspec.structs.replace(MERGER, **merger or {}),
    )
    return replace(Status("pipe", NOW_MS, roles, 1, own, RecentRejects({}, more=False)), **changes)


@pytest.mark.parametrize(
    "sound",
    [
        status(),
        status({"lag": 1, "rate": 0, "committed_ms": HOUR_AGO_MS}),  # an idle stream wakes up
        status({"old_lag": 500}),  # a replay of old records
        status(rejects=RecentRejects({"not_numeric": 500}, more=True, share=0.005)),
        status(
            merger={"newest": msgspec.structs.replace(RESULT, fit_ratio=9, made_ms=HOUR_AGO_MS)}
        ),
        status(merger={"pinned": 1, "pins": [PinStatus("default", 3, HOUR_AGO_MS)]}),
        status(
            merger={
                "omissions": Tally(missed=9).to(Omissions),
                "lost_ms": {"missed": NOW_MS - 10**7},
            }
        ),
    ],
)
def test_an_ordinary_day_needs_no_attention(sound):
    assert sound.attention() == []
    assert sound.as_text().endswith("Nothing needs attention.")


@pytest.mark.parametrize(
    ("unsound", "words"),
    [
        (status({"alive": 0}), "Workers: none is running"),
        (status({"old_lag": 1, "rate": 0, "committed_ms": HOUR_AGO_MS}), "no commit for 60 min"),
        (status({"lag": 10**6, "old_lag": 1}), "3 h behind"),
        (
            status(rejects=RecentRejects({"malformed": 400}, more=True, share=0.02)),
            "ksharp rejects",
        ),
        (
            status(
                merger={
                    "omissions": Tally(missed=1200).to(Omissions),
                    "lost_ms": {"missed": HOUR_AGO_MS},
                }
            ),
            "1,200 records deleted before a worker read them, the last 60 min ago",
        ),
        (
            status(merger={"worst_fit": msgspec.structs.replace(RESULT, model="b", fit_ratio=9)}),
            "'b' 9 times",
        ),
        (
            status(merger={"newest": msgspec.structs.replace(RESULT, change_point_ms=NOW_MS)}),
            "changed suddenly",
        ),
        (
            status(merger={"stalest": msgspec.structs.replace(RESULT, staleness=STALE)}),
            "are stale",
        ),
        (status(merger={"newest": None}), "No result"),
    ],
)
def test_each_fault_ends_the_screen(unsound, words):
    [fault] = unsound.as_json()["attention"]
    assert words in fault
    assert unsound.as_text().endswith(fault)


def test_users_text_cannot_steer_the_terminal():
    group = GroupStatus("a\x1b[2J", 12, 0, "line\nNothing needs attention.")
    text = status(merger={"emerging": [group]}, models=2).as_text()
    assert "\x1b" not in text
    assert text.splitlines().count("Nothing needs attention.") == 1


def test_the_merger_reports_an_emerging_group_through_a_restart():
    rig = MergerRig(*setup(2, 2))
    rig.merge(points(rig.rng.normal(size=(4000, 2))))
    recent = np.concatenate([rig.rng.normal(size=(300, 2)), rig.rng.normal(8, 0.1, (30, 2))])
    [published] = rig.merge(points(rig.rng.permutation(recent)))["emerging"]
    rig.restart()
    rig.command("unpin")
    [group] = rig.status().emerging
    assert (group.count, group.caption[:5]) == (published["count"], "near ")


def test_a_loss_keeps_its_time_through_a_restart_until_it_grows():
    rig = MergerRig(*setup(1, 1, model_by="key"), max_models=1)

    def lost_ms_after(model):
        rig.log.advance(100)
        rig.merge(points([1], models=model))
        return rig.status().lost_ms.get("excess_vectors")

    assert lost_ms_after("first") is None
    lost_ms = lost_ms_after("second")
    assert lost_ms_after("first") == lost_ms
    rig.restart()
    assert lost_ms_after("first") == lost_ms
    assert lost_ms_after("second") >= lost_ms + 300_000
    validate(msgspec.to_builtins(rig.status()), "merger-status")
