"""What `check` advises must work when it is followed."""

import json
import re
import shlex

import numpy as np


def advice(result):
    assert result.returncode == 0, result.stdout
    return shlex.split(re.search(r"give every service (.*?)(  |$)", result.stdout, re.M)[1])


def test_embeddings_get_cosine_and_text_and_a_typo_is_loud(pipeline):
    rows = np.random.default_rng(0).normal(size=(30, 384)).tolist()
    values = [json.dumps({"id": 1, "text": "my parcel is late", "v": row}) for row in rows]
    pipeline.kafka.produce(pipeline.topic, values)

    flags = advice(pipeline.command("check"))
    typo = pipeline.command("check", *flags[:6], "--text-field", "txet")
    service = pipeline.start("run", *flags, "--text-field", "txet")
    pipeline.await_document(count=30, metric="cosine")
    status = pipeline.command("status")

    assert " ".join(flags) == "--format json --field v --dim 384 --metric cosine --text-field text"
    assert typo.returncode == 1
    assert "txet: none of the 30 records tried has it. Did you mean 'text'?" in typo.stdout
    assert "need --metric cosine" in typo.stdout
    [error] = [event for event in service.events() if event["level"] == "error"]
    assert "Did you mean 'text'?" in error["message"]
    assert status.returncode == 1
    assert "Workers: no record has had --text-field txet" in status.stdout


def test_mixed_readings_get_a_condition(pipeline):
    cpu = {"fields": {"user": 10, "system": 2}, "name": "cpu", "timestamp": 1767225600}
    memory = {"fields": {"used": 40}, "name": "mem", "timestamp": 1767225600}
    pipeline.kafka.produce(pipeline.topic, map(json.dumps, [cpu, cpu, memory] * 10))

    result = pipeline.command("check")

    flags = "--format json --where name=cpu --fields fields.user,fields.system --dim 2"
    assert advice(result) == flags.split()
    assert "20 vectors in the newest 30 records; 10 skipped\n" in result.stdout


def test_text_gets_a_model_and_a_typo_still_fails(pipeline):
    pipeline.kafka.produce(pipeline.topic, [json.dumps({"id": 1, "text": "my parcel is late"})])

    result = pipeline.command("check", "--text-field", "txet")

    assert result.returncode == 1
    assert "Did you mean 'text'?" in result.stdout
    assert "give every service --format json --text-field text --embed " in result.stdout


def test_a_time_gets_its_field_and_unit_and_many_models_get_their_limit(pipeline):
    readings = [{"ts": 1767225600 + n, "cpu": n % 3, "disk": n % 5} for n in range(30)]
    pipeline.kafka.produce(pipeline.topic, map(json.dumps, readings), key="a")
    flags = "--format json --fields cpu,disk --dim 2 -k 3 --model-by key --time-field ts"

    unaided = pipeline.command("check").stdout
    partly = pipeline.command("check", *flags.split()).stdout
    advised = pipeline.command("check", *flags.split(), "--time-unit=s", "--max-models=100").stdout

    assert "add --time-field ts --time-unit s\n" in unaided
    assert "--time-field is not in ms: give --time-unit s\n" in partly
    promised = re.search(r"lower --max-models: with 100, the merger needs at most (.*)", partly)[1]
    assert f"merger {promised}," in advised
    assert "note" not in advised
