"""Carries out the commands that the merger finds among its summaries."""

import logging

from ksharp.core.model.names import Name, checked_name
from ksharp.core.model.naming import with_given_name
from ksharp.core.model.result import Result
from ksharp.errors import KsharpError
from ksharp.roles.merger.models import ModelStore
from ksharp.roles.merger.publisher import Publisher
from ksharp.roles.merger.sweeps import begin_sweeping
from ksharp.runtime.records import Record
from ksharp.stored.codec import Unreadable, from_json, reading
from ksharp.stored.commands import Answer, Command, CommandJoiner
from ksharp.stored.state.ledger import Ledger

log = logging.getLogger(__name__)

_REFUSAL_CHARACTERS = 200


class Commands:
    """No command stops the merger: one that cannot be carried out is refused whole."""

    def __init__(self, ledger: Ledger, models: ModelStore, publisher: Publisher) -> None:
        self._ledger, self._models, self._publisher = ledger, models, publisher
        self._joiner = CommandJoiner()

    def accept(self, record: Record, wall_ms: int) -> bool:
        """True if the record ended a command, whose sender now waits for the answer."""
        try:
            found = self._joiner.add(record.value())
        except Unreadable as error:
            log.warning("skipped the command at offset %d: %s", record.offset(), error)
            return False
        if found:
            self._ledger.answer(self._run(found, wall_ms) if isinstance(found, Command) else found)
        return found is not None

    def _run(self, command: Command, wall_ms: int) -> Answer:
        model = command.model
        try:
            version = self._apply(command, wall_ms)
        except KsharpError as error:
            log.warning("refused to %s model %r: %s", command.action, model, error)
            return Answer(command.id, refusal=str(error)[:_REFUSAL_CHARACTERS])
        log.info("carried out %s", command.action, extra={"model": model, "version": version})
        return Answer(command.id, version)

    def _apply(self, command: Command, wall_ms: int) -> int:
        """Returns the version that was pinned, unpinned or named, or a dropped model's last."""
        if command.action == "unpin":
            return self._publisher.unpin(command.model)
        model = self._models.by_name.get(command.model)
        if model and command.action == "drop":
            self._models.drop(model.name)
            begin_sweeping(self._ledger, wall_ms)
            return model.result.version if model.result else 0
        if not (model and model.result):
            raise KsharpError("there is no such model. `ksharp centers` shows their names")
        if command.action == "name":
            model.result = self._name(model.result, command.document)
            return model.result.version
        from_file = command.action == "pin-file"
        version = self._publisher.pin(model.result, command.document, wall_ms, from_file=from_file)
        if from_file:
            model.skip_version()
        return version

    def _name(self, result: Result, sent: bytes) -> Result:
        with reading("The name"):
            name = from_json(sent, Name)
        name.text = checked_name(name.text)
        in_pin = self._publisher.rename_pinned(result.model, name)
        if name.id in result.ids:
            self._publisher.owed.add(result.model)
            return with_given_name(result, name)
        if not in_pin:
            raise KsharpError(f"it has no cluster {name.id}. `ksharp centers` shows the ids")
        return result
