"""Carries out the commands that the merger finds among its summaries."""

import logging

from ksharp.errors import KsharpError
from ksharp.roles.merger.state import MergerState
from ksharp.runtime.records import Record
from ksharp.topics.commands import Answer, Command, CommandJoiner
from ksharp.topics.fields import Unreadable

log = logging.getLogger(__name__)

_REFUSAL_CHARACTERS = 200


class Commands:
    """No command stops the merger: one that cannot be carried out is refused whole."""

    def __init__(self, state: MergerState) -> None:
        self._state = state
        self._joiner = CommandJoiner()

    def accept(self, record: Record, wall_ms: int) -> bool:
        """Returns whether somebody now waits for an answer."""
        try:
            found = self._joiner.add(record.value())
        except Unreadable as error:
            log.warning("passed over the command at offset %d: %s", record.offset(), error)
            return False
        if found:
            self._state.answer(self._obey(found, wall_ms) if isinstance(found, Command) else found)
        return found is not None

    def _obey(self, command: Command, wall_ms: int) -> Answer:
        state, model = self._state, command.model
        try:
            if command.action == "drop":
                version = state.drop(model)
            elif command.action == "unpin":
                version = state.unpin(model)
            else:
                from_file = command.action == "pin-file"
                version = state.pin(model, command.document, wall_ms, from_file=from_file)
        except KsharpError as error:
            log.warning("refused to %s model %r: %s", command.action, model, error)
            return Answer(command.id, refusal=str(error)[:_REFUSAL_CHARACTERS])
        log.info("carried out %s", command.action, extra={"model": model, "version": version})
        return Answer(command.id, version)
