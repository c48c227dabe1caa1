import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from ksharp.core.points import Points
from ksharp.report.agreement import Agreement, LabelledSample
from tests.support.pages import page_contents

RNG = np.random.default_rng(0)
LABELS = RNG.integers(4, size=400)
BLOBS = 30 * np.eye(6)[LABELS] + RNG.normal(size=(400, 6))


def test_elbow_finds_the_blobs_in_one_pass_over_a_pipe(ksharp):
    np.save("rows", BLOBS)
    [found] = ksharp("elbow", "-", "-k8", "--json", input=Path("rows.npy").read_bytes()).documents
    assert found["suggested_k"] == 4
    assert [point["k"] for point in found["curve"]] == list(range(1, 9))
    scatter = ((BLOBS - BLOBS.mean(axis=0)) ** 2).sum()
    assert found["curve"][0]["cost_bound"] == pytest.approx(scatter, rel=1e-4)


def test_elbow_says_when_there_is_no_knee(ksharp):
    np.save("rows", np.random.default_rng(1).normal(size=(400, 10)))
    assert "No clear k from 1 to 8" in ksharp("elbow", "rows.npy", "-k8").stdout


def test_the_largest_model_is_shown_unless_another_is_named(ksharp, write):
    elbow = ("elbow", write("x,m\n1,a\n2,b\n3,b\n"), "--model-column=m", "--json")
    assert ksharp(*elbow).documents[0]["model"] == "b"
    assert ksharp(*elbow, "--model=a").documents[0]["model"] == "a"
    assert "There are: 'b', 'a'" in ksharp(*elbow, "--model=c", fails=True).stderr


@pytest.mark.parametrize("command", ["elbow", "report"])
def test_a_source_is_needed(ksharp, command):
    assert "Give a FILE" in ksharp(command, fails=True).stderr


def test_a_report_has_agreement_only_with_labels(ksharp):
    np.savez("known", X=BLOBS, labels=LABELS)
    np.save("unknown", BLOBS)
    ksharp("report", "known.npz", "-k4", "-o", "known.html")
    ksharp("report", "unknown.npy", "-k4")
    assert (
        dict(page_contents("known.html")["agreement"]["scores"])["Adjusted Rand index"] == "1.000"
    )
    assert page_contents("ksharp-report.html")["agreement"] is None


ODD = {
    "one row": [[1.0, 2, 3]],
    "two rows": [[1.0, 2, 3], [3, 2, 1]],
    "equal rows": np.ones((50, 4)),
    "on a line": np.arange(20)[:, None] * np.ones(5),
    "one dimension": BLOBS[:40, :1],
    "far from the origin": BLOBS[:40, :2] + 1e14,
    "tiny": BLOBS[:40] * 1e-30,
    "an outlier": np.vstack([BLOBS[:40], np.full(6, 1e12)]),
}


@pytest.mark.parametrize("rows", ODD.values(), ids=ODD)
def test_odd_data_makes_a_page_of_finite_numbers(ksharp, rows):
    np.save("rows", rows)
    ksharp("report", "rows.npy", "-k3")
    contents = page_contents("ksharp-report.html")
    assert dict(contents["facts"])["Vectors"] == str(len(rows))
    assert not re.search(r"\b(nan|inf)\b", str(contents))


@pytest.mark.parametrize(("clusters", "labels"), [(1, 1), (1, 3), (5, 3), (40, 40)])
def test_the_scores_are_those_of_scikit_learn(clusters, labels):
    rng = np.random.default_rng(2)
    ids = rng.integers(clusters, size=300)
    known = (ids + (rng.random(300) < 0.3)) % labels
    agreement = Agreement.between(ids, known)
    assert agreement.adjusted_rand() == pytest.approx(metrics.adjusted_rand_score(known, ids))
    assert agreement.normalized_mutual_information() == pytest.approx(
        metrics.normalized_mutual_info_score(known, ids)
    )
    table = metrics.cluster.contingency_matrix(known, ids)
    assert agreement.purity() == table.max(axis=0).sum() / 300


def test_the_sample_is_bounded_and_uniform_over_a_sorted_stream(monkeypatch):
    monkeypatch.setattr("ksharp.report.agreement._SAMPLE_ROWS", 2000)
    sample = LabelledSample(seed=0)
    for label in range(10):
        sample.add(Points(np.full((5000, 1), float(label))), np.full(5000, label))
    points, labels = sample.rows("default")
    assert points.vectors[:, 0].tolist() == labels.tolist()
    assert len(labels) == 2000
    assert np.abs(np.bincount(labels.astype(int)) - 200).max() < 50
