"""The formats that ksharp writes to Kafka and to files. Each is a msgspec Struct.

A field with a default may be missing from an older record. One that is UNSET is not written.
`make docs` generates the JSON Schemas, with each field's comment as its description.
"""
