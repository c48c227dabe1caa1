"""Whatever is done to a stored value, its decoder refuses it or yields something usable."""

import copy
import json
import random
import tracemalloc
from collections import Counter

import msgpack
import numpy as np
import pytest

from ksharp.core.model.models import Models
from ksharp.errors import KsharpError
from ksharp.stored.centers import DocumentFollower
from ksharp.stored.codec import Unreadable
from ksharp.stored.state.entries import EntryWriter, read_entries
from ksharp.stored.state.state import read_state, resume_state
from ksharp.stored.summaries import decode_summary
from tests.support.documents import DocumentJoiner, load_centers, split_document
from tests.support.live_models import WINDOW, MergerRig, points, setup, stored

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2**40,
    2**63,
    0.5,
    -1e308,
    np.nan,
    np.inf,
    "",
    "x" * 999,
    [],
    {},
]
ODD_VALUES += [[[]], [None], [0, 0], [-1, 5, 2]]
ROUNDS = 1500


@pytest.fixture(scope="module")
def rig():
    rng = np.random.default_rng(0)
    rig = MergerRig(*setup(3, 2, WINDOW, scales=(1.0, 2.0), model_by="key", cells=8))
    for hour in range(2):
        rig.merge(points(rng.normal(size=(60, 2)), hour, models=rng.choice(["a", "b"], 60)))
    return rig


def damaged_bytes(value, draw):
    at = draw.randrange(len(value))
    filler = draw.randbytes(draw.choice([1, 1, 1, 4]))
    head = value[:at]
    return draw.choice(
        [
            head,
            head + filler + value[at + len(filler) :],
            head + filler + value[at:],
        ]
    )


def damaged_tree(tree, draw):
    tree = node = copy.deepcopy(tree)
    while True:
        key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and draw.random() < 0.85):
            break
        node = node[key]
    if isinstance(node[key], bytes) and draw.random() < 0.7:
        node[key] = np.full(len(node[key]) // 8, draw.choice([np.nan, -1, 0, 1e300])).tobytes()
    elif draw.random() < 0.2:
        del node[key]
    else:
        node[key] = draw.choice(ODD_VALUES)
    return tree


def damaged(value, draw, loads=msgpack.unpackb, dumps=msgpack.packb):
    if draw.random() < 0.4:
        return damaged_bytes(value, draw)
    return dumps(damaged_tree(loads(value), draw))


def assert_refused_or_usable(use, refusal):
    draw, outcomes = random.Random(0), Counter()
    for _ in range(ROUNDS):
        try:
            use(draw)
            outcomes["used"] += 1
        except refusal:
            outcomes["refused"] += 1
    assert outcomes["refused"] > ROUNDS / 4
    assert outcomes["used"]


def assert_sound(summary):
    assert summary.weights.min() > 0
    assert summary.errors.min() >= 0
    assert np.isfinite(summary.weights @ summary.means**2 + summary.errors.sum()).all()


def test_a_damaged_summary(rig):
    value = rig.log.history(rig.names.summaries)[0].value()

    def use(draw):
        models = Models(rig.spec, rig.params, 10)
        for piece in decode_summary(damaged(value, draw), rig.spec).pieces:
            assert_sound(piece.summary)
            models.fold(piece, rig.rng)

    assert_refused_or_usable(use, KsharpError)


def test_a_damaged_entry_under_a_manifest_that_matches(rig):
    entries = read_entries(rig.log.read(rig.names.state), fenced=True)

    def use(draw):
        writer, victim = EntryWriter(10_000, {}), draw.choice(["ledger", "model/0", "block/0"])
        for name, (value,) in entries.items():
            writer.put(name, damaged(value, draw) if name == victim else value)
        state, state_writer = resume_state(stored(writer.flush()), 10_000)
        state.ledger.omissions()
        state_writer.write(state.ledger, state.models, state.publications)
        for model in state.models:
            assert_sound(model.summary())

    assert_refused_or_usable(use, Unreadable)


def test_any_change_to_a_live_state_record_is_noticed(rig):
    live = {record.key(): record.value() for record in rig.log.read(rig.names.state)}
    live = {key: value for key, value in live.items() if value is not None}
    manifest, draw = (b"manifest", live.pop(b"manifest")), random.Random(0)
    assert len(read_state(stored([*live.items(), manifest])).models) == 2
    for key, value in [*live.items(), (b"stray", b"1")] * 10:
        changed = draw.choice([None, damaged_bytes(value, draw)]) if key in live else value
        if changed != live.get(key):
            with pytest.raises(Unreadable, match="manifest lists"):
                read_state(stored([*(live | {key: changed}).items(), manifest]))


def test_a_damaged_document(rig):
    parts = split_document(rig.newest(), len(json.dumps(rig.newest(), separators=",:")) - 1)
    assert len(parts) > 1

    def use(draw):
        joiner, victim = DocumentFollower(), draw.randrange(len(parts))
        for at, (key, value) in enumerate(parts):
            if at == victim:
                value = damaged(value, draw, json.loads, lambda tree: json.dumps(tree).encode())
            if update := joiner.add(key, value):
                centers = load_centers(update.document().as_dict())
                assert np.isfinite(centers.assign(np.ones((1, centers.space.dim)))).all()

    assert_refused_or_usable(use, KsharpError)


def test_absurd_sizes_are_refused_before_allocation(rig):
    summary = msgpack.unpackb(rig.log.history(rig.names.summaries)[0].value())
    summary["pieces"][0]["cells"]["size"] = 2**40
    huge = [marker + b"\x7f\xff\xff\xff" for marker in (b"\xdd", b"\xdf", b"\xc6", b"\xdb")]
    tracemalloc.start()
    try:
        for value in [msgpack.packb(summary), *huge, b"\x91" * 100_000, b"", None]:
            with pytest.raises(KsharpError, match="cannot be read"):
                decode_summary(value, rig.spec)
        for value in (b"[" * 100_000, json.dumps(rig.newest() | {"parts": 2**40}).encode()):
            with pytest.raises(KsharpError, match="cannot be read"):
                DocumentJoiner().add(b"a", value)
        with pytest.raises(KsharpError, match=r"\$\.dim"):
            load_centers(rig.newest() | {"dim": 2**40})
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()
