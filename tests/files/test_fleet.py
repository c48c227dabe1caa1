"""A generated fleet, from `fit --baseline-by` to `outliers`."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from ksharp.cli.main import main
from tests.support.fleet import DAY_MS, FAULTS, START_MS, generate
from tests.support.manual import examples
from tests.support.schemas import validate

pytestmark = pytest.mark.slow

TIMES = "--time-column=time", "--time-column-unit=ms"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A model of four days, the readings of the fifth, and the file that holds those."""
    folder, readings = tmp_path_factory.mktemp("fleet"), generate(devices=60)
    last = readings.times_ms >= START_MS + 4 * DAY_MS
    readings[~last].save(folder / "past.csv")
    readings[last].save(folder / "today.csv")
    flags = ["-k30", "--scales=auto", "--baseline-by=field:host", "--reject-bad-rows", *TIMES]
    fit = ["fit", str(folder / "past.csv"), *flags, "-o", str(folder / "model.json")]
    assert CliRunner().invoke(main, fit, catch_exceptions=False).exit_code == 0
    return folder / "model.json", readings[last], folder / "today.csv"


def test_each_fault_is_caught_with_its_field_and_few_healthy_readings_are(ksharp, fleet):
    model, readings, today = fleet
    validate(json.loads(model.read_text()), "centers")

    labels = ksharp("label", today, "--centers", model).documents

    assert [label["source"] for label in labels] == readings.hosts.tolist()
    flagged = np.array([label["outlier_percentile"] >= 99.9 for label in labels])
    for name, (_, _, field, _) in FAULTS.items():
        rows = np.flatnonzero(readings.faults == name)
        assert flagged[rows].all(), name
        assert {labels[row]["why"][0]["name"] for row in rows} == {field}
    assert 0.0005 <= flagged[readings.faults == ""].mean() <= 0.002


def test_a_backtest_gives_a_line_for_each_device_of_a_flood(ksharp, fleet):
    model, _, today = fleet
    command = "outliers", today, "--centers", model, "--min-count=3"

    incidents, table = ksharp(*command, "--json").documents, ksharp(*command)

    expected = {
        (f"device-{device}", field)
        for name, (devices, _, field, _) in FAULTS.items()
        for device in devices
        if name != "spike"
    }
    assert sorted((one["source"], *one["fields"]) for one in incidents) == sorted(expected)
    assert table.stdout.splitlines()[1].split()[:6] == [
        *("device-9", "2023-12-13", "00:00", "2023-12-13", "23:55", "288")
    ]
    assert "14.0 incidents a day" in table.stderr
    late = ksharp(*command, "--json", "--since=2023-12-13T19:00Z").documents
    assert {one["source"] for one in late} == {"device-7", "device-9"}


def test_an_unknown_source_is_judged_against_the_fleet(ksharp, write, fleet):
    rows = [
        f"{host},{START_MS},40,40,{traffic},30,0" for host in ("new", "") for traffic in (2e4, 2e9)
    ]
    path = write("\n".join(["host,time,cpu,memory,traffic,latency_ms,errors", *rows]))
    labels = ksharp("label", path, "--centers", fleet[0]).documents
    assert [(one["source"], one["outlier_percentile"] >= 99.9) for one in labels] == [
        *(("new", False), ("new", True), (None, False), (None, True))
    ]


def test_rows_without_times_have_one_baseline_for_each_source(ksharp, write):
    values = np.random.default_rng(0).normal(np.tile([10, 1000], 2000)[:, None], 1, (4000, 2))
    rows = [f"{'ab'[row % 2]},{x},{y}" for row, (x, y) in enumerate(values.tolist())]
    write("\n".join(["host,x,y", *rows]))
    ksharp("fit", "t.csv", "-k2", "--baseline-by=field:host", "-o", "m.json")

    probes = write("host,x,y\nb,1000,1000\na,1000,1000\n", "probes.csv")

    [incident] = ksharp("outliers", probes, "--centers=m.json", "--json").documents
    assert (incident["source"], incident["start_ms"], incident["count"]) == ("a", None, 1)


def test_the_guides_backtest_takes_seconds_and_partial_readings(ksharp, write):
    values = np.random.default_rng(0).normal(50, 1, 2000).tolist()
    rows = [f"a,{START_MS // 1000 + 120 * row},{x},{x % 1}" for row, x in enumerate(values)]
    write("\n".join(["host,time,x,y", *rows, f"a,{START_MS // 1000},,0.5"]), "march.csv")
    write(f"host,time,x,y\na,{START_MS // 1000},90,\n", "april.csv")
    commands = examples("guides/alert-on-telemetry.md", "sh")[-1].replace("\\\n", "")
    fit, backtest = (shlex.split(line)[1:] for line in commands.splitlines())

    ksharp(*fit)

    [incident] = ksharp(*backtest, "--json").documents
    assert (incident["source"], incident["fields"]) == ("a", ["x"])


def test_a_model_too_young_for_baselines_still_knows_its_columns(ksharp, write):
    path = write(f"host,time,x,y\na,{START_MS},1,2\nb,{START_MS},3,4\n")
    ksharp("fit", path, "-k1", "--baseline-by=field:host", *TIMES, "-o", "m.json")

    labelled = ksharp("label", path, "--centers=m.json")

    assert [label["cluster"] for label in labelled.documents] == [0, 0]
    assert "holds no baselines" in labelled.stderr


def test_fit_counts_the_rows_of_sources_past_the_limit(ksharp, write):
    path = write("\n".join(["host,x", *(f"h{row},{row % 7}" for row in range(16_384 + 5))]))
    told = ksharp("fit", path, "-k1", "--baseline-by=field:host").stderr
    assert "room for 16,384 sources" in told
    assert "against the fleet alone: 5." in told


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline-by=key"], "Give --baseline-by field:COLUMN"),
        (["--baseline-by=field:host", "--model-column=host"], "one shared model"),
        (["--baseline-by=field:rack"], "rack"),
    ],
)
def test_a_source_that_a_file_cannot_have_is_refused(ksharp, write, flags, message):
    assert message in ksharp("fit", write("host,x,y\na,1,2\n"), "-k1", *flags, fails=True).output
