"""The page. Jinja escapes every value, and the page's policy allows no script or request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ksharp.core.model.result import Result
from ksharp.core.solve.elbow import Elbow
from ksharp.report.agreement import Agreement
from ksharp.report.axes import Axis, short
from ksharp.report.plane import draw_plane
from ksharp.report.shares import draw_shares
from ksharp.report.study import Study
from ksharp.report.wording import emerging_groups, group_facts, group_name, trend
from ksharp.stored.document import Cluster, Document

_COLORS = 12  # in page.css
_MOST_CLUSTERS = 500
_MOST_LABELS = 16
_MOST_CROSSED_CLUSTERS = 50
_LEAST_ELBOW_KS = 12


@dataclass(frozen=True)
class _Cluster:
    id: int
    weight: float
    share: float
    spread: float
    cost_share: float
    described: Cluster  # as in the document
    trend: str


def render_page(
    study: Study,
    result: Result,
    document: Document,
    dimensions: Sequence[str],
    facts: dict[str, str],
    agreement: Agreement | None,
    past: Iterable[Document] = (),
) -> str:
    """`facts` say how the vectors were read, and `past` holds the model's kept results."""
    environment = Environment(
        loader=PackageLoader("ksharp.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "short": short,
        "whole": "{:,}".format,
        "percent": _percent,
        "name": group_name,
        "facts": group_facts,
        "color": lambda cluster_id: f"c{cluster_id % _COLORS}",
    }
    clusters = _clusters(study, result, document)
    return environment.get_template("page.html").render(
        study=study,
        result=result,
        facts=facts,
        clusters=clusters[:_MOST_CLUSTERS],
        explained=_explained(study, result),
        readable=document.has_examples,
        emerging=emerging_groups(document),
        plane=draw_plane(study, result, document, dimensions),
        shares=draw_shares(past),
        curve=_curve(study.elbow(1, max(_LEAST_ELBOW_KS, 2 * result.k))),
        agreement=agreement,
        crossed=_crossed(agreement, clusters) if agreement else None,
    )


def _clusters(study: Study, result: Result, document: Document) -> list[_Cluster]:
    """The heaviest first."""
    squared = result.costs * (2 if study.spec.space.metric == "cosine" else 1)
    columns = (
        result.ids,
        result.weights,
        result.weights / result.weight,
        np.sqrt(squared / result.weights),
        result.costs / (result.cost_bound or 1),
    )
    described = document.clusters
    trends = [trend(cluster, document) for cluster in described]
    rows = zip(*(column.tolist() for column in columns), described, trends, strict=True)
    return sorted((_Cluster(*row) for row in rows), key=lambda cluster: -cluster.weight)


def _explained(study: Study, result: Result) -> float:
    """The share of one cluster's cost that the result does away with."""
    single = study.elbow(1, 1).costs[0]
    return max(0.0, 1 - result.cost_bound / single) if single else 1.0


def _curve(elbow: Elbow) -> dict[str, Any]:
    ks, costs = np.array(elbow.ks, dtype=float), np.array(elbow.costs)
    # A cost of 0, or one lost in rounding, sits on the axis.
    telling = costs[costs > 1e-12 * costs[0]] if costs[0] else np.ones(1)
    x = Axis(0.9, max(ks[-1], 5) * 1.1, 64, 708, "Clusters (k)", logarithmic=True)
    y = Axis(telling.min() / 1.3, telling.max() * 1.3, 256, 12, "Cost", logarithmic=True)
    points = list(zip(elbow.ks, elbow.costs, x.place(ks), y.place(costs), strict=True))
    return {"x": x, "y": y, "points": points, "suggested": elbow.suggested}


def _crossed(agreement: Agreement, clusters: list[_Cluster]) -> dict[str, Any]:
    """The commonest labels against the heaviest clusters, with the matches on a diagonal."""
    labels = sorted(
        (label for label, _ in agreement.by_label.most_common(_MOST_LABELS)),
        key=lambda label: (len(label) if label.isdecimal() else 0, label),
    )
    commonest = agreement.commonest()
    ids = [cluster.id for cluster in clusters if cluster.id in commonest][:_MOST_CROSSED_CLUSTERS]
    columns = {label: column for column, label in enumerate(labels)}
    ids.sort(key=lambda cluster_id: columns.get(commonest[cluster_id][0], len(labels)))
    return {"labels": labels, "ids": ids}


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
