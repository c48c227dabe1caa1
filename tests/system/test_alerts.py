"""Each alert as a `promtool test rules` case: a healthy pipeline, with one thing changed."""

import subprocess

import pytest
import yaml

from deploy.paths import ALERTS

# A sample a minute for two hours, in promtool's notation. Trouble starts after the first hour.
READY = 'ksharp_ready{role="worker"}'
MERGER_READY = 'ksharp_ready{role="merger"}'
LABELLER_READY = 'ksharp_ready{role="labeller"}'
LABELLING = 'ksharp_assigned_partitions{role="labeller"}'
WAIT = 'ksharp_model_wait_seconds{role="labeller"}'
ACTIVE = 'ksharp_merger_active{role="merger"}'
PARTITIONS = 'ksharp_assigned_partitions{role="worker"}'
ACCEPTED = 'ksharp_records_total{role="worker",outcome="accepted"}'
MISSED = 'ksharp_records_total{role="worker",outcome="missed"}'
REJECTS = 'ksharp_rejects_total{role="worker",reason="malformed"}'
RECOVERIES = 'ksharp_recoveries_total{role="worker"}'
COMMITS = 'ksharp_transactions_total{role="worker",outcome="committed"}'
LAG = 'ksharp_lag_records{role="worker",partition="0"}'
LAST_VECTOR = 'ksharp_last_vector_timestamp_seconds{role="worker"}'
LAST_RESULT = 'ksharp_last_result_timestamp_seconds{role="merger"}'
OVERLAP = 'ksharp_overlap_offsets{role="merger"}'
GAP = 'ksharp_gap_offsets{role="merger"}'
MADE = 'ksharp_result_timestamp_seconds{role="merger",model="m"}'
COST = 'ksharp_result_cost_bound{role="merger",model="m"}'
WEIGHT = 'ksharp_result_weight{role="merger",model="m"}'
FIT = 'ksharp_result_fit_ratio{role="merger",model="m"}'
CHANGE_POINT = 'ksharp_result_change_point_timestamp_seconds{role="merger",model="m"}'
STALE = 'ksharp_result_stale{role="merger",model="m"}'
OUTLIERS = 'ksharp_outliers_total{role="labeller"}'
EXPECTED = 'ksharp_expected_outliers_total{role="labeller"}'
EMERGED = 'ksharp_event_timestamp_seconds{model="m",event="emerged",name="late, parcel"}'
SPIKED = 'ksharp_event_timestamp_seconds{model="m",event="spiked",name="Refunds"}'
SUSPECT = 'ksharp_source_outliers{role="labeller",source="web-7",field="memory"}'
SILENT = 'ksharp_source_silent_seconds{role="merger",source="web-7"}'
EXCESS = 'ksharp_excess_readings{role="merger"}'

HEALTHY = {
    **dict.fromkeys(
        [READY, MERGER_READY, LABELLER_READY, ACTIVE, PARTITIONS, LABELLING, FIT], "1x120"
    ),
    **dict.fromkeys([LAST_VECTOR, LAST_RESULT, MADE, COMMITS], "0+60x120"),
    **dict.fromkeys([MISSED, GAP, OVERLAP, RECOVERIES, WAIT], "0x120"),
    **dict.fromkeys([ACCEPTED, WEIGHT], "0+600000x120"),
    COST: "0+1200000x120",
    REJECTS: "0+600x120",
    OUTLIERS: "0+1200x120",
    EXPECTED: "0+600x120",
    LAG: " ".join(str(minute * 7919 % 50_000) for minute in range(121)),
}
STOPPED_CLOCK = "0+60x60 3600x59"
IDLE = {
    **dict.fromkeys([LAST_VECTOR, LAST_RESULT, MADE, COMMITS], STOPPED_CLOCK),
    **dict.fromkeys([ACCEPTED, WEIGHT], "0+600000x60 36000000x59"),
    COST: "0+1200000x60 72000000x59",
    REJECTS: "0+600x60 36000x59",
    LAG: "0x120",
}
GONE = "1x60 stale"
JUMPED_COST = "0+1200000x60 200000000+1200000x59"

# The changed series, the minute from which exactly these alerts fire, and the alerts.
TROUBLE = {
    "nothing is scraped": (dict.fromkeys(HEALTHY), 5, {"KsharpAbsent"}),
    "no broker": ({READY: "1x60 0x59"}, 66, {"KsharpNotReady"}),
    "every try fails": ({**IDLE, RECOVERIES: "0x60 9+9x59"}, 75, {"KsharpNoCommits"}),
    "only a standby": ({ACTIVE: "1x60 0x59"}, 66, {"KsharpNoActiveMerger"}),
    "the merger is gone": ({ACTIVE: GONE, MERGER_READY: GONE}, 66, {"KsharpNoActiveMerger"}),
    "the workers are gone": ({**IDLE, READY: GONE, PARTITIONS: GONE}, 66, {"KsharpNoWorkers"}),
    "the labellers are gone": ({LABELLER_READY: GONE, LABELLING: GONE}, 66, {"KsharpNoLabellers"}),
    "a model never comes": ({WAIT: "0x60 60+60x59"}, 66, {"KsharpLabellerWaits"}),
    "results stop": ({LAST_RESULT: STOPPED_CLOCK}, 75, {"KsharpStaleCenters"}),
    "no first result": ({LAST_RESULT: None}, 10, {"KsharpStaleCenters"}),
    "too few workers": ({LAG: "0x60 100000+100000x59"}, 89, {"KsharpLagGrowing"}),
    "a stuck worker": ({**IDLE, LAG: "0x60 5+5x59"}, 86, {"KsharpLagGrowing"}),
    "bad records": ({REJECTS: "0x60 300000+300000x59"}, 66, {"KsharpRejects"}),
    "retention wins": ({MISSED: "0x60 400x59"}, 61, {"KsharpMissedRecords"}),
    "missed before a first scrape": ({MISSED: "_x61 400x59"}, 61, {"KsharpMissedRecords"}),
    "lost summaries": ({GAP: "0x60 500x59"}, 81, {"KsharpNewGap"}),
    "replayed summaries": ({OVERLAP: "0x60 9x59"}, 61, {"KsharpCountedTwice"}),
    "other units": ({COST: JUMPED_COST, FIT: "1x60 9 9 1x57"}, 71, {"KsharpCostJump"}),
    "a flood": ({OUTLIERS: "0+1200x60 372000+300000x59"}, 63, {"KsharpOutliers"}),
    "one bad device in a fleet": ({SUSPECT: "_x61 5+1x59"}, 61, {"KsharpSourceOutliers"}),
    "a device falls silent": ({SILENT: "_x61 1800+60x59"}, 71, {"KsharpSourceSilent"}),
    "a fleet past the limit": ({EXCESS: "0x60 9+9x59"}, 61, {"KsharpTooManySources"}),
    "a flood on a long history": ({FIT: "1x60 80 20 9x10 1x46"}, 71, {"KsharpCostJump"}),
    "a new embedding model": ({CHANGE_POINT: "_x61 3650x59"}, 61, {"KsharpSuddenDrift"}),
    "an old index": ({STALE: "0x60 1x59"}, 71, {"KsharpRetrain"}),
    "the data moves": ({FIT: "1x60 3x59"}, 76, {"KsharpDrift"}),
    "too many groups": ({'ksharp_result_at_max_k{model="m"}': "0x60 1x59"}, 91, {"KsharpAtMaxK"}),
    "something new": ({EMERGED: "_x61 3660x59"}, 61, {"KsharpEmerging"}),
    "an incident": ({SPIKED: "_x61 3660x59"}, 61, {"KsharpSpike"}),
}
CALM = {
    "a busy stream": {},
    "old news": {EMERGED: "-1800x120", SPIKED: "-1800x120"},
    "one huge record": {COST: JUMPED_COST},
    "a few outliers on a slow stream": {OUTLIERS: "0x60 10x59", EXPECTED: "0+0.01x120"},
    "a change point long ago": {CHANGE_POINT: "-9000x120", STALE: "0x120"},
    "a partition that lags on a backlog": {SILENT: "_x61 9000x4 stale"},
    "a fleet that was once past the limit": {EXCESS: "900x120"},
    "an idle stream": IDLE,
    "idle after a poor fit": {**IDLE, FIT: "1x59 9x60"},
    "a burst after an idle spell": {
        LAST_VECTOR: "0x60 3660+60x59",
        LAST_RESULT: "0x61 3720+60x58",
    },
    "one failure while idle": {**IDLE, RECOVERIES: "0x70 1x49"},
    "failures between commits": {RECOVERIES: "0+1x120"},
    "a take-over": {ACTIVE: "1x60 0 1x58", LAST_RESULT: "0+60x60 stale 3720+60x58"},
    "a backlog that drains": {LAG: "0x60 9000000-100000x59"},
    "tiers that reorder": {GAP: HEALTHY[LAG]},
    "an emptied window": {WEIGHT: "9x60 0x59", COST: "9x60 1x59"},
}


@pytest.fixture
def check(program, tmp_path):
    def run(changes, firing_by_minute):
        case = {
            "interval": "1m",
            "input_series": [
                {"series": series.replace("{", '{pipeline="p",'), "values": values}
                for series, values in (HEALTHY | changes).items()
                if values
            ],
            "promql_expr_test": [_firing(*expected) for expected in firing_by_minute.items()],
        }
        path = tmp_path / "case.yaml"
        path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
        command = [program("promtool"), "test", "rules", path]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def _firing(minute, alerts):
    """The alerts that have fired at any time up to this minute."""
    return {
        "expr": 'group by (alertname) (last_over_time(ALERTS{alertstate="firing"}[1d]))',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
    }


@pytest.mark.parametrize(("changes", "minute", "alerts"), TROUBLE.values(), ids=TROUBLE)
def test_trouble_raises_its_alert_on_time_and_no_other(check, changes, minute, alerts):
    check(changes, {minute - 1: set(), minute: alerts, 120: alerts})


@pytest.mark.parametrize("changes", CALM.values(), ids=CALM)
def test_calm_raises_nothing(check, changes):
    check(changes, {120: set()})


def test_every_alert_has_a_case():
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    covered = set().union(*(alerts for _, _, alerts in TROUBLE.values()))
    assert {rule["alert"] for rule in group["rules"]} == covered
