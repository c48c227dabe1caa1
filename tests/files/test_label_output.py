"""`ksharp label FILE -o OUT`."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

ODD = ["=1+1", " @x", '"a",\nb;é', "\x1b[2J\0", "-5", None]
SHOWN = ["'=1+1", "' @x", '"a",\nb;é', r"\u001b[2J\u0000", "-5", ""]
LABEL = "label", "t.parquet", "--centers=c.json", "--columns=x,y", "--keep=n,t", "--key-column=t"


@pytest.fixture
def labels(ksharp, small_blocks):
    """As they are printed, of a file that has a rejected row and an outlier."""
    rows = np.random.default_rng(0).normal(size=(300, 2))
    np.save("usual.npy", rows)
    ksharp("fit", "usual.npy", "-k2", "-o", "c.json")
    rows[7], rows[250] = np.nan, 50
    table = {"x": rows[:, 0], "y": rows[:, 1], "n": np.arange(300) - 1, "t": ODD * 50}
    pq.write_table(pa.table(table), "t.parquet")
    found = ksharp(*LABEL, "--threads=1").documents
    assert [one["fields"] for one in found] == [{"n": n - 1, "t": ODD[n % 6]} for n in range(300)]
    assert (found[7]["reason"], found[7]["cluster"]) == ("not_finite", None)
    assert found[250]["why"]
    return found


def flat(label):
    kept = {f"fields.{name}": value for name, value in label.pop("fields").items()}
    return label | kept


def test_json_lines_are_the_same_whatever_the_threads(ksharp, labels):
    assert not ksharp(*LABEL, "--threads=3", "-o", "out.jsonl").stdout
    assert list(map(json.loads, Path("out.jsonl").read_bytes().splitlines())) == labels


def test_parquet_has_typed_columns(ksharp, labels):
    ksharp(*LABEL, "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == list(map(flat, labels))


def test_csv_holds_no_formula_or_escape_code(ksharp, labels):
    ksharp(*LABEL, "-o", "out.csv")
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row, label, shown in zip(rows, map(flat, labels), SHOWN * 50, strict=True):
        assert row.pop("key") == row.pop("fields.t") == shown
        for name, cell in row.items():
            assert (json.loads(cell or "null") if type(label[name]) is not str else cell) == label[
                name
            ]


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_a_table_of_no_outliers_still_has_its_columns(ksharp, write, name):
    np.save("usual.npy", np.random.default_rng(0).normal(size=(2000, 1)))
    ksharp("fit", "usual.npy", "-k1", "-o", "c.json")
    ksharp("label", write("x\n0\n"), "--centers=c.json", "--outliers=99.9", "-o", name)
    table = (pq.read_table if name.endswith("parquet") else pa.csv.read_csv)(name)
    assert (len(table), table.column_names[:2]) == (0, ["file", "line"])


def test_a_run_that_fails_leaves_the_last_output_as_it_was(ksharp, write):
    ksharp("fit", write("x\n1\n"), "-k1", "-o", "c.json")
    label = "label", write("x\n" + "1\n" * 300 + "x\n"), "--centers=c.json", "-o"
    assert "line 302" in ksharp(*label, write("old", "out.csv"), fails=True).stderr
    assert Path("out.csv").read_text() == "old"
    assert ".parquet, .csv or .jsonl" in ksharp(*label, "out.xlsx", fails=True).stderr
    assert "is an input too" in ksharp(*label, "t.csv", fails=True).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["c.json", "out.csv", "t.csv"]


def test_a_model_with_an_escape_code_is_saved_as_text_and_found_again(ksharp, write):
    path = write("m,x\n=a\x1b[2J,1\nb\\n,9\n")
    ksharp("fit", path, "-k1", "--model-column=m", "-o", "all.csv")
    assert "\x1b" not in Path("all.csv").read_text()
    found = ksharp("label", path, "--centers=all.csv", "--model-column=m").documents
    assert [(one["model"], one["distance"]) for one in found] == [("=a\x1b[2J", 0), ("b\\n", 0)]
