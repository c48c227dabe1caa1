"""The deployment files and docs keep up with the code."""

import re
import tomllib

import pytest
import yaml

from deploy import paths
from deploy.dashboard import dashboard
from deploy.generated import WITHOUT_HELM
from ksharp.ops.catalogue import CATALOGUE


@pytest.mark.parametrize("path", WITHOUT_HELM, ids=lambda path: path.name)
def test_a_generated_file_is_current(path):
    assert path.read_text(encoding="utf-8") == WITHOUT_HELM[path](), "Run `make manifests`."


def test_the_chart_names_the_image_of_this_version():
    project = tomllib.loads((paths.ROOT / "pyproject.toml").read_text())["project"]
    chart = yaml.safe_load((paths.CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == project["version"]


def test_the_docs_say_what_to_do_about_every_alert():
    (group,) = yaml.safe_load(paths.ALERTS.read_text())["groups"]
    documented = re.findall(r"^\| `(Ksharp\w+)`", paths.MONITORING_DOC.read_text(), re.MULTILINE)
    assert documented == [rule["alert"] for rule in group["rules"]]


def test_no_metric_has_a_label_that_a_scrape_would_overwrite():
    added = {"job", "instance", "cluster", "namespace", "pod", "container", "service", "endpoint"}
    assert [metric.name for metric in CATALOGUE if added & set(metric.labels)] == []


def test_every_range_spans_four_scrapes_at_the_default_of_one_a_minute():
    targets = [target for panel in dashboard()["panels"] for target in panel.get("targets", [])]
    rates = [target for target in targets if "$__rate_interval" in target["expr"]]
    assert {target.get("interval") for target in rates} == {"1m"}
    queries = paths.ALERTS.read_text() + "".join(target["expr"] for target in targets)
    seconds = {"s": 1, "m": 60, "h": 3600}
    ranges = re.findall(r"\[(\d+)([smh])[]:]", queries)
    assert min(int(count) * seconds[unit] for count, unit in ranges) >= 240
