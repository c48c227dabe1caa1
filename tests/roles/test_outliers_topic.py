import json

import numpy as np
import pytest

from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline
from tests.support.schemas import validate

SPIKE = {"cpu": 0.5, "bytes": 693_375_640}


def readings(count, seed=0):
    rows = np.random.default_rng(seed).normal([0.5, 2000], [0.05, 300], (count, 2))
    return [{"cpu": cpu, "bytes": size} for cpu, size in rows.tolist()]


def send(pipeline, records):
    pipeline.send([json.dumps({"host": record}).encode() for record in records])


def outliers(pipeline):
    return [json.loads(record.value()) for record in pipeline.log.read(pipeline.names.outliers)]


@pytest.fixture
def pipeline():
    fields = ("host.cpu", "host.bytes")
    return MemoryPipeline(k=5, format="json", fields=fields, scales="auto", outliers=99.9)


def learn(pipeline, records, loops):
    count = len(records) + sum(document["count"] for document in pipeline.documents()[-1:])
    send(pipeline, records)
    turn_until(lambda: [one["count"] for one in pipeline.documents()[-1:]] == [count], *loops)


def test_a_repeated_outlier_stays_one_for_a_labeller_live_restarted_or_behind(pipeline):
    send(pipeline, readings(3000))
    learners = [pipeline.loop(role) for role in ("worker", "merger")]
    turn_until(pipeline.documents, *learners)
    labeller = pipeline.loop("labeller")
    send(pipeline, [SPIKE] * 3)
    turn_until(lambda: len(pipeline.labels()) == 3003, labeller)
    labeller.close()
    turn_until(lambda: pipeline.documents()[-1]["count"] == 3003, *learners)
    learn(pipeline, [SPIKE] * 200, learners)
    turn_until(lambda: len(pipeline.labels()) == 3203, pipeline.loop("labeller"))

    labels, found = pipeline.labels(), outliers(pipeline)
    assert found == [label for label in labels if label["outlier_percentile"] >= 99.9]
    assert found[-203:] == labels[3000:]
    assert len(found) - 203 < 12
    assert found[-1]["distance"] < 1e-3  # it has a center of its own by now
    assert found[-1]["why"][0] == {
        "name": "bytes",
        "value": SPIKE["bytes"],
        "expected": pytest.approx(2000, abs=700),
        "share": 1,
    }
    validate(found[-1], "label")
    reports = pipeline.heard["labeller"].reports
    assert sum(report.outliers for report in reports) == len(found)
    assert sum(report.expected_outliers for report in reports) == pytest.approx(3.203)


def test_names_and_percentiles_outlast_the_merger(pipeline):
    send(pipeline, readings(2000))
    worker, merger = (pipeline.loop(role) for role in ("worker", "merger"))
    [first] = turn_until(pipeline.documents, worker, merger)
    merger.close()
    pipeline.send([b"a reject, so that the result is repeated"])
    turn_until(lambda: pipeline.documents()[1:], worker, pipeline.loop("merger", fields=None))

    again = pipeline.documents()[-1]
    assert again["columns"] == ["cpu", "bytes"]
    assert again["outlier_percentiles"] == first["outlier_percentiles"] is not None
    validate(again, "centers")


def test_nothing_is_an_outlier_while_there_is_too_little_data_to_say(pipeline):
    send(pipeline, [*readings(300), SPIKE])
    loops = [pipeline.loop(role, scales=None) for role in ("worker", "merger", "labeller")]
    turn_until(lambda: len(pipeline.labels()) == 301, *loops)
    assert {label["outlier_percentile"] for label in pipeline.labels()} == {None}
    assert pipeline.labels()[-1]["why"][0]["name"] == "bytes"
    assert outliers(pipeline) == []
