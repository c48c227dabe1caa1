"""Centers that leave ksharp as a file, and centers that come from elsewhere."""

import json
from pathlib import Path

import faiss
import numpy as np
import pytest

from tests.support.live_models import blobs

CENTERS = np.array([[0.0, 0.0], [10, 0], [0, 10]])


def column(result, name):
    return [label[name] for label in result.documents]


@pytest.fixture
def rows():
    rows = blobs(np.random.default_rng(0), CENTERS, 40)
    np.save("rows", rows)
    return rows


@pytest.mark.parametrize("flags", [["--scales=0.01,1,1,100"], ["--metric=cosine"], []])
def test_a_faiss_index_made_from_the_export_agrees_with_label(ksharp, flags):
    rows = np.random.default_rng(0).normal(size=(2000, 4)).astype(np.float32)
    np.save("rows", rows)
    ksharp("fit", "rows.npy", "-k16", *flags, "-o", "c.npz")
    ksharp("fit", "rows.npy", "-k16", *flags, "-o", "c.json")
    expected = column(ksharp("label", "rows.npy", "--centers=c.json"), "cluster")

    saved = np.load("c.npz")
    quantizer = faiss.IndexFlatL2(4)
    quantizer.add(saved["scaled_centers"])
    index = faiss.IndexIVFFlat(quantizer, 4, 16)
    index.add(rows / saved["scales"])
    index.make_direct_map()
    lists = [index.direct_map.get(row) >> 32 for row in range(len(rows))]
    assert np.mean(saved["ids"][lists] == expected) > 0.999


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_a_saved_file_labels_as_its_document_does(ksharp, rows, suffix):
    for name in ("c.json", f"c{suffix}"):
        ksharp("fit", "rows.npy", "-k3", "--scales=1,3", "-o", name)
    document = json.loads(Path("c.json").read_text())
    del document["ranges"]  # which only a document holds, like its percentiles
    Path("c.json").write_text(json.dumps(document))
    expected = ksharp("label", "rows.npy", "--centers=c.json")
    flags = ["--scales=1,3"] if suffix == ".csv" else []
    found = ksharp("label", "rows.npy", f"--centers=c{suffix}", *flags)
    assert column(found, "cluster") == column(expected, "cluster")
    assert column(found, "outlier_score") == pytest.approx(column(expected, "outlier_score"))


def test_saving_a_bare_array_says_what_it_leaves_out(ksharp, rows):
    assert ".npz" in ksharp("fit", "rows.npy", "-k3", "--scales=1,3", "-o", "c.npy").stderr
    assert ".npz" not in ksharp("fit", "rows.npy", "-k3", "-o", "c.npy").stderr


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (None, [0, 1, 2]),
        ("0,0\n10,0\n0,10\n", [0, 1, 2]),
        ("a,b\n0,0\n10,0\n0,10\n", [0, 1, 2]),
        ("a,id,b\n0,7,0\n10,3,0\n0,40,10\n", [7, 3, 40]),
    ],
)
def test_a_bare_array_labels_rows_with_modest_scores(ksharp, write, rows, text, ids):
    np.save("c", CENTERS.astype(np.float32))
    labels = ksharp("label", "rows.npy", "--centers", write(text) if text else "c.npy")
    assert column(labels, "cluster") == np.repeat(ids, 40).tolist()
    assert column(labels, "distance")[0] == pytest.approx(np.linalg.norm(rows[0]))
    assert max(column(labels, "outlier_score")) < 3


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("0,0\nnan,1\n", "center 1: expected finite"),
        ("id,a,b\n1,0,0\n1,5,5\n", "an id of its own"),
        ("id,a,b\n1,0\n", "expected 3 columns"),
        ("id,a,b\n", "one or more models"),
    ],
)
def test_centers_that_cannot_serve_are_refused(ksharp, write, rows, text, complaint):
    assert complaint in ksharp("label", "rows.npy", "--centers", write(text), fails=True).stderr


def test_an_archive_of_objects_is_never_unpickled(ksharp, rows):
    np.savez("c", centers=np.array([Path()], object), ids=[0])
    assert "c.npz" in ksharp("label", "rows.npy", "--centers=c.npz", fails=True).stderr
