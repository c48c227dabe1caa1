"""Tables and progress bars for a terminal. Users' text is never read as markup."""

import io
import sys
from collections.abc import Sequence

import click
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from ksharp.core.model.names import plain_name
from ksharp.core.space import dimension_names
from ksharp.files.saving import json_line
from ksharp.report.plain_table import PlainTable
from ksharp.report.wording import emerging_groups, group_facts, trend
from ksharp.stored.document import Cluster, Document, EmergingGroup, Theme
from ksharp.text import printable

# So that a table fits 80 columns.
_DIMENSIONS_SHOWN = 3
_KEYWORDS_SHOWN = 5

_VERDICTS = {
    "clear": "",
    "unclear": " The data has no clear k.",
    "at_max_k": " That is --max-k: a higher one may fit better.",
}


def centers_table(document: Document, *, news: bool = True) -> RenderableType:
    """Each cluster's name with an example, or else with the first few dimensions of its center.

    With `news`, also the clusters that rise or fall and the groups that emerge, if any do.
    """
    clusters, readable = document.clusters, document.has_examples
    trends = {one.id: trend(one, document) if news else "" for one in clusters}
    recent = ["recent"] if any(trends.values()) else []
    rest = [] if readable else ["cost", *_dimensions(document)]
    texts = ["about"] if readable else []
    table = PlainTable("id", "weight", "share", *recent, *rest, texts=texts, cut=readable)
    named = any(one.copies or one.name not in ("", plain_name(one.id)) for one in clusters)
    for at, (theme, members) in enumerate(_by_theme(document) if readable else [(None, clusters)]):
        if theme:
            share = sum(one.weight for one in members) / (document.weight or 1)
            if at:
                table.add_row()
            title = f"Theme {theme.id}: {theme.name}"
            table.add_row(f"{share:.1%}", *[""] * len(recent), title, style="bold underline")
        for cluster in members:
            share = cluster.weight / (document.weight or 1)
            entries = [str(cluster.id), number(cluster.weight), f"{share:.1%}"]
            if recent:
                entries.append(f"{trends[cluster.id]} {cluster.recent_share:.1%}".strip())
            if readable:
                first, *others = _about(cluster) or [("", "")]
                table.add_row(*entries, first[0], style=first[1])
                for line, _ in others:
                    table.add_row(line)
            else:
                table.add_row(*entries, f"{cluster.cost:.4g}", *_coordinates(cluster.center))
    names = [_names_table(clusters)] if named and not readable else []
    groups = emerging_groups(document) if news else []
    return Group(
        _headline(document), *_choice_note(document), table, *names, *map(_emerging, groups)
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def show(renderable: RenderableType) -> None:
    """On standard output. A name that its encoding lacks is spelled out."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    Console().print(renderable, crop=False)


def show_centers(document: Document, as_json: bool) -> None:
    if as_json:
        click.echo(json_line(document), nl=False)
    else:
        show(centers_table(document))


def _dimensions(document: Document) -> list[str]:
    return _first_few(dimension_names(document.dim, document.columns or ()))


def _coordinates(center: Sequence[float]) -> list[str]:
    return _first_few([f"{value:.5g}" for value in center[: _DIMENSIONS_SHOWN + 1]])


def _first_few(entries: list[str]) -> list[str]:
    return entries[:_DIMENSIONS_SHOWN] + ["..."] * (len(entries) > _DIMENSIONS_SHOWN)


def _by_theme(document: Document) -> list[tuple[Theme | None, list[Cluster]]]:
    if not document.themes:
        return [(None, document.clusters)]
    return [
        (theme, [one for one in document.clusters if one.theme == theme.id])
        for theme in document.themes
    ]


def _names_table(clusters: Sequence[Cluster]) -> RenderableType:
    """Apart, since the numbers leave no room beside them."""
    table = PlainTable("id", texts=["name"])
    for cluster in clusters:
        table.add_row(str(cluster.id), _title(cluster))
    return Group("", table)


def _title(group: Cluster | EmergingGroup) -> str:
    """Its name, and unless that was given, its next keywords."""
    words, given = (group.keywords or [])[:_KEYWORDS_SHOWN], getattr(group, "name_given", False)
    named = group.name.split(", ") if group.name else []
    title = group.name if given else ", ".join(dict.fromkeys([*named, *words]))
    copies = getattr(group, "copies", None)
    return f"[{copies:.0%} copies] {title}" if copies else title


def _choice_note(document: Document) -> list[Text]:
    if not document.k_verdict:
        return []
    score = (
        "" if document.silhouette is None else f", with a silhouette of {document.silhouette:.2f}"
    )
    return [Text(f"-k auto chose {document.k}{score}.{_VERDICTS[document.k_verdict]}")]


def _about(group: Cluster | EmergingGroup, examples: int = 1) -> list[tuple[str, str]]:
    """Lines, each with its style."""
    lines = [
        (_title(group), "bold"),
        *((one.line, "") for one in (group.examples or [])[:examples]),
    ]
    return [(line, style) for line, style in lines if line]


def _emerging(group: EmergingGroup) -> RenderableType:
    about = Text(f"near {', '.join(_coordinates(group.center))}")
    if group.examples:
        lines = (Text(printable(line), style) for line, style in _about(group, len(group.examples)))
        about = Text("\n", no_wrap=True, overflow="ellipsis").join(lines)
    heading = Text.assemble("\n", ("Emerging", "bold"), f": {group_facts(group)}")
    return Group(heading, Padding.indent(about, 2))


def _headline(document: Document) -> Text:
    facts = [
        f"{len(document.clusters)} clusters of {document.count:,} vectors",
        f"dim {document.dim}",
        *(["cosine"] if document.metric == "cosine" else []),
        f"cost at most {document.cost_bound:.6g}",
        *([f"{number(trimmed)} trimmed"] if (trimmed := document.trimmed_weight) else []),
        *(
            f"{count:,} {outcome}"
            for outcome in ("rejected", "skipped", "missed")
            if (count := getattr(document, outcome))
        ),
    ]
    model = f"{printable(document.model)} v{document.version}"
    model += " (pinned)" if document.pinned else ""
    return Text.assemble((model, "bold"), ": ", ", ".join(facts))
