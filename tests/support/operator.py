"""Somebody who pins, unpins and drops models at random while a pipeline is under faults."""

import json

from ksharp.runtime.records import Output
from ksharp.stored.commands import KEY, Command, encode_command

MOST_COMMANDS = 30  # the merger keeps its last 32 answers, and the checker needs them all


class Operator:
    def __init__(self, rng, names, limit_bytes, droppable=None):
        """A model that is never dropped can be checked more closely. By default any may be."""
        self._rng = rng
        self._topic = names.summaries
        self._limit_bytes = limit_bytes
        self._droppable = droppable
        self._sent = 0

    def next(self, documents):
        """The records of a command about one of these documents' models, if there are any."""
        if not documents or self._sent == MOST_COMMANDS:
            return []
        self._sent += 1
        document = self._rng.choice(documents)
        actions = ["pin", "pin-file", "unpin", "unpin"]
        if self._droppable is None or document["model"] in self._droppable:
            actions.append("drop")
        action = self._rng.choice(actions)
        text = json.dumps(document) if action.startswith("pin") else ""
        command = Command(str(self._sent), action, document["model"], text.encode())
        values = encode_command(command, self._limit_bytes)
        return [Output(self._topic, KEY, value, partition=0) for value in values]
