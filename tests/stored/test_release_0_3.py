"""The frozen files of 0.3.0 open whole: the schemas describe every field, and none is lost.

Most are from one pipeline with `-k auto --baseline-by field:host`, times, texts and a half-life.
Four hosts sent 24 groups of readings for three days, then a new group and a spike. Cluster 1 was
named. After the centers and labels were taken, --max-k fell to 22 and version 1 was pinned.
"""

import json
from typing import get_args

import msgpack
import numpy as np
import pyarrow
import pytest

from ksharp.core.deferred import objects
from ksharp.core.forgetting import Forgetting
from ksharp.core.model.model import Finish
from ksharp.core.model.models import Models
from ksharp.core.model.names import Name
from ksharp.core.params import choose_params
from ksharp.core.sample.chunks import Reduced
from ksharp.core.space import Embedding, Space
from ksharp.core.spec import Spec
from ksharp.estimator import StreamingKMeans
from ksharp.stored.centers import DocumentFollower, Update
from ksharp.stored.codec import from_json
from ksharp.stored.commands import CommandJoiner
from ksharp.stored.document import load_centers
from ksharp.stored.events import Event, EventKind
from ksharp.stored.labels import LabelRecord
from ksharp.stored.progress import decode_progress
from ksharp.stored.state.state import read_state
from ksharp.stored.summaries import decode_summary
from ksharp.units import DAY_MS
from tests.stored.test_stored_formats import FROZEN, frozen_state, validate_state
from tests.support.live_models import stored
from tests.support.schemas import validate

SPEC = Spec(Space(2, scales=(1.0, 4.0)), Forgetting(half_life_ms=30 * DAY_MS))
HOSTS = ["host-0", "host-1", "host-2", "host-3"]
COUNT, GIVEN_NAME = 2160, "Späte Pakete"


def frozen(name, schema):
    value = (FROZEN / name).read_bytes()
    validate(msgpack.unpackb(value), schema)
    return value


def frozen_topic(name, schema):
    pairs = json.loads((FROZEN / name).read_bytes())
    for key, value in pairs:
        validate(value, "baselines" if "/baselines/" in key else schema)
    return stored((key.encode(), json.dumps(value).encode()) for key, value in pairs)


def frozen_list(schema, kind):
    values = json.loads((FROZEN / f"{schema}-0.3.0.json").read_bytes())
    for value in values:
        validate(value, schema)
    return [from_json(json.dumps(value).encode(), kind) for value in values]


def test_the_summary_has_counts_by_time_and_sums_by_source():
    message = decode_summary(frozen("summary-0.3.0.msgpack", "summary"), SPEC)
    cells, sums = message.pieces[0].summary, message.pieces[1].sums
    assert cells.time_counts.counts.sum() == sums.counts.sum() == message.tally.accepted == 48
    assert sorted(sums.sources) == sorted(2 * HOSTS)  # two hours of each
    assert dict(message.samples)["default"].sources.tolist() == 12 * HOSTS


def test_the_state_of_schema_3_opens_and_carries_on():
    state = frozen_state("state.v3.msgpack")
    [model], last = state.models, state.models[0].result
    assert (state.ledger.spec, state.pins["default"].version) == (SPEC, 1)
    assert (list(model.fleet.baselines.sources), len(model.fleet.baselines.tables)) == (HOSTS, 24)
    assert model.fleet.counts.sum() == model.timeline(last).counts.sum() == COUNT
    assert all([model.spikes, model.sightings, last.staleness.stale_since])
    assert all([last.ranges, last.calibration, last.source_calibration])
    assert (last.choice.max_k, len(last.naming.themes)) == (22, 22)

    message = decode_summary((FROZEN / "summary-0.3.0.msgpack").read_bytes(), SPEC)
    params, rng = choose_params("auto", 2, max_k=22), np.random.default_rng(0)
    Models(SPEC, params, 1, [model]).add(Reduced(message.pieces, message.samples), rng)
    result = model.next_result(SPEC, params, rng, Finish(announced=True))
    assert (result.version, result.count) == (last.version + 1, COUNT + 48)
    assert model.fleet.counts.sum() == model.timeline(result).counts.sum() == COUNT + 48
    assert GIVEN_NAME in result.names


def test_the_centers_and_baselines_open_and_give_the_frozen_labels():
    follower = DocumentFollower(baselines=True)
    [document] = follower.catch_up(frozen_topic("centers-0.3.0.json", "centers"))
    assert (document.k, document.max_k, document.k_verdict) == (25, 32, "clear")
    assert sorted(one for theme in document.themes for one in theme.clusters) == list(range(25))
    document.baselines.parts = follower.baselines("default")
    assert [part.sources for part in document.baselines.parts] == 24 * [HOSTS]

    usual, odd, rejected = frozen_list("label", LabelRecord)
    assert (usual.name, usual.source, rejected.reason) == (GIVEN_NAME, "host-1", "missing_field")
    values = {cause.name: cause.value for cause in odd.why}
    vectors = np.array([[values["cpu"], values["heat"]]]) / SPEC.space.scales
    again = load_centers(document).labels(
        vectors, sources=objects([odd.source]), times_ms=np.array([odd.time_ms])
    )
    assert (again.cluster[0], again.name[0]) == (odd.cluster, odd.name)
    assert again.outlier_score[0] == pytest.approx(odd.outlier_score, rel=1e-5)


def test_each_kind_of_event_opens():
    events = {event.event: event for event in frozen_list("event", Event)}
    assert events.keys() == set(get_args(EventKind))
    assert sum(one.share for one in events["retired"].successors) == pytest.approx(1)
    assert events["spiked"].count > events["spiked"].expected
    assert events["stale"].staleness > 1


def test_the_command_to_name_a_cluster_opens():
    command = CommandJoiner().add(frozen("command-0.3.0.msgpack", "command"))
    assert (command.action, from_json(command.document, Name)) == ("name", Name(1, GIVEN_NAME))


def test_the_progress_opens_with_its_status():
    status = decode_progress(frozen_topic("progress-0.3.0.json", "progress")).status
    assert (status.count, status.newest.k_verdict, status.scored) == (COUNT, "at_max_k", 1)
    assert [one.source for one in status.fleet.latest_silent] == ["host-3"]


def test_the_records_of_a_pipeline_that_embeds_name_its_model():
    records = msgpack.unpackb((FROZEN / "embed-0.3.0.msgpack").read_bytes())
    state = stored((key.encode(), value) for key, value in records["state"])
    validate_state(state)
    validate(msgpack.unpackb(records["summary"]), "summary")
    validate(json.loads(records["centers"]), "centers")
    spec = read_state(state).ledger.spec
    assert spec.space == Space(3, "cosine", embedding=Embedding("tiny", "0123456789abcdef"))
    assert decode_summary(records["summary"], spec).tally.accepted == 3
    assert load_centers(Update("default", [records["centers"]]).document()).space == spec.space


def test_the_estimator_opens_with_its_names_and_its_choice_of_k():
    frozen("estimator-0.3.0.msgpack", "estimator")
    model = StreamingKMeans.load(FROZEN / "estimator-0.3.0.msgpack")
    names = ["late, parcel", "card, refund", "lost, password"]
    rows = pyarrow.table({"load": [0, 20, 0], "heat": [0, 0, 200]})
    assert (model.n_clusters, model.max_clusters, model.n_samples_seen_) == ("auto", 6, 330)
    model.partial_fit(rows, timestamps=1_700_003_300, texts=names)
    assert [model.cluster_names_[at] for at in model.predict(rows)] == names
    assert model.n_samples_seen_ == 333
