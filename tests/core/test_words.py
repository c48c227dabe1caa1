import numpy as np
import pytest

from ksharp.core.sample.keywords import Vocabulary
from ksharp.core.sample.words import words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Wi-Fi, COVID-19 and H5N1 - no 5G", "wi-fi covid-19 and h5n1 no 5g"),
        ("C++, (C#) or Node.js? Don’t #panic", "c++ c# or node.js don't panic"),
        ("忘记密码，请问退款", "忘记 密码 请问 退款"),
        ("ชำระพัสดุ", "ชำระ พัสดุ"),
        ("ＲＥＦＵＮＤ ﬁle cafe\u0301", "refund file café"),
        ("❤️ok ✔️done 👍🏽", "ok done"),
        ("see https://a.example/t?utm_source=x (www.b.example) or ann@c.example", "see or"),
        (
            '<p class="msg">late&nbsp;<b>parcel</b><style>a {top: 0}</style><a href="x',
            "late parcel",
        ),
        ("if cpu < max and mem > min", "if cpu max and mem min"),
        ("2026-03-01T10:00:07Z req=eH865cidE5DE1 timeout 404", "req timeout"),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_a_cluster_in_another_language_is_not_known_by_its_function_words():
    german = [f"ich habe die {word} nicht und das ist" for word in ("rechnung", "mahnung") * 5]
    vocabulary = Vocabulary(german + ["where is the parcel that was sent"] * 30, np.ones(40))
    assert vocabulary.keywords(np.arange(10))[:2] == ("rechnung", "mahnung")


def test_function_words_come_last_and_a_compound_is_not_repeated():
    texts = ["at the cash top-up top", "at the top-up w2 w-2"] * 5 + ["it is in the post"] * 30
    keywords = Vocabulary(texts, np.ones(40)).keywords(np.arange(10))
    assert keywords == ("top-up", "cash", "w2", "at")


def test_texts_without_words_have_no_keywords():
    assert Vocabulary(["", "404 !"], np.ones(2)).keywords(np.arange(1)) == ()
