import numpy as np
import pytest

from ksharp.estimator import StreamingKMeans
from tests.core.streams import blobs

WORDS = ["parcel", "refund", "password", "invoice"]
ROWS = blobs(20 * np.eye(4), 50)
TEXTS = [f"about my {word}" for word in np.repeat(WORDS, 50)]


def test_k_and_names_are_found_and_a_loaded_estimator_carries_on(tmp_path):
    model = StreamingKMeans("auto", max_clusters=10, random_state=0)
    assert len(model.fit(ROWS[:150], texts=TEXTS[:150]).cluster_centers_) == 3
    model.save(tmp_path / "model")
    loaded = StreamingKMeans.load(tmp_path / "model")
    assert (loaded.get_params(), loaded.cluster_names_) == (
        model.get_params(),
        model.cluster_names_,
    )
    for one in model, loaded:
        one.partial_fit(ROWS[150:], texts=np.array(TEXTS[150:]))
        places = one.predict(20 * np.eye(4))
        assert [one.cluster_names_[at] for at in places] == WORDS
        assert [one.cluster_keywords_[at] for at in places] == [[word] for word in WORDS]
    assert np.array_equal(loaded.cluster_centers_, model.cluster_centers_)


def test_texts_may_be_missing_or_lists_of_words():
    texts = [None if at % 5 == 0 else text.split() for at, text in enumerate(TEXTS)]
    assert sorted(StreamingKMeans(4).fit(ROWS, texts=texts).cluster_names_) == sorted(WORDS)
    model = StreamingKMeans(2).fit(ROWS)
    assert (model.cluster_names_, model.cluster_keywords_) == (["cluster 0", "cluster 1"], [[], []])


@pytest.mark.parametrize("texts", [TEXTS[:3], "x" * 200, 7])
def test_each_row_needs_its_text(texts):
    with pytest.raises(ValueError, match="texts expects one text for each of 200 rows"):
        StreamingKMeans(2).fit(ROWS, texts=texts)


def test_given_centers_start_an_automatic_k():
    model = StreamingKMeans("auto", max_clusters=10, init=20 * np.eye(4)[:2], random_state=0)
    assert len(model.fit(ROWS[:100]).cluster_ids_) == 2
    assert len(model.partial_fit(ROWS).cluster_ids_) == 4
    with pytest.raises(ValueError, match="Raise max_clusters"):
        model.set_params(max_clusters=1).fit(ROWS)
