"""How the clustering is computed. These may change while a pipeline runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import click

from ksharp.core.params import Params, Reducer, Seeding, choose_params
from ksharp.core.space import Space
from ksharp.limits import MAX_K
from ksharp.settings.define import FloatRange, setting

_POSITIVE = click.IntRange(min=1)


@dataclass(frozen=True, kw_only=True)
class AlgorithmSettings:
    k: int = setting("Number of clusters.", click.IntRange(1, MAX_K), flags=("-k",))
    init: Path | None = setting(
        "Centers to start from, with their ids: .json, .npz, .csv or .npy. For a first run only.",
        click.Path(dir_okay=False, path_type=Path),
        None,
    )
    trim: float = setting(
        "The fraction of farthest points to exclude as outliers.", FloatRange(0, 0.25), 0.0
    )
    chunk_size: int | None = setting(
        "Vectors that a worker summarizes at a time (a chunk).",
        _POSITIVE,
        None,
        default_text="from k and dim",
    )
    cells: int | None = setting(
        "Most cells (micro-clusters) in the summary of a chunk.",
        _POSITIVE,
        None,
        default_text="from k and dim",
    )
    cell_budget: int | None = setting(
        "Most cells that the merger keeps in memory, over all models.",
        _POSITIVE,
        None,
        default_text="from k and dim",
    )
    levels: int | None = setting(
        "Most levels in which the merger compacts old summaries.",
        click.IntRange(1, 64),
        None,
        default_text="3",
    )
    reducer: Reducer = setting(
        "Algorithm that reduces a chunk to cells.", click.Choice(get_args(Reducer)), "adaptive"
    )
    seeding: Seeding = setting(
        "How the solver picks its first centers.", click.Choice(get_args(Seeding)), "auto"
    )
    chain_length: int = setting("Markov chain length for --seeding kmc2 or afkmc2.", _POSITIVE, 200)
    seed: int = setting("Random seed.", click.IntRange(min=0), 0)

    def params(self, space: Space) -> Params:
        return choose_params(
            self.k,
            space.dim,
            metric=space.metric,
            reducer=self.reducer,
            seeding=self.seeding,
            chain_length=self.chain_length,
            chunk_size=self.chunk_size,
            cells=self.cells,
            levels=self.levels,
            cell_budget=self.cell_budget,
            trim=self.trim,
        )
