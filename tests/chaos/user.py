"""Somebody who follows a pipeline's results through a storm, and gives it commands."""

from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from ksharp.errors import TransientError
from ksharp.kafka.store import open_store
from ksharp.settings.connection import ConnectionSettings
from tests.chaos.setups import NAMES
from tests.support.documents import DocumentJoiner
from tests.support.operator import MOST_COMMANDS, Operator
from tests.support.processes import Service
from tests.support.workload import MODELS

_DROPPABLE = [MODELS[0].decode()]


class User:
    def __init__(self, cluster, folder, rng, faults):
        self.newest = {}  # each model's own document
        self.fresh_ms = 0  # when the last result with new vectors was made
        self._bootstrap, self._folder, self._rng = cluster.bootstrap, folder, rng
        self._store = open_store(ConnectionSettings(bootstrap_servers=cluster.bootstrap)).stable()
        limit_bytes = self._store.record_limit_bytes(NAMES.summaries)
        self._operator = Operator(rng, NAMES, limit_bytes, _DROPPABLE)
        self._turns = set(rng.sample(range(1, faults + 1), min(MOST_COMMANDS, faults // 2)))
        self._naming_turns = set(sorted(self._turns)[::2])
        self._namings = []
        self._joiner = DocumentJoiner()
        # The history, since a pinned model's results go nowhere else.
        self._reader = Consumer(cluster.config({"group.id": "user", "enable.auto.commit": False}))
        self._reader.assign([TopicPartition(NAMES.history, 0, OFFSET_BEGINNING)])

    @property
    def done(self):
        return not any(naming.running for naming in self._namings)

    def read(self):
        for record in self._reader.consume(1000, 0):
            document = not record.error() and self._joiner.add(record.key(), record.value())
            if document and "pinned_ms" not in document:
                if document["count"] != self.newest.get(document["model"], {}).get("count", 0):
                    self.fresh_ms = document["made_ms"]
                self.newest[document["model"]] = document

    def act(self, turn):
        """A command may fail on its way. The checker goes by what has reached the topic."""
        documents = list(self.newest.values())
        if turn in self._naming_turns:
            self._name(self._rng.choice(documents), turn)
        elif turn in self._turns:
            with suppress(TransientError):
                self._store.write(self._operator.next(documents))

    def close(self):
        self._reader.close()
        for naming in self._namings:
            naming.kill()

    def _name(self, document, turn):
        # One that still gets records, so that labels show its name.
        shares = [one.get("recent_share") or 1e-6 for one in document["clusters"]]
        [cluster] = self._rng.choices(document["clusters"], shares)
        take_back = cluster.get("name_given") and self._rng.random() < 0.5
        arguments = [
            *("name", "--bootstrap-servers", self._bootstrap, "--topic", NAMES.vectors),
            *("--model", document["model"], "--cluster", cluster["id"]),
            "" if take_back else f"Named at fault {turn}",
        ]
        self._namings.append(Service(arguments, self._folder / f"name-{turn}.log"))
