"""--embed with a real model and broker. It downloads the model."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

from ksharp.client import CentersClient
from ksharp.decode.suggest import EMBEDDING_MODEL
from ksharp.embed.encoder import Encoder, encoder_for
from ksharp.embed.model_files import model_files
from ksharp.errors import KsharpError
from tests.support.pipeline import Pipeline
from tests.support.processes import run_ksharp
from tests.support.tiny_model import DIM, sentences, write_model

# The first numbers that sentence-transformers 5.3 gives, with all-MiniLM-L6-v2 on PyTorch.
REFERENCE = {
    "  Héllo WORLD\n": [-0.034477, 0.031023, 0.006735, 0.026109],
    "包裹在哪里": [0.060502, 0.054776, 0.074120, 0.084701],
    "😀 ok [SEP] x": [-0.070160, -0.080707, 0.051032, 0.005822],
    "https://a.b/c?d=1": [-0.109395, 0.048845, -0.019232, 0.012059],
}
JSON = "--format", "json", "--text-field", "text"


def send(pipeline, texts):
    pipeline.kafka.produce(pipeline.topic, [json.dumps({"text": text}) for text in texts])


def test_vectors_match_sentence_transformers_and_do_not_depend_on_the_batch():
    texts = [*REFERENCE, *sentences(60)]
    together = encoder_for(EMBEDDING_MODEL).encode(texts)
    fresh = Encoder(model_files(EMBEDDING_MODEL))

    unit = together / np.linalg.norm(together, axis=1, keepdims=True)
    np.testing.assert_allclose(unit[:4, :4], list(REFERENCE.values()), atol=1e-5)
    assert np.array_equal(together, np.vstack([fresh.encode([text]) for text in texts]))


def test_a_copy_is_the_same_model_and_needs_no_network(tmp_path):
    folder = tmp_path / "model"
    subprocess.run([sys.executable, "-m", "ksharp.embed", EMBEDDING_MODEL, folder], check=True)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    fit = "fit", "-k", 1, "--text-column", "text", "--json", "--embed"

    copied = run_ksharp(*fit, folder, input='{"text": "hello"}', env=offline)
    named = run_ksharp(*fit, EMBEDDING_MODEL, input='{"text": "hello"}', env=offline)

    digest = model_files(EMBEDDING_MODEL).embedding.digest
    assert json.loads(copied.stdout)["embed"] == f"{folder}@{digest}"
    assert "is no folder, and Hugging Face did not give it" in named.stderr


def test_counts_stay_exact_through_kills_and_other_models_stay_out(kafka, start_ksharp, tmp_path):
    model, other = write_model(tmp_path / "a"), write_model(tmp_path / "b", seed=1)
    quick = "-X", "session.timeout.ms=2000", "-X", "heartbeat.interval.ms=500"
    quick += "-X", "transaction.timeout.ms=3000"
    pipeline = Pipeline(kafka, start_ksharp, *JSON, "--embed", model, *quick, dim=DIM)
    pipeline.start("merger")
    texts = [*sentences(9000), *[""] * 10]
    send(pipeline, texts)
    for _ in range(2):
        services = [pipeline.start("worker"), pipeline.start("label")]
        for service in services:
            service.wait_until(lambda: service.metric("ksharp_vectors_total"))  # noqa: B023
        send(pipeline, texts)
        for service in services:
            service.kill()
    pipeline.start("worker")
    labeller = pipeline.start("label")

    pipeline.await_document(count=27_000, rejected=30, gap_offsets=0, overlap_offsets=0)
    pipeline.await_no_lag(pipeline.names.labeller_group)
    labeller.stop()
    labels = pipeline.labels()
    assert len({(one["partition"], one["offset"]) for one in labels}) == len(labels) == 27_030

    saved = tmp_path / "other.json"
    rows = "".join(json.dumps({"text": text}) + "\n" for text in texts[:9])
    run_ksharp("fit", "-k", 3, "--text-column", "text", "--embed", other, "-o", saved, input=rows)
    assert f"made with --embed {other}@" in pipeline.command("pin", saved).stderr
    with CentersClient(kafka.bootstrap, pipeline.topic) as client:
        ids = client.predict(["late parcel", "reset password", "parcel lost"])
        assert ids[0] == ids[2] != ids[1] == client.label("reset password")[0]["cluster"]
        for bad in np.ones((1, DIM)), ["late", ""]:
            with pytest.raises(ValueError, match=r"Expected a text|Row 1 .* no_text"):
                client.predict(bad)
    wrong = CentersClient(kafka.bootstrap, pipeline.topic, embed=other)
    with wrong, pytest.raises(KsharpError, match="Use the same model"):
        wrong.predict(["late"])


def test_a_slow_batch_costs_neither_the_group_nor_a_transaction(kafka, start_ksharp):
    timeouts = "session.timeout.ms=5000", "max.poll.interval.ms=5000", "transaction.timeout.ms=3000"
    pipeline = Pipeline(kafka, start_ksharp, partitions=1, dim=384)
    send(pipeline, sentences(30))
    advice = pipeline.command("check").stdout.partition("give every service ")[2].splitlines()[0]
    pipeline.flags += [*shlex.split(advice), *(f"-X{one}" for one in timeouts)]
    service = pipeline.start("run")
    pipeline.await_document(count=30)

    # The short texts have set the size of a batch, so these come in one.
    long = [json.dumps({"text": " ".join(sentences(200, seed))}) for seed in range(48)]
    kafka.produce(pipeline.topic, long, config={"linger.ms": 1000})
    pipeline.await_document(count=78)

    assert shlex.split(advice) == [*JSON, "--embed", EMBEDDING_MODEL]
    assert sum(event["message"] == "restored" for event in service.events()) == 2
    assert service.metric("ksharp_transactions_total", outcome="aborted") == 0
