"""docs/guides/faiss-index.md, from a file and from a pipeline."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from ksharp.stored.vectors import pack_vectors
from tests.support.manual import examples
from tests.support.processes import run_ksharp

PAGE = "guides/faiss-index.md"
NUMBER = r"\d+(?:\.\d+)?"


def python(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["file", "pipeline"])
def test_the_index_has_the_recall_shown(source, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, build = examples(PAGE, "python")
    fit, export = (shlex.split(command)[1:] for command in examples(PAGE, "sh"))
    python(make)
    if source == "file":
        done = run_ksharp(*fit)
    else:
        pipeline = request.getfixturevalue("new_pipeline")("--metric=cosine", k=512, dim=64)
        pipeline.kafka.produce(pipeline.topic, pack_vectors(np.load("vectors.npy"), 100))
        pipeline.start("run")
        pipeline.await_document(count=20_000)
        done = run_ksharp(*export, *pipeline.where)  # the later --topic counts
    assert done.returncode == 0, done.stderr

    printed, [shown] = python(build), examples(PAGE, "text")

    assert re.sub(NUMBER, "", printed) == re.sub(NUMBER, "", shown)
    ours, theirs = ([float(one) for one in re.findall(NUMBER, text)] for text in (printed, shown))
    assert ours == pytest.approx(theirs, abs=0.021)
