"""Gives a result its names and themes, from its description and the result before."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from ksharp.core.arrays import Float64s
from ksharp.core.kernels.loops import join_points
from ksharp.core.model.matching import variances
from ksharp.core.model.names import Name, by_id, make_names
from ksharp.core.model.result import Result
from ksharp.core.model.themes import MOST_WITHOUT_THEMES, group_themes
from ksharp.core.params import Params
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

# A successor lies at least this fraction nearer to a retired center than its own origin did. One
# that has not moved took in nothing: the retired cluster's records just ended.
_LEAST_APPROACH = 0.02
# A column names a cluster from so many standard deviations off the mean.
_LEAST_DEVIATIONS = 0.5
_COLUMN_WORDS, _COLUMN_CHARACTERS = 5, 30
# Themes are reviewed when clusters come or go, and else with every so many results.
_RESULTS_PER_REVIEW = 16


def carried_on(result: Result, last: Result | None) -> Result:
    """With the last names. A given one moves to its cluster's main successor, if that has none."""
    if last is None:
        return result
    given = by_id(last.naming.given)
    moves = []
    for old in given.keys() & result.retired:
        name, at = given.pop(old), int(np.searchsorted(last.ids, old))
        heir = result.successors[old][0]
        if _took_in(result.centers[np.searchsorted(result.ids, heir.cluster)], last.centers, at):
            moves.append((last.weights[at] * heir.share, heir.cluster, name))
    for _, heir_id, name in sorted(moves, reverse=True):
        given.setdefault(heir_id, name)
    names = [Name(*pair) for pair in sorted(given.items())]
    return replace(result, naming=structs.replace(last.naming, given=names, themes=[]))


def with_themes(result: Result, last: Result | None, params: Params) -> Result:
    naming, before = result.naming, last.theme_by_id if last else {}
    if len(result.ids) <= MOST_WITHOUT_THEMES:
        return result
    if before and not (result.born or result.retired) and result.version % _RESULTS_PER_REVIEW:
        themes = list(before.values())
    else:
        clusters = Summary(result.weights, result.centers, np.zeros(len(result.ids)))
        themes = group_themes(result.ids, clusters, before, naming.next_theme, params).tolist()
    next_theme = max(naming.next_theme, max(themes) + 1)
    return replace(result, naming=structs.replace(naming, themes=themes, next_theme=next_theme))


def with_names(result: Result, metric: Metric) -> Result:
    """From the keywords of its description, or else from the columns that stand out."""
    naming, description = result.naming, result.description
    words: Sequence[Sequence[str]] = [one.keywords for one in description.profiles or ()]
    theme_words: Sequence[Sequence[str]] = description.theme_keywords
    themes, places = (
        np.unique(naming.themes, return_inverse=True) if naming.themes else (None, None)
    )
    # Other columns are a vector's own name, or positions.
    named = len(result.columns) == result.centers.shape[1] and not result.columns[0].isdigit()
    if not any(words) and named and metric == "euclidean":
        words = _standing_out(result.centers, result)
        if places is not None:
            theme_words = _standing_out(
                join_points(result.centers, result.weights, places).means, result
            )
    made = make_names(result.ids.tolist(), words, naming.made) if words else []
    of_themes = []
    if themes is not None and theme_words:
        of_themes = make_names(themes.tolist(), theme_words, naming.theme_names)
    return replace(result, naming=structs.replace(naming, made=made, theme_names=of_themes))


def with_given_name(result: Result, name: Name) -> Result:
    """An empty text takes the name back."""
    others = [other for other in result.naming.given if other.id != name.id]
    given = [*others, name] if name.text else others
    return replace(result, naming=structs.replace(result.naming, given=given))


def _took_in(center: Float64s, old_centers: Float64s, retired: int) -> bool:
    if not len(others := np.delete(old_centers, retired, axis=0)):
        return True
    origin = others[np.linalg.norm(others - center, axis=1).argmin()]
    now, before = np.linalg.norm([center, origin] - old_centers[retired], axis=1)
    return bool(now <= (1 - _LEAST_APPROACH) * before)


def _standing_out(centers: Float64s, result: Result) -> list[list[str]]:
    """For each center, words such as "high cpu", by how far it lies from all the data's mean."""
    shares = result.weights / result.weight
    mean = shares @ result.centers
    within = shares @ variances(result.solution, "euclidean") / len(mean)
    deviations = np.sqrt(shares @ (result.centers - mean) ** 2 + within)
    scores = (centers - mean) / np.where(deviations > 0, deviations, 1)
    order = np.argsort(-np.abs(scores), axis=1, kind="stable")[:, :_COLUMN_WORDS]
    ranked = np.take_along_axis(scores, order, axis=1)
    return [
        [
            f"{'high' if score > 0 else 'low'} {result.columns[at][-_COLUMN_CHARACTERS:]}"
            for at, score in zip(columns, own, strict=True)
            if abs(score) >= _LEAST_DEVIATIONS
        ]
        or ["near average"]
        for columns, own in zip(order.tolist(), ranked.tolist(), strict=True)
    ]
