import json

import numpy as np
import pytest

from ksharp.core.kernels import loops, numpy_loops
from ksharp.core.model.labels import Cause
from ksharp.stored.json_columns import Cells, interleaved, json_lines


@pytest.mark.parametrize("count", [0, 1, 2, 50])
@pytest.mark.parametrize("backend", [loops.backend, numpy_loops], ids=["default", "numpy"])
def test_columns_give_the_objects_that_rows_would(monkeypatch, backend, count):
    monkeypatch.setattr(loops, "backend", backend)
    rng = np.random.default_rng(count)
    cause = {"name": "a,b", "value": 1.5, "expected": -2.0, "share": 1.0}
    choices = {  # a value, and what it reads as
        "id": (int, [(-1, None), (0, 0), (2**62, 2**62)]),
        "version": (int, [(7, 7)]),
        "score": (float, [(np.nan, None), (0.1, 0.1), (1e-300, 1e-300)]),
        'na"me': (object, [(None, None), ('a\n"é%s', 'a\n"é%s')]),
        "why": (object, [(None, None), ([Cause(**cause)], [cause])]),
        "fields": (object, [(b'{"a":1}', {"a": 1}), (b"{}", {})]),
    }
    columns, rows = {"file": "x.csv"}, [{"file": "x.csv"} for _ in range(count)]
    for name, (dtype, pairs) in choices.items():
        picked = [pairs[at] for at in rng.integers(len(pairs), size=count)]
        columns[name] = np.fromiter((value for value, _ in picked), dtype, count)
        for row, (_, value) in zip(rows, picked, strict=True):
            row[name] = value
    assert list(map(json.loads, json_lines(columns, count).splitlines())) == rows


@pytest.mark.parametrize("text", [b"", b"1,2", b"1,2,3,4"])
def test_a_column_of_another_length_is_refused(text):
    with pytest.raises(ValueError, match=r"3"):
        interleaved([Cells(b"x"), Cells(text, ord(","))], 3)
