"""The examples in a document's JSON, which must not outlast the records that they were."""

from collections.abc import Iterable

from msgspec import Raw, Struct, field

from ksharp.stored.codec import from_json, to_json

_NONE = Raw(b"[]")


class _Example(Struct):
    time_ms: int = 0  # Releases before 0.3 wrote none, so theirs may be of any age


class _Group(Struct):
    examples: list[_Example] = field(default_factory=list)


class _Part(Struct):
    clusters: list[_Group] = field(default_factory=list)
    emerging: list[_Group] = field(default_factory=list)


def oldest_example_ms(parts: Iterable[bytes]) -> int | None:
    """None if there is no example. Raises Unreadable."""
    found = (from_json(part, _Part) for part in parts if b'"examples"' in part)
    groups = (group for part in found for group in (*part.clusters, *part.emerging))
    return min((example.time_ms for group in groups for example in group.examples), default=None)


def without_examples(part: bytes) -> bytes:
    """All else stays as it is written, so it still fits its record. Raises Unreadable."""
    document: dict[str, object] = dict(fields := from_json(part, dict[str, Raw]))
    for name in fields.keys() & {"clusters", "emerging"}:
        groups = from_json(bytes(fields[name]), list[dict[str, Raw]])
        document[name] = [one | {"examples": _NONE} if "examples" in one else one for one in groups]
    return to_json(document)
