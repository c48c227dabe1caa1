"""`ksharp report`: one model as a self-contained HTML page."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import click

from ksharp.cli.options import Command, files_argument, model_option, threads_option, with_settings
from ksharp.core.admit import Admitted
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.result import Result
from ksharp.core.space import dimension_names
from ksharp.errors import KsharpError, needs_extra
from ksharp.files.columns import listing
from ksharp.files.saving import check_destination, write_file
from ksharp.offline.fit import Watcher, fit_files
from ksharp.offline.study import study_files, study_pipeline
from ksharp.report.agreement import Agreement, LabelledSample
from ksharp.report.study import Study
from ksharp.report.terminal import columns_used
from ksharp.settings.algorithm import AlgorithmSettings, k_setting
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
from ksharp.stored.document import Document, to_document


@dataclass(frozen=True, kw_only=True)
class _Algorithm(AlgorithmSettings):
    k: int | Literal["auto"] = k_setting(
        None, "Number of clusters, or auto. Files need it; a pipeline has its own."
    )


@click.command(cls=Command)
@files_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="ksharp-report.html",
    show_default=True,
    help="The page to write.",
)
@model_option
@threads_option
@with_settings(
    algorithm=_Algorithm, model=ModelSettings, files=FileSettings, connection=ConnectionSettings
)
def report(
    paths: tuple[Path, ...],
    output: Path,
    wanted_model: str | None,
    threads: int | None,
    algorithm: AlgorithmSettings,
    model: ModelSettings,
    files: FileSettings,
    connection: ConnectionSettings,
) -> None:
    """Write an HTML report on the clusters.

    It makes one pass over the FILEs, or reads the state of the pipeline on --topic.
    """
    with needs_extra("report", "`ksharp report`"):
        from ksharp.report.page import render_page
    check_destination(output, paths)
    if paths:
        if not algorithm.k:
            raise click.UsageError("A report on files needs -k: a number, or auto.")
        sample = LabelledSample(algorithm.seed)
        fitted = fit_files(paths, files, model, algorithm, threads, _keep_labels(sample))
        study = study_files(fitted, paths, algorithm, wanted_model)
        result = fitted.results()[study.model]
        document = fitted.document(result)
        columns, agreement = fitted.columns, _agreement(sample, result)
        facts = {
            "Read from": columns_used(columns),
            "Rejected rows": f"{fitted.rejected:,}",
            "Seed": str(algorithm.seed),
        }
    else:
        study, result, live = study_pipeline(connection, algorithm, wanted_model)
        if algorithm.k not in (None, "auto", result.k):
            raise KsharpError(f"-k is {algorithm.k}, but the pipeline's is {result.k}. Drop -k.")
        document = to_document(
            replace(result, description=live.describe(result, study.spec)), study.spec, 0
        )
        columns, agreement = result.columns, None
        facts = {"Topic": connection.names.vectors, "Version": str(result.version)}
        facts |= {"Fields": listing(columns)} if columns else {}
    names = dimension_names(study.spec.space.dim, columns)
    facts |= _model_facts(study, result)
    past = () if paths else _past_results(connection, study.model)
    page = render_page(study, result, document, names, facts, agreement, past)
    write_file(output, page.encode(errors="replace"))
    click.echo(output)


def _past_results(connection: ConnectionSettings, model: str) -> Iterable[Document]:
    from ksharp.kafka.store import open_store
    from ksharp.pipeline.history import PastResults

    store, names = open_store(connection).stable(), connection.names
    if not (store.has_topic(names.history) and store.has_topic(names.centers)):
        return ()
    return PastResults(store, names, model).learned(model)


def _keep_labels(sample: LabelledSample) -> Watcher:
    def keep(admitted: Admitted) -> None:
        if "label" in admitted.values:
            sample.add(admitted.points, admitted.values["label"])

    return keep


def _agreement(sample: LabelledSample, result: Result) -> Agreement | None:
    if (rows := sample.rows(result.model)) is None:
        return None
    points, labels = rows
    return Agreement.between(result.ids[nearest(points.vectors, result.centers)[0]], labels)


def _model_facts(study: Study, result: Result) -> dict[str, str]:
    space, forgetting = study.spec.space, study.spec.forgetting
    facts = {
        "Metric": space.metric + (", after scales" if space.scales else ""),
        "Total weight": f"{result.weight:,.10g}",
        "Summary": f"{len(study.summary):,} cells",
    }
    if forgetting:
        memory = timedelta(milliseconds=forgetting.half_life_ms or forgetting.window_ms or 0)
        newest = datetime.fromtimestamp(result.time_ms / 1000, UTC)
        facts["Half-life" if forgetting.half_life_ms else "Window"] = str(memory)
        facts["Newest event"] = f"{newest:%Y-%m-%d %H:%M:%S} UTC"
    return facts
