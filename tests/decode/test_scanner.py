"""The compiled scanner agrees with the general path, and takes the records that people send."""

import base64
import json
import math
import random
import struct
from decimal import Decimal

import msgpack
import numpy as np
import pytest

from ksharp.core.deferred import Deferred
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels import loops, numpy_loops
from ksharp.decode.paths import Path
from ksharp.decode.scanner import Scanner
from ksharp.decode.vectors import VectorReader
from tests.decode.fuzzing import ROUNDS, check, damage, mutated, read_slowly
from tests.support.records import NOW_MS, decode, decoder, record

native = pytest.importorskip("ksharp.core._native", reason="install with a C compiler")

WRITERS = {
    "json": [
        lambda event: json.dumps(event).encode(),
        lambda event: json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode(),
        lambda event: json.dumps(event, indent="\t").encode(),
    ],
    "msgpack": [msgpack.packb, lambda event: msgpack.packb(event, use_single_float=True)],
}
BESIDE = {"text_field": "chat.-1.said", "keep": ("id", "tags", "chat.*.said", "chat.0", "key:")}
CHECKED = {"weight_field": "w", "time_field": "at", "forgetting": Forgetting(half_life_ms=1000)}
SETTINGS = [
    {"field": "after.v", **BESIDE},
    {"field": "after.v", **CHECKED, "model_by": "field:after.höst", "where": ("op=c",)},
    {"field": "after.text", "where": ("after.__deleted=false", "w=2")},
    {"field": "after.packed", "keep": ("at", "none")},
    {"field": "rows", "text_field": "tags", "weight_field": "w"},
    {"field": "data.*.v", "keep": ("data.*.a", "id"), "text_field": "chat.*.said"},
    {"fields": ("after.v.0", "after.v.-1", "on"), **BESIDE},
    {"fields": ("w", "after.é", "after.quoted"), "keep": ("w", "after"), "model_by": "key"},
    {"fields": ("data.*.a", "data.*.v.1", "data.*.v.2")},
]


def event(rng):
    vector = [rng.choice([rng.gauss(0, 1), rng.randrange(-300, 70_000)]) for _ in range(3)]
    said = rng.choice(["hello", ' a "quote"\n', "語 😀 é", "x" * 40, "\\u0041/"])
    after = {"v": vector, "text": json.dumps(vector), "höst": f"h{rng.randrange(3)}", "é": -1e-7}
    after |= {"packed": base64.b64encode(struct.pack("<3f", *vector)).decode(), "quoted": "1.5"}
    return {
        "before": None,
        "after": after | {"__deleted": "false"},
        "op": "c",
        "id": rng.getrandbits(64),
        "w": 2,
        "at": NOW_MS,
        "on": rng.random() < 0.5,
        "tags": ["a", said],
        "chat": [{"said": "first"}, {"said": said}][: rng.randrange(1, 3)],
        "rows": [vector, vector[::-1]],
        "data": [{"a": row, "v": vector} for row in range(rng.randrange(1, 3))],
    }


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_sound_records_need_no_general_path(format, settings):
    rng = random.Random(0)
    records = [record(write(event(rng)), b"k") for write in WRITERS[format] * 4]
    subject = decoder(3, format=format, **settings)
    assert len(check(subject, records).points) >= len(records)
    assert read_slowly(subject, records) == []


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(
    ("partial", "settings"),
    [(False, one) for one in SETTINGS] + [(True, one) for one in SETTINGS if "fields" in one],
)
def test_the_two_paths_agree_on_odd_and_damaged_records(format, partial, settings):
    rng = random.Random(str(settings))
    subject = decoder(3, format=format, **settings)
    subject.reader.partial = partial
    for _ in range(ROUNDS):
        values = (rng.choice(WRITERS[format])(mutated(rng, event(rng))) for _ in range(40))
        records = [record(damage(rng, value), b"k") for value in values]
        assert len(check(subject, records).points)


def test_every_number_is_read_as_float_reads_it():
    rng = random.Random(0)
    texts = ["0", "-0.0", "0e999", "1e999", "5e-324", "9007199254740993", "1E+23", "0." + "0" * 50]
    for _ in range(2000 * ROUNDS):
        number = rng.gauss(0, 1) * 10.0 ** rng.randrange(-70, 70)
        tie = (Decimal(number) + Decimal(math.nextafter(number, 0))) / 2
        texts += [repr(number), f"{tie:.{rng.randrange(14, 24)}e}", str(rng.getrandbits(66))]
        texts += [repr(float(np.float32(rng.random() / 1000))), f"{rng.random() * 1e4:.3f}"]
        texts += [str(2**53 + 2 * rng.getrandbits(30) + 1)]
    scanner = Scanner("json", VectorReader(1, Path(None), (), None))
    scanned = scanner.scan([f"[{text}]".encode() for text in texts])
    assert scanned.vectors.ravel().tolist() == list(map(float, texts))


@pytest.mark.parametrize("text", ["01", "1.", ".5", "+1", "-", "1e", "1e+", "1.e1", "--1", "0x1"])
def test_what_json_forbids_is_no_number(text):
    assert not len(decode([f"[{text}]".encode()], 1, format="json").points)


@pytest.mark.parametrize("format", WRITERS)
def test_only_valid_utf8_passes(format):
    edges = b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0"
    leads = b"\x80\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf4\xf5"
    tails = b"aa", b"\x80a", b"\x80\x80", b"a\x80"
    texts = [bytes([lead, second]) + tail for lead in leads for second in edges for tail in tails]
    sound = WRITERS[format][0]({"v": [1, 2], "t": "TEXT"})
    records = [record(sound.replace(b"TEXT", text)) for text in texts]
    assert len(check(decoder(format=format, field="v", text_field="t"), records).points)


def test_text_and_kept_fields_wait_unless_they_would_hold_more_than_their_limit():
    def points(size):
        values = [msgpack.packb({"v": [1, 2], "t": "x" * size})] * 4
        return decode([*values, b"bad"], field="v", text_field="t", keep=("t",)).points

    assert isinstance(points(500).texts, Deferred)
    assert isinstance(points(500).fields, Deferred)
    assert isinstance(points(5000).texts, np.ndarray)
    assert isinstance(points(5000).fields, np.ndarray)


def test_without_the_compiled_loops_the_answers_are_the_same(monkeypatch):
    records = [record(msgpack.packb(event(random.Random(seed)))) for seed in range(5)]
    compiled = decode(records, 3, **SETTINGS[0]).points
    monkeypatch.setattr(loops, "backend", numpy_loops)
    plain = decode(records, 3, **SETTINGS[0]).points
    for name, column in compiled.columns().items():
        assert getattr(plain, name).tolist() == column.tolist()


@pytest.mark.parametrize(("place", "wrong"), [(0, 9), (1, 9), (3, 0), (4, 1), (5, 2), (6, 0)])
def test_a_tree_that_points_outside_itself_is_refused(place, wrong):
    tree = np.array([[0, 0, 0, 1, 0, -1, -1, 1]])
    outputs = np.empty((1, 2)), np.empty(1, np.int64), np.empty((0, 1), np.int64)
    job = (b"[1, 2]",), True, 0, (99, 99, 99), bytes(8), tree, *outputs
    assert native.scan(*job) == (1, [])
    tree[0, place] = wrong
    with pytest.raises(ValueError, match="wrong type, shape or indices"):
        native.scan(*job)
