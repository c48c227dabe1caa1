"""`ksharp check`."""

from typing import Any

import click

from ksharp.cli.options import Command, with_settings
from ksharp.settings.pipeline import GROUPS_WITHOUT_K, PipelineSettings
from ksharp.text import printable

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


@click.command(cls=Command)
@with_settings(**GROUPS_WITHOUT_K)
def check(**groups: Any) -> None:
    """Check that a pipeline can run. Changes nothing.

    It tries the connection, permissions, topics and a sample of the input.
    Give it a service's settings, or only --topic to have --format and --dim suggested.
    """
    from ksharp.kafka.store import open_store
    from ksharp.pipeline.check import Check
    from ksharp.pipeline.decoding import make_decoder

    settings = PipelineSettings(**groups)
    if settings.model.dim or settings.model.embed:
        # Settings that contradict each other are one fault, whatever the topic holds.
        make_decoder(settings.input, settings.model.spec())
    failed = False
    for verdict, subject, text in Check(open_store(settings.connection), settings).findings():
        mark = click.style(f"{verdict:4}", fg=_COLOURS[verdict])
        click.echo(f"{mark}  {subject:12}  {printable(text)}")
        failed |= verdict == "FAIL"
    if failed:
        raise SystemExit(1)
