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
        "This share of the weight, the farthest, earns no center.", FloatRange(0, 0.25), 0.0
    )
    chunk_size: int | None = setting(
        "Vectors in a chunk.", _POSITIVE, None, default_text="from k and dim"
    )
    cells: int | None = setting(
        "Most cells in a chunk's summary.", _POSITIVE, None, default_text="from k and dim"
    )
    cell_budget: int | None = setting(
        "Most cells kept, over all models, panes and levels.",
        _POSITIVE,
        None,
        default_text="from k and dim",
    )
    levels: int | None = setting(
        "Most levels of summaries.", click.IntRange(1, 64), None, default_text="3"
    )
    reducer: Reducer = setting(
        "How a chunk is reduced to cells.", click.Choice(get_args(Reducer)), "adaptive"
    )
    seeding: Seeding = setting(
        "How the solver picks its first centers.", click.Choice(get_args(Seeding)), "auto"
    )
    chain_length: int = setting("Steps in a chain of kmc2 or afkmc2.", _POSITIVE, 200)
    seed: int = setting("Seed of the random draws.", click.IntRange(min=0), 0)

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
