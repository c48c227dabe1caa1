"""`ksharp outliers`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ksharp.cli.options import Command, files_argument, with_settings
from ksharp.core.model.incidents import Incident
from ksharp.kafka.store import open_store
from ksharp.offline.incidents import IncidentWriter
from ksharp.offline.label import label_files
from ksharp.pipeline.incidents import OutliersReader
from ksharp.report.incidents import incident_json, incident_lines, incidents_summary
from ksharp.report.reading import tell
from ksharp.settings.define import Moment
from ksharp.settings.files import FileSettings
from ksharp.settings.pipeline import GROUPS_WITHOUT_K, PipelineSettings

_FILE_PERCENTILE = 99.9


@click.command(cls=Command)
@files_argument
@click.option(
    "--since", "since_ms", type=Moment(), help="From an age such as 24h, or a date and time."
)
@click.option("--follow", "-f", is_flag=True, help="Wait for more incidents, until Ctrl-C.")
@click.option(
    "--min-count",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    help="Leave out incidents of fewer outliers.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each incident as a line of JSON.")
@with_settings(**GROUPS_WITHOUT_K, files=FileSettings)
def outliers(
    paths: tuple[Path, ...],
    since_ms: int | None,
    follow: bool,
    min_count: int,
    as_json: bool,
    files: FileSettings,
    **groups: Any,
) -> None:
    """Show outliers, grouped into incidents.

    An incident is one source's outliers, at most 30 minutes apart. With --topic they are those in
    NAME.outliers. With FILE and --centers it is a backtest, from percentile 99.9 or --outliers up.
    """
    settings = PipelineSettings(**groups)
    service, reader, span_ms = settings.service, None, 0
    if paths and service.centers and not follow:
        writer = IncidentWriter(since_ms or 0)
        space_of, least = settings.model.bare_space, service.outliers or _FILE_PERCENTILE
        first_ms, last_ms = label_files(
            paths, service.centers, files, space_of, least, writer, service.threads
        )
        if since_ms and not last_ms:
            raise click.UsageError("--since needs each row's time. Give --time-column.")
        found, span_ms = list(writer.incidents), max(0, last_ms - max(first_ms, since_ms or 0))
    elif settings.connection.topic and not paths:
        store, names = open_store(settings.connection), settings.connection.names
        reader = OutliersReader(store, names, since_ms or 0, service.outliers or 0)
        found = reader.so_far()
    else:
        raise click.UsageError(
            "Give FILE and --centers together, or --topic. Only a topic can --follow."
        )

    def show(incidents: Sequence[Incident], *, heading: bool) -> list[Incident]:
        shown = [one for one in incidents if one.count >= min_count]
        if as_json:
            lines = [json.dumps(incident_json(one)) for one in shown]
        else:
            lines = incident_lines(shown, heading=heading and bool(shown or follow))
        click.echo("".join(f"{line}\n" for line in lines), nl=False)
        return shown

    shown = show(found, heading=True)
    if not (reader and follow):
        tell(incidents_summary(shown, span_ms))
        return
    with suppress(KeyboardInterrupt):
        for news in reader.follow():
            show(news, heading=False)
