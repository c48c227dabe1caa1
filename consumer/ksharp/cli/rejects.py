"""`ksharp rejects`."""

import base64
import json
from collections import deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, get_args

import click

from ksharp.cli.options import Command, with_settings
from ksharp.core.rejects import RejectReason
from ksharp.kafka.store import open_store
from ksharp.runtime.records import Record
from ksharp.settings.connection import ConnectionSettings
from ksharp.stored.rejects import RejectedRecord, read_reject
from ksharp.text import count_text, printable

_PREVIEW_BYTES = 60


@dataclass
class _Group:
    newest: deque[RejectedRecord]
    records: int = 0


@click.command(cls=Command)
@click.option("--reason", type=click.Choice(get_args(RejectReason)), help="Show only this reason.")
@click.option(
    "--examples",
    type=click.IntRange(0, 1000),
    default=3,
    show_default=True,
    help="Examples to show of each reason.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with keys and values in base64.")
@with_settings(connection=ConnectionSettings)
def rejects(
    connection: ConnectionSettings, reason: str | None, examples: int, as_json: bool
) -> None:
    """Count rejected records by reason, with examples."""
    topic = connection.names.rejects
    groups = _group(open_store(connection).stable().read(topic), reason, examples)
    if as_json:
        click.echo(json.dumps(_document(groups)))
        return
    total = sum(group.records for group in groups.values())
    click.echo(f"{count_text(total, 'rejected record')} in {topic}")
    for name, group in groups.items():
        click.echo(f"\n{printable(name)}: {group.records:,} ({group.records / total:.0%})")
        for example in group.newest:
            click.echo(_describe(example))


def _group(records: Iterable[Record], only: str | None, examples: int) -> dict[str, _Group]:
    """Commonest reason first."""
    groups: dict[str, _Group] = {}
    for reject in filter(None, map(read_reject, records)):
        if only in (None, reject.reason):
            group = groups.setdefault(reject.reason, _Group(deque(maxlen=examples)))
            group.records += 1
            group.newest.append(reject)
    return dict(sorted(groups.items(), key=lambda item: -item[1].records))


def _document(groups: dict[str, _Group]) -> dict[str, Any]:
    return {
        "rejected": sum(group.records for group in groups.values()),
        "reasons": [
            {"reason": name, "records": group.records, "examples": [*map(_example, group.newest)]}
            for name, group in groups.items()
        ],
    }


def _example(reject: RejectedRecord) -> dict[str, Any]:
    return asdict(reject) | {"key": _base64(reject.key), "value": _base64(reject.value)}


def _base64(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _describe(reject: RejectedRecord) -> str:
    place = f"{reject.topic} partition {reject.partition} offset {reject.offset}"
    if reject.rows:
        place += f" rows {reject.rows[:_PREVIEW_BYTES]}" + "…" * (len(reject.rows) > _PREVIEW_BYTES)
    lines = [f"  {place}: {reject.detail}"]
    if reject.key is not None:
        lines.append(f"    key    {_preview(reject.key)}")
    lines.append(f"    value  {_preview(reject.value or b'')}")
    return "\n".join(map(printable, lines))


def _preview(data: bytes) -> str:
    shown = repr(data[:_PREVIEW_BYTES]).removeprefix("b")
    return shown + (f"… ({len(data):,} bytes)" if len(data) > _PREVIEW_BYTES else "")
