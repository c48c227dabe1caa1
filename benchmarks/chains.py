"""Seeding cost against chain length: K-MC² and AFK-MC² beside k-means++, on generated data."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table
from ksharp.core.arrays import Float64s, Floats
from ksharp.core.divergences import Measure, squared_euclidean
from ksharp.core.params import Seeding
from ksharp.core.seeding import seed

DIM = 4
CHAIN_LENGTHS = (1, 2, 5, 10, 20, 50, 200)
NAMES: dict[Seeding, str] = {"kmeans++": "k-means++", "kmc2": "K-MC²", "afkmc2": "AFK-MC²"}


@dataclass(frozen=True)
class Trial:
    """Means over the runs of one seeding."""

    method: Seeding
    chain_length: int
    cost: float
    cost_error: float  # the standard error of that mean
    evaluations: float
    wall_s: float


class CountedDistance:
    def __init__(self) -> None:
        self.evaluations = 0

    def __call__(self, points: Floats) -> Measure:
        measure = squared_euclidean(points)

        def counted(centers: Floats) -> Float64s:
            self.evaluations += len(points) * len(centers)
            return measure(centers)

        return counted


@dataclass(frozen=True)
class Experiment:
    points: Floats
    held_out: Floats  # costs are taken on these, which no seeding sees
    k: int

    def trial(self, method: Seeding, runs: int, chain_length: int = 1) -> Trial:
        weights, distance = np.ones(len(self.points)), CountedDistance()
        costs, seconds = [], []
        for run in range(runs):
            rng = np.random.default_rng([run, chain_length, list(NAMES).index(method)])
            start = time.perf_counter()
            picks = seed(
                self.points, weights, self.k, method, rng,
                chain_length=chain_length, distance=distance,
            )  # fmt: skip
            seconds.append(time.perf_counter() - start)
            costs.append(float((KDTree(self.points[picks]).query(self.held_out)[0] ** 2).sum()))
        cost, error = statistics.mean(costs), statistics.stdev(costs) / runs**0.5
        wall_s = statistics.median(seconds)
        return Trial(method, chain_length, cost, error, distance.evaluations / runs, wall_s)


def heavy_tailed(count: int) -> Floats:
    """Gaussian clusters with each row stretched, so that far points are rare and costly."""
    stretch = np.random.default_rng(1).lognormal(0, 0.4, (count, 1))
    return mixture(count, DIM, clusters=100) * stretch


def excess(trial: Trial, exact: Trial) -> tuple[float, float]:
    """Cost above k-means++'s, and the standard error of the trial's own mean, in percent."""
    return 100 * (trial.cost / exact.cost - 1), 100 * trial.cost_error / exact.cost


def row(trial: Trial, exact: Trial) -> list[str]:
    return [
        NAMES[trial.method],
        "" if trial is exact else str(trial.chain_length),
        "{:+.2f}% ± {:.2f}".format(*excess(trial, exact)),
        f"{trial.evaluations:,.0f}",
        f"{exact.evaluations / trial.evaluations:,.0f}×",
        f"{trial.wall_s:.3f}",
        f"{exact.wall_s / trial.wall_s:,.0f}×",
    ]


def plot(chains: list[Trial], exact: Trial, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    axes = {
        "chain_length": "Chain length",
        "evaluations": "Distance evaluations",
        "wall_s": "Wall time (s)",
    }
    for panel, (field, label) in zip(panels, axes.items(), strict=True):
        panel.axhspan(-1, 1, color="0.92", label="Within 1%")
        for method in ("kmc2", "afkmc2"):
            trials = [trial for trial in chains if trial.method == method]
            percents, errors = zip(*(excess(trial, exact) for trial in trials), strict=True)
            positions = [getattr(trial, field) for trial in trials]
            panel.errorbar(positions, percents, errors, marker="o", label=NAMES[method])
        if field != "chain_length":
            panel.plot(getattr(exact, field), 0, "k*", markersize=11, label=NAMES[exact.method])
        panel.set(xscale="log", xlabel=label)
        panel.tick_params(which="minor", labelbottom=False)
    panels[0].set_ylabel("Cost above k-means++ (%)")
    panels[-1].legend()
    figure.savefig(path)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--plot", type=Path, help="write the plot to this .svg or .png file")
    options = arguments.parse_args()
    count, k, held_out, runs = (50_000, 50, 5000, 3) if options.quick else (2**19, 500, 50_000, 10)
    rows = heavy_tailed(count + held_out)
    experiment = Experiment(rows[:count], rows[count:], k)
    exact = experiment.trial("kmeans++", runs)
    chains = [
        experiment.trial(method, runs, length)
        for method in ("kmc2", "afkmc2")
        for length in CHAIN_LENGTHS
    ]
    print_table(
        f"Seeding {count:,} × {DIM} at k={k}: {runs} runs, cost on {held_out:,} held-out points",
        ["Seeding", "Chain", "Mean cost ± s.e.", "Evaluations", "Fewer", "Wall s", "Faster"],
        (row(trial, exact) for trial in [exact, *chains]),
    )
    if options.plot:
        plot(chains, exact, options.plot)


if __name__ == "__main__":
    main()
