"""One vector as programs write it, and values that only look like one."""

import base64
import json
import math

import numpy as np

VECTOR = [1.0, -2.5, 0.0, 4.0, 0.5]


def packed(dtype, vector=VECTOR):
    if dtype == "bfloat16":
        return np.array(vector, "<f4").view("<u2")[1::2].tobytes()
    return np.array(vector, dtype).tobytes()


def in_base64(dtype, vector=VECTOR):
    return base64.b64encode(packed(dtype, vector)).decode()


SPELLINGS = {
    "array": VECTOR,
    "numbers as text": list(map(str, VECTOR)),
    "matrix of one row": [VECTOR],
    "JSON text": json.dumps(VECTOR),
    "JSON text twice": json.dumps(json.dumps(VECTOR)),
    "base64": in_base64("<f4"),
    "numpy's str": "[ 1.  -2.5\n  0.   4.   5.e-01]",
    "numpy's repr": repr(np.array([VECTOR], np.float32)),
    "numpy's scalars": str(list(np.array(VECTOR, np.float32))),
    "torch": "tensor([ 1.0000, -2.5000,  0.0000,  4.0000, 0.5], device='cuda:0',\n grad_fn=<Div0>)",
    "tuple": str(tuple(VECTOR)),
    "no brackets": "1,-2.5,0,4,0.5",
    "Postgres's array": "{1,-2.5,0,4,0.5}",
    "pgvector's sparsevec": "{1:1,2:-2.5,4:4,5:0.5}/5",
    "Spark's dense": {"type": 1, "size": None, "indices": None, "values": VECTOR},
    "Spark's sparse": {"type": 0, "size": 5, "indices": [0, 1, 3, 4], "values": [1, -2.5, 4, 0.5]},
    "Spark's sparse text": "(5,[0,1,3,4],[1.0,-2.5,4.0,0.5])",
    "PySpark's sparse text": "SparseVector(5, {0: 1.0, 1: -2.5, 3: 4.0, 4: 0.5})",
}
# Each needs the --dtype beside it.
PACKED = {
    "float16": (in_base64("<f2"), "float16le"),
    "bfloat16": (in_base64("bfloat16"), "bfloat16"),
    "big-endian float64": (in_base64(">f8"), "float64be"),
    "Node's Buffer": ({"type": "Buffer", "data": list(packed("<f4"))}, "float32le"),
    "Postgres's bytea": ("\\x" + packed("<f4").hex(), "float32le"),
}
REJECTED = {
    "NaN": ([math.nan, *VECTOR[1:]], "not_finite"),
    "too large": ([1e30, *VECTOR[1:]], "out_of_range"),
    "too short": (VECTOR[1:], "wrong_dimension"),
    "words": ("no vector", "not_numeric"),
    "an id among the numbers": (["2024_01", *map(str, VECTOR[1:])], "not_numeric"),
    "a gap": ("[1,,0,4,0.5]", "not_numeric"),
    "shortened": ("[1. -2.5 ... 4. 0.5]", "not_numeric"),
    "cut off": ("[1,-2.5,0,4,0.5", "not_numeric"),
    "index past the size": ("(5,[5],[1.0])", "wrong_dimension"),
    "float64 for float32": (in_base64("<f8"), "wrong_dimension"),
}
