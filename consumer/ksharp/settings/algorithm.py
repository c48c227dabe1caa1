"""How the clustering is computed. These may change while a pipeline runs."""

import re
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import click

from ksharp.core.params import Params, Reducer, Seeding, choose_params
from ksharp.core.space import Space
from ksharp.limits import DEFAULT_MAX_K, MAX_K
from ksharp.settings.define import FILE, FloatRange, setting

_K_HELP = "Number of clusters, or auto."
_POSITIVE = click.IntRange(min=1)


class ClusterCount(click.ParamType[int | str]):
    name = "integer|auto"
    number = click.IntRange(1, MAX_K)

    def convert(self, value: Any, param: Any, ctx: Any) -> int | str:
        if not re.fullmatch(r"auto|\s*[-+]?\d{1,20}\s*", text := str(value)):
            self.fail(f"{value!r} is not an integer, or auto.")
        return text if text == "auto" else self.number.convert(int(text), param, ctx)


def k_setting(default: Any = MISSING, help: str = _K_HELP) -> Any:
    return setting(help, ClusterCount(), default, flags=("-k",))


@dataclass(frozen=True, kw_only=True)
class AlgorithmSettings:
    k: int | Literal["auto"] = k_setting()
    max_k: int = setting(
        "Most clusters that -k auto may choose. Memory is sized for this many.",
        click.IntRange(1, MAX_K),
        DEFAULT_MAX_K,
    )
    init: Path | None = setting(
        "Centers to start from, with their ids: .json, .npz, .csv or .npy. For a first run only.",
        FILE,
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
            max_k=self.max_k,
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


def with_default_k(default: str | None, help: str = _K_HELP) -> type[AlgorithmSettings]:
    """The group for a command that can go without -k."""

    @dataclass(frozen=True, kw_only=True)
    class OptionalK(AlgorithmSettings):
        k: int | Literal["auto"] = k_setting(default, help)

    return OptionalK
