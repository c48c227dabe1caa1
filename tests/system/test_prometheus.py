"""The Compose file's services as local processes, scraped by a real Prometheus."""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from prometheus_client import CollectorRegistry

from deploy.paths import ALERTS, COMPOSE, DASHBOARD
from ksharp.ops.catalogue import CATALOGUE
from ksharp.ops.metrics import Metrics
from ksharp.ops.server import serve
from ksharp.stats import FleetStats, MergerStats, News, Report, ResultStats, Suspect
from tests.support.cluster import free_port
from tests.support.processes import Service
from tests.support.waiting import wait_until
from tests.system.daemons import daemon

SERVICES = ("worker", "worker-2", "merger", "labeller")
SELECTOR = re.compile(r"\b(?:ksharp|process)_\w+(?:\{[^}]*\})?")


@pytest.fixture(scope="module")
def compose(program):
    command = [program("docker-compose"), "--file", COMPOSE, "--profile", "tiers", "config"]
    rendered = subprocess.run(command, env={"TIERS": "2"}, stdout=subprocess.PIPE, check=True)
    return yaml.safe_load(rendered.stdout)["services"]


@pytest.fixture(scope="module")
def pipeline(compose, kafka, tmp_path_factory):
    """The running services, and the pipeline's name."""
    folder, topic = tmp_path_factory.mktemp("compose"), kafka.create_topic(partitions=4)
    here = {"KSHARP_BOOTSTRAP_SERVERS": kafka.bootstrap, "KSHARP_TOPIC": topic}
    with ExitStack() as stack:
        source = [sys.executable, compose["source"]["volumes"][0]["source"]]
        environment = compose["source"]["environment"] | here
        stack.enter_context(daemon(source, folder / "source.log", env=environment))
        services = []
        for name in SERVICES:
            environment = compose[name]["environment"] | here
            services.append(Service(compose[name]["command"], folder / f"{name}.log", environment))
            stack.callback(services[-1].kill)
        for service in services:
            service.wait_until(lambda s=service: s.metric("ksharp_vectors_total"), "vectors")
        yield services, f"ksharp-{topic}"


@pytest.fixture(scope="module")
def troubled():
    """The address of a second pipeline's metrics, with the series that a healthy one lacks."""
    registry, now_ms = CollectorRegistry(), int(time.time() * 1000)
    metrics = Metrics(registry, "troubled")
    merger, labeller = observers = metrics.observer("merger"), metrics.observer("labeller")
    result = ResultStats(
        *("m", 1, now_ms, 100, 100.0, 1.0, 2),
        change_point_s=now_ms / 1000,
        staleness=1.5,
        imbalance=4.0,
        stale=True,
        at_max_k=True,
        fleet=FleetStats(3, 1, {"quiet": 9000.0}),
    )
    news = {News("m", kind, "outage"): now_ms for kind in ("emerged", "spiked")}
    merger.restored(Report(merger=MergerStats([result], news)))
    labeller.committed(Report(suspects=[Suspect("loud", "cpu", 40)]))
    with serve("127.0.0.1:0", registry, observers) as (host, port):
        yield f"{host}:{port}"


@pytest.fixture(scope="module")
def query(program, pipeline, troubled, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    targets = [troubled, *(service.address() for service in pipeline[0])]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "ksharp", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    command = [
        *(program("prometheus"), f"--config.file={folder}/prometheus.yaml"),
        *(f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{port}"),
    ]

    def ask(expression):
        with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as http:
            http.request("GET", f"/api/v1/query?{urlencode({'query': expression})}")
            return json.load(http.getresponse())["data"]["result"]

    def scrapes_all():
        with suppress(OSError, ValueError):
            return ask(f"sum(up) == {len(targets)}")

    with daemon(command, folder / "prometheus.log"):
        wait_until(scrapes_all, "Prometheus to scrape every service")
        yield ask


def wait_for_data(query, expressions):
    def empty():
        return [expression for expression in expressions if not query(expression)]

    assert expressions
    wait_until(lambda: not empty(), lambda: f"data for {empty()}", timeout_s=60, interval_s=1)


def test_every_metric_in_the_catalogue_is_scraped(query):
    wait_for_data(query, [m.name + "_sum" * (m.kind == "histogram") for m in CATALOGUE])


def test_every_panel_has_data(query, pipeline):
    text = DASHBOARD.read_text()
    for name, value in {
        "pipeline": pipeline[1],
        "namespace": ".*",
        "__rate_interval": "1m",
    }.items():
        text = text.replace(f"${name}", value)
    targets = [
        target for panel in json.loads(text)["panels"] for target in panel.get("targets", [])
    ]
    for target in targets:
        # Compose has no pin and no fleet.
        if re.search("staleness|imbalance|source|excess", target["expr"]):
            target["expr"] = target["expr"].replace(pipeline[1], "troubled")
    wait_for_data(query, [target["expr"] for target in targets])
    for target in targets:
        labels = query(target["expr"])[0]["metric"]
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= labels.keys()


def test_every_alert_reads_series_that_exist_and_only_trouble_fires(query):
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    wait_for_data(query, {s for rule in group["rules"] for s in SELECTOR.findall(rule["expr"])})
    alerts = "KsharpSuddenDrift", "KsharpRetrain", "KsharpSpike", "KsharpEmerging"
    wait_for_data(query, [f'ALERTS{{alertname="{one}", pipeline="troubled"}}' for one in alerts])
    assert query('ALERTS{alertstate="firing", pipeline!="troubled"}') == []


def test_the_metrics_follow_prometheus_conventions(program, pipeline):
    for service in pipeline[0]:
        command = [program("promtool"), "check", "metrics"]
        subprocess.run(command, input=service.get("/metrics")[1], text=True, check=True)


def test_the_report_of_compose_shows_every_tenant(compose, pipeline, kafka, start_ksharp):
    *command, listen = compose["report"]["command"]
    assert listen == f"0.0.0.0:{compose['report']['ports'][0]['target']}"
    here = {"KSHARP_BOOTSTRAP_SERVERS": kafka.bootstrap, "KSHARP_NAME": pipeline[1]}
    port = free_port()
    report = start_ksharp(
        *command, f"127.0.0.1:{port}", env=compose["report"]["environment"] | here
    )

    def models():
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/data") as page:
            return sorted(json.load(page)["models"])

    report.wait_until(lambda: models() == ["north", "south", "west"], "the tenants' models")


def test_compose_mounts_files_that_exist_and_publishes_on_loopback(compose):
    for service in compose.values():
        assert all(Path(volume["source"]).is_file() for volume in service.get("volumes", []))
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_the_prometheus_of_compose_looks_for_every_service(program):
    path = COMPOSE.with_name("prometheus.yaml")
    subprocess.run([program("promtool"), "check", "config", "--syntax-only", path], check=True)
    (job,) = yaml.safe_load(path.read_text())["scrape_configs"]
    assert job["dns_sd_configs"][0]["names"] == list(SERVICES)
