import json
import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from ksharp.core.model.labels import Labels
from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.stored import progress as formats
from ksharp.stored.labels import LabelRecord, LabelRows, LabelWriter
from tests.support.records import NOW_MS, record
from tests.support.schemas import SCHEMAS, validate

NAMES = Names("ksharp-vectors", "vectors")
SETTINGS = {"dim": 2, "metric": "euclidean"}
ORIGIN = formats.Origin("vectors", "kVQqfnbcTfW6Wz0WmPj6cA", {0: 5, 1: 0})
OUTPUTS = [
    formats.claim_output(NAMES, "a1", SETTINGS),
    formats.origin_output(NAMES, NAMES.worker_group(), "b2", ORIGIN),
    formats.proven_output(NAMES, SETTINGS),
    formats.offset_output(NAMES, NAMES.worker_group(), 1, 42),
    formats.skip_output(NAMES, NAMES.summaries, 0, 7),
    formats.merged_output(NAMES, formats.Merged({0: 5, 1: 42}, 1, False)),
]
EXPECTED = formats.Progress(
    origins={NAMES.worker_group(): ORIGIN},
    claims={b"claim/a1": SETTINGS},
    proven=SETTINGS,
    offsets={NAMES.worker_group(): {1: 42}},
    skips={(NAMES.summaries, 0, 7)},
    merged=formats.Merged({0: 5, 1: 42}, 1, False),
)


def decode(outputs):
    return formats.decode_progress(record(output.value, key=output.key) for output in outputs)


def test_records_round_trip_and_match_their_schema():
    assert decode(OUTPUTS) == EXPECTED
    for output in OUTPUTS:
        validate(json.loads(output.value), "progress")


def test_the_frozen_examples_open():
    frozen = json.loads((SCHEMAS / "examples/progress.v1.json").read_text())
    records = [record(json.dumps(one["value"]).encode(), key=one["key"].encode()) for one in frozen]
    assert formats.decode_progress(records) == EXPECTED

    label = json.loads((SCHEMAS / "examples/label.v1.json").read_text())
    said = {"model": "default", "version": 7, "cluster": 3, "distance": 0.82, "outlier_score": 0.9}
    labels = replace(
        Labels.missing(1, None), **{name: np.array([one], object) for name, one in said.items()}
    )
    first = np.zeros(1, np.int64)
    writer = LabelWriter([record(b"")], first + NOW_MS)
    [written] = writer.outputs(LabelRows(first, first, labels), "labels", 1, 10**6)
    assert list(json.loads(written.value)) == list(LabelRecord.__struct_fields__[:-2])  # optional
    assert label.items() <= json.loads(written.value).items()
    validate(label, "label")


def test_the_first_claim_wins():
    later = [
        formats.claim_output(NAMES, "c3", {"dim": 9}),
        formats.origin_output(
            NAMES, NAMES.worker_group(), "d4", formats.Origin("vectors", "x", {})
        ),
    ]

    progress = decode([*OUTPUTS[:2], *later])

    assert (progress.settings, progress.origins) == (SETTINGS, EXPECTED.origins)


@pytest.mark.parametrize(
    "value", [b'{"schema":2,"next":1}', b'{"schema":1,"next":-1}', b"[]", b"[" * 100_000]
)
def test_a_newer_or_damaged_record_is_refused(value):
    with pytest.raises(KsharpError, match="damaged, or from a newer ksharp"):
        formats.decode_progress([record(value, key=b"offset/group/0")])


def test_mutations_raise_nothing_but_our_error():
    rng = random.Random(0)
    for _ in range(3000):
        output = rng.choice(OUTPUTS)
        key, value = bytearray(output.key), bytearray(output.value)
        target = rng.choice([key, value, value])
        at = rng.randrange(len(target))
        target[at : at + rng.randrange(3)] = rng.choice(
            [b"", b"1", b'"', b"\xff", b"[", b"e999", b"/"]
        )
        with suppress(KsharpError):
            assert isinstance(
                formats.decode_progress([record(bytes(value), key=bytes(key))]), formats.Progress
            )
