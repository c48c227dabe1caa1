"""The runtime's ports on a MemoryLog. Each `log.step` is a moment at which a fault can strike."""

from ksharp.errors import TransientError
from ksharp.runtime.ports import Assignment
from ksharp.runtime.records import Batch

_READ_RECORDS = 8  # few, so that writes and compaction can happen in the middle of a read


class MemorySource:
    def __init__(self, log, group, topic):
        self._log = log
        self._topic = topic
        self._group_name = group
        self._group = log.groups[group]
        self._member = self._group.join()
        self._positions = None  # while paused
        self._polls = 0
        self.assignment = Assignment(frozenset(), 0)

    def poll(self, max_records, timeout_s):
        self._log.step("source.poll")
        batch = Batch() if self._heartbeat() else self._fetch(max_records)
        if not batch.positions:
            self._log.sleep(timeout_s)
        self._log.step("source.polled")
        return batch

    def resume(self, offsets):
        self._log.step("source.resume")
        assert set(offsets) <= self.assignment.partitions, "only assigned partitions can resume"
        assert self._positions is None, "a real source would lose what it has fetched"
        self._positions = dict(offsets)

    def pause(self):
        self._positions = None

    def membership(self):
        return self._group_name, self._topic, self._member, self._member.generation

    def ends(self):
        partitions = self._log.topic(self._topic).partitions
        return {p: partitions[p].end for p in self.assignment.partitions}

    def close(self):
        self._group.remove(self._member)

    def expire(self):
        """End its session, as the broker does with a silent member. It learns at its next poll."""
        self._group.remove(self._member)

    def _heartbeat(self):
        """Whether the assignment changed."""
        if self._member in self._group:
            self._group.heartbeat(self._member, len(self._log.topic(self._topic).partitions))
        else:
            self._member = self._group.join()
        if self._member.owned == self.assignment.partitions:
            return False
        self.assignment = Assignment(self._member.owned, self.assignment.epoch + 1)
        self._positions = None
        return True

    def _fetch(self, max_records):
        if not self._positions:
            return Batch()
        self._polls += 1
        numbers = sorted(self._positions)
        first = self._polls % len(numbers)
        records, moved = [], {}
        for number in numbers[first:] + numbers[:first]:
            partition = self._log.topic(self._topic).partitions[number]
            position = self._positions[number]
            if not partition.first <= position <= partition.end:
                raise TransientError(f"{self._topic} [{number}] does not hold offset {position}.")
            if len(records) < max_records:
                found, after = partition.fetch(position, max_records - len(records))
                records += found
                if after != position:
                    moved[number] = after
        self._positions.update(moved)
        return Batch(records, moved)


class MemorySink:
    def __init__(self, log, transactional_id):
        self._log = log
        self._id = transactional_id
        self._epoch = None
        self.transaction = None  # the last one begun

    def open(self):
        self._log.step("sink.open")
        self._epoch = self._log.fence(self._id)
        self._log.step("sink.opened")

    def commit(self, checkpoint, membership):
        assert checkpoint.offsets, "without offsets the broker cannot fence a deposed owner"
        assert self._epoch is not None, "`open` must come first, and again after a failure"
        epoch, self._epoch = self._epoch, None
        self._step("sink.begin", epoch)
        self.transaction = transaction = self._log.begin(self._id)
        for output in checkpoint.outputs:
            self._step("sink.produce", epoch)
            self._log.append(output, transaction)
        self._step("sink.offsets", epoch)
        group, topic, member, generation = membership
        if not self._log.groups[group].accepts(member, generation):
            self._log.end(transaction, commit=False)
            raise TransientError(f"The group {group} has moved on.")
        transaction.offsets = {(group, topic, p): at for p, at in checkpoint.offsets.items()}
        self._step("sink.end", epoch)
        self._log.end(transaction, commit=True)
        self._log.step("sink.ended")
        self._epoch = epoch

    def close(self):
        self._epoch = None

    def _step(self, name, epoch):
        self._log.step(name)
        if self._log.epochs[self._id] != epoch:
            raise TransientError(f"The producer {self._id} is fenced.")


class MemoryTail:
    def __init__(self, log, topics):
        self._log = log
        self._positions = {p: p.first for topic in topics for p in log.topic(topic).partitions}

    def poll(self):
        self._log.step("tail.poll")
        records = []
        for partition, position in self._positions.items():
            if not self._log.lagging():
                found, self._positions[partition] = partition.fetch(position, _READ_RECORDS)
                records += found
        return records

    def close(self):
        self._positions = {}


class MemoryStore:
    def __init__(self, log):
        self._log = log

    def has_topic(self, topic):
        self._log.step("store.has_topic")
        return self._log.has_topic(topic)

    def topic_id(self, topic):
        self._log.step("store.topic_id")
        return self._log.topic(topic).id

    def extents(self, topic):
        self._log.step("store.extents")
        return {p.number: p.extent for p in self._log.topic(topic).partitions}

    def offsets_at(self, topic, time_ms):
        found = {partition: extent.end for partition, extent in self.extents(topic).items()}
        for record in self._log.read(topic):
            if record.timestamp()[1] >= time_ms:
                found[record.partition()] = min(found[record.partition()], record.offset())
        return found

    def committed(self, group, topic, partitions):
        self._log.step("store.committed")
        keys = [(group, topic, partition) for partition in partitions]
        while any(key in opened.offsets for opened in self._log.open.values() for key in keys):
            self._wait()
        return {key[2]: self._log.offsets[key] for key in keys if key in self._log.offsets}

    def read(self, topic):
        self._log.step("store.read")
        return self.read_between(
            topic, {p.number: p.extent for p in self._log.topic(topic).partitions}
        )

    def read_between(self, topic, extents):
        for number, (position, end) in extents.items():
            partition = self._log.topic(topic).partitions[number]
            while position < end:
                if position >= partition.stable_end:
                    self._wait()
                self._log.step("store.fetch")
                found, position = partition.fetch(position, _READ_RECORDS)
                yield from (record for record in found if record.offset() < end)

    def tail(self, topics):
        self._log.step("store.tail")
        return MemoryTail(self._log, topics)

    def write(self, outputs):
        for output in outputs:
            self._log.step("store.write")
            self._log.append(output)
        self._log.step("store.written")

    def trim(self, topic, offsets):
        self._log.step("store.trim")
        for partition, offset in offsets.items():
            self._log.delete_records(topic, partition, offset)

    def record_limit_bytes(self, topic):
        self._log.step("store.limit")
        return self._log.topic(topic).limit_bytes

    def _wait(self):
        self._log.sleep(0.5)
