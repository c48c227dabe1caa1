"""Paths to a value inside a parsed record, such as `data.*.embedding`."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ksharp.core.rejects import Reject, describe
from ksharp.decode.rejects import Skip
from ksharp.decode.spellings import unquote
from ksharp.errors import KsharpError

EVERY = "*"
DELETED_FLAG = "__deleted"
# The field that holds an envelope's row, and the neighbours that show it to be that envelope.
ENVELOPES = {"after": ("op", "before"), "payload": ("schema",)}
_STEP = r"(?:[^.\\]|\\.)+"


class Path:
    """Names and array positions with dots between. `*` takes every item; `\\.` is a plain dot."""

    def __init__(self, text: str | None) -> None:
        """None is the whole record."""
        if text is not None and not re.fullmatch(rf"{_STEP}(?:\.{_STEP})*", text):
            raise KsharpError(f"Expected a field path such as payload.embedding, found {text!r}.")
        self.text = text
        self.steps = [re.sub(r"\\(.)", r"\1", step) for step in re.findall(_STEP, text or "")]
        self.spreads = EVERY in self.steps
        if self.steps.count(EVERY) > 1:
            raise KsharpError(f"Expected at most one * in a field path, found {text!r}.")

    def find(self, document: Any) -> Any:
        """A path that spreads gives a list, with a Reject for each item that lacks the value."""
        if not self.spreads:
            return self._follow(document, self.steps)
        star = self.steps.index(EVERY)
        items = unquote(self._follow(document, self.steps[:star]))
        if not isinstance(items, list) or not items:
            raise self._missing(items, "an array with items")
        return [self._or_reject(self._follow, item, self.steps[star + 1 :]) for item in items]

    def probe(self, document: Any) -> Any:
        """Like `find`, but it returns a Reject in place of raising anything."""
        return self._or_reject(self.find, document)

    def in_update(self, document: Any) -> bool:
        """Whether the value, which must exist, is in Debezium's update or its flattened form."""
        row = self.steps[:-1]
        outer, name = (row[:-1], "op") if row[-1:] == ["after"] else (row, "__op")
        operation = self._or_reject(self._follow, document, [*outer, name])
        return type(operation) is str and operation == "u"

    def _or_reject(self, look: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return look(*arguments)
        except Reject as reject:
            return reject.at()
        except Skip:
            return Reject("missing_field", f"expected the field {self.text}, found a delete")

    def _follow(self, node: Any, steps: list[str]) -> Any:
        for step in steps:
            if type(node) is str:
                node = unquote(node)
            if type(node) is dict and step in node:
                parent, node = node, node[step]
                if (node is None or DELETED_FLAG in parent) and _is_delete(parent, step):
                    raise Skip
            elif _has_position(node, step):
                node = node[int(step)]
            else:
                raise self._missing(node, repr(step))
        return node

    def _missing(self, node: Any, wanted: str) -> Reject:
        return Reject(
            "missing_field", f"expected {wanted} for the field {self.text}, found {contents(node)}"
        )


def path_text(steps: Iterable[str]) -> str:
    return ".".join(re.sub(r"([.\\])", r"\\\1", step) for step in steps)


def contents(node: Any) -> str:
    """Like `describe`, with a map's first few names."""
    if type(node) is not dict or not node:
        return describe(node)
    names = ", ".join(repr(str(name)[:40]) for name, _ in zip(node, range(8), strict=False))
    return f"a map of {names}" + (", ..." if len(node) > 8 else "")


def position(step: str) -> int | None:
    """The item of an array that the step names. -1 is the last."""
    return int(step) if step.removeprefix("-").isdecimal() and len(step) <= 18 else None


def _has_position(node: Any, step: str) -> bool:
    """A number picks an item of an array, or an integer key of a msgpack map."""
    if (place := position(step)) is None:
        return False
    return (
        -len(node) <= place < len(node)
        if type(node) is list
        else type(node) is dict and place in node
    )


def _is_delete(parent: dict[Any, Any], step: str) -> bool:
    """Debezium's delete or truncate, its flattened form, or Kafka Connect's null payload."""
    if parent[step] is None and any(name in parent for name in ENVELOPES.get(step, ())):
        return True
    flag = parent.get(DELETED_FLAG)
    return flag is True or (type(flag) is str and flag == "true")
