"""Each example of input-records.md: its value is a record, and its flags read it."""

import re
import shlex
import struct
from dataclasses import fields

import msgpack
import msgpack_numpy
import numpy as np
import pytest

from ksharp.cli.services import run
from ksharp.settings.input import InputSettings
from tests.support.manual import DOCS
from tests.support.records import decode

PAGE = (DOCS / "reference/input-records.md").read_text(encoding="utf-8")
_, _, *ROWS = re.findall(r"(?m)^\|.*", PAGE.partition("\n## Examples\n")[2].partition("\n## ")[0])
MODULES = {"msgpack": msgpack, "msgpack_numpy": msgpack_numpy, "np": np, "struct": struct}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.split("|")[1].strip())
def test_the_example_yields_the_vector(row):
    code, flags = (text.strip(" `") for text in row.split("|")[2:4])
    value = eval(code, dict(MODULES))
    given = run.make_context("run", shlex.split(f"--topic t -k 10 --dim 2 {flags}")).params
    settings = {one.name: given[one.name.removesuffix("_s")] for one in fields(InputSettings)}
    decoded = decode([value.encode() if type(value) is str else value], **settings)
    assert decoded.points.vectors.tolist() == [[1.0, -2.5]]
