"""The checker, shown sound histories of the optional features and then with one thing wrong."""

from dataclasses import replace

import numpy as np
import pytest

from ksharp.core.model.names import Name
from ksharp.runtime.records import Output
from ksharp.settings.model import ModelSettings
from ksharp.stored.codec import to_json
from ksharp.stored.commands import KEY, Answer, Command, encode_command
from tests.simulation.scenario import DIM, Scenario
from tests.simulation.test_checker import edited, first_label, kinds, with_value
from tests.simulation.world import NAMES, World

_LIMIT_BYTES = 1_000_000


def scenario_of(model, **more):
    return Scenario(model, 2, tiers=1, chunk_size=16, limit_bytes=_LIMIT_BYTES, **more)


def sound(world):
    assert world.run() == []
    return world.history()


class Namer:
    """In place of the operator: it names a cluster, pins the model, and names another."""

    def __init__(self):
        self._sent = 0

    def next(self, documents):
        if not documents or self._sent == 3:
            return []
        document, self._sent = documents[-1], self._sent + 1
        name = Name(document["clusters"][self._sent - 1]["id"], f"given {self._sent}")
        action, subject = ("pin", document) if self._sent == 2 else ("name", name)
        command = Command(str(self._sent), action, "default", to_json(subject))
        [value] = encode_command(command, _LIMIT_BYTES)
        return [Output(NAMES.summaries, KEY, value, partition=0)]


@pytest.fixture(scope="module")
def named():
    world = World(0, faults=0, scenario=scenario_of(ModelSettings(dim=DIM), operated=True))
    world._operator = Namer()
    return sound(world)


@pytest.fixture(scope="module")
def fleet():
    model = ModelSettings(dim=DIM, baseline_by="key")
    return sound(World(0, faults=0, scenario=scenario_of(model)))


@pytest.fixture(scope="module")
def changed():
    model = ModelSettings(dim=DIM, half_life_s=5.0)
    return sound(World(0, faults=0, scenario=scenario_of(model, next_half_life_s=20.0)))


def last_value(records):
    return max(at for at, record in enumerate(records) if record.value())


def first_with(records, text):
    return next(at for at, record in enumerate(records) if text in (record.value() or b""))


def unname(document):
    for cluster in document["clusters"]:
        cluster.pop("name_given", None)


def test_a_name_that_a_result_has_lost(named):
    past = edited(named.history, last_value(named.history), unname)
    assert kinds(named, history=past) == {"wrong name"}


def test_a_name_that_nobody_gave(named):
    centers = edited(named.centers, 0, lambda first: first["clusters"][0].update(name_given=True))
    assert kinds(named, centers=centers) == {"wrong name"}


def test_a_name_that_a_pin_does_not_show(named):
    centers = edited(named.centers, last_value(named.centers), unname)
    assert kinds(named, centers=centers) == {"wrong name"}


def test_a_name_that_was_refused_for_no_reason(named):
    answers = [Answer(named.answers[0].id, refusal="no"), *named.answers[1:]]
    assert "wrong answer" in kinds(named, answers=answers)


def test_a_label_without_its_given_name(named):
    at = first_with(named.labels, b"given 3")
    labels = edited(named.labels, at, lambda label: label.update(name="given 1"))
    assert kinds(named, labels=labels) == {"wrong name"}


def test_an_event_with_another_name(named):
    events = edited(named.events, 0, lambda event: event.update(name="other"))
    assert kinds(named, events=events) == {"wrong name"}


@pytest.mark.parametrize("change", [{"time_ms": 1}, {"source": "other"}])
def test_a_label_of_another_time_or_source(fleet, change):
    labels = edited(fleet.labels, first_label(fleet), lambda label: label.update(change))
    assert kinds(fleet, labels=labels) == {"wrong label"}


def test_a_model_that_did_not_start_from_the_given_centers(fleet):
    given = {cluster["id"]: cluster["center"] for cluster in fleet.documents[0]["clusters"]}
    assert kinds(fleet, given=given) == {"wrong start"}


def test_a_first_result_with_the_given_ids_and_other_centers(tmp_path):
    np.save(path := tmp_path / "given.npy", np.eye(3, DIM))
    started = sound(World(0, faults=0, scenario=scenario_of(ModelSettings(dim=DIM), init=path)))
    assert kinds(started, given=dict(enumerate(np.eye(3, DIM)[::-1].tolist()))) == {"wrong start"}


@pytest.mark.parametrize("change", [{}, {"max_k": 2}, {"k": 4}, {"weight": 1}])
def test_a_chosen_k_that_does_not_fit_its_result(named, change):
    centers = edited(named.centers, 0, lambda first: first.update({"max_k": 6, **change}))
    assert kinds(named, centers=centers) == ({"wrong k"} if change else set())


def test_a_half_life_that_is_taken_back(changed):
    centers = edited(changed.centers, -1, lambda last: last.update(half_life_ms=5000))
    assert "wrong half-life" in kinds(changed, centers=centers)


@pytest.mark.parametrize("at", [0, -1])
def test_a_weight_that_is_a_little_off_before_or_after_the_change(changed, at):
    centers = edited(changed.centers, at, lambda one: one.update(weight=one["weight"] * 0.999))
    assert kinds(changed, centers=centers) == {"wrong weight"}


def test_a_state_whose_mean_has_moved_across_the_change(changed):
    state = {model: replace(one, means=one.means + 0.01) for model, one in changed.state.items()}
    assert kinds(changed, state=state) == {"wrong mean"}


def test_sums_that_are_lost_or_doubled(fleet):
    summary = fleet.summaries[at := first_with(fleet.summaries, b"sums")]
    others = [*fleet.summaries[:at], *fleet.summaries[at + 1 :]]
    assert "lost reading" in kinds(fleet, summaries=others)
    assert "duplicate reading" in kinds(fleet, summaries=[*fleet.summaries, summary])


def test_sums_of_other_sources_readings(fleet):
    good = [record for record, expected in fleet.inputs.values() if list(expected.vectors) == [0]]
    single = [record for record in good if len(record.value()) == min(len(r.value()) for r in good)]
    one, other = single[0], next(record for record in single if record.key() != single[0].key())
    swapped = {one: with_value(one, other.value()), other: with_value(other, one.value())}
    assert "wrong mean" in kinds(fleet, vectors=[swapped.get(r, r) for r in fleet.vectors])


def test_a_source_whose_count_is_out_by_one(fleet):
    counts = fleet.fleet.counts + np.eye(len(fleet.fleet.counts), dtype=int)[0]
    assert kinds(fleet, fleet=replace(fleet.fleet, counts=counts)) == {"wrong baseline"}


def test_readings_that_neither_wait_nor_were_learned(fleet):
    assert kinds(fleet, fleet=replace(fleet.fleet, waiting=None)) == {"lost baseline reading"}


@pytest.mark.parametrize("column", ["means", "variances"])
def test_waiting_readings_that_have_grown(fleet, column):
    waiting = replace(fleet.fleet.waiting, **{column: 9 * getattr(fleet.fleet.waiting, column)})
    assert kinds(fleet, fleet=replace(fleet.fleet, waiting=waiting)) == {"wrong baseline"}


def test_baselines_that_labellers_never_got(fleet):
    centers = [record for record in fleet.centers if b"/baselines/" not in record.key()]
    assert kinds(fleet, centers=centers) == {"wrong baseline"}
