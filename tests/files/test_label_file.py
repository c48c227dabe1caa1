import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def label(ksharp, write):
    def label(text, *flags, fails=False):
        return ksharp("label", write(text, "new.csv"), "--centers=c.json", *flags, fails=fails)

    return label


def test_each_row_gets_the_nearest_center_under_the_saved_scales(ksharp):
    rows, scales = np.random.default_rng(0).normal(size=(200, 2)), np.array([0.1, 10])
    np.save("rows", rows)
    fit = ("fit", "rows.npy", "-k4", "--scales=0.1,10", "--json", "-o", "c.json")
    clusters = ksharp(*fit).documents[0]["clusters"]
    labels = ksharp("label", "rows.npy", "--centers=c.json").documents
    gaps = (rows[:, None] - [cluster["center"] for cluster in clusters]) / scales
    distances = np.linalg.norm(gaps, axis=2)
    assert [one["row"] for one in labels] == list(range(1, 201))
    assert [one["cluster"] for one in labels] == [clusters[at]["id"] for at in distances.argmin(1)]
    assert np.allclose([one["distance"] for one in labels], distances.min(axis=1), rtol=1e-4)


def test_columns_are_matched_to_those_of_the_fit(ksharp, write, label):
    ksharp("fit", write("x,y\n0,9\n0,11\n"), "-k1", "-o", "c.json")
    [found] = label("y,x\n10,3\n").documents
    assert (found["distance"], found["outlier_score"]) == pytest.approx((3, 2.2), abs=0.1)
    assert "expected the columns 'x', 'y'" in label("x,z\n1,2\n", fails=True).stderr
    assert "expected rows of 2 numbers" in label("5,2,3\n", fails=True).stderr


def test_every_row_has_a_line_with_a_cluster_or_a_reason(ksharp, write, label):
    ksharp("fit", write("x,m\n1,a\n50,b\n"), "-k1", "--model-column=m", "-o", "c.json")
    table = "id,x,m\nk1,2,b\nk2,nan,a\n\nk3,2,c\nk4,2,a\n"
    labels = label(table, "--model-column=m", "--key-column=id").documents
    assert [(one["line"], one["key"], one["distance"], one["reason"]) for one in labels] == [
        (2, "k1", 48, None),
        (3, "k2", None, "not_finite"),
        (5, "k3", None, "no_model"),
        (6, "k4", 1, None),
    ]
    assert "--model-column" in label(table, fails=True).stderr


def test_an_indented_document_serves(ksharp, write, label):
    [document] = ksharp("fit", write("x\n4\n"), "-k1", "--json").documents
    Path("c.json").write_text(json.dumps(document, indent=2), encoding="utf-8-sig")
    assert label("x\n5\n").documents[0]["distance"] == 1


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"schema": 1}', b"\x93NUMPY"])
def test_what_is_no_centers_document_is_refused(write, label, content):
    write(content, "c.json")
    assert "c.json" in label("x\n5\n", fails=True).stderr
