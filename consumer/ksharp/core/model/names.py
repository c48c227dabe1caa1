"""What a result's clusters and themes are called."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, field

from ksharp.errors import KsharpError
from ksharp.limits import MAX_CLUSTER_NAME_CHARACTERS
from ksharp.text import printable

ClusterName = Annotated[str, Meta(max_length=MAX_CLUSTER_NAME_CHARACTERS)]

_WORDS = 3
_JOINER = ", "


class Name(Struct):
    id: Annotated[int, Meta(ge=0)]
    text: ClusterName


class Naming(Struct):
    """Immutable. A result keeps it for the next, so that names and themes last."""

    given: list[Name] = field(default_factory=list)  # By `ksharp name`
    made: list[Name] = field(default_factory=list)  # From keywords or columns
    themes: list[int] = field(default_factory=list)  # Of each cluster, in the result's order
    theme_names: list[Name] = field(default_factory=list)
    next_theme: int = 0  # No theme has had this id, or a higher one


def by_id(names: Sequence[Name]) -> dict[int, str]:
    return {name.id: name.text for name in names}


def plain_name(cluster_id: int) -> str:
    """For a cluster of which nothing can be said."""
    return f"cluster {cluster_id}"


def checked_name(text: str) -> str:
    """A user's name for a cluster, on one line."""
    name = " ".join(text.split())
    if len(name) > MAX_CLUSTER_NAME_CHARACTERS:
        raise KsharpError(
            f"a name has at most {MAX_CLUSTER_NAME_CHARACTERS} characters, and this one has "
            f"{len(name):,}. Shorten it"
        )
    if printable(name) != name:
        raise KsharpError(f"a name is printable text, and {name!r} is not. Remove what is escaped")
    return name


def phrase(words: Sequence[str], count: int = _WORDS) -> str:
    """The first few, as far as they fit."""
    while count > 1 and len(_JOINER.join(words[:count])) > MAX_CLUSTER_NAME_CHARACTERS:
        count -= 1
    return _JOINER.join(words[:count])[:MAX_CLUSTER_NAME_CHARACTERS]


def make_names(
    ids: Sequence[int], words: Sequence[Sequence[str]], last: Sequence[Name]
) -> list[Name]:
    """From each one's words, the best first. No two are alike, and some may get none.

    A name lasts while all its words do. So it does not change with every sample, and it goes when
    its texts are forgotten.
    """
    before, names = by_id(last), {}
    for one, own in zip(ids, words, strict=True):
        old = before.get(one, "").split(_JOINER)
        if own and own[0] in old and len(old) >= min(_WORDS, len(own)) and set(old) <= set(own):
            names[before[one]] = one
    kept = set(names.values())
    for one, own in zip(ids, words, strict=True):
        if own and one not in kept:
            longer = (phrase(own, count) for count in range(min(_WORDS, len(own)), len(own) + 1))
            if text := next((text for text in longer if text not in names), None):
                names[text] = one
    return [Name(one, text) for text, one in names.items()]
