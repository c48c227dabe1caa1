"""`ksharp produce`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgpack

from ksharp.cli.options import Command, with_settings
from ksharp.core.admit import Rows
from ksharp.core.kept import KEPT, TEXT, plain_values, texts_of
from ksharp.files import VectorFiles, open_vectors
from ksharp.kafka.creation import TopicSetup
from ksharp.kafka.store import open_store
from ksharp.kafka.topics import ensure_topics, exists
from ksharp.kafka.writer import KafkaWriter
from ksharp.report.reading import tell_what_was_read, with_progress
from ksharp.runtime.records import Output
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.files import FileSettings
from ksharp.stored.vectors import pack_vectors

_BYTES_A_NUMBER = 9  # in msgpack, at most


@click.command(cls=Command)
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--rows-per-record",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    help="Send up to this many rows in each record, which is much faster.",
)
@click.option(
    "--partitions",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    help="Partitions of the topic, if it has to be created.",
)
@with_settings(connection=ConnectionSettings, files=FileSettings)
def produce(
    paths: tuple[Path, ...],
    rows_per_record: int,
    partitions: int,
    connection: ConnectionSettings,
    files: FileSettings,
) -> None:
    """Send the rows of files to a topic, as msgpack. '-' is standard input.

    A --key-column or --model-column becomes the record's key. With a weight, time or text column,
    or --keep, a record is a map of `vector`, `weight`, `time`, `text` and the kept columns.
    """
    topic = connection.names.vectors
    own = {"weight": files.weight_column, "time": files.time_column, "text": files.text_column}
    others = [files.key_column, files.model_column, files.keep]
    if rows_per_record > 1 and any([*own.values(), *others]):
        raise click.UsageError("A column beside the vector needs --rows-per-record 1.")
    for name in files.keep or ():
        if name == "vector" or own.get(name) not in (None, name):
            raise click.UsageError(f"A record has its own {name!r}. Leave that out of --keep.")
    source = open_vectors(paths, files)
    store = open_store(connection)
    if not exists(store, topic):
        ensure_topics(store, [TopicSetup(topic, partitions=partitions)], None)
        click.echo(f"Created topic {topic} with {partitions} partitions.", err=True)
    if rows_per_record > 1:
        fitting = store.record_limit_bytes(topic) // (_BYTES_A_NUMBER * (source.dim + 1))
        rows_per_record = max(1, min(rows_per_record, fitting))
    _send(source, KafkaWriter(store.config), topic, rows_per_record)


def _send(source: VectorFiles, writer: KafkaWriter, topic: str, rows_a_record: int) -> None:
    sent, in_flight = 0, 0
    try:
        for batch in with_progress(source, source.batches()):
            source.note_rejects(batch.rejects)
            in_flight = len(batch.vectors)
            writer.write(_outputs(topic, batch, rows_a_record))
            sent, in_flight = sent + in_flight, 0
    finally:
        # After a failure too: these rows are in the topic, and sending them again doubles them.
        tell_what_was_read(source)
        doubt = f" Some of the next {in_flight:,} may have arrived too." if in_flight else ""
        click.echo(f"Sent {sent:,} vectors of dim {source.dim} to {topic}.{doubt}")


def _outputs(topic: str, batch: Rows, rows_a_record: int) -> Iterator[Output]:
    extras = {name: column.tolist() for name, column in batch.values.items()}
    fields: dict[str, Any] = {name: extras[name] for name in ("weight", "time") if name in extras}
    if TEXT in extras:
        fields["text"] = [text and text.decode() for text in texts_of(batch.values[TEXT])]
    for name, column in batch.values.items():
        if name.startswith(KEPT):
            fields.setdefault(name.removeprefix(KEPT), plain_values(column))
    keys = extras.get("model", extras.get("key"))
    if fields:
        values = [
            msgpack.packb(dict(zip(["vector", *fields], row, strict=True)))
            for row in zip(batch.vectors.tolist(), *fields.values(), strict=True)
        ]
    else:
        values = pack_vectors(batch.vectors, rows_a_record)
    for index, value in enumerate(values):
        key = None if keys is None or keys[index] is None else str(keys[index]).encode()
        yield Output(topic, key, value)
