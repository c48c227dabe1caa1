"""The merger's state: `ledger`, `model/N`, `pin/N`, `block/N`, `sample/N` and `hour/N`.

Numbers are reused, so the keys stay few, and a block is written once, however long it lives.
"""

import heapq
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import Struct

from ksharp.core.fleet.baselines import HourTable
from ksharp.core.model.model import Model
from ksharp.core.sample.rows import Sample
from ksharp.core.summary import Summary
from ksharp.runtime.records import Record
from ksharp.stored.baselines import StoredTable, pack_table, unpack_table
from ksharp.stored.cells import Cells, pack_cells, unpack_cells
from ksharp.stored.codec import Positive, TimeMs, Unreadable, from_msgpack, to_msgpack
from ksharp.stored.sample import SampleRows, pack_sample, unpack_sample
from ksharp.stored.state.entries import EntryWriter, Write, read_entries
from ksharp.stored.state.ledger import Ledger, StoredLedger, pack_ledger, unpack_ledger
from ksharp.stored.state.model import Block, Publication, StoredModel, pack_model, unpack_model

B = TypeVar("B", Summary, Sample, HourTable)
T = TypeVar("T")

_KINDS: dict[type, tuple[str, Callable[[Any], Struct]]] = {
    Summary: ("block", pack_cells),
    Sample: ("sample", pack_sample),
    HourTable: ("hour", pack_table),
}
_MAX_SLOT = 2**24
_MODEL_ENTRY = re.compile(r"model/([0-9]{1,7})")


class Pin(Struct):
    """msgpack on NAME.state: the entry pin/N of model/N. Since schema 2."""

    version: Positive
    since_ms: TimeMs
    document: bytes  # As JSON, to publish again if the centers topic loses it


@dataclass
class State:
    ledger: Ledger | None = None  # None on an empty topic
    models: list[Model] = field(default_factory=list)
    publications: dict[str, Publication] = field(default_factory=dict)
    pins: dict[str, Pin] = field(default_factory=dict)


class StateWriter:
    """Turns changes into records. `slots` has each model's stored blocks, `numbers` its entry."""

    def __init__(
        self, entries: EntryWriter, slots: dict[str, dict[Block, int]], numbers: dict[str, int]
    ) -> None:
        self._entries = entries
        self._slots = slots
        self._numbers = numbers
        self._free_numbers = _FreeNumbers(numbers.values())
        self._free_slots = _FreeNumbers(n for blocks in slots.values() for n in blocks.values())

    @property
    def size_bytes(self) -> int:
        return self._entries.size_bytes

    def unsaved_cells(self, models: Iterable[Model]) -> int:
        """Sampled rows count as cells."""
        return sum(
            len(block)
            for model in models
            for block in _blocks(model)
            if block not in self._slots.get(model.name, ())
        )

    def write(
        self, ledger: Ledger, changed: Iterable[Model], publications: Mapping[str, Publication]
    ) -> list[Write]:
        for model in changed:
            packed = pack_model(model, publications.get(model.name), self._write_blocks(model))
            self._entries.patch(f"model/{self._number(model.name)}", to_msgpack(packed))
        self._entries.put("ledger", to_msgpack(pack_ledger(ledger)))
        return self._entries.flush()

    def set_pin(self, model: str, pin: Pin | None) -> None:
        """The next write has it."""
        entry = f"pin/{self._number(model)}"
        if pin:
            self._entries.put(entry, to_msgpack(pin))
        else:
            self._entries.delete(entry)

    def remove(self, model: str) -> None:
        """The next write erases the model, its blocks and its pin."""
        for block, slot in self._slots.pop(model, {}).items():
            self._delete_block(block, slot)
        if (number := self._numbers.pop(model, None)) is not None:
            self._entries.delete(f"model/{number}")
            self._entries.delete(f"pin/{number}")
            self._free_numbers.put(number)

    def _number(self, model: str) -> int:
        if model not in self._numbers:
            self._numbers[model] = self._free_numbers.take()
        return self._numbers[model]

    def _write_blocks(self, model: Model) -> dict[Block, int]:
        slots = self._slots.setdefault(model.name, {})
        blocks = dict.fromkeys(_blocks(model))
        for block in [block for block in slots if block not in blocks]:
            self._delete_block(block, slots.pop(block))
        for block in blocks:
            if block not in slots:
                slots[block] = self._free_slots.take()
                packed = _KINDS[type(block)][1](block)
                self._entries.put(_entry(block, slots[block]), to_msgpack(packed))
        return slots

    def _delete_block(self, block: Block, slot: int) -> None:
        self._entries.delete(_entry(block, slot))
        self._free_slots.put(slot)


def _blocks(model: Model) -> list[Block]:
    tables = model.fleet.baselines.tables.values() if model.fleet else ()
    return [*model.blocks(), *model.reservoir.blocks, *tables]


def _entry(block: Block, slot: int) -> str:
    return f"{_KINDS[type(block)][0]}/{slot}"


class _FreeNumbers:
    """Hands out the lowest number that is not in use."""

    def __init__(self, used: Iterable[int]) -> None:
        taken = set(used)
        self._count = max(taken, default=-1) + 1
        self._free = [number for number in range(self._count) if number not in taken]

    def take(self) -> int:
        if self._free:
            return heapq.heappop(self._free)
        self._count += 1
        return self._count - 1

    def put(self, number: int) -> None:
        heapq.heappush(self._free, number)


def read_state(records: Iterable[Record]) -> State:
    """The last whole state, for a reader beside the merger. Raises Unreadable."""
    return _Reader(read_entries(records, fenced=False)).state


def resume_state(records: Iterable[Record], limit_bytes: int) -> tuple[State, StateWriter]:
    """The state and the writer that carries it on, for its one owner. Raises Unreadable."""
    held = read_entries(records, fenced=True)
    entries = EntryWriter(limit_bytes, held)
    reader = _Reader(held)
    return reader.state, StateWriter(entries, reader.slots, reader.numbers)


class _Reader:
    """Takes each entry out as it decodes it, so that bytes and cells are not held twice."""

    def __init__(self, entries: dict[str, list[bytes]]) -> None:
        self._entries = entries
        self.state = State()
        self.slots: dict[str, dict[Block, int]] = {}
        self.numbers: dict[str, int] = {}
        if entries:
            ledger = self.state.ledger = unpack_ledger(self._take("ledger", StoredLedger))
            matches = filter(None, map(_MODEL_ENTRY.fullmatch, entries))
            for number in sorted(int(match[1]) for match in matches):
                self._read_model(number, ledger)
        if entries:
            raise Unreadable(f"nothing refers to its entry {min(entries)!r:.80}")

    def _read_model(self, number: int, ledger: Ledger) -> None:
        slots: dict[Block, int] = {}

        def block_at(name: str, slot: int, kind: type[T], unpack: Callable[[T, int], B]) -> B:
            if slot > _MAX_SLOT:
                raise Unreadable(f"expected a block's number up to {_MAX_SLOT}, found {slot}")
            block = unpack(self._take(f"{name}/{slot}", kind), ledger.spec.space.dim)
            slots[block] = slot
            return block

        stored = self._take(f"model/{number}", StoredModel)
        model = unpack_model(
            stored,
            ledger.spec,
            lambda slot: block_at("block", slot, Cells, unpack_cells),
            lambda slot: block_at("sample", slot, SampleRows, unpack_sample),
            lambda slot: block_at("hour", slot, StoredTable, unpack_table),
        )
        if model.name in self.slots:
            raise Unreadable(f"it holds model {model.name!r} twice")
        self.slots[model.name], self.numbers[model.name] = slots, number
        self.state.models.append(model)
        if model.result:
            if stored.publication is None:
                raise Unreadable(f"the result of model {model.name!r} has no publication")
            self.state.publications[model.name] = stored.publication
            if f"pin/{number}" in self._entries:
                self.state.pins[model.name] = self._take(f"pin/{number}", Pin)

    def _take(self, name: str, kind: type[T]) -> T:
        if name not in self._entries:
            raise Unreadable(f"its entry {name} is missing")
        return from_msgpack(b"".join(self._entries.pop(name)), kind)
