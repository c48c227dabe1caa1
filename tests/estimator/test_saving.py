"""A fitted estimator is stored data: every release's opens, whole."""

import pickle
import pickletools
import sys
from datetime import timedelta
from pathlib import Path

import joblib
import msgpack
import numpy as np
import pyarrow
import pytest
from scipy.sparse import csr_matrix

from ksharp.estimator import InputError, StreamingKMeans
from tests.support.schemas import SCHEMAS, validate

FROZEN = "estimator-0.1.0.pickle", "estimator-0.2.0.pickle", "estimator.v1.msgpack"
ROWS = np.random.default_rng(0).normal([[0, 0], [20, 0], [0, 200]] * 110, [1, 10])
SIZES = {"chunk_size": 64, "cells": 24, "cell_budget": 96}


def table(rows):
    return pyarrow.table({"load": rows[:, 0], "heat": rows[:, 1]})


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_estimator_opens_whole_and_carries_on(name):
    """Each has seen ROWS, ten seconds apart, the last 130 at weight 2. It was read after 200."""
    modules = set(sys.modules)
    model = StreamingKMeans.load(SCHEMAS / "examples" / name)
    assert not any(module.startswith("ksharp") for module in set(sys.modules) - modules)

    weights = np.where(np.arange(330) < 200, 1, 2) * 2.0 ** ((np.arange(330) - 329) / 360)
    expected = [np.average(ROWS[at::3], 0, weights[at::3]) for at in (1, 0, 2)]
    assert model.cluster_centers_ == pytest.approx(np.array(expected))
    assert model.cluster_weights_.sum() == pytest.approx(weights.sum())
    assert (model.cluster_ids_.tolist(), model.n_samples_seen_) == ([0, 1, 2], 330)
    assert model.feature_names_in_.tolist() == ["load", "heat"]
    assert (model.half_life, model.scales.tolist()) == (timedelta(hours=1), [1, 10])
    assert isinstance(model.random_state, np.random.RandomState)

    model.partial_fit(table(ROWS), timestamps=1_700_003_290)
    assert model.cluster_weights_.sum() == pytest.approx(weights.sum() + 330)
    assert model.predict(table(ROWS[:3])).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine", "reducer": "kmeans#"},
        {"window": "1h", "pane": 600, "trim": 0.01, "scales": (1, np.float32(10))},
        {"init": ROWS[:3], "half_life": timedelta(minutes=5)},
    ],
)
@pytest.mark.parametrize("form", [np.float32, csr_matrix])
def test_a_loaded_estimator_carries_on_exactly(tmp_path, options, form):
    original = StreamingKMeans(3, random_state=0, **SIZES, **options)
    for start in range(0, 330, 55):
        batch, time_s = form(ROWS[start : start + 55]), 1_700_000_000 + 10 * start
        original.partial_fit(batch, timestamps=time_s)
        original.save(tmp_path / "model")
        validate(msgpack.unpackb((tmp_path / "model").read_bytes()), "estimator")
        loaded = StreamingKMeans.load(tmp_path / "model")
        assert np.array_equal(loaded.labels_, original.labels_)
        for model in (original, loaded):
            model.partial_fit(ROWS[:100], timestamps=time_s)
        for name in ("cluster_centers_", "cluster_ids_", "cluster_costs_", "emerging_centers_"):
            assert np.array_equal(getattr(loaded, name), getattr(original, name))


def test_a_pickle_names_only_the_public_class_and_keeps_what_others_have_set(tmp_path):
    model = StreamingKMeans(3).fit(ROWS)
    model.note = "ours"
    texts = [arg for _, arg, _ in pickletools.genops(pickle.dumps(model)) if type(arg) is str]
    assert texts == ["ksharp.estimator", "StreamingKMeans", "note", "ours"]
    assert pickle.loads(pickle.dumps(model)).note == "ours"
    joblib.dump(model, tmp_path / "model")
    assert StreamingKMeans.load(tmp_path / "model").inertia_ == model.inertia_


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


@pytest.mark.parametrize("content", [Intruder(), [StreamingKMeans()], StreamingKMeans(), 7])
def test_another_pickle_is_refused_and_nothing_in_it_runs(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    Path("model").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=r"model cannot be loaded: expected a .*StreamingKMeans"):
        StreamingKMeans.load("model")
    assert not Path("touched").exists()


@pytest.mark.parametrize("name", FROZEN)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    data = (SCHEMAS / "examples" / name).read_bytes()
    for end in range(0, len(data), 997):
        (tmp_path / name).write_bytes(data[:end])
        with pytest.raises(InputError, match="cannot be loaded"):
            StreamingKMeans.load(tmp_path / name)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model").write_bytes(msgpack.packb({"schema": 2}))
    with pytest.raises(InputError, match="a newer ksharp wrote it"):
        StreamingKMeans.load(tmp_path / "model")
