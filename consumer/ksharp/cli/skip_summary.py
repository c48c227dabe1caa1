"""`ksharp skip-summary`."""

import click

from ksharp.cli.options import Command, with_settings
from ksharp.errors import KsharpError
from ksharp.kafka.store import open_store
from ksharp.settings.connection import ConnectionSettings
from ksharp.stored.progress import skip_output


@click.command(cls=Command)
@click.option("--offset", type=click.IntRange(min=0), required=True, help="The summary's offset.")
@click.option("--partition", type=click.IntRange(min=0), default=0, help="Its partition.")
@click.option(
    "--tier", type=click.IntRange(min=2), help="The tier that reads it, if not the merger."
)
@with_settings(connection=ConnectionSettings)
def skip_summary(
    offset: int, partition: int, tier: int | None, connection: ConnectionSettings
) -> None:
    """Skip a summary that the pipeline cannot read.

    That summary's vectors are left out for good, and the centers document reports the gap.
    """
    names = connection.names
    topic = names.tier_input(tier) if tier else names.summaries
    store = open_store(connection)
    first, end = store.extents(topic).get(partition, (0, 0))
    if not first <= offset < end:
        raise KsharpError(
            f"Partition {partition} of {topic} holds no offset {offset}. "
            "Copy the command from the message that the service stopped with."
        )
    store.write([skip_output(names, topic, partition, offset)])
    click.echo(
        f"Offset {offset} of {topic} will be skipped if unreadable. Start the service again."
    )
