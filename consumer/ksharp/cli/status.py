"""`ksharp status`."""

import json
import time
from contextlib import suppress

import click

from ksharp.cli.options import Command, with_settings
from ksharp.errors import TransientError
from ksharp.kafka.store import KafkaStore, open_store
from ksharp.names import Names
from ksharp.pipeline.status import read_status
from ksharp.settings.connection import ConnectionSettings

_REFRESH_S = 2.0


@click.command(cls=Command)
@click.option("--follow", "-f", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print it as one line of JSON.")
@with_settings(connection=ConnectionSettings)
def status(follow: bool, as_json: bool, connection: ConnectionSettings) -> None:
    """Show a pipeline on one screen.

    The exit status is 1 if anything needs attention.
    """
    store, names = open_store(connection), connection.names
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(store, names, as_json)
        return
    found = read_status(store, names)
    click.echo(json.dumps(found.as_json()) if as_json else found.as_text())
    if found.attention():
        raise SystemExit(1)


def _follow(store: KafkaStore, names: Names, as_json: bool) -> None:
    """It outlasts a broker's outage."""
    while True:
        try:
            found = read_status(store, names)
        except TransientError as error:
            click.echo(error, err=True)
        else:
            if not as_json:
                click.clear()
            click.echo(json.dumps(found.as_json()) if as_json else found.as_text())
        time.sleep(_REFRESH_S)
