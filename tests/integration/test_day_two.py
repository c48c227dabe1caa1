"""`status --follow` and `label --centers`, as processes on a real broker."""

import json

import numpy as np

from tests.support.pipeline import Pipeline


def test_status_follows_a_labeller_that_works_by_a_file_alone(kafka, start_ksharp, tmp_path):
    pipeline = Pipeline(kafka, start_ksharp, partitions=1)
    pipeline.send(3)
    np.save(tmp_path / "centers.npy", [[200, 200], [0, 0], [100, 100]])
    labeller = start_ksharp("label", *pipeline.where, "--centers", tmp_path / "centers.npy")
    labeller.wait_until(lambda: labeller.metric("ksharp_vectors_total") == 3, "labels")
    assert [label["cluster"] for label in pipeline.labels()] == [1, 2, 0]

    status = start_ksharp("status", *pipeline.where, "--follow", "--json")

    def shows(**expected):
        newest = status.events()[-1]["roles"]["labellers"] if status.events() else {}
        return expected.items() <= newest.items()

    status.wait_until(lambda: shows(alive=1, lag=0), "a labeller at work")
    assert labeller.stop() == 0
    pipeline.send(5)
    status.wait_until(lambda: shows(alive=0, lag=5), "its lag")
    assert "Labellers: none is running" in json.dumps(status.events()[-1]["attention"])
