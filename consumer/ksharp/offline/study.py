"""The model that `elbow` or `report` is to look at, from files or from a live pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from ksharp.errors import KsharpError
from ksharp.files.columns import listing
from ksharp.files.streams import display_name
from ksharp.offline.fit import Fitted
from ksharp.report.reading import tell
from ksharp.report.study import Study
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.connection import ConnectionSettings

if TYPE_CHECKING:
    from ksharp.pipeline.inspect import LiveModels


def study_files(
    fitted: Fitted, paths: Sequence[Path], algorithm: AlgorithmSettings, wanted: str | None
) -> Study:
    clusterer = fitted.clusterer
    model = pick_model(fitted.counts, wanted)
    source = display_name(Path(paths[0].name))
    if len(paths) > 1:
        source += f" and {len(paths) - 1} more"
    data = clusterer.summary(model), clusterer.sample(model)
    return Study(source, model, clusterer.spec, clusterer.params, algorithm.seed, *data)


def read_pipeline(connection: ConnectionSettings) -> "LiveModels":
    """It only reads, and does not disturb the merger."""
    from ksharp.kafka.store import open_store
    from ksharp.pipeline.inspect import read_models

    if connection.topic is None:
        raise click.UsageError("Give a FILE ('-' for standard input), or a pipeline's --topic.")
    return read_models(open_store(connection).stable(), connection.names)


def study_pipeline(
    live: "LiveModels",
    connection: ConnectionSettings,
    algorithm: AlgorithmSettings,
    wanted: str | None,
) -> Study:
    names, spec, models, results = connection.names, live.spec, live.models, live.results
    model = pick_model({name: result.count for name, result in results.items()}, wanted)
    result = results[model]
    trim = algorithm.trim or result.trimmed_weight / (result.weight + result.trimmed_weight)
    params = replace(algorithm, k=result.k, trim=trim).params(spec.space)
    rng = np.random.default_rng(algorithm.seed)
    summary, _ = models[model].without_strays(params, result.centers, rng)
    study = Study(
        names.pipeline, model, spec, params, algorithm.seed, summary, models[model].sample()
    )
    if result.choice:
        params = replace(params, auto=True, max_k=result.choice.max_k)
        study = replace(study, params=params, held=result.solution)
    return study


def pick_model(counts: dict[str, int], wanted: str | None) -> str:
    names = sorted(counts, key=lambda name: (-counts[name], name))
    if wanted is None:
        if len(names) > 1:
            tell(f"Showing {names[0]!r}, the largest of {len(names):,} models. See --model.")
        return names[0]
    if wanted not in counts:
        raise KsharpError(f"There is no model {wanted!r}. There are: {listing(names)}.")
    return wanted
