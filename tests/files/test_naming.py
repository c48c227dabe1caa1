"""-k auto and names, in what `fit`, `elbow` and `label` print."""

import csv
import json
from pathlib import Path

import numpy as np

from tests.core.streams import blobs


def test_elbow_shows_the_k_that_fit_chooses_and_the_table_its_doubts(ksharp):
    np.save("rows.npy", blobs(4 * np.eye(9, 24), 60))
    [fitted] = ksharp("fit", "rows.npy", "-kauto", "--max-k=20", "--json").documents
    [elbow] = ksharp("elbow", "rows.npy", "--max-k=20", "--json").documents
    assert (fitted["k"], fitted["k_verdict"]) == (elbow["k"], elbow["k_verdict"]) == (9, "clear")
    assert abs(elbow["curve"][8]["silhouette"] - fitted["silhouette"]) < 0.01
    assert "That is --max-k" in ksharp("fit", "rows.npy", "-kauto", "--max-k=7").stdout
    np.save("rows.npy", blobs([[0] * 8], 500))
    assert "no clear k" in ksharp("fit", "rows.npy", "-kauto", "--max-k=7").stdout


def test_columns_name_clusters_and_a_given_name_stays_text(ksharp):
    rows = blobs([[10, 50], [90, 50], [50, 0]], [50, 40, 30])
    np.savetxt("rows.csv", rows, delimiter=",", header="cpu,disk", comments="")
    [fitted] = ksharp("fit", "rows.csv", "-k3", "--json").documents
    names = ["low cpu, high disk", "high cpu, high disk", "low disk"]
    assert [one["name"] for one in fitted["clusters"]] == names

    names[1] = "=[red]Busy"
    fitted["clusters"][1] |= {"name": names[1], "name_given": True}
    Path("named.json").write_text(json.dumps(fitted))
    assert names[1] in ksharp("fit", "rows.csv", "-k3", "--init=named.json", "-oout.csv").stdout
    with Path("out.csv").open() as saved:
        assert [row["name"] for row in csv.DictReader(saved)][1] == f"'{names[1]}"
    labels = ksharp("label", "rows.csv", "--centers=named.json").documents
    assert {label["name"] for label in labels} == set(names)


def test_the_cluster_that_no_column_sets_apart_is_named_too(ksharp):
    rows = blobs([[50, 50], [0, 50], [100, 50]], [50, 40, 40])
    np.savetxt("rows.csv", rows, delimiter=",", header="cpu,disk", comments="")
    [fitted] = ksharp("fit", "rows.csv", "-k3", "--json").documents
    assert {one["name"] for one in fitted["clusters"]} == {"near average", "low cpu", "high cpu"}
