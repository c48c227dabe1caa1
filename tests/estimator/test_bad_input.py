from datetime import datetime

import numpy as np
import pyarrow
import pytest

from ksharp.estimator import InputError, StreamingKMeans

ROWS = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]])
NOW_S = 1_700_000_000


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 0}, "n_clusters: 0 is not in the range"),
        ({"n_clusters": 2.5}, "n_clusters: 2.5 is not an integer"),
        ({"n_clusters": None}, "n_clusters"),
        ({"n_clusters": 10**9}, "n_clusters"),
        ({"metric": "manhattan"}, "metric: 'manhattan' is not one of"),
        ({"reducer": "bico"}, "reducer"),
        ({"scales": [1]}, "scales needs 2 numbers, found 1"),
        ({"scales": [1, 0]}, "scales must all be positive"),
        ({"half_life": -1}, "half_life: expected a duration"),
        ({"half_life": "1h", "window": "2h"}, "half_life and window exclude each other"),
        ({"window": "1h", "pane": "7m"}, "whole panes"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        StreamingKMeans(**parameters).fit(ROWS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[1, 2], [np.nan, 0], [1, 1]]}, "Row 1 of X holds NaN"),
        ({"X": [[1, 2], [1, 1], [1e30, 0]]}, "Row 2 of X holds a value beyond"),
        ({"X": [[0, 0], [1, 1], [0, 0]]}, "Row 0 of X is zero.* 2 of 3"),
        ({"X": [[1, 2, 3]]}, "expecting 2 features"),
        ({"sample_weight": [1, -1, 1]}, "Row 1 of sample_weight.*found -1"),
        ({"sample_weight": [1, 1, np.nan]}, "Row 2 of sample_weight.*found nan"),
        ({"sample_weight": 1e13}, "found 10000000000000"),
        ({"sample_weight": [1, 1]}, "one for each of 3 rows"),
        ({"timestamps": None}, "Pass timestamps"),
        ({"timestamps": "yesterday"}, "found yesterday"),
        ({"timestamps": NOW_S * 1000}, "as s since 1970"),
        ({"timestamps": [NOW_S, np.nan, NOW_S]}, "Row 1 of timestamps.*found nan"),
        ({"timestamps": np.datetime64("2200-01-01")}, "found 2200-01-01"),
        ({"timestamps": np.datetime64("NaT", "s")}, "found NaT"),
    ],
)
def test_a_bad_batch_is_refused_whole_and_the_model_stands(arguments, message):
    model = StreamingKMeans(2, metric="cosine", half_life="1h").partial_fit(ROWS, timestamps=NOW_S)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": ROWS, "timestamps": NOW_S} | arguments)
    assert model.n_samples_seen_ == 3
    assert model.cluster_weights_.sum() == pytest.approx(3)


def test_timestamps_without_forgetting_change_nothing():
    model = StreamingKMeans(1).partial_fit(ROWS, timestamps=[0, NOW_S, NOW_S])
    assert model.cluster_centers_[0] == pytest.approx(ROWS.mean(axis=0))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: StreamingKMeans(metric="cosine").fit(ROWS), "same metric"),
        (lambda: StreamingKMeans().fit(ROWS.T), "same dim merge: expected 2, found 3"),
        (lambda: StreamingKMeans(window=60).fit(ROWS, timestamps=NOW_S), "same window"),
        (StreamingKMeans, "not fitted"),
    ],
)
def test_estimators_of_another_meaning_do_not_merge(other, message):
    model = StreamingKMeans().fit(ROWS)
    with pytest.raises(ValueError, match=message):
        model.merge(other())
    assert model.n_samples_seen_ == 3


def test_columns_in_another_order_are_refused():
    table = pyarrow.table({"load": ROWS[:, 0], "heat": ROWS[:, 1]})
    swapped = table.select(["heat", "load"])
    model = StreamingKMeans().merge(StreamingKMeans().fit(table))
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(swapped)
    with pytest.raises(InputError, match="same feature names"):
        model.merge(StreamingKMeans().fit(swapped))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(ROWS)


def test_times_with_a_zone_and_numpy_durations_mean_what_they_say():
    stamps = [datetime.fromisoformat(f"2024-03-05T12:00{zone}") for zone in ("+02:00", "", "Z")]
    model = StreamingKMeans(1, half_life=np.timedelta64(2, "h")).fit(ROWS, timestamps=stamps)
    assert model.cluster_weights_.tolist() == pytest.approx([2.5])
