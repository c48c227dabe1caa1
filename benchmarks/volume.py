"""Emerging groups in a fast stream, and in readings that follow the time of day.

A backlog of 110,000 texts goes through a worker and the merger, which answers once. A class that
was left out makes up some of the last 11,000. A set with fewer texts is repeated, with noise.
"""

from pathlib import Path

import numpy as np

from benchmarks.datasets import load
from benchmarks.measure import parser, print_table
from benchmarks.timeline import DAY_MS, HOUR_MS, START_MS, Corpus, Pipeline, texts
from ksharp.core.arrays import Floats, Ints, Rng
from ksharp.core.forgetting import Forgetting
from ksharp.core.points import Points
from ksharp.core.space import Space
from ksharp.threads import limit_threads

ROWS, RECENT_ROWS = 110_000, 11_000
DEVICES, READING_MS = 100, 300_000
_NOISE = 0.02  # in each dimension of a unit vector


def _groups(corpus: Corpus, subject: int, new_rows: int) -> tuple[int, int]:
    """How many of the groups are the new class, and how many are not."""
    rng = np.random.default_rng(subject)
    old, own = (np.flatnonzero((corpus.classes == subject) == one) for one in (False, True))
    rows = corpus.rows[np.resize(rng.permutation(old), ROWS)[rng.permutation(ROWS)]]
    places = ROWS - 1 - rng.choice(RECENT_ROWS, new_rows, replace=False)
    rows[places] = corpus.rows[np.resize(rng.permutation(own), new_rows)]
    if corpus.metric == "cosine" and len(old) < ROWS:
        rows += _NOISE * rng.standard_normal(rows.shape, np.float32)
        rows = Space(rows.shape[1], "cosine").admit(rows)[0]
    pipeline, points = Pipeline(corpus), Points(rows, times_ms=START_MS + 100 * np.arange(ROWS))
    for start in range(0, ROWS, pipeline.params.chunk_size):
        pipeline.add(points[start : start + pipeline.params.chunk_size])
    groups = pipeline.answer(sampled=True).description.emerging
    recent, true = rows[-RECENT_ROWS:], 0
    for group in groups:
        closest = np.argsort(((recent - group.sighting.center) ** 2).sum(axis=1))[:9]
        true += np.isin(ROWS - RECENT_ROWS + closest, places).mean() > 0.5
    return int(true), len(groups) - int(true)


def _volume_row(corpus: Corpus, new_rows: int, runs: int) -> list[object]:
    subjects = np.flatnonzero(np.bincount(corpus.classes[corpus.classes >= 0]) >= 110)
    chosen = subjects[np.linspace(0, len(subjects) - 1, runs).astype(int)].tolist()
    true, false = np.array([_groups(corpus, subject, new_rows) for subject in chosen]).T
    return [corpus.name, new_rows, f"{np.count_nonzero(true)} of {runs}", int(false.sum())]


def readings(shape: str, days: int, rng: Rng) -> tuple[Floats, Ints]:
    """Four scaled fields of devices of very different size, in time order."""
    rounds = days * DAY_MS // READING_MS
    device = np.tile(np.arange(DEVICES), rounds)
    times_ms = np.repeat(np.arange(rounds) * READING_MS, DEVICES)
    times_ms += rng.integers(READING_MS, size=len(device))
    phases = 2 * np.pi * (times_ms / DAY_MS + rng.random()) + rng.normal(0, 0.3, DEVICES)[device]
    wave = 0.5 + 0.5 * np.sin(phases)
    load = {"wave": wave, "idle nights": (wave - 0.4).clip(0) / 0.6, "on and off": wave > 0.5}[
        shape
    ]
    own, noise = rng.normal(size=(3, DEVICES))[:, device], rng.normal(size=(4, len(device)))
    cpu = 15 + 50 * load + 5 * own[0] + 3 * noise[0]
    memory = 50 + 5 * load + 10 * own[1] + noise[1]
    traffic = (100 + 900 * load) * np.exp(own[2] + 0.1 * noise[2])
    rows = np.column_stack([cpu, memory, traffic, 40 + 10 * load + 1.5 * noise[3]])
    order = np.argsort(times_ms)
    return (rows / rows.std(axis=0)).astype(np.float32)[order], START_MS + times_ms[order]


def _cycle_row(shape: str, half_life_ms: int | None, days: int) -> list[object]:
    rows, times_ms = readings(shape, days, np.random.default_rng(0))
    pipeline = Pipeline(Corpus(shape, rows, times_ms, "euclidean", 30), Forgetting(half_life_ms))
    points, step = Points(rows, times_ms=times_ms), 2 * HOUR_MS // READING_MS * DEVICES
    events = []
    for start in range(0, len(rows), step):
        pipeline.add(points[start : start + step])
        groups = pipeline.answer(sampled=True).description.emerging
        events.append(sum(group.is_new for group in groups))
    memory = f"{half_life_ms // HOUR_MS} h" if half_life_ms else "none"
    return [shape, memory, sum(events[:12]), sum(events[12:])]


def _blobs() -> Corpus:
    rng = np.random.default_rng(0)
    classes = rng.integers(30, size=2 * ROWS)
    rows = rng.normal(size=(30, 64))[classes] + rng.normal(size=(len(classes), 64))
    return Corpus("Blobs, dim 64", rows.astype(np.float32), classes, "euclidean", 30)


def _wordnet(folder: Path) -> Corpus:
    """With the definitions of no class too, many of which are close to one."""
    with np.load(folder / "wordnet.npz") as archive:
        classes = archive["labels"]
    return Corpus(
        "wordnet", Space(384, "cosine").admit(load(folder, "wordnet"))[0], classes, "cosine", 24
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="more sets, runs and days")
    options = arguments.parse_args()
    limit_threads(1)
    runs, days = (20, 4) if options.full else (1 if options.quick else 6, 2)
    corpora = [_blobs()]
    if options.data and not options.quick:
        corpora = [_wordnet(options.data), *[texts(options.data, "clinc150", 100)] * options.full]
    print_table(
        f"A new class among the last {RECENT_ROWS:,} of {ROWS:,} records",
        ["Set", "Its records", "Found", "Other groups"],
        (_volume_row(corpus, new, runs) for corpus in corpora for new in (180, 110, 0)),
    )
    shapes = ["wave", "idle nights", "on and off"][: 1 if options.quick else 3]
    print_table(
        f"Groups announced in {days} healthy days of {DEVICES} devices",
        ["Load", "Half-life", "On the first day", "Later"],
        (_cycle_row(shape, memory, days) for shape in shapes for memory in (None, HOUR_MS)),
    )


if __name__ == "__main__":
    main()
