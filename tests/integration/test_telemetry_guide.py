"""docs/guides/alert-on-telemetry.md, on a fresh topic."""

import json
import subprocess
import sys

import pytest

from tests.support.manual import examples
from tests.support.processes import run_ksharp
from tests.support.waiting import wait_until

PAGE = "guides/alert-on-telemetry.md"


def test_the_slow_host_is_flagged_for_its_latency(kafka, start_ksharp, tmp_path):
    topic, config = kafka.create_topic(), tmp_path / "telemetry.toml"
    script, settings = (
        examples(PAGE, language)[0]
        .replace("127.0.0.1:9092", kafka.bootstrap)
        .replace('"telemetry"', f'"{topic}"')
        for language in ("python", "toml")
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    config.write_text(settings + 'flush-interval = "1s"\nemit-interval = "200ms"\n')
    for command in examples(PAGE, "sh")[0].splitlines():
        start_ksharp(*command.replace(config.name, str(config)).split()[1:])

    def outliers():
        name = f"ksharp-{topic}.outliers"
        records = kafka.read(name) if name in kafka.admin.list_topics().topics else []
        found = [json.loads(record.value()) for record in records]
        return found and found[-1]["offset"] == 19_999 and found

    *others, slow = wait_until(outliers, "the last reading's label", interval_s=0.5)

    shown = json.loads(examples(PAGE, "json")[0])
    assert 4 <= len(others) <= 80
    assert slow["outlier_score"] == pytest.approx(shown["outlier_score"], rel=0.2)
    assert slow["fields"] == shown["fields"]
    assert slow["why"][0]["name"] == shown["why"][0]["name"] == "latency_ms"

    for command, name in ("centers", "centers.csv"), ("report", "report.html"):
        run_ksharp(command, "--config", config, "-o", tmp_path / name)
    assert "cpu,bytes,latency_ms" in (tmp_path / "centers.csv").read_text()
    assert "latency_ms" in (tmp_path / "report.html").read_text()
