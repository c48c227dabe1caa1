"""The Grafana dashboard. In a query, `{P` opens a selector for the chosen pipeline."""

from typing import Any, NamedTuple

_PIPELINE = '{namespace=~"$namespace", pipeline="$pipeline"'
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GRID_WIDTH = 24
# A rate spans four steps. Grafana assumes a scrape every 15 s, but Prometheus's default is 1 m.
_LEAST_RATE_STEP = "1m"
_OWN_PROCESSES = "and on (job, instance) ksharp_build_info{P}"


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]  # by legend
    kind: str = "timeseries"


def _stat(title: str, unit: str, query: str) -> Panel:
    return Panel(title, unit, {title: query}, "stat")


def _rate(metric: str, by: str) -> str:
    return f"sum by ({by}) (rate({metric}{{P}}[$__rate_interval]))"


def _by_model(title: str, expression: str) -> Panel:
    return Panel(title, "short", {"{{model}}": f"max by (model) ({expression})"})


def _by_cluster(title: str, expression: str) -> Panel:
    names = "topk by (model, cluster_id) (1, ksharp_cluster_info{P})"
    query = f"max by (model, cluster_id) ({expression})"
    query += f" * on (model, cluster_id) group_left (name) {names}"
    return Panel(title, "percentunit", {"{{model}} {{cluster_id}}: {{name}}": query})


_ROWS = {
    "Overview": [
        _stat(
            "Vectors a second",
            "short",
            'sum(rate(ksharp_vectors_total{P, role="worker"}[$__rate_interval]))',
        ),
        _stat("Lag of the workers", "short", 'sum(ksharp_lag_records{P, role="worker"})'),
        _stat("Age of the result", "s", "time() - max(ksharp_last_result_timestamp_seconds{P})"),
        _stat("Active mergers", "short", "sum(ksharp_merger_active{P})"),
        _stat("Share of roles ready", "percentunit", "avg(ksharp_ready{P})"),
        _stat("Models", "short", "max(ksharp_models{P})"),
        _stat("Pinned models", "short", "max(ksharp_pinned_models{P})"),
        _stat("Emerging groups", "short", "sum(ksharp_result_emerging_groups{P})"),
    ],
    "Stream": [
        Panel("Vectors", "cps", {"{{role}}": _rate("ksharp_vectors_total", "role")}),
        Panel(
            "Records",
            "cps",
            {"{{role}} {{outcome}}": _rate("ksharp_records_total", "role, outcome") + " > 0"},
        ),
        Panel(
            "Rejects",
            "cps",
            {"{{role}} {{reason}}": _rate("ksharp_rejects_total", "role, reason") + " > 0"},
        ),
        Panel(
            "Outliers",
            "cps",
            {
                "found": _rate("ksharp_outliers_total", "role"),
                "expected": _rate("ksharp_expected_outliers_total", "role"),
            },
        ),
        Panel(
            "Lag, the 20 largest",
            "short",
            {"{{role}} {{partition}}": "topk(20, ksharp_lag_records{P})"},
        ),
    ],
    "Models": [
        _by_model("Cost per vector", "ksharp_result_cost_bound{P} / (ksharp_result_weight{P} > 0)"),
        _by_model("Drift: shift of the centers", "ksharp_result_center_shift{P}"),
        _by_model("Drift: fit of the newest data", "ksharp_result_fit_ratio{P}"),
        _by_model("Staleness of pinned or given centers", "ksharp_result_staleness{P}"),
        _by_model("Imbalance of pinned or given centers", "ksharp_result_imbalance{P}"),
        _by_model("Weight after forgetting", "ksharp_result_weight{P}"),
    ],
    "Clusters": [
        _by_cluster("Share of the heaviest clusters", "ksharp_cluster_share{P}"),
        _by_cluster(
            "Rising and falling: recent share less overall share",
            "ksharp_cluster_recent_share{P} - ksharp_cluster_share{P}",
        ),
        _by_model("Number of clusters", "ksharp_result_clusters{P}"),
        _by_model("Silhouette", "ksharp_result_silhouette{P}"),
        _by_model("Emerging groups", "ksharp_result_emerging_groups{P}"),
        Panel("Events", "cps", {"{{event}}": _rate("ksharp_events_total", "event")}),
    ],
    "Fleet": [
        Panel(
            "Sources",
            "short",
            {"followed": "max(ksharp_sources{P})", "silent": "max(ksharp_silent_sources{P})"},
        ),
        Panel(
            "Outliers of sources with a run of them",
            "short",
            {"{{source}} {{field}}": "max by (source, field) (ksharp_source_outliers{P})"},
        ),
        Panel(
            "Time that sources have been silent",
            "s",
            {"{{source}}": "max by (source) (ksharp_source_silent_seconds{P})"},
        ),
        Panel(
            "Readings past the limit on sources",
            "short",
            {"readings": "max(ksharp_excess_readings{P})"},
        ),
    ],
    "Loop": [
        Panel(
            "Seconds a second in each stage",
            "short",
            {"{{role}} {{stage}}": _rate("ksharp_stage_duration_seconds_sum", "role, stage")},
        ),
        Panel(
            "Commit time, 99th percentile",
            "s",
            {
                "{{role}}": "histogram_quantile(0.99, sum by (role, le) (rate("
                'ksharp_stage_duration_seconds_bucket{P, stage="commit"}[$__rate_interval])))'
            },
        ),
        Panel(
            "Transactions",
            "cps",
            {"{{role}} {{outcome}}": _rate("ksharp_transactions_total", "role, outcome")},
        ),
        Panel(
            "Interruptions",
            "cps",
            {
                "{{role}} rebalances": _rate("ksharp_rebalances_total", "role"),
                "{{role}} recoveries": _rate("ksharp_recoveries_total", "role"),
            },
        ),
    ],
    "Size": [
        Panel(
            "Merger's state and history",
            "bytes",
            {"state": "max(ksharp_state_bytes{P})", "history": "max(ksharp_history_bytes{P})"},
        ),
        Panel(
            "Models",
            "short",
            {
                "all": "max(ksharp_models{P})",
                "waiting for a result": "max(ksharp_waiting_models{P})",
            },
        ),
        Panel(
            "Offsets that fail the audit",
            "short",
            {"gaps": "max(ksharp_gap_offsets{P})", "overlaps": "max(ksharp_overlap_offsets{P})"},
        ),
    ],
    "Processes": [
        Panel(
            "Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes {_OWN_PROCESSES}"}
        ),
        Panel(
            "Cores",
            "short",
            {"{{instance}}": f"rate(process_cpu_seconds_total[$__rate_interval]) {_OWN_PROCESSES}"},
        ),
    ],
}


def dashboard() -> dict[str, Any]:
    panels: list[dict[str, Any]] = []
    top = 0
    for title, row in _ROWS.items():
        panels.append({"type": "row", "title": title, "gridPos": _area(0, top, _GRID_WIDTH, 1)})
        width, height = _GRID_WIDTH // len(row), 4 if row[0].kind == "stat" else 8
        panels += [
            _panel(panel, _area(column * width, top + 1, width, height))
            for column, panel in enumerate(row)
        ]
        top += 1 + height
    return {
        "uid": "ksharp",
        "title": "ksharp",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": _variables()},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, 1)],
    }


def _area(left: int, top: int, width: int, height: int) -> dict[str, int]:
    return {"x": left, "y": top, "w": width, "h": height}


def _panel(panel: Panel, area: dict[str, int]) -> dict[str, Any]:
    return {
        "type": panel.kind,
        "title": panel.title,
        "datasource": _SOURCE,
        "gridPos": area,
        "fieldConfig": {"defaults": {"unit": panel.unit, "color": {"mode": "palette-classic"}}},
        "targets": [
            {"refId": chr(code), "legendFormat": legend, "expr": query.replace("{P", _PIPELINE)}
            | ({"interval": _LEAST_RATE_STEP} if "$__rate_interval" in query else {})
            for code, (legend, query) in enumerate(panel.queries.items(), ord("A"))
        ],
    }


def _variables() -> list[dict[str, Any]]:
    def label(name: str) -> dict[str, Any]:
        query = f"label_values(ksharp_ready, {name})"
        return {"name": name, "type": "query", "datasource": _SOURCE, "query": query, "refresh": 2}

    return [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        # Outside Kubernetes there is no namespace label, and `.*` matches its absence.
        {**label("namespace"), "includeAll": True, "allValue": ".*"},
        label("pipeline"),
    ]
