"""One table of inputs, which must fare alike on a topic, in a file and in the estimator."""

import csv
import json
import math
import time

import pytest

from ksharp.core.admit import EventClock, admit
from ksharp.core.forgetting import Forgetting
from ksharp.core.space import Space
from ksharp.estimator import StreamingKMeans
from ksharp.files import open_vectors
from ksharp.settings.files import FileSettings
from tests.support.records import decoder, record
from tests.support.spellings import PACKED, REJECTED, SPELLINGS, VECTOR

NOW_MS = time.time_ns() // 10**6
TIME_S = 1_709_632_800  # 2024-03-05T10:00Z
GOOD = {"vector": VECTOR, "weight": 1, "time": TIME_S}
TAKEN = (VECTOR, 1)

# What differs from a good row, and the vector and weight that it gives, or its reject's reason.
TABLE = {
    **{name: ({"vector": written}, TAKEN) for name, written in SPELLINGS.items()},
    **{name: ({"vector": one, "dtype": dtype}, TAKEN) for name, (one, dtype) in PACKED.items()},
    **{name: ({"vector": written}, reason) for name, (written, reason) in REJECTED.items()},
    "a boolean": ({"vector": [True, *VECTOR[1:]]}, "not_numeric"),
    "null": ({"vector": [None, *VECTOR[1:]]}, "not_numeric"),
    "weight as text": ({"weight": "3"}, (VECTOR, 3)),
    "negative weight": ({"weight": -1}, "bad_weight"),
    "huge weight": ({"weight": 1e13}, "bad_weight"),
    "NaN weight": ({"weight": math.nan}, "bad_weight"),
    "word for a weight": ({"weight": "heavy"}, "bad_weight"),
    "time as text": ({"time": str(TIME_S)}, TAKEN),
    "ISO time": ({"time": "2024-03-05T12:00:00+02:00"}, TAKEN),
    "year first": ({"time": "2024/03/05 10:00:00"}, TAKEN),
    "day or month first": ({"time": "05/03/2024"}, "bad_time"),
    "time of 1000 s": ({"time": 1000}, "bad_time"),
    "future time": ({"time": "2200-01-01"}, "bad_time"),
    "no time": ({"time": None}, "bad_time"),
}


def outcome(admitted):
    """That of the last row."""
    if admitted.rejects:
        [reject] = admitted.rejects
        return reject.reason
    points = admitted.points
    assert points.times_ms[-1] == 1000 * TIME_S
    return points.vectors[-1].tolist(), points.weights[-1]


def on_a_topic(rows, dtype, _):
    fields = {"field": "vector", "weight_field": "weight", "time_field": "time", "time_unit": "s"}
    form = {"format": "json", "dtype": dtype, "forgetting": Forgetting(half_life_ms=60_000)}
    records = [record(json.dumps(row).encode()) for row in rows]
    return outcome(decoder(5, **fields, **form).decode(records, NOW_MS))


def in_a_file(path, dtype):
    beside = {"weight_column": "weight", "time_column": "time", "time_column_unit": "s"}
    [batch] = open_vectors([path], FileSettings(dtype=dtype, **beside)).batches()
    return outcome(admit(batch, Space(5), EventClock(NOW_MS)))


def in_json_lines(rows, dtype, folder):
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return in_a_file(folder / "t.jsonl", dtype)


def in_csv(rows, dtype, folder):
    with (folder / "t.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(GOOD)
        for vector, *others in map(dict.values, rows):
            writer.writerow([vector if type(vector) is str else json.dumps(vector), *others])
    return in_a_file(folder / "t.csv", dtype)


@pytest.mark.parametrize("read", [on_a_topic, in_json_lines, in_csv])
@pytest.mark.parametrize(("change", "expected"), TABLE.values(), ids=TABLE)
def test_a_topic_and_a_file(read, change, expected, tmp_path):
    row = {name: change.get(name, value) for name, value in GOOD.items()}
    # A file learns its dimension from most of its rows.
    rows = [row] if expected == TAKEN else [GOOD, GOOD, row]
    assert read(rows, change.get("dtype"), tmp_path) == expected


REFUSALS = {"bad_weight": "Row 0 of sample_weight", "bad_time": "Row 0 of timestamps"}


# In Python a boolean is a number.
@pytest.mark.parametrize("name", [name for name in TABLE if name != "a boolean"])
def test_the_estimator(name):
    change, expected = TABLE[name]
    row = GOOD | change
    model = StreamingKMeans(1, half_life=60)
    model.partial_fit([VECTOR], timestamps=TIME_S)
    given = [row["vector"]], None, [row["weight"]], [row["time"]]
    if type(expected) is str or "dtype" in change:  # It has no parameter for the type of bytes.
        with pytest.raises(ValueError, match=REFUSALS.get(str(expected), "X")):
            model.partial_fit(*given)
        assert model.n_samples_seen_ == 1
    else:
        model.partial_fit(*given)
        assert model.cluster_centers_.tolist() == [expected[0]]
        assert model.cluster_weights_.tolist() == [1 + expected[1]]
