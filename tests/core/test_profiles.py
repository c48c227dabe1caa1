"""Keywords and examples."""

import numpy as np
import pytest

from ksharp.core.sample.keywords import Vocabulary
from ksharp.core.sample.profiles import Profiler
from ksharp.core.sample.rows import Sample


@pytest.mark.parametrize(
    ("common", "inside", "outside"),
    [
        ("the of", "refund", "login"),
        ("и на", "возврат", "пароль"),
        ("का है", "किताब", "पानी"),
        ("في من", "فاتورة", "حساب"),
        ("및 그", "환불", "로그인"),
    ],
)
def test_keywords_are_whole_words_that_the_rest_lacks(common, inside, outside):
    texts = [f"{common} {inside.upper()}, 404 once{n}" for n in range(9)]
    texts += [f"{common} {outside}"] * 30
    assert Vocabulary(texts, np.ones(39)).keywords(np.arange(9)) == (inside,)


def test_keywords_fade_and_a_plural_is_not_a_second_word():
    texts = ["outage"] * 20 + ["refund refunds"] * 10 + ["other"] * 100
    weights = np.ones(130)
    assert Vocabulary(texts, weights).keywords(np.arange(30)) == ("outage", "refund")
    weights[:20] = 0.01
    assert Vocabulary(texts, weights).keywords(np.arange(30))[0] == "refund"


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("оплата оплаты оплатой", 1),
        ("konto konten", 1),
        ("किताबें किताबों", 1),
        ("http2 http3", 2),
        ("card cart password passport", 4),
    ],
)
def test_forms_of_one_word_are_one_keyword(words, count):
    vocabulary = Vocabulary([words] * 5 + ["other"] * 20, np.ones(25))
    assert vocabulary.keywords(np.arange(5)) == tuple(words.split()[:count])


def examples(vectors, texts, decays=None):
    rows = len(vectors)
    encoded = np.array([text.encode() for text in texts], object)
    sample = Sample(vectors, np.zeros(rows, np.int64), np.ones(rows), texts=encoded)
    profiler = Profiler(sample, np.ones(rows) if decays is None else decays, "euclidean")
    return profiler.profile(np.arange(rows), np.zeros(vectors.shape[1])).examples


def test_examples_are_central_and_recent():
    vectors = np.random.default_rng(0).normal(size=(400, 8))
    found = examples(vectors, map(str, range(400)), decays=np.exp2(np.linspace(-8, 0, 400)))
    lengths = np.linalg.norm(vectors, axis=1)
    assert len(found) == 3
    for example in found:
        assert int(example.text) > 300
        assert example.distance == float(f"{lengths[int(example.text)]:.4g}")
        assert example.distance < np.quantile(lengths, 0.2)


@pytest.mark.parametrize("dim", [1, 2])
def test_a_dense_cluster_has_three_examples(dim):
    vectors = np.random.default_rng(0).normal(size=(4000, dim))
    assert len(examples(vectors, map(str, range(4000)))) == 3


def test_examples_differ_though_most_records_are_one_message():
    vectors = np.r_[np.eye(3), np.zeros((200, 3))]
    found = examples(vectors, ["b", "c", "d", *["Same  text", "same text"] * 100])
    assert [example.text.lower().split() for example in found].count(["same", "text"]) == 1
    assert len(found) == 3
