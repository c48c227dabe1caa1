"""docs/guides/alert-on-telemetry.md, on a fresh topic."""

import json
import subprocess
import sys

from tests.support.manual import examples
from tests.support.processes import run_ksharp

PAGE = "guides/alert-on-telemetry.md"
READINGS = 4 * 288 * 40


def test_both_faults_are_named_by_host_and_field(kafka, start_ksharp, tmp_path):
    topic, config = kafka.create_topic(), tmp_path / "telemetry.toml"
    script, settings = (
        examples(PAGE, language)[0]
        .replace("127.0.0.1:9092", kafka.bootstrap)
        .replace('"telemetry"', f'"{topic}"')
        for language in ("python", "toml")
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    config.write_text(settings + 'flush-interval = "1s"\nemit-interval = "200ms"\n')
    run, label, outliers = (
        line.replace(config.name, str(config)).split()[1:]
        for line in "".join(examples(PAGE, "sh")[:2]).splitlines()
    )

    service = start_ksharp(*run)
    service.wait_until(lambda: service.metric("ksharp_result_vectors") == READINGS, "a result")
    labeller = start_ksharp(*label)
    labeller.wait_until(lambda: labeller.metric("ksharp_vectors_total") == READINGS, "the labels")

    table = run_ksharp(*outliers).stdout

    def named(text):
        return {(line.split()[0], line.split()[-1]) for line in text.splitlines()}

    assert named(table) == named(examples(PAGE, "text")[0])
    for source, field in ("web-0", "bytes"), ("web-7", "memory"):
        assert labeller.metric("ksharp_source_outliers", source=source, field=field) >= 20
    assert "sources    40\n" in run_ksharp("status", "--config", config).stdout

    # A saved model holds the baselines: this reading is usual for one host and not for another.
    model, probes = tmp_path / "model.json", tmp_path / "probes.csv"
    run_ksharp("centers", "--config", config, "-o", model)
    rows = [f"{host},2024-03-05T06:00:00Z,40,30,6200" for host in ("web-10", "web-30")]
    probes.write_text("\n".join(["host,time,cpu,memory,bytes", *rows]))
    found = run_ksharp("outliers", probes, "--centers", model, "--time-column=time", "--json")
    assert json.loads(found.stdout)["source"] == "web-30"
