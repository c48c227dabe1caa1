"""Cost against speed for ksharp, MiniBatchKMeans, faiss, BICO and River, on one thread.

The last three are skipped unless installed: `pip install faiss-cpu river`, and
`pip install --no-deps bico`, which would otherwise downgrade numpy.
"""

import importlib
import importlib.util
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import contenders, datasets
from benchmarks.measure import parser, print_table, timed, true_cost
from ksharp.core.arrays import Floats

K = 100
# Name, module, contender, and the share of the stream that it can take in reasonable time.
PEERS = [
    ("ksharp", "ksharp", contenders.ksharp, 1),
    ("MiniBatchKMeans, fastest", "sklearn", contenders.mini_batch, 1),
    ("MiniBatchKMeans, defaults", "sklearn", contenders.default_mini_batch, 1),
    ("faiss, on its sample", "faiss", contenders.faiss_on_a_sample, 1),
    ("faiss, on all rows", "faiss", contenders.faiss_on_all, 1),
    ("BICO", "bico", contenders.bico, 1 / 10),
    ("River KMeans", "river.cluster", contenders.river, 1 / 200),
]


@dataclass(frozen=True)
class Outcome:
    name: str
    rows: int
    rows_per_s: float
    cost: float


def compete(rows: Floats, repeats: int) -> list[Outcome]:
    outcomes = []
    for name, module, contender, share in PEERS:
        if not importlib.util.find_spec(module.partition(".")[0]):
            print(f"{name} is skipped: it is not installed.")
            continue
        importlib.import_module(module)  # before the clock starts and the threads are limited
        given = rows[: max(2 * K, int(len(rows) * share))]
        with threadpool_limits(1):
            seconds, centers = timed(partial(contender, contenders.batches(given), K), repeats)
        outcomes.append(Outcome(name, len(given), len(given) / seconds, true_cost(rows, centers)))
    return outcomes


def plot(outcomes: list[Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    ours = outcomes[0]
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for outcome, marker in zip(outcomes, "*osD^vP", strict=False):
        place = outcome.rows_per_s / ours.rows_per_s, outcome.cost / ours.cost
        axes.scatter(*place, s=220 if outcome is ours else 50, marker=marker, label=outcome.name)
    axes.set(xscale="log", xlabel="Rate over ksharp's (right is faster)")
    axes.set(ylabel="Cost over ksharp's (lower is better)", title=f"One pass, k={K}, one thread")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=120)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--plot", type=Path, help="where to save cost against speed")
    arguments.add_argument("--full", action="store_true", help="medians of three")
    options = arguments.parse_args()
    if options.data:
        name, rows = "patches", datasets.patches(options.data, 2000 if options.quick else 60_000)
    else:
        name, rows = "mixture", datasets.mixture(32_000 if options.quick else 960_000, 144, 300)
    outcomes = compete(rows, repeats=3 if options.full else 1)
    ours = outcomes[0]
    print_table(
        f"Peers: one pass of {name}, k={K}, last solve included",
        ["Program", "Rows given", "Rows/s", "Rate over ksharp's", "Cost on all rows over ksharp's"],
        (
            [
                outcome.name,
                f"{outcome.rows:,}",
                f"{outcome.rows_per_s:,.0f}",
                f"{outcome.rows_per_s / ours.rows_per_s:.3g}",
                f"{outcome.cost / ours.cost:.3f}",
            ]
            for outcome in outcomes
        ),
    )
    if options.plot:
        plot(outcomes, options.plot)


if __name__ == "__main__":
    main()
