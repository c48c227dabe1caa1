"""The text of each file that follows from the code or the chart."""

import json
import re
import subprocess

import yaml

from deploy import paths
from deploy.dashboard import dashboard
from deploy.memory_template import memory_template
from deploy.values_schema import values_schema
from ksharp.ops.catalogue import CATALOGUE

_MANIFEST_VALUES = "bootstrapServers=kafka:9092,topic=vectors,k=100,dim=128"


def schema_json() -> str:
    (group,) = yaml.safe_load(paths.ALERTS.read_text())["groups"]
    return json.dumps(values_schema([rule["alert"] for rule in group["rules"]]), indent=2) + "\n"


def dashboard_json() -> str:
    return json.dumps(dashboard(), indent=2) + "\n"


def monitoring_doc() -> str:
    """The page as it stands, with its table of metrics made anew."""
    header = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
    rows = "".join(
        f"| `{metric.name}` | {metric.kind} | {', '.join(metric.labels)} | {metric.help} |\n"
        for metric in CATALOGUE
    )
    before, _, after = re.split(
        rf"({re.escape(header)}(?:\|.*\n)*)", paths.MONITORING_DOC.read_text(encoding="utf-8")
    )
    return before + header + rows + after


def manifests() -> str:
    command = ["helm", "template", "ksharp", str(paths.CHART), "--set", _MANIFEST_VALUES]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # Helm's versions differ in the blank lines that they leave.
    lines = "".join(f"{line}\n" for line in rendered.splitlines() if line.strip())
    return f"# Made by `make manifests` from the chart, with {_MANIFEST_VALUES}.\n{lines}"


WITHOUT_HELM = {
    paths.MEMORY_TEMPLATE: memory_template,
    paths.VALUES_SCHEMA: schema_json,
    paths.DASHBOARD: dashboard_json,
    paths.MONITORING_DOC: monitoring_doc,
}
