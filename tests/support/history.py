"""Everything that a pipeline has read and committed, for the checker."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ksharp.core.fleet.learning import Fleet
from ksharp.core.fleet.sums import HOUR_MS
from ksharp.core.model.names import Name
from ksharp.core.spec import Spec
from ksharp.stored.centers import part_key
from ksharp.stored.commands import Command, CommandJoiner, is_command
from ksharp.stored.state.ledger import read_ledger
from ksharp.stored.state.state import read_state
from ksharp.stored.summaries import decode_summary
from tests.support.documents import DocumentJoiner
from tests.support.places import Places
from tests.support.workload import expected_of

TOPICS = ("vectors", "summaries", "rejects", "centers", "labels", "events", "outliers", "history")


@dataclass(frozen=True)
class History:
    spec: Spec
    max_models: int
    outlier_percentile: float | None  # the labellers' --outliers
    vectors: list
    summaries: list
    rejects: list
    centers: list  # every version, not only those that compaction keeps
    labels: list
    events: list
    outliers: list
    history: list  # like `centers`, with all that was ever written
    answers: list  # the merger's, to commands
    state: dict  # the merger's last Summary of each model
    timelines: dict  # of each model in that state
    fleet: Fleet | None  # the sources in that state
    baseline_by: str | None
    upgraded: bool = False  # from a release that did not count by time
    former_half_life_ms: int | None = None  # if it was changed on the way
    given: dict = field(default_factory=dict)  # the centers of --init, by id

    @staticmethod
    def read(names, model, outlier_percentile, records_of, state):
        """`model` holds the ModelSettings, and `records_of` reads a whole topic."""
        records = {topic: records_of(getattr(names, topic)) for topic in TOPICS}
        records["answers"] = read_ledger(records_of(names.state)).answers
        models = read_state(records_of(names.state)).models
        records["timelines"] = {one.name: one.timeline(one.result) for one in models if one.result}
        records["fleet"] = next((one.fleet for one in models if one.fleet), None)
        records["baseline_by"] = model.baseline_by
        return History(model.spec(), model.max_models, outlier_percentile, state=state, **records)

    @cached_property
    def inputs(self):
        """Each input record with what it must come to, by partition and offset."""
        space = self.spec.space
        return {(r.partition(), r.offset()): (r, expected_of(r, space)) for r in self.vectors}

    @cached_property
    def entries(self):
        """The summaries and the commands, in the merger's order."""
        joiner = CommandJoiner()
        entries = (
            joiner.add(one.value()) if is_command(one) else decode_summary(one.value(), self.spec)
            for one in self.summaries
        )
        return list(filter(None, entries))

    @cached_property
    def messages(self):
        return [entry for entry in self.entries if not isinstance(entry, Command)]

    @cached_property
    def commands(self):
        return [entry for entry in self.entries if isinstance(entry, Command)]

    @cached_property
    def namings(self):
        """The model, Name and answer of each `name` command that has one."""
        answers = {answer.id: answer for answer in self.answers}
        return [
            (one.model, Name(**json.loads(one.document)), answers[one.id])
            for one in self.commands
            if one.action == "name" and one.id in answers
        ]

    @cached_property
    def served(self):
        """The documents of the centers topic, pinned ones too, in their order."""
        return _joined(self.centers)

    @cached_property
    def documents(self):
        """The models' own results, as they were made. Under a pin only the history has them."""
        own = [one for one in self.served if "pinned_ms" not in one]
        known = {(one["model"], one["version"]) for one in own}
        past = [one for one in _joined(self.history) if "pinned_ms" not in one]
        unserved = [one for one in past if (one["model"], one["version"]) not in known]
        if not unserved:
            return own
        return sorted(own + unserved, key=lambda one: (one["made_ms"], one["version"]))

    @cached_property
    def latest(self):
        """The newest document of each model that has not been withdrawn since."""
        values = {record.key(): record.value() for record in self.centers}
        newest = {document["model"]: document for document in self.documents}
        return {model: one for model, one in newest.items() if values[part_key(model, 0)]}

    @cached_property
    def labelled(self):
        """The labels' values."""
        return [json.loads(record.value()) for record in self.labels]

    @cached_property
    def told(self):
        """The events' values."""
        return [json.loads(record.value()) for record in self.events]

    @cached_property
    def places(self):
        places = Places(self.spec.forgetting, self.max_models)
        if self.given:
            places.start_from_given("default")
        answers = {answer.id: answer for answer in self.answers}
        for entry in self.entries:
            if not isinstance(entry, Command):
                places.fold(entry)
            elif entry.id in answers and entry.action != "name":
                places.obey(entry, answers[entry.id])
        return places

    @cached_property
    def by_model(self):
        """Each model's accepted vectors, and their times."""
        rows = defaultdict(list)
        for record, expected in self.inputs.values():
            for vector in expected.vectors.values():
                rows[self.model_of(record)].append((vector, record.timestamp()[1]))
        return {model: tuple(map(np.array, zip(*rows[model], strict=True))) for model in rows}

    @cached_property
    def readings(self):
        """The accepted vectors by source and hour since 1970, under --baseline-by key."""
        rows = defaultdict(list)
        for record, expected in self.inputs.values():
            for vector in expected.vectors.values():
                rows[record.key().decode(), record.timestamp()[1] // HOUR_MS].append(vector)
        return dict(rows)

    def model_of(self, record):
        return record.key().decode() if self.spec.model_by else "default"


def _joined(records):
    joiner = DocumentJoiner()
    return list(filter(None, (joiner.add(record.key(), record.value()) for record in records)))


def caught_up(names, tiers, committed, ends):
    """Whether every group has committed all its input. Upstream is asked first."""
    stages = [(names.worker_group(tier), names.tier_input(tier)) for tier in range(1, tiers + 1)]
    stages += [(names.merger_group, names.summaries), (names.labeller_group, names.vectors)]
    for group, topic in stages:
        offsets = committed(group, topic)
        if any(offsets.get(partition, 0) != end for partition, end in ends(topic).items()):
            return False
    return True
