"""How right the timeline's counts are, and how soon and how seldom a spike is announced.

A worker and a merger run in memory, with every summary encoded. Records have a daily cycle in
volume, and in "cycle" streams each class's share also swings sevenfold by the hour of the day.
Texts that are needed more often than a set has them get a little noise each time.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import load, mixture
from benchmarks.measure import parser, print_table, timed
from ksharp.core.arrays import Floats, Ints, Rng, members_of
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.model import Finish
from ksharp.core.model.models import Models
from ksharp.core.model.result import Result
from ksharp.core.params import choose_params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.sample.chunks import Reduced, reduce_chunk
from ksharp.core.solve.solver import as_guide
from ksharp.core.space import Metric, Space
from ksharp.core.spec import Spec
from ksharp.core.time_counts import TimeCounts
from ksharp.stored.summaries import SummaryMessage, decode_summary, encode_summary
from ksharp.threads import limit_threads

HOUR_MS = 3_600_000
DAY_MS, WEEK_MS = 24 * HOUR_MS, 168 * HOUR_MS
START_MS = 1_700_000_000_000
INCIDENT_ROWS, INCIDENT_MS = 190, 6 * HOUR_MS
_NOISE = 0.01  # in each dimension of a unit vector


class Corpus(NamedTuple):
    name: str
    rows: Floats
    classes: Ints
    metric: Metric
    k: int


class Pipeline:
    """One worker and the merger, which answers after each summary."""

    def __init__(self, corpus: Corpus, forgetting: Forgetting = Forgetting()) -> None:  # noqa: B008
        dim = corpus.rows.shape[1]
        self.spec = Spec(Space(dim, corpus.metric), forgetting)
        self.params = choose_params(corpus.k, dim, metric=corpus.metric)
        self.models, self._rng = Models(self.spec, self.params, 1), np.random.default_rng(0)
        self.rows = 0
        self.result: Result | None = None

    def summarize(self, chunk: Points) -> list[bytes]:
        spec, params, index = self.spec, self.params, self.rows // self.params.chunk_size
        guides = {DEFAULT_MODEL: as_guide(self.result.solution, params)} if self.result else {}
        pieces, samples = reduce_chunk(chunk, index, spec, params, guides, self._rng, sent=True)
        return encode_summary(SummaryMessage(pieces, samples=samples), spec, 10**6)

    def add(self, chunk: Points) -> None:
        for record in self.summarize(chunk):
            message = decode_summary(record, self.spec)
            self.models.add(Reduced(message.pieces, message.samples), self._rng)
        self.rows += len(chunk)

    def answer(self, *, sampled: bool = False) -> Result:
        model = self.models.by_name[DEFAULT_MODEL]
        finish = Finish(announced=True, sampled=sampled)
        self.result = model.next_result(self.spec, self.params, self._rng, finish)
        return self.result


def week(
    corpus: Corpus, count: int, rng: Rng, *, cycle: bool = False, without: int = -1
) -> tuple[Ints, Ints]:
    """Times in order, and for each a row of the corpus. No row repeats until its class runs out."""
    times_ms = rng.integers(WEEK_MS, size=3 * count)
    busy = rng.random(len(times_ms)) < (1 + 0.8 * np.sin(2 * np.pi * times_ms / DAY_MS)) / 1.8
    times_ms = np.sort(times_ms[busy][:count])
    members = members_of(corpus.classes, 0)
    shares = np.array([len(rows) * (at != without) for at, rows in enumerate(members)], float)
    phases, picks = rng.uniform(0, 2 * np.pi, len(members)), np.empty(count, np.int64)
    classes = np.empty(count, np.int64)
    for slot, places in enumerate(members_of(times_ms % DAY_MS * 144 // DAY_MS, 0)):
        now = shares * np.exp(cycle * np.sin(2 * np.pi * slot / 144 + phases))
        classes[places] = rng.choice(len(members), len(places), p=now / now.sum())
    for rows, places in zip(members, members_of(classes, len(members)), strict=True):
        picks[places] = np.resize(rng.permutation(rows), len(places))
    return START_MS + times_ms, picks


def vectors_of(corpus: Corpus, picks: Ints, seed: int) -> Floats:
    rows = corpus.rows[picks]
    if corpus.metric != "cosine":
        return rows
    # Noise is drawn from a small pool, as drawing it would take longer than clustering.
    rng = np.random.default_rng(seed)
    pool = _NOISE * rng.standard_normal((1024, rows.shape[1]), np.float32)
    rows += pool[rng.integers(len(pool), size=len(rows))]
    return Space(rows.shape[1], "cosine").admit(rows)[0]


def chunks(corpus: Corpus, times_ms: Ints, picks: Ints, ends: Ints) -> Iterator[Points]:
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        if end > start:
            yield Points(vectors_of(corpus, picks[start:end], start), times_ms=times_ms[start:end])


def _count_row(
    corpus: Corpus, count: int, summaries: int, half_life_ms: int | None
) -> list[object]:
    """With 0 summaries it is a backfill, in full chunks."""
    pipeline = Pipeline(corpus, Forgetting(half_life_ms))
    times_ms, picks = week(corpus, count, np.random.default_rng(1), cycle=True)
    size = count // summaries if summaries else pipeline.params.chunk_size
    ends = np.append(np.arange(size, count, size), count)
    spikes = 0
    for at, chunk in enumerate(chunks(corpus, times_ms, picks, ends)):
        pipeline.add(chunk)
        if at % (summaries // 12 + 1) == 0 or at == len(ends) - 1:
            spikes += len((result := pipeline.answer()).spikes)
    timeline = pipeline.models.by_name[DEFAULT_MODEL].timeline(result)
    assert timeline
    truth = np.zeros_like(timeline.counts)
    for chunk in chunks(corpus, times_ms, picks, ends):
        steps = np.searchsorted(timeline.edges_ms, times_of(chunk), "right") - 1
        np.add.at(truth, (nearest(chunk.vectors, result.centers)[0], steps), 1)
    exact = np.array_equal(truth.sum(axis=0), timeline.counts.sum(axis=0))
    memory = f"{half_life_ms // HOUR_MS} h" if half_life_ms else "none"
    head = [corpus.name, corpus.k, f"{count:,}", summaries or "backfill", memory]
    return [*head, f"{np.abs(truth - timeline.counts).sum() / count:.1%}", exact, spikes]


def times_of(chunk: Points) -> Ints:
    assert chunk.times_ms is not None
    return chunk.times_ms


def _incident(corpus: Corpus, seed: int) -> tuple[float, int, int]:
    """Its records until it is announced; its events; and the events that came before it."""
    rng = np.random.default_rng(seed)
    subject = int(rng.integers(corpus.classes.max() + 1))
    times_ms, picks = week(corpus, 10_000, rng, without=subject if seed % 2 else -1)
    start_ms = START_MS + int(rng.integers(2 * DAY_MS, 6 * DAY_MS))
    own_ms = np.sort(start_ms + rng.integers(INCIDENT_MS, size=INCIDENT_ROWS))
    own = np.resize(rng.permutation(np.flatnonzero(corpus.classes == subject)), INCIDENT_ROWS)
    order = np.argsort(np.append(times_ms, own_ms), kind="stable")
    times_ms, picks = np.append(times_ms, own_ms)[order], np.append(picks, own)[order]
    # A result after each four of its first 60 records, and then one after each 65.
    moments_ms = [start_ms - DAY_MS, start_ms, *own_ms[3:60:4], *own_ms[124::65]]
    pipeline, delay, events, false = Pipeline(corpus), np.inf, 0, 0
    for chunk in chunks(corpus, times_ms, picks, np.searchsorted(times_ms, moments_ms, "right")):
        pipeline.add(chunk)
        for spike in pipeline.answer().spikes:
            true = spike.end_ms > start_ms and times_of(chunk)[-1] > start_ms
            events, false = events + true, false + (not true)
            delay = min(delay, (own_ms <= times_of(chunk)[-1]).sum()) if true else delay
    return delay, events, false


def _incident_row(corpus: Corpus, runs: int) -> list[object]:
    delays, events, false = np.array([_incident(corpus, seed) for seed in range(runs)]).T
    within = f"{(delays <= 40).sum()} of {runs}"
    return [corpus.name, f"{np.median(delays):g}", within, f"{events.mean():.1f}", int(false.sum())]


def _calm_row(corpus: Corpus, weeks: int, results: int, *, cycle: bool) -> list[object]:
    events = 0
    for seed in range(weeks):
        times_ms, picks = week(corpus, 10_000, np.random.default_rng(seed), cycle=cycle)
        pipeline, ends = Pipeline(corpus), np.linspace(0, len(picks), results + 1).astype(int)
        for chunk in chunks(corpus, times_ms, picks, ends):
            pipeline.add(chunk)
            events += len(pipeline.answer().spikes)
    return [corpus.name, "cycle" if cycle else "steady", weeks, events]


def _cost_row(dim: int, span_ms: int) -> list[object]:
    """A guided chunk, reduced and encoded. A worker also polls and decodes."""
    corpus = generated(2**17, dim)
    pipeline = Pipeline(corpus)
    rows = corpus.rows[: pipeline.params.chunk_size]
    for _ in range(4):
        pipeline.add(Points(rows))
    pipeline.answer()
    times_ms = START_MS + np.arange(len(rows)) * span_ms // len(rows)
    reducing_s, _ = timed(lambda: pipeline.summarize(Points(rows)), 5)
    # The hardest case: rows in any of a chunk's cells, and not a few cells that hold most.
    size = pipeline.params.cells
    cells = np.random.default_rng(0).integers(size, size=len(rows))
    counting_s, _ = timed(lambda: TimeCounts.of_rows(cells, times_ms, size), 9)
    each = (f"{seconds / len(rows) * 1e9:.0f}" for seconds in (reducing_s, counting_s))
    return [dim, f"{span_ms / HOUR_MS:.3g} h", *each]


def generated(count: int, dim: int) -> Corpus:
    rows = mixture(count, dim, 30)
    return Corpus(f"Mixture, dim {dim}", rows, nearest(rows, rows[:30])[0], "euclidean", 30)


def texts(folder: Path, name: str, k: int) -> Corpus:
    with np.load(folder / f"{name}.npz") as archive:
        classes = archive["labels"].astype(np.int64)
    rows, _ = Space(384, "cosine").admit(load(folder, name)[classes >= 0])
    return Corpus(name, rows, classes[classes >= 0], "cosine", k)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="more sets, runs and weeks")
    options = arguments.parse_args()
    limit_threads(1)
    many = 10**5 if options.quick else 10**6
    runs, weeks = (10, 3) if options.full else (1 if options.quick else 4, 1)
    corpora = [generated(many, 16)]
    if options.data and not options.quick:
        sets = [("banking77", 24), ("wordnet", 24), ("clinc150", 100)][: 3 if options.full else 1]
        corpora += [texts(options.data, name, k) for name, k in sets]
    cases = [(10**4, 0, None), (10**4, 168, None), (many, 0, None)]
    cases += [(many, 168, None), (many, 0, DAY_MS), (many, 168, HOUR_MS)] * options.full
    print_table(
        "A week's counts, against labelling every row with the last centers",
        ["Set", "k", "Records", "Summaries", "Half-life", "Error", "Totals exact", "Spikes"],
        (_count_row(corpus, *case) for corpus in corpora for case in cases),
    )
    print_table(
        f"An incident of {INCIDENT_ROWS} records in six hours, in a week of 10,000",
        ["Set", "Median records until found", "Within 40", "Events a run", "False events"],
        (_incident_row(corpus, runs) for corpus in corpora[1:] or corpora),
    )
    results = 168 if options.full else 28
    print_table(
        "Weeks of 10,000 records without an incident",
        ["Set", "Shares", "Weeks", "False events"],
        (_calm_row(one, weeks, results, cycle=cycle) for one in corpora for cycle in (False, True)),
    )
    print_table(
        "What counting costs a worker",
        ["Dimensions", "A chunk spans", "Reducing, ns a record", "Counting, ns a record"],
        (_cost_row(dim, span_ms) for dim in (8, 384) for span_ms in (60_000, WEEK_MS)),
    )


if __name__ == "__main__":
    main()
