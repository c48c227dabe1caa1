"""Names and themes, as the merger keeps them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ksharp.stored.centers import DocumentFollower, split_document
from ksharp.stored.document import Document, load_centers
from tests.stored.test_stored_formats import validate_state
from tests.support.live_models import WINDOW, MergerRig, blobs, points, setup
from tests.support.schemas import validate

RNG = np.random.default_rng(0)


def said(rows, texts):
    return replace(points(rows), texts=np.array([text.encode() for text in texts], object))


def names(document):
    return {cluster["id"]: cluster["name"] for cluster in document["clusters"]}


def id_near(document, place):
    return min(document["clusters"], key=lambda one: abs(one["center"][0] - place))["id"]


def name(rig, cluster_id, text):
    return rig.command("name", document={"id": cluster_id, "text": text})


def change_k(rig, k):
    rig.params = replace(rig.params, k=k)
    rig.restart()
    rig.idle()
    return rig.newest()


@pytest.fixture
def rig():
    rig = MergerRig(*setup(3, 1))
    words = np.repeat(["late parcel", "card refund", "lost password"], [60, 30, 40])
    rows = blobs(RNG, [[0], [30], [200]], [60, 30, 40])
    rig.merge(said(rows, [f"my {text} {n}" for n, text in enumerate(words)]))
    return rig


def test_a_given_name_lasts_until_it_is_taken_back(rig):
    made, text = names(rig.newest()), '=1+1 <b>"Späť"</b> {{x}}'
    assert made == {0: "late, parcel", 1: "lost, password", 2: "card, refund"}
    assert name(rig, 2, text).refusal is None
    rig.restart()
    document = rig.merge(points([0]))
    assert names(document) == made | {2: text}
    assert [one.get("name_given") for one in document["clusters"]] == [None, None, True]
    assert load_centers(Document.from_dict(document)).names[2] == text
    validate(document, "centers")
    validate_state(rig.log.read(rig.names.state))
    name(rig, 2, "")
    assert names(rig.newest()) == made


@pytest.mark.parametrize(
    ("cluster_id", "text", "reason"),
    [(9, "x", "no cluster 9"), (0, "x" * 81, "length <= 80"), (0, "a\x1b[2J", "printable")],
)
def test_a_wrong_name_is_refused(rig, cluster_id, text, reason):
    before = names(rig.newest())
    assert reason in name(rig, cluster_id, text).refusal
    assert names(rig.newest()) == before


def test_a_name_moves_to_the_main_successor_and_events_carry_it(rig):
    name(rig, 2, "Refunds")
    document = change_k(rig, 2)
    assert names(document) == {id_near(document, 10): "Refunds", 1: "lost, password"}
    events = [json.loads(record.value()) for record in rig.log.read(rig.names.events)]
    assert {(one["event"], one["name"]) for one in events if one["cluster"] == 2} == {
        ("born", "card, refund"),
        ("retired", "Refunds"),
    }


def test_a_successor_keeps_a_name_of_its_own(rig):
    name(rig, 0, "Parcels")
    name(rig, 2, "Refunds")
    assert sorted(names(change_k(rig, 2)).values()) == ["Parcels", "lost, password"]


def test_the_name_of_a_group_that_ended_goes_to_no_stranger():
    rig = MergerRig(*setup("auto", 1, WINDOW, max_k=6))
    first = rig.merge(points(blobs(RNG, [[0], [100], [200]]), hours=0))
    name(rig, id_near(first, 200), "Gone")
    last = rig.merge(points(blobs(RNG, [[0], [100]]), hours=100))
    assert (first["k"], last["k"], last["k_verdict"], last["max_k"]) == (3, 2, "clear", 6)
    assert "Gone" not in names(last).values()


def test_a_pin_carries_names_given_before_and_after_it(rig):
    first = rig.newest()
    name(rig, 0, "Before")
    rig.command("pin", document=first)
    name(rig, 1, "After")
    rig.restart()
    assert (rig.newest()["version"], *names(rig.newest()).values()) == (
        *(1, "Before", "After", "card, refund"),
    )
    rig.command("unpin")
    assert [*names(rig.newest()).values()] == ["Before", "After", "card, refund"]


def test_a_made_name_outlasts_a_change_in_the_order_of_its_words(rig):
    document = rig.merge(said(np.zeros(40), [f"parcel {n}" for n in range(40)]))
    assert document["clusters"][0]["keywords"] == ["parcel", "late"]
    assert names(document)[0] == "late, parcel"


def test_a_cluster_of_copies_says_so(rig):
    document = rig.merge(said(np.full(160, 200.0), ["Out of  office", "out of office"] * 80))
    assert [one.get("copies") for one in document["clusters"]] == [None, 0.8, None]


def test_themes_group_many_clusters_and_keep_their_ids():
    families = np.repeat(np.arange(5), 5)
    centers = np.column_stack([200 * np.eye(5)[families], 20 * np.tile(np.eye(5), (5, 1))])
    texts = [f"family{families[at]} kind{at}" for at in np.repeat(range(25), 12)]
    rig = MergerRig(*setup(25, 10))
    first = rig.merge(said(blobs(RNG, centers, 12), texts))
    assert sorted(one["keywords"][0] for one in first["themes"]) == [f"family{n}" for n in range(5)]
    validate(first, "centers")

    def themes(document):
        return {(one["theme"], np.argmax(one["center"][:5])) for one in document["clusters"]}

    fewer = change_k(rig, 22)
    assert len(themes(first)) == 5
    assert themes(fewer) == themes(first)
    assert sorted(at for one in fewer["themes"] for at in one["clusters"]) == list(names(fewer))
    assert change_k(rig, 20)["themes"] == []


def test_long_lists_of_a_themes_clusters_are_left_out_of_parts_and_come_back():
    rig = MergerRig(*setup(1100, 2))
    document = Document.from_dict(rig.merge(points(RNG.normal(size=(1200, 2)))))
    follower, parts = DocumentFollower(), split_document(document, 32_000)
    assert json.loads(parts[0][1])["themes"][0]["clusters"] == []
    *_, update = (follower.add(*part) for part in parts)
    assert update.document().themes == document.themes
