"""Tells a topic from another of the same name, by its id."""

from collections.abc import Collection

from ksharp.errors import KsharpError, MissingTopicError, TransientError
from ksharp.runtime.ports import Store
from ksharp.stored.progress import UNKNOWN_TOPIC_ID, Origin


def made_again(old_id: str, new_id: str) -> bool:
    return old_id != new_id and UNKNOWN_TOPIC_ID not in (old_id, new_id)


def gained_id(store: Store, origin: Origin) -> bool:
    """Whether the topic had no id when its origin was written, and has one now."""
    return origin.topic_id == UNKNOWN_TOPIC_ID != store.topic_id(origin.topic)


class TopicWatch:
    """Notices that a topic of the pipeline is no longer the one that a role was restored from."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ids: dict[str, str] = {}

    def begin(self, topics: Collection[str]) -> None:
        self._ids = {topic: self._id_of(topic) for topic in topics}

    def check(self) -> None:
        for topic, topic_id in self._ids.items():
            if made_again(topic_id, self._id_of(topic)):
                self._ids = {}
                raise TransientError(f"Topic {topic} was deleted and made again.")

    def _id_of(self, topic: str) -> str:
        try:
            return self._store.topic_id(topic)
        except MissingTopicError as error:
            raise KsharpError(
                f"Topic {topic} was deleted. Start the service again: it makes the topic anew, "
                "and recovers its contents from the remaining topics."
            ) from error
