"""`ksharp status`."""

import json
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain

import click

from ksharp.cli.options import Command, with_settings
from ksharp.errors import KsharpError
from ksharp.pipeline.watching import StatusOrError, watch_status
from ksharp.report.status_screen import Status
from ksharp.settings.connection import ConnectionSettings


@click.command(cls=Command)
@click.option("--follow", "-f", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print it as one line of JSON.")
@with_settings(connection=ConnectionSettings)
def status(follow: bool, as_json: bool, connection: ConnectionSettings) -> None:
    """Show a pipeline on one screen.

    The exit status is 1 if anything needs attention.
    """
    with closing(watch_status(connection)) as updates:
        first = next(updates)
        if follow and not isinstance(first, KsharpError):
            with suppress(KeyboardInterrupt):
                _follow(chain([first], updates), as_json)
            return
    if not isinstance(first, Status):
        raise first
    _show(first, as_json)
    if first.attention():
        raise SystemExit(1)


def _follow(updates: Iterable[StatusOrError], as_json: bool) -> None:
    """Show each status, and go on through errors such as a broker's outage."""
    for update in updates:
        if not isinstance(update, Status):
            click.echo(update, err=True)
            continue
        if not as_json:
            click.clear()
        _show(update, as_json)


def _show(found: Status, as_json: bool) -> None:
    click.echo(json.dumps(found.as_json()) if as_json else found.as_text())
