"""The names that users have given, in a finished document."""

from collections.abc import Sequence

from msgspec import UNSET

from ksharp.core.model.names import Name, by_id, phrase, plain_name
from ksharp.stored.document import Document


def given_names(document: Document) -> list[Name]:
    return [Name(one.id, one.name) for one in document.clusters if one.name_given]


def rename_clusters(document: Document, names: Sequence[Name]) -> bool:
    """In place. An empty text takes a name back. True if the document has any of the ids."""
    texts = by_id(names)
    found = [cluster for cluster in document.clusters if cluster.id in texts]
    for cluster in found:
        text = texts[cluster.id]
        cluster.name = text or phrase(cluster.keywords or ()) or plain_name(cluster.id)
        cluster.name_given = bool(text) or UNSET
    return bool(found)
