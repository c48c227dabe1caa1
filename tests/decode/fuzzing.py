"""Seeded batches of sound, odd and damaged records, and what must hold for any of them."""

import json
import math
import os
import random
from dataclasses import fields, replace
from unittest.mock import patch

import msgpack_numpy
import numpy as np

from ksharp.decode.decoder import BatchDecoder
from tests.support.records import NOW_MS

# For a longer search, set this higher.
ROUNDS = int(os.environ.get("TEST_FUZZ_ROUNDS", 2))
_ODD = [0, 1, -7, 2**53 + 1, 0.1, 1e30, math.nan, math.inf, True, None, "v", "[1]", [], [1.0], {}]
_SYNTAX = b'[]{},:"\\ \x00\x90\x91\x92\x81\xa1\xc0\xc4\xca\xcb\xdc\xdd\xff'


class GeneralOnly(BatchDecoder):
    def _scan(self, values, records):
        return super()._scan([None] * len(values), records)

    def _read_packed(self, values, unread):
        return []


def check(decoder, records):
    """The fast paths agree with the general one, and no record is lost or depends on another."""
    decoder.prepare(records)
    decoded = decoder.decode(records, NOW_MS)
    general = GeneralOnly(**{one.name: getattr(decoder, one.name) for one in fields(decoder)})
    alone = [_outcomes(general.decode([one], NOW_MS), 1)[0] for one in records]
    assert _outcomes(decoded, len(records)) == alone
    assert all(rows or reject or skipped for rows, reject, _, skipped in alone)
    assert decoded.indices.tolist() == sorted(decoded.indices)
    vectors = decoded.points.vectors
    assert (np.isfinite(vectors) | (np.isnan(vectors) & decoder.reader.partial)).all()
    return decoded


def read_slowly(decoder, records):
    """The records that the general path had to read."""
    decoder.prepare(records)
    with patch.object(decoder.reader, "read_all", wraps=decoder.reader.read_all) as general:
        decoder.decode(records, NOW_MS)
    return general.call_args.args[0]


def _outcomes(decoded, count):
    points = decoded.points
    vectors = np.where(np.isnan(points.vectors), None, points.vectors)
    columns = (decoded.rows, vectors, points.weights, points.times_ms, points.models)
    columns += (points.texts, points.fields, points.sources)
    rows = list(zip(*(column.tolist() for column in columns if column is not None), strict=True))
    rejects = {reject.index: replace(reject, index=0) for reject in decoded.rejects}
    return [
        (
            [rows[place] for place in np.flatnonzero(decoded.indices == index)],
            rejects.get(index),
            decoded.reject_fields.get(index),
            index in decoded.skipped,
        )
        for index in range(count)
    ]


def random_value(rng: random.Random, format_name, dim, field):
    if rng.random() < 0.03:
        return None
    rows = rng.choice([None, None, None, 1, 2, 17])
    numbers = np.array([rng.gauss(0, 1) for _ in range(dim * (rows or 1))])
    array = numbers.reshape((rows, dim) if rows else dim).astype(rng.choice(["f4", "f8"]))
    if format_name == "raw":
        return damage(rng, array.astype("<f4").tobytes())
    as_numpy = format_name == "msgpack" and rng.random() < 0.2
    document = _wrap(rng, array if as_numpy else _spoil(rng, array.tolist()), field, dim)
    if format_name == "json":
        return damage(rng, json.dumps(document, indent=rng.choice([None, None, 1])).encode())
    return damage(rng, msgpack_numpy.packb(document, use_single_float=array.itemsize == 4))


def damage(rng, value, share=0.3):
    data = bytearray(value)
    while data and rng.random() < share:
        place = rng.randrange(len(data))
        byte = bytes([rng.choice([rng.randrange(256), rng.choice(_SYNTAX)])])
        start, end, new = rng.choice(
            [
                (place, place + 1, byte),
                (place, place + 1, byte),
                (place, place, byte),
                (place, place + 1, b""),
                (place, len(data), b""),
                (place, place, data[rng.randrange(len(data)) :][:20]),
            ]
        )
        data[start:end] = new
    return bytes(data)


def mutated(rng, node, share=0.04):
    """A parsed record with a few values dropped, replaced by odd ones, or quoted as JSON."""
    if rng.random() < share:
        return rng.choice([*_ODD, "true", False, json.dumps(node), [node]])
    if isinstance(node, dict):
        items = rng.sample(list(node.items()), len(node))
        return {name: mutated(rng, one) for name, one in items if rng.random() > share}
    return [mutated(rng, item) for item in node] if isinstance(node, list) else node


def _spoil(rng, items):
    if rng.random() < 0.25:
        target = rng.choice(items) if isinstance(items[0], list) and rng.random() < 0.7 else items
        place = rng.randrange(len(target))
        target[place : place + rng.randrange(2)] = rng.choices(_ODD, k=rng.randrange(2))
    return items


def _wrap(rng, vector, field, dim):
    """Maps along the path, with decoys under the same name in other places."""
    decoy = {"v": [0.5] * dim}
    extras = {
        "before": decoy,
        'x"v': decoy["v"],
        "text": json.dumps(decoy),
        "op": "u",
        "__deleted": rng.choice(["true", "false"]),
    }
    for step in reversed(field.split(".") if field else []):
        entries = [(step, vector), *rng.sample(sorted(extras.items()), rng.choice([0, 0, 1, 2]))]
        entries += [(name, _mostly(rng, NOW_MS if name == "t" else 2)) for name in "wtm"]
        rng.shuffle(entries)
        vector = dict(entries)
    return vector


def _mostly(rng, value):
    return value if rng.random() < 0.95 else rng.choice([*_ODD, [value, value]])
