"""The sample stands for the stream, within its bounds, however the rows come."""

from dataclasses import replace

import numpy as np
import pytest

from ksharp.core.clusterer import Clusterer
from ksharp.core.model.models import Models
from ksharp.core.model.percentiles import is_enough
from ksharp.core.reduce.pieces import summarize
from ksharp.core.sample.chunks import condense_samples, draw_samples, reduce_chunk
from ksharp.stored.state.state import read_state
from ksharp.stored.summaries import SummaryMessage, decode_summary, encode_summary
from tests.support.live_models import FOREVER, HALF_LIFE, WINDOW, MergerRig, points, setup


def feed(models, batch, spec, params, rng):
    for piece in summarize(batch, spec, params, rng):
        models.fold(piece, rng)
    for name, sample in draw_samples(batch, params, rng):
        models.keep(name, sample, rng)


@pytest.mark.parametrize("forgetting", [FOREVER, HALF_LIFE, WINDOW])
def test_the_sample_is_a_fair_picture_of_what_is_remembered(forgetting):
    spec, params = setup(2, 1, forgetting, cells=400, cell_budget=4000)
    models, rng = Models(spec, params, 1), np.random.default_rng(0)
    for step in range(60):
        # The values rise with time and the weights with the values, so any bias would show.
        values = step + rng.uniform(size=(1000, 1))
        batch = points(values, step / 10 if forgetting else None)
        feed(models, replace(batch, weights=1 + values[:, 0] % 1), spec, params, rng)
    model = models.by_name["default"]
    sample, cells = model.sample(), model.summary()
    assert len(sample) <= 3000
    truth = np.average(cells.means[:, 0], weights=cells.weights)
    assert sample.shares(forgetting) @ sample.vectors[:, 0] == pytest.approx(truth, abs=1.2)
    if forgetting is WINDOW:
        assert sample.vectors.min() >= cells.means.min() // 1


def test_a_tier_keeps_what_the_samples_stand_for():
    _, params = setup(2, 1, cells=1000)
    rng = np.random.default_rng(0)
    chunks = [points(np.full((size, 1), size)) for size in (100, 5000, 20_000)]
    samples = [one for chunk in chunks for one in draw_samples(chunk, params, rng)]
    [(_, sample)] = condense_samples(samples, FOREVER, params, rng)
    assert len(sample) <= 2000
    assert sample.counts[sample.vectors[:, 0] == 5000].sum() == pytest.approx(5000, rel=0.2)
    assert sample.counts.sum() == pytest.approx(25_100, rel=0.1)


@pytest.mark.parametrize("forgetting", [FOREVER, HALF_LIFE, WINDOW])
def test_a_tiny_group_gets_examples_from_the_cells_of_its_chunk(forgetting):
    spec, params = setup(3, 2, forgetting, cells=200, chunk_size=20_000)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(20_000, 2))
    vectors[5000:5003] += 100
    chunk = points(vectors, np.linspace(0, 0.9, len(vectors)) if forgetting else None)
    chunk = replace(chunk, texts=np.full(len(chunk), b"text", object))
    [(_, sample)] = reduce_chunk(chunk, 9, spec, params, {}, rng, sent=True).samples
    assert (sample.vectors[:, 0] > 50).sum() == 3
    assert sample.counts.sum() == len(chunk) > 20 * len(sample)


@pytest.mark.parametrize("reducer", ["adaptive", "kmeans++"])
def test_a_piece_knows_the_rows_of_each_cell(reducer):
    spec, params = setup(3, 2, WINDOW, model_by="key", cells=30, reducer=reducer)
    rng = np.random.default_rng(0)
    chunk = points(rng.normal(size=(3000, 2)), rng.uniform(0, 9, 3000))
    chunk = replace(chunk, models=rng.choice(["a", "b"], 3000).astype(object))
    for piece in summarize(chunk, spec, params, rng):
        rows, cells = piece.members
        assert set(chunk.models[rows]) == {piece.model}
        sums = np.bincount(cells, chunk.vectors[rows, 0])
        assert sums == pytest.approx(piece.summary.weights * piece.summary.means[:, 0])


def test_models_share_one_budget():
    spec, params = setup(2, 1, model_by="key", cells=400, cell_budget=200)
    models, rng = Models(spec, params, 100), np.random.default_rng(0)
    for step in range(200):
        batch = points(rng.normal(size=(150, 1)), models=f"busy{step % 40}")
        feed(models, batch if step else points([[1.0]], models="quiet"), spec, params, rng)
        assert sum(model.reservoir.rows for model in models.by_name.values()) <= 12 * 200
    assert len(models.by_name["quiet"].sample()) == 1


def test_dozens_of_models_keep_enough_for_percentiles():
    spec, params = setup(2, 2, model_by="key")
    models, rng = Models(spec, params, 100), np.random.default_rng(0)
    for step in range(200):
        batch = points(rng.normal(size=(2000, 2)), models=str(step % 40))
        feed(models, batch, spec, params, rng)
    for model in models.by_name.values():
        assert model.reservoir.rows < 5000
        assert is_enough(model.sample().shares(FOREVER), calibrated=False)


def test_neither_batches_nor_threads_change_what_the_sample_tells():
    spec, params = setup(3, 2, chunk_size=1000, cells=100, cell_budget=600)
    vectors = np.random.default_rng(0).normal(size=(9500, 2))
    rows = replace(points(vectors), texts=np.array([b"row %d" % n for n in range(9500)], object))
    told = []
    for step, threads in [(9500, 1), (333, 2)]:
        clusterer = Clusterer(spec, params, seed=1, threads=threads)
        for start in range(0, len(rows), step):
            clusterer.add(rows[start : start + step])
        description = clusterer.results()["default"].description
        told.append((description.profiles, description.recent_shares.tolist()))
    assert told[0] == told[1]


@pytest.mark.parametrize(
    ("scale", "dim", "dtype", "number_bytes"),
    [(1, 64, "f8", 2), (1, 63, "f4", 4), (9, 64, "f4", 4), (9, 64, "f8", 8)],
)
def test_rows_travel_exactly_but_for_embeddings(scale, dim, dtype, number_bytes):
    spec, params = setup(2, dim, cells=400)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, dim))
    vectors = (scale * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(dtype)
    texts = np.array([None, *("é".encode() * n for n in range(99))], object)
    rows = replace(points(vectors), vectors=vectors, texts=texts)
    values = encode_summary(SummaryMessage(samples=draw_samples(rows, params, rng)), spec, 9000)
    assert max(map(len, values)) <= 9000
    assert sum(map(len, values)) < vectors.size * number_bytes + 14_500
    parts = [sample for value in values for _, sample in decode_summary(value, spec).samples]
    back = type(parts[0]).concatenate(parts)
    assert back.texts.tolist() == texts.tolist()
    assert np.abs(back.vectors - vectors).max() <= (3e-4 if number_bytes == 2 else 0)


def test_a_restart_keeps_the_sample_and_a_trickle_does_not_rewrite_it():
    rig = MergerRig(*setup(2, 8))
    rig.merge(points(rig.rng.normal(size=(1000, 8))))
    start = len(rig.log.history(rig.names.state))
    for _ in range(20):
        rig.restart()
        rig.merge(points(rig.rng.normal(size=(2, 8))))
    [model] = read_state(rig.log.read(rig.names.state)).models
    assert model.sample().counts.sum() == 1040
    written = [r for r in rig.log.history(rig.names.state)[start:] if b"sample" in r.key()]
    assert sum(len(record.value() or b"") for record in written) < model.sample().vectors.nbytes / 4
