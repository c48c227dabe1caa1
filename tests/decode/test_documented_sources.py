"""Each example of input-records.md: its value is a record, and its flags read it."""

import json
import re
import shlex
import struct
from dataclasses import fields

import msgpack
import msgpack_numpy
import numpy as np
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from ksharp.cli.services import run
from ksharp.settings.input import InputSettings
from tests.support.manual import DOCS
from tests.support.records import decode
from tests.support.registry_writers import AVRO_EVENT, Event

PAGE = (DOCS / "reference/input-records.md").read_text(encoding="utf-8")
_, _, *ROWS = re.findall(r"(?m)^\|.*", PAGE.partition("\n## Examples\n")[2].partition("\n## ")[0])
CLASSES = (AvroSerializer, JSONSerializer, ProtobufSerializer, Event)
NAMES = {one.__name__: one for one in (msgpack, msgpack_numpy, struct, *CLASSES)} | {
    "np": np,
    "avro_schema": json.dumps(AVRO_EVENT),
    "context": SerializationContext("t", "value"),
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.split("|")[1].strip())
def test_the_example_yields_the_vector(row, registry):
    code, flags = (text.strip(" `") for text in row.split("|")[2:4])
    flags = flags.replace("URL", registry.url)
    value = eval(code, NAMES | {"client": SchemaRegistryClient({"url": registry.url})})
    given = run.make_context("run", shlex.split(f"--topic t -k 10 --dim 2 {flags}")).params
    settings = {one.name: given[one.name.removesuffix("_s")] for one in fields(InputSettings)}
    decoded = decode([value.encode() if type(value) is str else value], **settings)
    assert decoded.points.vectors.tolist() == [[1.0, -2.5]]
