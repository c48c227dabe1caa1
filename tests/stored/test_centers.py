import json
from itertools import starmap

import numpy as np
import pytest

from ksharp.errors import KsharpError
from ksharp.stored.centers import DocumentFollower, part_key
from ksharp.stored.document import to_document
from tests.support.documents import load_centers, split_document
from tests.support.live_models import blobs, clustered, points, setup


def document_of(vectors, k, **options):
    spec, params = setup(k, np.shape(vectors)[1], **options)
    admitted, _ = spec.space.admit(np.asarray(vectors, dtype=float))
    result = clustered(spec, params, points(admitted)).results()["default"]
    return to_document(result, spec, made_ms=7).as_dict()


@pytest.fixture(scope="module")
def document():
    return document_of(np.random.default_rng(0).normal(size=(90, 6)), k=20) | {"model": "a/1"}


def joined(records):
    updates = starmap(DocumentFollower().add, records)
    return [update and update.document().as_dict() for update in updates]


def test_a_document_that_fits_is_one_record_as_it_stands(document):
    ((key, value),) = split_document(document, 1_000_000)
    assert (key, json.loads(value)) == (b"a%2F1", document)


@pytest.mark.parametrize("limit_bytes", range(1000, 3000, 199))
def test_parts_fit_and_join_in_any_order(document, limit_bytes):
    parts = split_document(document, limit_bytes)
    assert [key for key, _ in parts[:2]] == [b"a%2F1", b"a%2F1/1"]
    assert max(len(key) + len(value) for key, value in parts) <= limit_bytes
    for ordered in (parts, parts[::-1]):
        assert joined(ordered) == [None] * (len(parts) - 1) + [document]


def test_parts_of_different_versions_are_never_joined(document):
    newer = document | {"version": 2, "clusters": document["clusters"][:12]}
    old, new = split_document(document, 1500), split_document(newer, 1500)
    records = [*old[1:], *new, (old[-1][0], None)]
    assert [whole for whole in joined(records) if whole] == [newer]


def test_no_name_takes_the_key_of_another_models_part():
    keys = {part_key(name, part) for name in ("a", "a/1", "a%2F1", "") for part in (0, 1)}
    assert len(keys) == 8


def test_a_cluster_that_no_record_can_hold_names_the_topic_setting(document):
    with pytest.raises(KsharpError, match=r"max\.message\.bytes"):
        split_document(document, 500)


def test_one_part_is_not_taken_for_the_whole(document):
    with pytest.raises(KsharpError, match="one part of several"):
        load_centers(json.loads(split_document(document, 1500)[0][1]))


def test_centers_keep_the_original_units_and_label_in_the_scaled_ones():
    rows = blobs(np.random.default_rng(0), [[0, 0], [0, 20]], each=2000) * [1000, 0.01]
    document = document_of(rows, k=2, scales=(1000.0, 0.01))
    low, high = sorted(document["clusters"], key=lambda cluster: cluster["center"][1])
    assert high["center"][1] == pytest.approx(0.2, abs=0.001)

    centers = load_centers(json.loads(json.dumps(document)))
    ids, distances, scores = centers.assign(centers.space.admit(np.array([[5e3, 0], [0, 0.2]]))[0])
    assert ids.tolist() == [low["id"], high["id"]]
    assert distances == pytest.approx([5, 0], abs=0.1)
    assert scores[0] > 2 > 1 > scores[1]


def test_under_cosine_distances_add_up_to_the_cost():
    rows = blobs(np.random.default_rng(0), 9 * np.eye(3))
    document = document_of(rows, k=3, metric="cosine")
    centers = load_centers(document)
    _, distances, scores = centers.assign(centers.space.admit(rows)[0])
    assert np.linalg.norm(centers.centers, axis=1) == pytest.approx(1)
    # The bound is rounded up, in case the unit vectors were made in float32.
    assert distances.sum() <= document["cost_bound"] <= distances.sum() * (1 + 1e-5)
    assert np.mean(scores**2) == pytest.approx(1, rel=0.1)


def test_opposite_vectors_under_cosine_have_a_finite_unit_center():
    (cluster,) = document_of([[3, 4], [-3, -4]], k=1, metric="cosine")["clusters"]
    assert np.linalg.norm(cluster["center"]) == pytest.approx(1)
    assert cluster["cost"] == pytest.approx(2)


def test_clusters_without_spread_give_finite_scores():
    probes = np.array([[100.0], [101.0]])
    _, _, scores = load_centers(document_of([[-1], [1], [100], [100]], k=2)).assign(probes)
    assert scores[0] <= 1 < scores[1] < np.inf
    _, _, scores = load_centers(document_of([[0], [100]], k=2)).assign(probes)
    assert scores[0] == pytest.approx(1, abs=0.1)
    assert 1e6 < scores[1] < np.inf


@pytest.mark.parametrize("dim", [1, 3, 20])
@pytest.mark.parametrize("size", [1e-6, 0.1, 100, 1e9])
def test_rounding_makes_no_outlier_of_a_source_that_is_either_off_or_on(dim, size):
    states = np.random.default_rng(0).normal(size=dim) * [[0], [size]]
    for copies in 1, 3, 50:
        centers = load_centers(document_of(np.tile(states, (copies, 1)), k=2))
        assert centers.assign(states)[2] == pytest.approx([1, 1], abs=0.1)
