"""What the page says, apart from how a browser draws it."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial import KDTree

from ksharp.cli.report import report as command
from ksharp.errors import TransientError
from ksharp.report.live import live_application
from tests.support.pages import page_contents

HOUR_MS, MONDAY_MS = 3_600_000, 1_767_571_200_000


def report(ksharp, *arguments):
    ksharp("report", *arguments, "-o", "r.html")
    return page_contents("r.html")


def test_a_dots_neighbours_on_the_map_are_of_its_own_cluster(ksharp):
    rng = np.random.default_rng(0)
    themes = rng.normal(size=(24, 64))
    np.save("rows", themes[rng.integers(24, size=2000)] + 2 * rng.normal(size=(2000, 64)))
    discs = report(ksharp, "rows.npy", "-k24", "--metric=cosine")["plane"]["clusters"]
    dots = np.hstack([disc["dots"] for disc in discs]).T
    ids = np.repeat([disc["id"] for disc in discs], [len(disc["dots"][0]) for disc in discs])
    neighbours = KDTree(dots).query(dots, 11)[1][:, 1:]
    assert len(discs) == 24
    assert (ids[neighbours] == ids[:, None]).mean() >= 0.8


def test_a_cluster_of_readings_shows_the_field_that_sets_it_apart(ksharp):
    rows = np.random.default_rng(0).normal([50, 200, 10], [5, 20, 1], (1000, 3))
    rows[:50, 2] += 80
    np.savetxt("t.csv", rows, delimiter=",", header="cpu,bytes,latency", comments="")
    usual, slow = report(ksharp, "t.csv", "-k2", "--scales=5,20,1")["clusters"]
    [[name, value, median, _]] = slow["telling"]
    assert (name, value, median) == ("latency", pytest.approx(90, abs=1), pytest.approx(10, abs=1))
    assert usual["telling"] == []


def changes_in(ksharp, *hours_by_cluster):
    rows = [
        f"{100 * at},{MONDAY_MS + int(hour * HOUR_MS)}"
        for at, hours in enumerate(hours_by_cluster)
        for hour in hours
    ]
    Path("t.csv").write_text("\n".join(["x,time", *rows]))
    periods = report(
        ksharp, "t.csv", f"-k{len(hours_by_cluster)}", "--time-column=time", "--time-column-unit=ms"
    )["periods"]
    return {one["label"]: [change["kind"] for change in one["changes"]] for one in periods}


def test_a_daily_cycle_is_no_change(ksharp):
    rng = np.random.default_rng(0)
    days = [
        24 * rng.integers(7, size=2000) + rng.normal(peak, 4, 2000) % 24 for peak in (3, 12, 20)
    ]
    found = changes_in(ksharp, rng.uniform(0, 168, 2000), *days)
    assert (found["All time"], found["Last 24 hours"]) == ([], [])


def test_a_nightly_cluster_is_new_only_if_it_missed_some_nights(ksharp):
    rng = np.random.default_rng(0)
    steady = rng.uniform(0, 96, (2, 1000))
    every_night, last_two = (
        24 * rng.integers(first, 4, size=600) + rng.uniform(11, 24, 600) for first in (0, 2)
    )
    assert "new" not in changes_in(ksharp, *steady, every_night)["All time"]
    assert "new" in changes_in(ksharp, *steady, last_two)["All time"]


def test_under_a_window_the_page_counts_what_is_in_it(ksharp):
    rows = [f"{hour % 2},{MONDAY_MS + hour * HOUR_MS}" for hour in range(100)]
    Path("t.csv").write_text("\n".join(["x,time", *rows]))
    flags = "-k2", "--time-column=time", "--time-column-unit=ms", "--window=12h"
    assert report(ksharp, "t.csv", *flags)["summary"].startswith("12 records in 2 clusters")


def test_copies_fill_their_disc_on_the_map(ksharp):
    rows = np.random.default_rng(0).normal(size=(400, 8))
    rows[:300] = 20 + rows[0]
    np.save("rows", rows)
    for disc in report(ksharp, "rows.npy", "-k2", "--metric=cosine")["plane"]["clusters"]:
        assert np.linalg.eigvalsh(np.cov(disc["dots"])).min() > (disc["radius"] / 4) ** 2


def test_a_flood_does_not_make_the_others_fall(ksharp):
    rng = np.random.default_rng(0)
    steady = rng.uniform(0, 168, (3, 1000))
    assert changes_in(ksharp, *steady, rng.uniform(150, 168, 3000))["All time"] == ["new"]


def test_a_cluster_that_dies_out_is_falling(ksharp):
    rng = np.random.default_rng(0)
    steady = rng.uniform(0, 168, (8, 500))
    assert changes_in(ksharp, *steady, rng.uniform(0, 110, 300))["All time"] == ["falling"]


def test_the_address_of_the_metrics_does_not_expose_the_page(monkeypatch):
    monkeypatch.setenv("KSHARP_LISTEN", "0.0.0.0:9464")
    Path("c.toml").write_text('listen = "0.0.0.0:9464"')
    context = command.make_context("report", ["--serve", "--config=c.toml"])
    assert context.params["address"].startswith("127.0.0.1:")


def ask_live_page(peer, host):
    def contents(model):
        raise TransientError("The broker is away.")

    statuses = []
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/", "REMOTE_ADDR": peer, "HTTP_HOST": host}
    [body] = live_application(contents)(request, lambda line, _: statuses.append(line))
    return statuses[0][:3], body


@pytest.mark.parametrize(("peer", "host"), [("::1", "localhost:80"), ("10.0.0.7", "example.org")])
def test_the_live_page_says_why_a_read_of_the_state_failed(peer, host):
    assert ask_live_page(peer, host) == ("503", b"The broker is away.")


def test_a_forwarded_port_does_not_serve_the_page_under_another_sites_name():
    assert ask_live_page("127.0.0.1", "rebound.example:8080")[0] == "403"


def test_a_report_does_not_replace_saved_centers():
    np.save("rows", np.eye(3))
    Path("model.json").write_text("centers")
    done = CliRunner().invoke(command, ["rows.npy", "-k2", "-o", "model.json"])
    assert "Use .html" in done.stderr
    assert Path("model.json").read_text() == "centers"
