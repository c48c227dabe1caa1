"""`ksharp timeline` on files."""

import csv

import pytest

FLAGS = "-k2", "--time-column=at", "--model-column=team"
DAY_MS = 1_709_251_200_000  # 2024-03-01


@pytest.fixture
def rows(write):
    hours = [(x, hour) for hour in range(48) for x in [0] * 10 + [9] * (80 if hour == 30 else 2)]
    lines = [f"{x},2024-03-0{1 + hour // 24}T{hour % 24:02}:30,=a\n" for x, hour in hours]
    return write("".join(["x,at,team\n", *lines, "0,2024-03-01,b\n", "0,never,b\n"]))


def test_json_and_csv_have_a_line_for_each_model_cluster_and_step(ksharp, rows):
    run = ksharp("timeline", rows, *FLAGS, "--json")
    first = {"model": "=a", "cluster": 0, "name": "cluster 0", "start_ms": DAY_MS}
    assert {**first, "end_ms": DAY_MS + 3_600_000, "count": 10}.keys() == run.documents[0].keys()
    assert [(one["start_ms"], one["count"]) for one in run.documents[:2]] == [
        (DAY_MS, 10),
        (DAY_MS, 2),
    ]
    assert sum(one["count"] for one in run.documents) == 48 * 12 + 78 + 1
    assert "Not counted: 1 records without an event time" in run.stderr

    table = list(csv.DictReader(ksharp("timeline", rows, *FLAGS, "--csv").stdout.splitlines()))
    assert [int(row["count"]) for row in table] == [one["count"] for one in run.documents]
    assert {row["model"] for row in table} == {"'=a", "b"}


def test_the_table_shows_a_spike_since_a_time(ksharp, rows):
    shown = ksharp("timeline", rows, *FLAGS, "--since=2024-03-02").stdout
    assert f"=a: {24 * 12 + 78} records, 2024-03-02 00:00 to 2024-03-02 23:31 UTC" in shown
    assert "▁" * 6 + "█" + "▁" * 17 in shown
    assert "80 records where 2 are usual, 2024-03-02 06:00 to 2024-03-02 07:00 UTC" in shown
    assert "Spike" not in ksharp("timeline", rows, *FLAGS, "--since=2024-03-02T12:00").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-k2"], "Give --time-column"),
        ([*FLAGS, "--since=2025-01-01"], "The records end at 2024-03-02 23:31 UTC"),
        ([*FLAGS, "--model=c"], "There is no model 'c'"),
    ],
)
def test_what_has_no_answer_says_why(ksharp, rows, flags, message):
    assert message in ksharp("timeline", rows, *flags, fails=True).stderr
