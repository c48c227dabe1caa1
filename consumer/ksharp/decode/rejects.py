"""What the formats raise: the rejects that they share, and a skip."""

from ksharp.core.rejects import Reject

# Parsed values take many times the room of their bytes, so a limit on bytes is not enough.
MAX_RECORD_ROWS = 2**18
MAX_RECORD_VALUES = 2**22


class Skip(Exception):
    """A record is sound, and holds no new vector."""


def too_many(what: str, limit: int, found: int | None = None) -> Reject:
    count = "more" if found is None else f"{found:,}"
    return Reject("too_large", f"expected at most {limit:,} {what}, found {count}")


def too_deep() -> Reject:
    return Reject("too_large", "expected less nesting than the parser's limit, found more")


def wrong_dimension(dim: int, found: int) -> Reject:
    return Reject("wrong_dimension", f"expected {dim} numbers, found {found}")
