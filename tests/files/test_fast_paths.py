"""The compiled readers, any block size and any threads give what the general path gives."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ksharp.core.kept import plain_values
from ksharp.core.kernels import loops, numpy_loops
from ksharp.errors import KsharpError
from ksharp.files import open_vectors
from ksharp.files.formats.splitter import Splitter
from ksharp.files.table import TableRows
from ksharp.settings.files import FileSettings

compiled = pytest.mark.skipif(loops.backend is numpy_loops, reason="install with a C compiler")

NUMBERS = [
    "1",
    "-2.5",
    "+2e3",
    ".5",
    "7.",
    "007",
    " 1.5 ",
    '"1.25"',
    "1e400",
    "0.1234567890123456789",
]
NO_NUMBERS = [
    "",
    " ",
    "NA",
    "1_0",
    "0x10",
    "inf",
    "nan",
    "−1",
    "true",
    "FALSE",
    "truer",
    "1e",
    "-",
    ".",
]
TEXTS = [
    '"a,b"',
    '"say ""so"""',
    '5" pipe',
    '"two\nlines"',
    '"a\n\n b "',
    ' "x"',
    '""',
    "größe\xa0",
]
TEXTS += ['"a,b,1\nc,d,2"', '"x" y', 'a""b', "a\tb", '"\n"', "12"]
LINES = ["", ",,,", " , ,,", "  ", "x,1", "x,1,2,y,", '"",,,', "\xa0,,,", '"open,1,2,y\nx,1,2,z"']


def outcome(path, threads=1, **settings):
    """Every row's fate, or else the error that stops the file."""
    rows, rejects = [], []
    try:
        source = open_vectors([path], FileSettings(**settings), threads)
        for batch in source.batches():
            beside = [plain_values(np.asarray(column)) for column in batch.values.values()]
            columns = batch.indices.tolist(), batch.rows.tolist(), batch.vectors.tolist(), *beside
            rows += map(repr, zip(*columns, strict=True))
            rejects += [(one.index, one.reason, one.rows) for one in batch.rejects]
    except KsharpError as error:
        return str(error)
    return rows, rejects, source.skipped


def both_ways(monkeypatch, draw, path, **settings):
    with monkeypatch.context() as patch:
        patch.setattr(loops, "backend", numpy_loops)
        general = outcome(path, **settings)
    monkeypatch.setattr("ksharp.files.lines.BLOCK_BYTES", draw.choice([64, 700, 2**20]))
    assert outcome(path, draw.choice([1, 3]), **settings) == general
    return general


@compiled
@pytest.mark.parametrize("seed", range(40))
def test_csv(write, monkeypatch, seed):
    draw = random.Random(seed)
    delimiter, decimal = draw.choice([",.", ",.", ";,", "\t.", " .", ",,"])

    def odd(plain, others):
        return draw.choice(others) if draw.random() < 0.1 else plain

    def line():
        texts = odd("t", TEXTS), odd("u", TEXTS)
        numbers = (
            odd(str(draw.uniform(-9, 9))[: draw.randint(2, 20)], NUMBERS + NO_NUMBERS) for _ in "ab"
        )
        return odd(",".join([texts[0], *numbers, texts[1]]), LINES)

    text = "t,a,b,u\n" + "x,1,2,y\n" * 200 + "".join(f"{line()}\n" for _ in range(150))
    path = write(text.translate(str.maketrans(",.", delimiter + decimal)))
    settings = {"text_column": "t", "keep": ("u",), "delimiter": delimiter, "decimal": decimal}
    found = both_ways(monkeypatch, draw, path, reject_bad_rows=True, **settings)
    assert "not closed" in found if type(found) is str else len(found[0]) > 200


@compiled
@pytest.mark.parametrize("row", ['"a, ""b""\n\nc";1,5;true', "x; -1e3 ;NA\r\n"])
def test_usual_rows_stay_on_the_fast_path(write, monkeypatch, row):
    source = open_vectors(
        [write("t;a;b\n" + "x;1;2\n" * 200 + f"{row}\n" * 50)],
        FileSettings(text_column="t", decimal=",", reject_bad_rows=True),
    )
    monkeypatch.setattr(Splitter, "rows", None)
    assert sum(len(batch.vectors) + len(batch.rejects) for batch in source.batches()) == 250


@compiled
@pytest.mark.parametrize("seed", range(20))
def test_json_lines(write, monkeypatch, seed):
    draw = random.Random(seed)
    strange = [
        None,
        True,
        "1.5",
        "x",
        [],
        [1, 2, 3],
        [[1, 2], [3, "x"]],
        {"a": 1},
        10**400,
        "é\ud800",
    ]

    def record(odds):
        plain = {"a": draw.random(), "n": {"b": 2}, "t": "hi", "w": 2, "by": draw.choice("aab")}
        plain |= {"v": [draw.random(), 1]} if seed % 2 else {}
        for name in [*plain, "late", "__deleted"]:
            if draw.random() < odds:
                plain[name] = draw.choice(strange)
            if draw.random() < odds / 3:
                plain.pop(name, None)
        text = json.dumps(plain)
        return draw.choice(["", " ", text[:-1], "7", "NaN"]) if draw.random() < odds else text

    path = write("\n".join(record(0.04 * (n >= 200)) for n in range(400)), "t.jsonl")
    settings = {"text_column": "t", "weight_column": "w", "keep": ("a",) * (seed % 2)}
    settings |= {"where": ("by=a",)} if seed % 4 < 2 else {"model_column": "by"}
    rows, rejects, _ = both_ways(monkeypatch, draw, path, reject_bad_rows=True, **settings)
    assert len(rows) > 200 and rejects  # noqa: PT018


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.int32())], ids=str)
@pytest.mark.parametrize("group_rows", [70, 1000])
def test_parquet(monkeypatch, kind, group_rows):
    draw = random.Random(group_rows)
    odd = [None, [], [1], [1, None], [1, 2, 3]]
    lists = [draw.choice(odd) if draw.random() < 0.05 else [n, 1] for n in range(900)]
    table = {"s": [{"t": f"t{n}", "u": n} for n in range(900)], "x": ["unread"] * 900}
    pq.write_table(pa.table(table | {"v": pa.array(lists, kind)}), "t.parquet", group_rows)
    found = outcome("t.parquet", 3, text_column="s.t")
    monkeypatch.setattr("ksharp.files.formats.arrow._Columns.vectors", TableRows.vectors)
    assert repr(found).replace(".0", "") == repr(outcome("t.parquet", text_column="s.t")).replace(
        ".0", ""
    )
    assert len(found[0]) + len(found[1]) == 900
