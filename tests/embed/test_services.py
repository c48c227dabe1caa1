import json
from contextlib import closing

import pytest

from ksharp.errors import KsharpError
from ksharp.roles.claims import read_progress
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.schemas import validate
from tests.support.tiny_model import DIM, sentences

ROLES = "worker", "merger", "labeller"


def text_pipeline(model, **settings):
    usual = {"dim": None, "k": 3, "format": "json", "text_field": "text", "embed": model}
    return MemoryPipeline(**usual | settings)


def run(loop):
    with closing(loop):
        turn_until(lambda: False, loop)


def tickets(texts):
    return [json.dumps({"text": text}).encode() for text in texts]


def test_each_record_is_counted_and_labelled_by_its_text(model, same_model):
    pipeline = text_pipeline(model)
    odd = [*tickets(["", None, ["late", "lost"]]), b'{"id": 1}', b"{", None]
    pipeline.send([*tickets(sentences(30)), *odd])
    loops = [pipeline.loop("worker"), *(pipeline.loop(one, embed=same_model) for one in ROLES[1:])]

    turn_until(lambda: len(pipeline.labels()) == 36, *loops)

    document, labels = pipeline.documents()[-1], pipeline.labels()
    validate(document, "centers")
    assert (document["count"], document["rejected"], document["skipped"]) == (31, 4, 1)
    assert any("refund" in cluster["keywords"] for cluster in document["clusters"])
    clusters = [label["cluster"] for label in labels]
    assert clusters[:30] == clusters[:3] * 10
    assert len(set(clusters[:3])) == 3
    assert clusters[32] == clusters[0]
    assert [label["reason"] for label in labels[30:]] == [
        *("no_text", "no_text", None, "missing_field", "malformed", "skipped")
    ]


def test_the_whole_value_may_be_the_text(model):
    pipeline = text_pipeline(model, format="text", text_field=None)
    pipeline.send([*map(str.encode, sentences(9)), b"\xff"])

    [document] = turn_until(pipeline.documents, *map(pipeline.loop, ROLES[:2]))

    assert (document["count"], document["rejected"]) == (9, 1)


@pytest.mark.parametrize("lost", [False, True], ids=["progress kept", "progress lost"])
@pytest.mark.parametrize("role", ROLES)
def test_another_model_or_none_is_refused(model, other_model, role, lost):
    pipeline = text_pipeline(model)
    pipeline.send(tickets(sentences(9)))
    turn_until(pipeline.documents, *map(pipeline.loop, ROLES[:2]))
    vectors = {"embed": None, "dim": DIM, "metric": "cosine", "field": "v"}

    for changes in {"embed": other_model}, vectors:
        if lost:
            pipeline.log.remake_topic(pipeline.names.progress)
        with pytest.raises(KsharpError, match=f"with --embed {model}@"):
            run(pipeline.loop(role, **changes))


def test_a_pipeline_of_vectors_does_not_adopt_a_model(model):
    pipeline = MemoryPipeline(dim=DIM, metric="cosine", format="json")
    pipeline.send([json.dumps([1.0] * DIM).encode()])
    turn_until(pipeline.documents, *map(pipeline.loop, ROLES[:2]))

    with pytest.raises(KsharpError, match="runs with no --embed"):
        pipeline.loop("worker", embed=model, text_field="text")
    assert "embed" not in read_progress(pipeline.log.store, pipeline.names).settings


def test_a_wrong_text_field_stops_a_first_run_and_leaves_the_topic(model):
    pipeline = text_pipeline(model)
    pipeline.send(tickets(sentences(50)))

    with pytest.raises(KsharpError, match=r"look like .* --text-field text .* check --text-field"):
        run(pipeline.loop("worker", text_field="txet"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"text_field": None}, "Give --text-field PATH, or --format text"),
        ({"text_field": "header:subject"}, "the text in the record's value"),
        ({"field": "v"}, "Drop --field"),
        ({"format": "text"}, "has no fields"),
        ({"format": "text", "text_field": None, "embed": None, "dim": 2}, "Give --embed MODEL"),
        ({"embed": None}, "or --embed MODEL for records of text"),
    ],
)
def test_settings_that_do_not_fit_name_their_remedy(model, settings, said):
    with pytest.raises(KsharpError, match=said):
        text_pipeline(model, **settings).loop("worker")
