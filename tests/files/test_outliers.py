from pathlib import Path

import numpy as np
import pytest

from ksharp.estimator import StreamingKMeans


@pytest.fixture
def rows():
    rows = np.random.default_rng(0).normal([0.5, 2000], [0.05, 300], (3000, 2))
    rows[1234, 0] = 0.99
    np.savetxt("hosts.csv", rows, delimiter=",", header="cpu,bytes", comments="")
    return rows


def test_files_pipes_and_the_estimator_learn_the_same_scales(ksharp, rows):
    flags = "-k", 4, "--scales", "auto", "--json"
    [from_file] = ksharp("fit", "hosts.csv", *flags).documents
    [from_pipe] = ksharp("fit", "-", *flags, input=Path("hosts.csv").read_bytes()).documents
    assert from_file["scales"] == pytest.approx([0.05, 300], rel=0.1)
    assert (from_pipe["scales"], from_pipe["count"]) == (from_file["scales"], 3000)
    assert StreamingKMeans(4, scales="auto").fit(rows).scales_.tolist() == from_file["scales"]


@pytest.mark.usefixtures("rows")
def test_outliers_prints_only_the_rows_from_that_percentile_up(ksharp):
    ksharp("fit", "hosts.csv", "-k", 4, "--scales", "auto", "-o", "model.json")
    command = "label", "hosts.csv", "--centers", "model.json"

    labels, found = ksharp(*command).documents, ksharp(*command, "--outliers", 95).documents

    ranked = [label for label in labels if label["outlier_percentile"] >= 95]
    assert [label["line"] for label in found] == [label["line"] for label in ranked]
    assert all(label["why"] for label in found)
    assert len(found) == pytest.approx(150, rel=0.2)
    worst = max(found, key=lambda label: label["outlier_score"])
    assert (worst["line"], worst["why"][0]["name"]) == (1236, "cpu")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--outliers", 99], "--outliers needs percentiles"),
        (["--outliers", 0.999], "50<=x<=100"),
        (["--scales", "auto"], "holds no scales"),
    ],
)
def test_what_bare_centers_cannot_do_is_refused(ksharp, rows, flags, message):
    np.save("centers.npy", rows[:3])
    assert (
        message
        in ksharp("label", "hosts.csv", "--centers", "centers.npy", *flags, fails=True).output
    )


def test_label_takes_a_missing_value_however_it_is_written_and_counts_it(ksharp):
    Path("fit.csv").write_text("a,b\n0,0\n1,1\n9,9\n8,8\n")
    Path("gaps.csv").write_text("a,b\n9,9\n9,\n9,NA\n9,#N/A\n9,NULL\n9,nan\n")
    ksharp("fit", "fit.csv", "-k2", "--columns=a,b", "-o", "model.json")
    done = ksharp("label", "gaps.csv", "--columns=a,b", "--centers", "model.json")
    whole, *others = (label["cluster"] for label in done.documents)
    assert others == [whole] * 5
    assert "labels leave out: 5, in 'b'." in done.stderr


@pytest.mark.usefixtures("rows")
def test_the_table_says_how_much_was_trimmed(ksharp):
    table = ksharp("fit", "hosts.csv", "-k", 2, "--trim", 0.001).stdout
    assert "3 trimmed" in " ".join(table.split())
