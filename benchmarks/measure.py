"""What every benchmark needs: its arguments, a clock, the true cost and a table."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from ksharp.core.arrays import Floats
from ksharp.core.kernels.nearest import nearest

Outcome = TypeVar("Outcome")


def parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments that all benchmarks take."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "--data", type=Path, help="folder of the sets in docs/internals/quality.md"
    )
    arguments.add_argument("--quick", action="store_true", help="small sizes, as a smoke test")
    return arguments


def timed(
    work: Callable[[], Outcome], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> tuple[float, Outcome]:
    """The median seconds that `work` takes, of CPU time by default, and its last outcome."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        outcome = work()
        seconds.append(clock() - start)
    return statistics.median(seconds), outcome


def true_cost(rows: Floats, centers: Floats) -> float:
    """The sum over all rows of the squared distance to the nearest center, in float64."""
    return float(nearest(rows, centers)[1].sum())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
