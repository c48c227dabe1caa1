"""Today's output fits the schemas, and the frozen files of every schema still open."""

import json

import msgpack
import numpy as np
import pytest
from jsonschema import ValidationError

from ksharp.core.model.model import Finish
from ksharp.core.model.models import Models
from ksharp.core.reduce.pieces import summarize
from ksharp.stored.state.entries import read_entries
from ksharp.stored.state.state import read_state
from ksharp.stored.summaries import decode_summary
from ksharp.stored.tally import Tally
from tests.support.documents import load_centers
from tests.support.live_models import (
    EPOCH_MS,
    FOREVER,
    HALF_LIFE,
    WINDOW,
    MergerRig,
    points,
    setup,
    stored,
)
from tests.support.schemas import FORMATS, SCHEMAS, generated, validate

FROZEN = SCHEMAS / "examples"
SPEC, PARAMS = setup(2, 2, HALF_LIFE, scales=(1.0, 10.0), model_by="key")
ENTRY_SCHEMAS = {"ledger": "state-ledger", "model": "state-model", "block": "cells"}
ENTRY_SCHEMAS |= {"sample": "sample", "pin": "state-pin", "hour": "state-hour"}


def validate_state(records, strict=True):
    validate(msgpack.unpackb(records[-1].value()), "state-manifest")
    entries = read_entries(records, fenced=True)
    assert {name.split("/")[0] for name in entries} >= {"ledger", "model", "block"}
    for name, parts in entries.items():
        validate(msgpack.unpackb(b"".join(parts)), ENTRY_SCHEMAS[name.split("/")[0]], strict=strict)


@pytest.mark.parametrize(
    ("forgetting", "options"),
    [
        (FOREVER, {"reducer": "kmeans#"}),
        (HALF_LIFE, {"metric": "cosine"}),
        (WINDOW, {"scales": (1.0, 2.0, 3.0), "model_by": "key"}),
    ],
)
def test_real_output_fits_the_schemas(forgetting, options):
    rig = MergerRig(*setup(6, 3, forgetting, cells=20, **options), limit_bytes=900)
    for hour in range(2):
        vectors, _ = rig.spec.space.admit(rig.rng.normal(size=(50, 3)))
        rig.merge(points(vectors, hour if forgetting else None))
    rig.merge(rejected=1)

    for record in rig.log.read(rig.names.summaries):
        validate(msgpack.unpackb(record.value()), "summary")
    parts = [json.loads(r.value()) for r in rig.log.read(rig.names.centers) if r.value()]
    assert "parts" in parts[-1]
    for document in [*parts, *rig.documents()]:
        validate(document, "centers")
    validate_state(rig.log.read(rig.names.state))


@pytest.mark.parametrize("name", FORMATS)
def test_each_schema_is_that_of_its_struct(name):
    assert (SCHEMAS / f"{name}.schema.json").read_text() == generated(name), "Run `make docs`."


def test_the_schemas_reach_into_the_cells():
    summary = msgpack.unpackb((FROZEN / "summary.v1.msgpack").read_bytes())
    validate(summary, "summary")
    del summary["pieces"][0]["cells"]["weights"]
    with pytest.raises(ValidationError):
        validate(summary, "summary")


def test_the_frozen_summary_opens():
    message = decode_summary((FROZEN / "summary.v1.msgpack").read_bytes(), SPEC)
    assert (message.tally, message.ranges) == (Tally(5, 2, 1, 0), [(0, 0, 8)])
    north, south = message.pieces
    assert (north.model, north.time_ms, north.count) == ("north", EPOCH_MS, 4)
    assert sorted(north.summary.means.tolist()) == [[0, 0], [0, 2], [10, 0], [10, 2]]
    assert south.summary.means.tolist() == [[0.1, 0.3]]


def test_the_frozen_document_opens():
    document = json.loads((FROZEN / "centers.v1.json").read_bytes())
    validate(document, "centers")
    centers = load_centers(document)
    assert (centers.model, centers.version, centers.count) == ("north", 2, 6)
    assert centers.space == SPEC.space
    assert np.sort(centers.centers, axis=0) == pytest.approx(np.array([[0, 1], [11.5, 1]]))


def frozen_state(name):
    pairs = msgpack.unpackb((FROZEN / name).read_bytes())
    records = stored((key.encode(), value) for key, value in pairs)
    validate_state(records, strict=".v1." not in name)  # It has a field that is no longer read.
    return read_state(records)


def test_the_frozen_state_opens_and_carries_on():
    state = frozen_state("state.v1.msgpack")
    assert (state.ledger.spec, state.ledger.offset) == (SPEC, 2)
    assert state.ledger.coverage.ranges == {0: [(0, 10)]}

    models, rng = Models(SPEC, PARAMS, 2, state.models), np.random.default_rng(0)
    models.fold(decode_summary((FROZEN / "summary.v1.msgpack").read_bytes(), SPEC).pieces[0], rng)
    result = models.by_name["north"].next_result(SPEC, PARAMS, rng, Finish())
    assert (result.version, result.count, result.ids.tolist()) == (3, 10, [0, 1])
    assert result.weight == pytest.approx(6)


def test_the_frozen_state_of_several_windows_opens_and_slides_on():
    spec, params = setup(2, 2, WINDOW, model_by="key")
    state = frozen_state("state-window.v1.msgpack")
    assert state.ledger.spec == spec
    found = {model.name: (model.count, len(model.panes)) for model in state.models}
    assert found == {"north": (6, 3), "süd/1": (6, 3), "west": (3, 3)}

    models, rng = Models(spec, params, 3, state.models), np.random.default_rng(0)
    north = models.by_name["north"]
    ids = north.result.ids[np.argsort(north.result.centers[:, 0])]
    # The fifth hour pushes the first out of the window.
    [piece] = summarize(points([[0, 3], [10, 3]], 4, models="north"), spec, params, rng)
    models.fold(piece, rng)
    result = north.next_result(spec, params, rng, Finish())
    assert (result.version, result.count, result.weight) == (4, 8, 6)
    assert result.centers[ids] == pytest.approx(np.array([[0, 2], [10, 2]]))


def test_the_frozen_summary_of_schema_2_opens_with_its_sample():
    value = (FROZEN / "summary.v2.msgpack").read_bytes()
    validate(msgpack.unpackb(value), "summary")
    message = decode_summary(value, SPEC)
    assert (message.tally, message.ranges) == (Tally(5, 2, 1, 0), [(0, 0, 8)])
    assert [(piece.model, piece.count) for piece in message.pieces] == [("north", 4), ("south", 1)]
    north = dict(message.samples)["north"]
    rows = zip(north.vectors.tolist(), north.texts.tolist(), north.fields.tolist(), strict=True)
    assert max(rows) == ([10, 2], "größte heat wave".encode(), b'{"n":3}')


def test_the_frozen_state_of_schema_2_opens_with_its_sample_and_pin():
    state = frozen_state("state.v2.msgpack")
    assert (state.ledger.spec, state.ledger.coverage.ranges) == (SPEC, {0: [(0, 10)]})
    assert {name: pin.version for name, pin in state.pins.items()} == {"north": 1}

    models, rng = Models(SPEC, PARAMS, 2, state.models), np.random.default_rng(0)
    north = models.by_name["north"]
    assert sorted(north.sample().texts) == 3 * [b"cold snap"] + 3 * ["größte heat wave".encode()]
    version = north.result.version
    models.fold(decode_summary((FROZEN / "summary.v2.msgpack").read_bytes(), SPEC).pieces[0], rng)
    result = north.next_result(SPEC, PARAMS, rng, Finish())
    assert (result.version, result.count, result.ids.tolist()) == (version + 1, 10, [0, 1])
    assert result.weight == pytest.approx(6)
    assert result.first_seen_ms.tolist() == [EPOCH_MS, EPOCH_MS]
