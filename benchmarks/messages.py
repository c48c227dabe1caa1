"""The records that users send, in each format, and how a script of their own would read them."""

import io
import json
import struct
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from operator import attrgetter, itemgetter
from typing import Any

import fastavro
import msgpack
import numpy as np
import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from benchmarks.datasets import mixture
from benchmarks.streams import KEYS
from tests.support.registry import Registry
from tests.support.registry_writers import write_avro, write_protobuf

Event = dict[str, Any]
FORMATS = ["json", "msgpack", "debezium", "avro", "protobuf", "raw"]
_POOL_RECORDS = 20_000
_FRAME_BYTES = 5  # Schema Registry's
_READINGS = [
    f"{part}_{measure}"
    for part in ("cpu", "memory", "disk", "network", "queue")
    for measure in ("used", "peak", "rate", "errors")
]
_WORDS = ["my", "card", "order", "was", "never", "delivered", "please", "refund", "it’s", "late"]


@dataclass(frozen=True)
class Shape:
    """What a record holds, and the settings of the guide that reads such records."""

    name: str
    dim: int
    k: int
    guide_flags: str
    fields: tuple[str, ...] = ()  # without them, the vector is in `embedding`

    def events(self, count: int) -> tuple[np.ndarray, list[Event]]:
        rows = mixture(count, self.dim, 2 * self.k)
        if self.fields:  # each in its own unit
            rows = ((rows + 3) * np.geomspace(1, 1e4, self.dim)).astype(np.float64).round(3)
        return rows, list(self._events(rows.tolist()))

    def _events(self, rows: list[list[float]]) -> Iterator[Event]:
        rng = np.random.default_rng(0)
        for index, row in enumerate(rows):
            if self.fields:
                yield {"host": f"host-{index % KEYS}", **dict(zip(self.fields, row, strict=True))}
            else:
                text = " ".join(rng.choice(_WORDS, rng.integers(5, 40)))
                yield {"id": f"ticket-{index}", "text": text, "embedding": row}


READINGS = Shape(
    "20 readings and a host", 20, 30, "--scales auto --half-life 1h --keep {}host", (*_READINGS,)
)
TEXTS = Shape(
    "id, text and 384 floats",
    384,
    100,
    "--metric cosine --half-life 1h --text-field {}text --keep {}id",
)


GUIDES = [(READINGS, "json"), (TEXTS, "json"), (TEXTS, "msgpack")]
# Each alone, by its flags. A {} stands for the prefix of a path.
FEATURES = [
    "--scales auto",
    "--half-life 1h",
    "--metric cosine",
    "--keep {}host",
    "--text-field {}text",
    "--where {}kind=live",
    "--weight-field {}weight",
    "--time-field {}time",
    "--window 1h",
    "--baseline-by field:{}host",
    "--model-by key",
]


class Workload:
    """A pool of records of one shape and format, which a topic repeats."""

    def __init__(self, shape: Shape, name: str, registry: Registry, extras: bool = False) -> None:
        self.shape, self.title = shape, f"{name}: {shape.name}, k={shape.k:,}"
        self.rows, events = shape.events(_POOL_RECORDS)
        events = with_extras(events) if extras else events
        self._codec = codec(name, shape, events[0], registry)
        self._has_fields = name != "raw"
        self.values = list(map(self._codec.write, events))

    def flags(self, more: str) -> list[str]:
        """For raw records, those that name a field are left out."""
        pairs = [pair for pair in more.split("--")[1:] if self._has_fields or "{}" not in pair]
        given = "".join(f"--{pair}" for pair in pairs).replace("{}", self._codec.prefix)
        return [*self._codec.flags, *given.split()]

    def damaged(self) -> list[bytes]:
        """With every hundredth record cut short."""
        return [one if at % 100 else one[: len(one) // 2 | 1] for at, one in enumerate(self.values)]

    def parse(self, messages: list[Any]) -> np.ndarray:
        """What a script does before it can cluster or label."""
        read = self._codec.read
        return self.scaled(np.array([read(one.value()) for one in messages], np.float32))

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        """Readings by their standard deviation, and embeddings to length 1."""
        if self.shape.fields:
            return rows / self._deviations
        return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]

    @cached_property
    def _deviations(self) -> np.ndarray:
        return self.rows.std(axis=0).astype(np.float32)


def with_extras(events: list[Event]) -> list[Event]:
    """With a field for each feature to name."""
    now_s = time.time()
    return [
        {
            "host": f"host-{index % KEYS}",
            "text": f"check {index} passed",
            "kind": "test" if index % 10 == 0 else "live",
            "weight": 1 + index % 3,
            "time": datetime.fromtimestamp(now_s - index / 1000, UTC).isoformat(),
            **event,
        }
        for index, event in enumerate(events)
    ]


@dataclass(frozen=True)
class Codec:
    write: Callable[[Event], bytes]
    read: Callable[[bytes], Any]  # a record's vector, as the script gets it
    flags: list[str]
    prefix: str = ""  # of each path


def codec(name: str, shape: Shape, example: Event, registry: Registry) -> Codec:
    """`name` is one of FORMATS."""
    names, prefix = shape.fields or ("embedding",), "after." if name == "debezium" else ""
    paths = ",".join(prefix + one for one in names)
    flags = ["--format", name, "--fields" if shape.fields else "--field", paths]
    vector_of = itemgetter(*names)
    match name:
        case "json":
            return Codec(_dump, lambda data: vector_of(orjson.loads(data)), flags)
        case "msgpack":
            pack = partial(msgpack.packb, use_single_float=not shape.fields)
            return Codec(pack, lambda data: vector_of(msgpack.unpackb(data, use_list=False)), flags)
        case "debezium":
            parse = (lambda row: row) if shape.fields else orjson.loads
            read = lambda data: parse(vector_of(orjson.loads(data)["after"]))  # noqa: E731
            return Codec(_change, read, ["--format", "json", *flags[2:]], prefix)
        case "raw":
            layout, read = struct.Struct(f"<{shape.dim}f"), partial(np.frombuffer, dtype="<f4")
            flags = ["--format", "raw", "--dtype", "float32le"]
            return Codec(lambda event: layout.pack(*vector_of(event)), read, flags)
    write, read = (_avro if name == "avro" else _protobuf)(example, names, registry)
    return Codec(write, read, [*flags, "--registry-url", registry.url])


def _dump(event: Event) -> bytes:
    return json.dumps(event).encode()


def _change(event: Event) -> bytes:
    """Debezium's insert into Postgres, which writes pgvector's type as text."""
    row = {name: json.dumps(one) if type(one) is list else one for name, one in event.items()}
    source = {"version": "3.0.0.Final", "connector": "postgresql", "name": "shop", "db": "shop"}
    source |= {"ts_ms": 1_800_000_000_000, "table": "events", "txId": 771, "lsn": 24_023_128}
    return orjson.dumps({"before": None, "after": row, "source": source, "op": "c"})


def _avro(example: Event, names: tuple[str, ...], registry: Registry) -> tuple[Any, Any]:
    types = {str: "string", int: "long", float: "double", list: {"type": "array", "items": "float"}}
    fields = [{"name": name, "type": types[type(one)]} for name, one in example.items()]
    schema = {"type": "record", "name": "Event", "fields": fields}
    frame = write_avro(registry, example, schema).value()[:_FRAME_BYTES]
    parsed, vector_of = fastavro.parse_schema(schema), itemgetter(*names)

    def write(event: Event) -> bytes:
        fastavro.schemaless_writer(stream := io.BytesIO(), parsed, event)
        return frame + stream.getvalue()

    def read(data: bytes) -> Any:
        return vector_of(fastavro.schemaless_reader(io.BytesIO(data[_FRAME_BYTES:]), parsed))

    return write, read


def _protobuf(example: Event, names: tuple[str, ...], registry: Registry) -> tuple[Any, Any]:
    types = {str: "TYPE_STRING", int: "TYPE_INT64", float: "TYPE_DOUBLE", list: "TYPE_FLOAT"}
    fields = [
        {
            "name": name,
            "number": number,
            "type": types[type(one)],
            "label": 3 if type(one) is list else 1,
        }
        for number, (name, one) in enumerate(example.items(), 1)
    ]
    file = {"name": "e.proto", "syntax": "proto3", "message_type": [{"name": "E", "field": fields}]}
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(**file))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("E"))
    size_bytes = _FRAME_BYTES + 1  # and the message's index
    frame = write_protobuf(registry, message(**example)).value()[:size_bytes]
    vector_of = attrgetter(*names)
    return (
        lambda event: frame + message(**event).SerializeToString(),
        lambda data: vector_of(message.FromString(data[size_bytes:])),
    )
