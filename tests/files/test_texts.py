"""Text and kept columns in the table, the CSV, the page and labels."""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ksharp.report.wording import FALLING, RISING, trend
from ksharp.text import printable
from tests.support.pages import page_contents

ODD = "=1+1 \x1b[2J[bold]<img src=x>"
FLAGS = ("-k2", "--text-column=text", "--keep=id", "--time-column=at", "--half-life=1d")
START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def tickets(in_empty_folder):
    """Refunds overtake logins, and near the end comes a storm."""
    rng = np.random.default_rng(0)
    with Path("t.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "at", "text", "x", "y"])
        for n in range(2000):
            text, x, y = (f"{ODD} refund", 40, 0) if rng.random() < n / 3000 else ("login", 0, 0)
            text, x, y = ("storm", 0, 8) if n > 1800 and not n % 10 else (text, x, y)
            at = START + timedelta(seconds=n)
            writer.writerow([f"t{n}", at.isoformat(), f"{text} {n}", *rng.normal([x, y])])


def test_the_table_shows_words_trends_and_news_as_plain_text(ksharp):
    lines = ksharp("fit", "t.csv", *FLAGS).stdout.splitlines()
    assert lines[1].split() == ["id", "weight", "share", "recent", "about"]
    assert (FALLING in lines[3], "login" in lines[3]) == (True, True)
    assert RISING in lines[5]
    assert r"=1+1 \x1b[2J[bold]<img src=x> refund" in lines[6]
    assert lines[8] == "Emerging: 19 records since 2025-01-01 00:30 UTC"
    assert lines[9].strip() == "storm"


def test_joiners_stay_inside_words_that_need_them_and_show_elsewhere():
    words = "نمی\u200cدانم क्\u200dष 👩\u200d💻"
    assert printable(f"{words} a\u200db \u202e") == rf"{words} a\u200db \u202e"


def test_a_csv_holds_no_formula_and_still_labels_with_the_kept_columns(ksharp):
    ksharp("fit", "t.csv", *FLAGS, "-o", "c.csv")
    logins, refunds = csv.DictReader(Path("c.csv").read_text().splitlines())
    assert logins["keywords"].startswith("login")
    assert refunds["example"].startswith(r"'=1+1 \x1b")
    labels = ksharp("label", "t.csv", "--centers=c.csv", "--columns=x,y", "--keep=id").documents
    assert [label["fields"] for label in labels] == [{"id": f"t{n}"} for n in range(2000)]


def test_the_page_names_the_clusters(ksharp):
    ksharp("report", "t.csv", *FLAGS, "-o", "r.html")
    contents = page_contents("r.html")
    assert any(cluster["name"].startswith("login") for cluster in contents["clusters"])
    assert [one["name"] for one in contents["periods"][0]["changes"] if one["kind"] == "new"] == [
        "storm"
    ]
    assert "<img src=x> refund" in str(contents)
    assert "<img src=x>" not in Path("r.html").read_text()


@pytest.mark.parametrize("share", [0.001, 0.02, 0.5])
def test_chance_alone_rarely_marks_a_cluster(share):
    document = SimpleNamespace(made_ms=1, weight=1, recent_records=1000)
    shares = np.random.default_rng(0).binomial(1000, share, 5000) / 1000
    marks = [
        trend(SimpleNamespace(weight=share, recent_share=one), document) for one in shares.tolist()
    ]
    assert sum(map(bool, marks)) <= 5
