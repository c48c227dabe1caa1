"""Sends a command to a pipeline's merger, and waits until that has committed its answer."""

import time
import uuid
from contextlib import closing

from ksharp.core.model.names import Name
from ksharp.errors import KsharpError
from ksharp.kafka.store import KafkaStore
from ksharp.names import Names
from ksharp.roles.claims import read_progress
from ksharp.runtime.records import Output
from ksharp.stored.codec import to_json
from ksharp.stored.commands import KEY, Action, Command, encode_command
from ksharp.stored.document import Document
from ksharp.stored.merger_status import MergerStatus
from ksharp.stored.progress import Progress

_POLL_S = 0.2


class Commander:
    def __init__(self, store: KafkaStore, names: Names, timeout_s: float) -> None:
        self._store = store.stable()
        self._names = names
        self._timeout_s = timeout_s
        self._progress = read_progress(self._store, names)
        self.status = _status(self._progress, names)

    def send(self, action: Action, model: str, subject: Document | Name | None = None) -> int:
        """Returns the version in the merger's answer."""
        store, topic = self._store, self._names.summaries
        text = to_json(subject) if subject else b""
        command = Command(uuid.uuid4().hex[:16], action, model, text)
        values = encode_command(command, store.record_limit_bytes(topic))
        with closing(store.tail([self._names.progress])) as tail:
            store.write([Output(topic, KEY, value, partition=0) for value in values])
            deadline_s = time.monotonic() + self._timeout_s
            while time.monotonic() < deadline_s:
                for record in tail.poll(_POLL_S):
                    self._progress.follow([record])
                    if (version := self._answer(command)) is not None:
                        return version
        raise KsharpError(
            f"The merger has not answered in {self._timeout_s:g} s. The command waits in {topic}, "
            "and takes effect when the merger gets there. `ksharp status` shows if one runs."
        )

    def _answer(self, command: Command) -> int | None:
        answers = self._progress.status.answers if self._progress.status else []
        answer = next((answer for answer in answers if answer.id == command.id), None)
        if answer and answer.refusal:
            raise KsharpError(f"Nothing has changed for {command.model!r}: {answer.refusal}.")
        return answer.version if answer else None


def _status(progress: Progress, names: Names) -> MergerStatus:
    """The merger's status. One of 0.1 reports none, and must get no command: it would stop."""
    if progress.status is None:
        raise KsharpError(
            f"No merger of this release has reported in {names.progress} yet. Check --topic and "
            "--name. Then start or upgrade the merger, and wait for its first result."
        )
    return progress.status
