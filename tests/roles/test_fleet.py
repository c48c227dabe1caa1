"""A generated fleet through workers, a tier, the merger and a labeller."""

import json

import numpy as np
import pytest

from ksharp.pipeline.inspect import read_models
from ksharp.roles.claims import read_progress
from ksharp.stored.commands import KEY, Command, encode_command
from tests.support.fleet import DAY_MS, FAULTS, FIELDS, HOUR_MS, START_MS, generate
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.schemas import validate

pytestmark = pytest.mark.slow

SETTINGS = {"k": 8, "dim": 5, "format": "json", "fields": FIELDS, "outliers": 99.9}
SETTINGS |= {"scales": (20.0, 10.0, 2e5, 20.0, 1.0), "time_field": "time", "time_unit": "ms"}


class Rig(MemoryPipeline):
    def __init__(self, **settings):
        super().__init__(**SETTINGS | settings)
        self.log.now_s += 30 * 86_400  # past the readings' times
        self.whole = 0

    def send_readings(self, readings):
        self.send([json.dumps(record).encode() for record in readings.records()])
        self.whole += int((~np.isnan(readings.values).any(axis=1)).sum())

    def learn(self, *loops):
        turn_until(lambda: self.status() and self.status().count == self.whole, *loops)

    def status(self):
        return read_progress(self.log.store, self.names).status

    def baseline_records(self):
        return [one for one in self.log.history(self.names.centers) if b"baselines" in one.key()]

    def suspects(self):
        reports = self.heard["labeller"].reports
        return {(one.source, one.field) for report in reports for one in report.suspects}


@pytest.fixture(scope="module")
def readings():
    return generate(devices=20, days=4, every_s=600)


def test_faults_stay_outliers_while_the_pipeline_learns_them(readings):
    rig = Rig(baseline_by="field:host", half_life_s=86_400.0, tiers=2)
    steps = np.maximum.accumulate((readings.times_ms - START_MS - 3 * DAY_MS) // (3 * HOUR_MS))
    workers, labeller = [rig.loop("worker", tier=tier) for tier in (1, 2)], None
    for step in range(-1, 8):
        rig.send_readings(readings[steps.clip(min=-1) == step])
        labeller = labeller or rig.loop("labeller")
        end = rig.log.ends(rig.names.vectors)[0]
        if step >= 0:
            turn_until(lambda end=end: rig.log.ends(rig.names.labels)[0] >= end, labeller)
        rig.learn(*workers, merger := rig.loop("merger"))
        merger.close()  # so that each step starts from the stored state
        turn_until(lambda end=end: len(rig.log.read(rig.names.labels)) == end, labeller)

    labels = rig.labels()
    flagged = np.array([label["outlier_percentile"] >= 99.9 for label in labels])
    for name in FAULTS:
        assert flagged[readings.faults == name].mean() > 0.95, name
    assert flagged[(readings.faults == "") & (steps >= 0)].mean() < 0.005
    assert rig.suspects() == {
        (f"device-{device}", field)
        for name, (devices, _, field, _) in FAULTS.items()
        for device in devices
        if name != "spike"
    }
    assert read_models(rig.log.store, rig.names).models["default"].fleet.counts.sum() == rig.whole
    validate(labels[-1], "label")
    validate(part := json.loads(rig.baseline_records()[-1].value()), "baselines")
    # What 0.2.0's readers need to take it for a part of a document that never comes.
    assert (part["model"], part["clusters"], part["version"]) == ("default", [], 0)
    assert 0 < part["part"] < part["parts"] <= 65_536


def test_an_hour_rewrites_its_own_baselines_and_a_drop_erases_all(readings):
    rig = Rig(baseline_by="field:host")
    readings = readings[np.argsort(readings.times_ms)]
    hours = (readings.times_ms - START_MS) / HOUR_MS
    loops = rig.loop("worker"), rig.loop("merger")
    written = []
    for start, end in (0, 48.2), (48.2, 48.9), (48.9, 49.9):
        rig.send_readings(
            readings[(hours >= start) & (hours < end) & (readings.hosts != "device-3")]
        )
        if not start:
            rig.send_readings(readings[(hours < end) & (readings.hosts == "device-3")])
        rig.learn(*loops)
        written.append(len(rig.baseline_records()))

    assert np.diff(written).tolist() == [0, 1]
    fleet = rig.status().fleet
    assert (fleet.sources, [one.source for one in fleet.latest_silent]) == (20, ["device-3"])
    assert rig.status().scored == 1

    drop = encode_command(Command("1", "drop", "default", b""), 10**6)
    rig.log.produce(rig.names.summaries, drop, key=KEY)
    turn_until(lambda: rig.status().answers, *loops)
    latest = {record.key(): record.value() for record in rig.baseline_records()}
    assert list(latest.values()) == [None] * 24


def test_a_running_pipeline_can_take_up_baselines(readings):
    rig = Rig()
    for half, settings in enumerate([{}, {"baseline_by": "field:host"}]):
        rig.send_readings(readings[half * 4000 : (half + 1) * 4000])
        rig.learn(*(loops := [rig.loop(role, **settings) for role in ("worker", "merger")]))
        for loop in loops:
            loop.close()
    assert "baselines" not in rig.documents()[0]
    assert rig.documents()[-1]["baselines"]["outlier_percentiles"]


def test_one_bad_device_is_named_without_baselines_too(readings):
    rig = Rig(keep=("host",))
    healthy, bad = readings[readings.faults == ""], readings[readings.faults == "bad device"]
    rig.send_readings(healthy[np.random.default_rng(0).permutation(len(healthy))[:4000]])
    rig.learn(rig.loop("worker"), rig.loop("merger"))
    rig.send_readings(bad[:5])
    turn_until(lambda: len(rig.labels()) == 4005, rig.loop("labeller"))
    assert rig.suspects() == {("device-9", "errors")}
