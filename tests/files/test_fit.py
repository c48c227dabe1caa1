import csv
import io
import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from rich.console import Console

from ksharp.report.terminal import centers_table
from ksharp.stored.document import Document
from tests.support.processes import run_ksharp

SCHEMA = Path(__file__).parents[2] / "schemas/centers.schema.json"


def centers(document):
    return sorted(cluster["center"] for cluster in document["clusters"])


@pytest.fixture
def fit(ksharp, write):
    """The documents for a table."""
    return lambda text, *flags: ksharp("fit", write(text), "--json", *flags).documents


def test_the_document_holds_the_means_and_names_the_columns(fit):
    [document] = fit("site,x,y\na,0,0\nb,0,2\nc,10,0\nd,10,4\n", "-k2", "--exclude", "site")
    jsonschema.validate(document, json.loads(SCHEMA.read_text()))
    assert centers(document) == [[0, 1], [10, 2]]
    assert (document["count"], document["columns"]) == (4, ["x", "y"])
    assert document["cost_bound"] == pytest.approx(10)


def test_the_output_depends_on_the_seed_and_not_on_threads_or_files(ksharp):
    rows = np.random.default_rng(0).normal(size=(3000, 4))
    for name, part in {"all": rows, "head": rows[:777], "tail": rows[777:]}.items():
        np.save(name, part)
    fit = ("fit", "-k5", "--json", "--chunk-size=500", "--cells=60")
    first = ksharp(*fit, "all.npy", "--threads=1").stdout
    assert ksharp(*fit, "head.npy", "tail.npy", "--threads=3").stdout == first
    assert ksharp(*fit, input=Path("all.npy").read_bytes()).stdout == first
    assert ksharp(*fit, "all.npy", "--seed=1").stdout != first


def test_bad_vectors_are_counted_and_named_and_the_rest_is_unaffected(ksharp, write):
    good = "x,y\n3,4\n6,8\n-1,0\n"
    fit = ("fit", "-k2", "--json", "--metric=cosine")
    [clean] = ksharp(*fit, write(good)).documents
    result = ksharp(*fit, write(good + "nan,1\n1,inf\n1e30,1\n0,0\n"))
    assert result.documents == [clean | {"rejected": 4}]
    assert np.allclose(centers(clean), [[-1, 0], [0.6, 0.8]])
    assert "2 rows as not_finite: t.csv, line 5 (expected finite numbers" in result.stderr
    assert "infinity); t.csv, line 6" in result.stderr
    assert "1 row as out_of_range: t.csv, line 7" in result.stderr
    assert "1 row as zero_vector: t.csv, line 8" in result.stderr


def test_weights_stay_with_their_rows_when_others_are_rejected(fit):
    table = "x,w\nnan,5\n0,9000\n7,0\n7,-1\n7,\n10,1000\n"
    [document] = fit(table, "-k1", "--weight-column=w")
    assert centers(document) == [[pytest.approx(1)]]
    assert (document["weight"], document["count"], document["rejected"]) == (10_000, 2, 4)


@pytest.mark.parametrize(
    ("flag", "center", "weight"), [("--half-life=1h", 2, 150), ("--window=30m", 3, 100)]
)
def test_forgetting_follows_the_time_column(fit, flag, center, weight):
    rows = "0,2024-01-01T00:00:00Z\n" * 100 + "3,2024-01-01 03:00:00+02:00\n" * 100
    [document] = fit(f"x,t\n{rows}9,2200-01-01\n9,\n", "-k1", "--time-column=t", flag)
    assert centers(document) == [[pytest.approx(center)]]
    assert (document["weight"], document["rejected"]) == (pytest.approx(weight), 2)


def test_scales_decide_the_clusters_and_centers_keep_their_units(fit):
    [document] = fit("x,y\n0,0\n0,100\n1,0\n1,100\n", "-k2", "--scales=0.001,100")
    assert np.allclose(centers(document), [[0, 50], [1, 50]])


@pytest.mark.parametrize("flag", ["--model-column=tenant", "--model-by=field:tenant"])
def test_each_value_of_the_model_column_has_its_model(fit, flag):
    documents = fit("x, tenant\n1, b\n10, a\n3, b\n7,\n", "-k1", flag)
    assert {one["model"]: centers(one) for one in documents} == {"a": [[10]], "b": [[2]]}
    assert documents[0]["rejected"] == 1


def test_centers_are_saved_in_each_format(ksharp, write):
    name = write("x,y\n1,2\n1,4\n9,9\n")
    for output in ("c.json", "c.csv", "c.npy"):
        [document] = ksharp("fit", name, "-k2", "--json", "-o", output).documents
    expected = [cluster["center"] for cluster in document["clusters"]]
    assert json.loads(Path("c.json").read_text()) == document
    assert np.load("c.npy").tolist() == expected
    assert np.loadtxt("c.csv", delimiter=",", skiprows=1, usecols=(4, 5)).tolist() == expected


def test_names_stay_text_on_a_terminal_and_in_a_spreadsheet(ksharp, write):
    name = write("=1+1,[/b]\x1b[2J,m\n1,2,@[red]\x1b[0m\n", "[bold]\x1b.csv")
    result = ksharp("fit", name, "-k1", "--model-column=m", "-o", "c.csv")
    assert "[/b]\\x1b[2J" in result.stdout
    assert "@[red]\\x1b[0m" in result.stdout
    header, row = csv.reader(Path("c.csv").read_text().splitlines())
    assert (header[4], row[0]) == ("'=1+1", r"'@[red]\u001b[0m")


def test_a_title_is_reported(ksharp, write):
    result = ksharp("fit", write("Readings\nx,y\n1,2\n"), "-k1")
    assert "line 1 is taken for a title: 'Readings'" in result.stderr
    assert "1 x 2 numbers from 'x', 'y'" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--half-life=1h"], "Give --time-column"),
        (["--time-column=t", "--window=1h"], "found '01/02/2024'"),
        (["--model-by=key"], "Give --model-column"),
        (["--columns=x", "--dim=3"], "the rows hold 1 numbers"),
        (["--columns=x", "--metric=cosine"], "Every row was rejected"),
        (["-o", "t.csv"], "is an input too"),
        (["-o", "c.xlsx"], ".json, .csv, .npz or .npy"),
        (["-o", "absent/c.csv"], "folder does not exist"),
        (["-o", "c.npy", "--model-column=t"], "one model"),
    ],
)
def test_a_mistake_stops_with_its_remedy(ksharp, write, flags, message):
    result = ksharp("fit", write("x,t\n0,01/02/2024\n"), "-k1", *flags, fails=True)
    assert message in result.stderr
    assert not result.stdout


def test_no_number_is_folded_on_a_terminal_of_80_columns():
    cluster = {"id": 100, "weight": 123_456_789.0, "cost": 1.2345e16, "center": [-1.2345e-5] * 9}
    head = {"model": "default", "version": 1, "dim": 9, "metric": "euclidean", "count": 1}
    document = head | {"weight": 2e8, "cost_bound": 1.0, "clusters": [cluster]}
    console = Console(width=80, file=io.StringIO())
    console.print(centers_table(Document.from_dict({"schema": 1, **document})))
    assert console.file.getvalue().count("-1.2345e-05") == 3


def test_a_terminal_shows_progress_on_standard_error_only(ksharp, write, monkeypatch):
    fit = ("fit", write("x\n1\n2\n"), "-k1", "--json")
    plain = ksharp(*fit)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    on_terminal = ksharp(*fit)
    assert "100%" in on_terminal.stderr
    assert "100%" not in plain.stderr
    assert on_terminal.stdout == plain.stdout


def test_a_name_that_the_terminal_cannot_encode_is_spelled_out(write):
    done = run_ksharp("fit", write("größe,y\n1,2\n"), "-k1", env={"PYTHONIOENCODING": "ascii"})
    assert "gr\\xf6\\xdfe" in done.stdout
