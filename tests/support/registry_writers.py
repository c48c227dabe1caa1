"""Records from Confluent's own serializers."""

import json

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

from tests.support.records import record

AVRO_EVENT = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": "embedding", "type": {"type": "array", "items": "float"}}],
}
_JSON_EVENT = {"title": "Event", "type": "object", "properties": {"embedding": {"type": "array"}}}
_VECTOR_PROTO = """
name: "vector.proto" package: "shop" syntax: "proto3"
message_type { name: "Vector" field { name: "values" number: 1 type: TYPE_DOUBLE label: 3 } }
"""
_EVENT_PROTO = """
name: "event.proto" package: "shop" syntax: "proto3"
dependency: ["vector.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
message_type { name: "Event" field { name: "embedding" number: 1 type: TYPE_FLOAT label: 3 } }
message_type {
  name: "Outer"
  nested_type {
    name: "Reading"
    field { name: "rows" number: 1 type_name: ".shop.Vector" label: 3 }
    field { name: "at" number: 2 type_name: ".google.protobuf.Timestamp" }
    field { name: "weight" number: 3 type_name: ".google.protobuf.DoubleValue" }
    field { name: "cpu" number: 4 type: TYPE_DOUBLE }
    field { name: "bytes" number: 5 type: TYPE_INT64 }
    field { name: "gauges" number: 6 type_name: ".shop.Outer.Reading.GaugesEntry" label: 3 }
    nested_type {
      name: "GaugesEntry" options { map_entry: true }
      field { name: "key" number: 1 type: TYPE_STRING }
      field { name: "value" number: 2 type: TYPE_DOUBLE }
    }
  }
}
"""
# The same two files as source, by subject.
PROTO_TEXTS = {
    "vector.proto": """
        syntax = "proto3";
        package shop;
        message Vector { repeated double values = 1; }
    """,
    "vectors-value": """
        syntax = "proto3";
        package shop;
        import "vector.proto";
        import "confluent/meta.proto";
        import "google/protobuf/timestamp.proto";  // and not "nowhere.proto"
        message Event { repeated float embedding = 1 [(confluent.field_meta) = {doc: "x"}]; }
        message Outer {
          message Reading { repeated Vector rows = 1; google.protobuf.Timestamp at = 2; }
        }
    """,
}


def _message_classes():
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in (_VECTOR_PROTO, _EVENT_PROTO):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    names = ("shop.Event", "shop.Outer.Reading")
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Event, Reading = _message_classes()


def write_avro(registry, datum, schema=AVRO_EVENT, in_header=False):
    schema = json.dumps(schema) if isinstance(schema, dict | list) else schema
    return _write(AvroSerializer(_client(registry), schema, conf=_settings(in_header)), datum)


def write_protobuf(registry, message, in_header=False):
    serializer = ProtobufSerializer(type(message), _client(registry), _settings(in_header))
    return _write(serializer, message)


def write_event(registry, format_name, embedding, in_header=False):
    """A record with this vector in its field `embedding`."""
    if format_name == "avro":
        return write_avro(registry, {"embedding": embedding}, in_header=in_header)
    if format_name == "protobuf":
        return write_protobuf(registry, Event(embedding=embedding), in_header)
    schema = json.dumps(_JSON_EVENT)
    serializer = JSONSerializer(schema, _client(registry), conf=_settings(in_header))
    return _write(serializer, {"embedding": embedding})


def _client(registry):
    return SchemaRegistryClient({"url": registry.url})


def _settings(in_header):
    place = header_schema_id_serializer if in_header else prefix_schema_id_serializer
    return {"schema.id.serializer": place, "subject.name.strategy.type": "TOPIC"}


def _write(serializer, datum):
    context = SerializationContext("vectors", MessageField.VALUE, [])
    return record(serializer(datum, context), headers=context.headers)
