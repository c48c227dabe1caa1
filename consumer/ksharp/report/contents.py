"""All that the page shows of one model, as the JSON that page.js draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from ksharp.core.model.result import Result
from ksharp.core.model.timeline import Timeline
from ksharp.core.space import dimension_names
from ksharp.report.agreement import Agreement
from ksharp.report.changes import Period, periods_of
from ksharp.report.plane import draw_plane
from ksharp.report.study import Study
from ksharp.report.telling import Telling, telling_fields
from ksharp.report.wording import has_times, percent
from ksharp.stored.document import Cluster, Document
from ksharp.text import count_text, time_text

_MOST_CLUSTERS = 2000  # the heaviest
_MOST_LABELS, _MOST_CROSSED_CLUSTERS = 16, 50
# The curve runs to twice the model's k, and solves at each step.
_MOST_CURVE_K = 128
_K_NOTES = {
    "clear": "ksharp chose this number of clusters, and it stands out.",
    "unclear": "ksharp chose this number of clusters. Others fit the data about as well.",
    "at_max_k": "This is the most clusters that --max-k allows. More might fit better.",
}

Contents = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    study: Study
    result: Result
    document: Document
    timeline: Timeline | None
    facts: dict[str, str] = field(default_factory=dict)  # on how the records were read
    agreement: Agreement | None = None
    pinned_version: int | None = None


def contents_of(subject: Subject, models: Sequence[str] | None = None) -> Contents:
    """Only a live page has `models` to choose from."""
    study, result, document = subject.study, subject.result, subject.document
    space, live = study.spec.space, models is not None
    dimensions = dimension_names(space.dim, result.columns)
    telling = telling_fields(study.summary, result, space, dimensions)
    shown = np.argsort(-result.weights, kind="stable")[:_MOST_CLUSTERS].tolist()
    return {
        "title": study.source + (f", model {study.model}" if study.spec.model_by else ""),
        "summary": _summary(document, subject.timeline),
        "k_note": _note(subject),
        "model": study.model,
        "models": models or [],
        "version": result.version,
        "live": live,
        "timed": bool(subject.timeline) or has_times(document),
        "dimensions": dimensions[:2],
        "themes": [(theme.id, theme.name) for theme in document.themes],
        "clusters": [_cluster(document.clusters[at], document, telling[at]) for at in shown],
        "periods": [_period(one, shown) for one in periods_of(document, subject.timeline)],
        "plane": draw_plane(study.summary, result, space, study.seed),
        "facts": [*(_facts(study, document) | subject.facts).items()],
        "curve": None if live or result.k > _MOST_CURVE_K else _curve(study, result.k),
        "agreement": _agreement(subject.agreement, result.ids[shown].tolist()),
    }


def _summary(document: Document, timeline: Timeline | None) -> str:
    k = len(document.clusters)
    # The document's count includes what has left the window.
    count = int(timeline.counts.sum()) if timeline and document.window else document.count
    text = f"{count:,} records in {count_text(k, 'cluster')}"
    if timeline:
        text += ", from {} to {}".format(*map(time_text, timeline.edges_ms[[0, -1]].tolist()))
    return text + (f". The {_MOST_CLUSTERS:,} largest are listed." if k > _MOST_CLUSTERS else ".")


def _note(subject: Subject) -> str:
    note = _K_NOTES.get(subject.document.k_verdict or "", "")
    if version := subject.pinned_version:
        note += f" These are the newest clusters. Labels use those of the pinned version {version}."
    return note.lstrip()


def _cluster(cluster: Cluster, document: Document, telling: list[Telling]) -> Contents:
    spread = np.sqrt(cluster.cost / cluster.weight * (2 if document.metric == "cosine" else 1))
    notes = [
        f"spread {spread:.3g}",
        f"{percent(cluster.cost / (document.cost_bound or 1))} of the cost",
    ]
    if cluster.copies:
        notes.insert(0, f"{cluster.copies:.0%} copies of one message")
    return {
        "id": cluster.id,
        "name": cluster.name,
        "theme": cluster.theme if document.themes else None,
        "weight": cluster.weight,
        "keywords": cluster.keywords or [],
        "examples": [{"text": one.text, "fields": one.fields} for one in cluster.examples or ()],
        "telling": telling,
        "notes": notes,
        "copies": bool(cluster.copies),
    }


def _period(period: Period, shown: list[int]) -> Contents:
    timeline = period.timeline
    return {
        "label": period.label,
        "edges_ms": timeline.edges_ms.tolist() if timeline else [],
        "counts": timeline.counts[shown].tolist() if timeline else [],
        "growth": period.growth,
        "changes": [change._asdict() for change in period.changes],
    }


def _facts(study: Study, document: Document) -> dict[str, str]:
    space, forgetting = study.spec.space, study.spec.forgetting
    facts = {
        "Vectors": f"{document.count:,}",
        "Dimensions": f"{space.dim:,}",
        "Metric": space.metric + (", after scales" if space.scales else ""),
        "Total weight": f"{document.weight:,.10g}",
        "Cost at most": f"{document.cost_bound:,.6g}",
        "Summary": f"{len(study.summary):,} cells",
    }
    staleness = document.drift.staleness if document.drift else None
    figures = {"Silhouette": document.silhouette, "Staleness": staleness or None}
    facts |= {name: f"{value:.2f}" for name, value in figures.items() if value is not None}
    if forgetting:
        memory = timedelta(milliseconds=forgetting.half_life_ms or forgetting.window_ms or 0)
        facts["Half-life" if forgetting.half_life_ms else "Window"] = str(memory)
    return facts


def _curve(study: Study, k: int) -> Contents:
    elbow = study.elbow()
    clearly = "" if elbow.verdict == "clear" else ", though not clearly"
    note = f"More clusters always cost less. They lie best apart at k = {elbow.chosen}{clearly}."
    return {"ks": elbow.ks, "costs": elbow.costs, "k": k, "note": note}


def _agreement(agreement: Agreement | None, heaviest: list[int]) -> Contents | None:
    """The commonest labels against the heaviest clusters, with the matches on a diagonal."""
    if agreement is None:
        return None
    labels = sorted(
        (label for label, _ in agreement.by_label.most_common(_MOST_LABELS)),
        key=lambda label: (len(label) if label.isdecimal() else 0, label),
    )
    commonest, columns = agreement.commonest(), {label: at for at, label in enumerate(labels)}
    ids = [one for one in heaviest if one in commonest][:_MOST_CROSSED_CLUSTERS]
    ids.sort(key=lambda one: columns.get(commonest[one][0], len(labels)))
    return {
        "scores": [
            ("Adjusted Rand index", f"{agreement.adjusted_rand():.3f}"),
            ("Normalized mutual information", f"{agreement.normalized_mutual_information():.3f}"),
            ("Purity", f"{agreement.purity():.3f}"),
            ("Rows compared", f"{agreement.rows:,}"),
        ],
        "labels": labels,
        "rows": [
            (one, agreement.by_cluster[one], [agreement.pairs[one, label] for label in labels])
            for one in ids
        ],
    }
