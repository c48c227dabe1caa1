"""What a chaos run came to, and the evidence that each of its features was at work."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Outcome:
    faults: Counter
    totals: dict
    evidence: dict  # A zero here means that the run has not tested what it set out to.
    anomalies: list

    @property
    def untested(self):
        return [what for what, count in self.evidence.items() if not count]


def evidence_of(history, setup, folder):
    """The folder has the services' logs."""
    labels = history.labelled
    texts = {name.text for _, name, _ in history.namings}
    timelines = filter(None, history.timelines.values())
    found = {
        "Results published": len(history.documents),
        "Events": len(history.events),
        "Pins, unpins and drops": len(history.commands) - len(history.namings),
        "Names given or taken back": sum(not answer.refusal for *_, answer in history.namings),
        "Labels with a given name": sum(label["name"] in texts for label in labels),
        "Timeline steps": sum(int(one.counts.any(axis=0).sum()) for one in timelines),
    }
    if setup.held:
        logs = (path.read_text() for path in folder.glob("*-worker.log"))
        found["Summaries of held chunks"] = sum(log.count("joined held chunks") for log in logs)
    if setup.given_ids:
        found["Labels with an id from --init"] = sum(
            label["cluster"] in setup.given_ids for label in labels
        )
    if setup.max_k:
        by_model = sorted(history.documents, key=lambda document: document["model"])
        found["Results that chose k"] = sum("k_verdict" in one for one in by_model)
        if setup.shifting:
            found["Changes of k"] = sum(
                old["model"] == new["model"] and old["k"] != new["k"]
                for old, new in pairwise(by_model)
            )
    if setup.half_life_was_s:
        half_lives_ms = Counter(document["half_life_ms"] for document in history.documents)
        found["Results at the old half-life"] = half_lives_ms[1000 * setup.half_life_was_s]
        found["Results at the new half-life"] = half_lives_ms[1000 * setup.model.half_life_s]
    if setup.model.baseline_by:
        tables = history.fleet.baselines.tables.values() if history.fleet else ()
        found["Baselines, by source and hour"] = sum(int((t.weights > 0).sum()) for t in tables)
        found["Outliers explained by a baseline"] = _explained_by_baselines(history)
    return found


def _explained_by_baselines(history):
    """Any other outlier's `expected` values are those of a center."""
    values = {
        one["version"]: np.ravel([cluster["center"] for cluster in one["clusters"]])
        for one in history.served
    }
    return sum(
        not any(
            np.isclose(cause["expected"], values[label["version"]], rtol=1e-4).any()
            for cause in label["why"]
        )
        for label in history.labelled
        if label["why"]
    )
