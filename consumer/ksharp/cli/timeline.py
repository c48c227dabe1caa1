"""`ksharp timeline`: each cluster's records by event time."""

import csv
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from ksharp.cli.options import Command, files_argument, with_files_or_pipeline
from ksharp.core.model.scoring import Centers
from ksharp.core.model.spikes import find_spikes
from ksharp.core.model.timeline import Timeline
from ksharp.errors import KsharpError
from ksharp.files.saving import spreadsheet_text
from ksharp.offline.fit import Fitted, fit_files
from ksharp.offline.study import pick_model, read_pipeline
from ksharp.report.reading import tell
from ksharp.report.terminal import show
from ksharp.report.timeline import Count, counts_of, timeline_table
from ksharp.settings.algorithm import AlgorithmSettings, with_default_k
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import Moment
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
from ksharp.stored.codec import to_json
from ksharp.stored.document import Document, load_centers
from ksharp.text import time_text

# Each model's document, and how to count records for a document's centers.
_Source = tuple[list[Document], Callable[[Centers], Timeline | None]]
_ALGORITHM = with_default_k("auto", "Number of clusters in FILEs, or auto. A pipeline has its own.")


@click.command(cls=Command)
@files_argument
@click.option("--since", "since_ms", type=Moment(), help="Start at a time, or an age such as 24h.")
@click.option("--json", "as_json", is_flag=True, help="Print a line for each cluster and step.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the same as CSV.")
@click.option("--model", "wanted_model", help="Which model. A table shows the largest, others all.")
@with_files_or_pipeline(_ALGORITHM)
def timeline(
    paths: tuple[Path, ...],
    since_ms: int | None,
    as_json: bool,
    as_csv: bool,
    wanted_model: str | None,
    threads: int | None,
    algorithm: AlgorithmSettings,
    model: ModelSettings,
    files: FileSettings,
    connection: ConnectionSettings,
) -> None:
    """Count each cluster's records by event time, and show spikes.

    It makes one pass over the FILEs, or reads the state of the pipeline on --topic.
    """
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    if not paths:
        documents, count = _from_pipeline(connection)
    elif files.time_column is None:
        raise click.UsageError("A timeline of files needs each row's time. Give --time-column.")
    else:
        documents, count = _from_files(fit_files(paths, files, model, algorithm, threads))
    if wanted_model is not None or not (as_json or as_csv):
        name = pick_model({one.model: one.count for one in documents}, wanted_model)
        documents = [one for one in documents if one.model == name]
    found = [(centers, count(centers)) for centers in map(load_centers, documents)]
    timelines = [(centers, whole) for centers, whole in found if whole]
    undated = sum(whole.undated if whole else centers.count for centers, whole in found)
    since_ms = since_ms or 0
    _check(timelines, undated, since_ms)
    rows = (
        row
        for centers, whole in timelines
        for row in counts_of(centers.model, whole.since(since_ms), centers.names)
    )
    if as_json:
        sys.stdout.writelines(f"{to_json(row._asdict()).decode()}\n" for row in rows)
    elif as_csv:
        _write_csv(rows)
    else:
        [(centers, whole)] = timelines
        spikes = [spike for spike in find_spikes(whole) if spike.end_ms > since_ms]
        show(timeline_table(centers.model, whole.since(since_ms), centers.names, spikes))


def _from_files(fitted: Fitted) -> _Source:
    results, count = fitted.results(), fitted.clusterer.timeline
    return list(map(fitted.document, results.values())), lambda one: count(results[one.model])


def _from_pipeline(connection: ConnectionSettings) -> _Source:
    """The centers are those in use, which labels name. Under a pin they are the pinned ones."""
    from ksharp.kafka.store import open_store
    from ksharp.pipeline.inspect import CentersReader

    models, names = read_pipeline(connection).models, connection.names
    in_use = CentersReader(open_store(connection), names).latest()
    documents = [one for one in in_use if one.model in models]
    if not documents:
        raise KsharpError(f"{names.centers} holds no centers. Check that the merger runs.")
    return documents, lambda centers: models[centers.model].timeline(centers)


def _check(timelines: list[tuple[Centers, Timeline]], undated: int, since_ms: int) -> None:
    causes = "Their times were missing or unreadable, or a release before this one read them."
    if not timelines:
        raise KsharpError(
            f"None of the {undated:,} records has an event time. {causes} "
            "Check the time's field or column, and its unit."
        )
    if undated:
        tell(f"Not counted: {undated:,} records without an event time. {causes}")
    if (end_ms := max(int(whole.edges_ms[-1]) for _, whole in timelines)) <= since_ms:
        raise KsharpError(
            f"The records end at {time_text(end_ms)}, before --since. Give an earlier time."
        )


def _write_csv(rows: Iterable[Count]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(Count._fields)
    writer.writerows(
        row._replace(model=spreadsheet_text(row.model), name=spreadsheet_text(row.name))
        for row in rows
    )
