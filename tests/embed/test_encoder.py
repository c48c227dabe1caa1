import shutil
from pathlib import Path

import numpy as np
import pytest

from ksharp.embed.encoder import Encoder, encoder_for
from ksharp.embed.model_files import model_files
from ksharp.embed.network import Network
from ksharp.errors import KsharpError
from tests.support.tiny_model import DIM, sentences, token_states, write_model

TEXT = "Parcel LATE refund whatever"
MODULES = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]


def pooled(**config):
    return {"modules.json": MODULES, "1_Pooling/config.json": config}


@pytest.mark.parametrize(
    ("files", "pool"),
    [
        ({}, lambda states: states.mean(0)),
        (pooled(pooling_mode_cls_token=True), lambda states: states[0]),
        (pooled(pooling_mode="lasttoken"), lambda states: states[-1]),
        (pooled(pooling_mode_weightedmean_tokens=True), lambda s: np.arange(1, 7) @ s / 21),
        (
            pooled(pooling_mode_mean_sqrt_len_tokens=True, pooling_mode_max_tokens=True),
            lambda states: [*states.max(0), *states.sum(0) / 6**0.5],
        ),
    ],
    ids=["unnamed", "cls", "last", "weighted", "two"],
)
def test_the_pooling_is_the_models_own(tmp_path, files, pool):
    [vector] = encoder_for(write_model(tmp_path, files=files)).encode([TEXT])
    assert vector == pytest.approx(pool(token_states(TEXT)), abs=1e-6)


@pytest.mark.parametrize(
    ("files", "max_tokens"),
    [
        ({}, 512),
        ({"tokenizer_config.json": {"model_max_length": 1e30}}, 512),
        ({"tokenizer_config.json": {"model_max_length": 9}}, 9),
        ({"config.json": {"max_position_embeddings": 7}}, 7),
        (
            {
                "sentence_bert_config.json": {"max_seq_length": 12},
                "tokenizer_config.json": {"model_max_length": 9},
            },
            12,
        ),
    ],
)
def test_a_long_text_is_cut_at_the_models_length(tmp_path, files, max_tokens):
    text = " ".join(sentences(300)) * 100
    [vector] = encoder_for(write_model(tmp_path, files=files)).encode([text])
    assert vector == pytest.approx(token_states(text, max_tokens).mean(0), abs=1e-5)


def test_the_default_prompt_goes_first(tmp_path):
    prompts = {"prompts": {"query": "card "}, "default_prompt_name": "query"}
    model = write_model(tmp_path, files={"config_sentence_transformers.json": prompts})
    vectors = encoder_for(model).encode([TEXT, ""])
    assert vectors[0] == pytest.approx(token_states(f"card {TEXT}").mean(0), abs=1e-6)
    assert not vectors[1].any()


@pytest.mark.parametrize("leaky", [False, True])
def test_a_text_has_the_same_bits_however_it_is_batched(tmp_path, leaky):
    files, texts = model_files(write_model(tmp_path, leaky=leaky)), sentences(100)
    alone = Encoder(files)
    expected = np.vstack([alone.encode([text]) for text in texts])
    assert np.array_equal(Encoder(files).encode(texts[::-1]), expected[::-1])


def test_repeated_texts_are_embedded_once_within_a_bounded_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("ksharp.embed.encoder.CACHE_BYTES", 2 * (4 * DIM + 256))
    encoder, run, rows = Encoder(model_files(write_model(tmp_path))), Network.run, []
    monkeypatch.setattr(Network, "run", lambda self, ids: rows.extend(ids) or run(self, ids))

    def newly_embedded(text):
        rows.clear()
        expected = [token_states(word).mean(0) for word in text.split()]
        np.testing.assert_allclose(encoder.encode(text.split()), expected, atol=1e-6)
        return len(rows)

    assert newly_embedded("late lost late card late") == 3
    assert newly_embedded("late card") == 0
    assert newly_embedded("lost") == 1


def test_no_text_is_a_fault(tmp_path):
    vectors = encoder_for(write_model(tmp_path)).encode(["", " \n", "\0\u200b", "late \ud800"])
    assert vectors.any(axis=1).tolist() == [False, False, False, True]


def test_a_model_is_known_by_its_content(tmp_path):
    def identity(name, **options):
        return model_files(write_model(tmp_path / name, **options)).embedding

    first = identity("first")
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")

    assert model_files(str(copy)).embedding == first
    assert model_files(f"{copy}@{first.digest}").embedding == first
    assert identity("weights", seed=1) != first
    assert identity("pooling", files=pooled(pooling_mode="cls")) != first
    assert identity("length", files={"sentence_bert_config.json": {"max_seq_length": 9}}) != first
    with pytest.raises(KsharpError, match="its files have changed"):
        model_files(f"{tmp_path / 'weights'}@{first.digest}")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("onnx/model.onnx", None, "one other .onnx file, found 0"),
        ("onnx/model.onnx", "version https://git-lfs", "Cannot run --embed"),
        ("tokenizer.json", None, "tokenizer.json"),
        ("tokenizer.json", "{}", "Cannot run --embed"),
        ("config.json", "[1]", "Cannot use --embed"),
        ("config.json", '{"hidden_size": 9}', "expected 9 numbers as in config.json, found 8"),
        ("modules.json", '[{"type": "models.Dense"}]', "a layer after the pooling"),
        ("modules.json", '[{"type": "Pooling", "path": "gone"}]', "gone/config.json"),
    ],
)
def test_a_broken_model_is_refused_at_once(tmp_path, name, content, said):
    path = Path(write_model(tmp_path), name)
    path.write_text(content) if content else path.unlink()
    with pytest.raises(KsharpError, match=said):
        encoder_for(str(tmp_path))


def test_a_missing_folder_is_not_sought_on_the_network(tmp_path):
    with pytest.raises(KsharpError, match="expects a folder, or a Hugging Face name"):
        model_files(str(tmp_path / "gone"))
