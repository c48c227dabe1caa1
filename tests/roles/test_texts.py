"""Text and kept fields from the input to labels, examples and events, through the real roles."""

import json
import logging
import re
from collections import Counter

import msgpack
import numpy as np
import pytest

from ksharp.errors import KsharpError
from ksharp.pipeline.history import PastResults
from ksharp.stored.commands import KEY, Command, encode_command
from ksharp.stored.events import Event, event_output
from tests.support.documents import split_document
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.schemas import SCHEMAS, validate

PLACES = {"invoice": (0, 0), "password": (50, 0), "thunder": (25, 6)}
TEXT = {"field": "v", "text_field": "text", "keep": ("id", "header:by")}


class Tickets(MemoryPipeline):
    def __init__(self, **settings):
        super().__init__(**{"field": "v", "flush_interval_s": 0.5} | settings)
        self.rng, self.sent = np.random.default_rng(0), 0
        self.loops = []
        self.restart()

    def restart(self):
        for loop in self.loops:
            loop.close()
        tiers = range(1, self.settings.get("tiers", 1) + 1)
        self.loops = [*(self.loop("worker", tier=tier) for tier in tiers), self.loop("merger")]

    def merge(self, **counts):
        """The document that counts these tickets. Each has its topic's word, and its number."""
        for topic in self.rng.permutation(list(Counter(counts).elements())).tolist():
            vector = self.rng.normal(PLACES[topic]).tolist()
            ticket = {"v": vector, "id": self.sent, "text": f"The {topic} no. {self.sent}."}
            self.send([msgpack.packb(ticket)], headers=[("by", b"ann")])
            self.sent += 1
        turn_until(lambda: any(one["count"] == self.sent for one in self.documents()), *self.loops)
        return self.documents()[-1]

    def events(self, kind):
        events = [json.loads(record.value()) for record in self.log.read(self.names.events)]
        for event in events:
            validate(event, "event")
        return [event for event in events if event["event"] == kind]

    def live_numbers(self):
        """Of the tickets whose text is in a value that compaction would keep."""
        names, values = self.names, []
        for topic in (names.state, names.centers, names.history, names.progress):
            values += {one.key(): one.value() or b"" for one in self.log.read(topic)}.values()
        return {int(number) for number in re.findall(rb"no\. (\d+)\.", b"".join(values))}

    def stored(self):
        names = self.names
        topics = names.summaries, names.state, names.centers, names.events, names.progress
        return b"".join(one.value() or b"" for name in topics for one in self.log.history(name))


@pytest.mark.parametrize("tiers", [1, 2])
def test_examples_are_real_records_and_outlast_a_restart(tiers, caplog):
    caplog.set_level(logging.DEBUG)
    pipeline = Tickets(tiers=tiers, cells=20, cell_budget=200, **TEXT)
    pipeline.merge(invoice=900, password=3)
    pipeline.restart()
    document = pipeline.merge(invoice=900)

    validate(document, "centers")
    assert document["clusters"][1]["keywords"] == ["password"]
    for cluster, topic in zip(document["clusters"], ["invoice", "password"], strict=True):
        assert len({example["text"] for example in cluster["examples"]}) >= 2
        for example in cluster["examples"]:
            assert example["text"] == f"The {topic} no. {example['fields']['id']}."
            assert example["fields"]["header:by"] == "ann"
    assert "invoice" not in caplog.text


@pytest.mark.parametrize(("settings", "words"), [({}, []), ({"keep": ("header:by",)}, [b"ann"])])
def test_nothing_is_stored_unless_asked_for(settings, words):
    pipeline = Tickets(**settings)
    pipeline.merge(invoice=20, password=20)
    assert [word for word in (b"invoice", b"ann") if word in pipeline.stored()] == words


@pytest.mark.parametrize("text", ["secret!", "it's secret", "'a' \"b\" \\ secret"])
def test_a_worker_that_finds_text_for_a_vector_stops_without_quoting_it(text):
    pipeline = Tickets(field="text")
    pipeline.send([msgpack.packb({"text": text})] * 2000)
    with pytest.raises(KsharpError, match=r"\(expected a vector, found text\)"):
        turn_until(pipeline.documents, *pipeline.loops)


def test_labels_carry_the_kept_fields_and_the_timestamp_but_no_text():
    pipeline = Tickets(**TEXT)
    tickets = [{"v": [1.0, 2.0], "id": "good", "text": "secret"}, {"v": [1.0], "id": "short"}]
    pipeline.send(map(msgpack.packb, tickets), time_ms=1_600_000_000_000)
    turn_until(lambda: len(pipeline.labels()) == 2, pipeline.loop("labeller"), *pipeline.loops)

    for label, name in zip(pipeline.labels(), ["good", "short"], strict=True):
        validate(label, "label")
        assert label["fields"] == {"id": name, "header:by": None}
        assert label["timestamp_ms"] == 1_600_000_000_000
    assert "secret" not in str(pipeline.labels())


def test_a_new_topic_is_announced_once_though_it_has_no_center():
    pipeline = Tickets(**TEXT)
    assert pipeline.merge(invoice=500, password=500)["emerging"] == []
    for _ in range(3):
        document = pipeline.merge(invoice=50, password=50, thunder=12)
        pipeline.restart()

    validate(document, "centers")
    [group], [event] = document["emerging"], pipeline.events("emerged")
    assert group["center"] == pytest.approx(PLACES["thunder"], abs=1)
    assert (group["count"], group["keywords"]) == (pytest.approx(36, abs=2), ["thunder"])
    assert (event["count"], event["keywords"], event["version"]) == (12, ["thunder"], 2)
    assert event["first_seen_ms"] == group["first_seen_ms"]
    assert [one["cluster"] for one in pipeline.events("born")] == [0, 1]


def test_a_retired_cluster_is_described_as_it_was_but_for_forgotten_examples():
    pipeline = Tickets(window_s=600.0, **TEXT)
    before = pipeline.merge(invoice=40, password=30)
    pipeline.log.now_s += 3600
    pipeline.restart()
    after = pipeline.merge(invoice=40, thunder=30)

    assert [one["keywords"] for one in after["clusters"]] == [["invoice"], ["thunder"]]
    [retired], [*_, born] = pipeline.events("retired"), pipeline.events("born")
    assert before["clusters"][1]["examples"]
    assert (retired["cluster"], retired["keywords"], retired["examples"]) == (1, ["password"], [])
    assert (born["cluster"], born["keywords"]) == (2, ["thunder"])


FORGETTING = [{"window_s": 3600.0, "pane_s": 600.0}, {"half_life_s": 360.0}]


@pytest.mark.parametrize("forgetting", FORGETTING)
@pytest.mark.parametrize("restarts", [False, True])
def test_no_text_outlasts_the_window_or_ten_half_lives(forgetting, restarts):
    pipeline = Tickets(cell_budget=64, **forgetting, **TEXT)
    first = pipeline.merge(invoice=20, password=20)
    pin = Command("1", "pin", "default", json.dumps(first).encode())
    unpin = Command("2", "unpin", "default")
    for step in range(1, 7):
        pipeline.log.now_s += 1250
        if restarts:
            pipeline.restart()
        pipeline.merge(invoice=40)
        # Three steps are over an hour.
        assert min(pipeline.live_numbers()) // 40 == max(0, step - 2)
    for command in (pin, unpin):
        pipeline.log.produce(pipeline.names.summaries, encode_command(command, 10**6), key=KEY)
        count = len(pipeline.documents())
        turn_until(lambda count=count: len(pipeline.documents()) > count, *pipeline.loops)
        assert min(pipeline.live_numbers()) >= 160

    newest, *_, oldest = PastResults(pipeline.log.store, pipeline.names).learned("default")
    assert newest.has_examples
    assert oldest.as_dict()["clusters"] == [one | {"examples": []} for one in first["clusters"]]


def test_a_shorter_half_life_erases_text_without_new_input():
    pipeline = Tickets(half_life_s=3600.0, **TEXT)
    pipeline.merge(invoice=20, password=20)
    pipeline.log.now_s += 3600
    pipeline.merge(invoice=20)
    pipeline.settings |= {"half_life_s": 60.0, "half_life_was_s": 3600.0}
    pipeline.restart()
    turn_until(lambda: min(pipeline.live_numbers()) == 40, *pipeline.loops)


def test_an_evicted_model_retires_its_clusters_once_and_without_their_text():
    pipeline = Tickets(window_s=600.0, model_by="field:tenant", max_models=1, **TEXT)
    for tenant, births in ("old", 2), ("new", 4):
        tickets = ({"v": [x, 0], "text": "secret", "tenant": tenant} for x in (0, 9))
        pipeline.send(map(msgpack.packb, tickets))
        turn_until(lambda births=births: len(pipeline.events("born")) == births, *pipeline.loops)
        pipeline.log.now_s += 3600
        pipeline.restart()

    retired = pipeline.events("retired")
    assert [(one["model"], one["cluster"]) for one in retired] == [("old", 0), ("old", 1)]
    assert "secret" not in str(retired)


def test_a_pipeline_without_the_events_topic_runs_on():
    pipeline = Tickets()
    pipeline.log.delete_topic(pipeline.names.events)
    pipeline.restart()
    assert pipeline.merge(invoice=5, password=5)["born"] == [0, 1]


def test_a_record_with_no_room_for_examples_goes_without_them():
    document = Tickets(**TEXT).merge(invoice=5, password=5)
    long = {"keywords": [], "examples": [{"text": "x" * 2000, "fields": {}, "distance": 0}]}
    document["clusters"][0] |= long
    document["emerging"] = [{"center": [0, 0], "count": 9, "first_seen_ms": None} | long]

    [(_, value)] = split_document(document, 1900)
    written = json.loads(value)
    assert [bool(one["examples"]) for one in written["clusters"]] == [False, True]
    assert written["emerging"] == []
    output = event_output("events", 1900, Event(1, "born", "default", 1, 0, **long))
    assert json.loads(output.value)["examples"] == []


def test_the_frozen_event_fits_its_schema():
    validate(json.loads((SCHEMAS / "examples/event.v1.json").read_bytes()), "event")
