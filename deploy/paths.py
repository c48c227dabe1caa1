"""Where the deployment files are."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CHART = ROOT / "deploy/helm/ksharp"
ALERTS = CHART / "files/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"
MEMORY_TEMPLATE = CHART / "templates/_memory.tpl"
VALUES_SCHEMA = CHART / "values.schema.json"
MANIFESTS = ROOT / "deploy/kubernetes/ksharp.yaml"
COMPOSE = ROOT / "deploy/compose/compose.yaml"
MONITORING_DOC = ROOT / "docs/reference/monitoring.md"
