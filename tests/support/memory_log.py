"""Kafka in memory, with transactions, groups, fencing and compaction, on a clock of its own.

tests/contract holds it to the same behaviour as the real broker.
"""

from collections import Counter, defaultdict

from ksharp.errors import KsharpError, MissingTopicError
from ksharp.runtime.records import Now, Output
from tests.support.memory_group import Group
from tests.support.memory_ports import MemorySink, MemorySource, MemoryStore
from tests.support.memory_topics import Partition, Topic, Transaction

START_MS = 1_700_000_000_000


class MemoryLog:
    def __init__(self, transaction_timeout_s=20.0):
        self.now_s = 0.0
        self.store = MemoryStore(self)
        self.groups = defaultdict(Group)
        self.offsets = {}  # (group, topic, partition): offset
        self.epochs = Counter()  # by transactional id
        self.open = {}  # transactional id: Transaction
        self._topics = {}
        self._topics_made = 0
        self._transaction_timeout_s = transaction_timeout_s

    def source(self, group, topic):
        return MemorySource(self, group, topic)

    def sink(self, transactional_id):
        return MemorySink(self, transactional_id)

    def clock(self):
        return Now(self.now_s, START_MS + round(1000 * self.now_s))

    def advance(self, seconds):
        self.now_s += seconds
        for transactional_id, transaction in list(self.open.items()):
            if self.now_s - transaction.began_s > self._transaction_timeout_s:
                self.fence(transactional_id)

    # The simulation overrides these three.

    def sleep(self, seconds):
        """A client waits."""
        self.advance(seconds)

    def step(self, name):
        """A client is about to talk to the broker, or has just heard from it."""

    def lagging(self):
        """Whether a partition's records are still on their way to a tail."""
        return False

    # What a test does from outside.

    def create_topic(self, name, partitions=1, limit_bytes=1_000_000):
        """Any topic of this name is replaced by an empty one with a new id."""
        self._topics_made += 1
        self.offsets = {key: offset for key, offset in self.offsets.items() if key[1] != name}
        self._topics[name] = Topic(f"topic-{self._topics_made}", partitions, limit_bytes)
        return name

    def create_pipeline(self, names, partitions=1, tiers=1, limit_bytes=1_000_000):
        self.create_topic(names.vectors, partitions)
        for name in (names.summaries, names.progress, names.state, names.centers, names.rejects):
            self.create_topic(name, 1, limit_bytes)
        for name in (names.labels, *map(names.tier_input, range(2, tiers + 1))):
            self.create_topic(name, partitions, limit_bytes)
        for name in (names.events, names.outliers, names.history):
            self.create_topic(name, 1, limit_bytes)

    def delete_topic(self, name):
        del self._topics[name]

    def remake_topic(self, name):
        """Delete it and make it again as it was. `history` still has what it held."""
        old = self.topic(name)
        self.create_topic(name, len(old.partitions), old.limit_bytes)
        for partition, lost in zip(self.topic(name).partitions, old.partitions, strict=True):
            partition.history = lost.history

    def add_partition(self, topic):
        partitions = self.topic(topic).partitions
        partitions.append(Partition(len(partitions)))

    def produce(self, topic, values, partition=None, *, key=None, headers=(), time_ms=None):
        for value in values:
            self.append(Output(topic, key, value, headers, partition), time_ms=time_ms)

    def read(self, topic):
        """What a read_committed consumer can see now."""
        return [r for p in self.topic(topic).partitions for r in p.fetch(p.first, None)[0]]

    def history(self, topic):
        """Every record ever committed, whether or not it is still kept."""
        return [r for p in self.topic(topic).partitions for r in p.history if r.committed]

    def ends(self, topic):
        return {partition.number: partition.end for partition in self.topic(topic).partitions}

    def compact(self, topic):
        for partition in self.topic(topic).partitions:
            partition.compact()

    def delete_records(self, topic, partition, below):
        self.topic(topic).partitions[partition].delete_below(below)

    def forget_offsets(self, group):
        self.offsets = {key: offset for key, offset in self.offsets.items() if key[0] != group}

    # The broker's side of the ports.

    def has_topic(self, name):
        return name in self._topics

    def topic(self, name):
        if name not in self._topics:
            raise MissingTopicError(f"The topic {name} does not exist.")
        return self._topics[name]

    def append(self, output, transaction=None, time_ms=None):
        topic = self.topic(output.topic)
        headers = [part for name, value in output.headers for part in (name.encode(), value)]
        size_bytes = sum(len(part or b"") for part in (output.key, output.value, *headers))
        if size_bytes > topic.limit_bytes:
            raise KsharpError(f"A record of {size_bytes} bytes is too large for {output.topic}.")
        time_ms = self.clock().wall_ms if time_ms is None else time_ms
        topic.partition_for(output).append(output, time_ms, transaction)

    def fence(self, transactional_id):
        """Abort this id's open transaction, and return its new epoch."""
        if transaction := self.open.get(transactional_id):
            self.end(transaction, commit=False)
        self.epochs[transactional_id] += 1
        return self.epochs[transactional_id]

    def begin(self, transactional_id):
        assert transactional_id not in self.open
        self.open[transactional_id] = Transaction(self.now_s)
        return self.open[transactional_id]

    def end(self, transaction, *, commit):
        """Nothing happens to a transaction that has ended already."""
        if transaction.committed is not None:
            return
        transaction.committed = commit
        self.open = {key: other for key, other in self.open.items() if other is not transaction}
        for partition in transaction.partitions:
            partition.mark(transaction)
        if commit:
            self.offsets.update(transaction.offsets)
