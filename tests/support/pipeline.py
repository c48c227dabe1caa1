"""One pipeline of real processes on a real broker, with short intervals."""

import json
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ksharp.names import Names
from ksharp.stored.vectors import pack_vectors
from tests.support.clients import fresh_name
from tests.support.documents import DocumentJoiner
from tests.support.processes import Service, run_ksharp
from tests.support.waiting import wait_until

UNTRIMMED = {"retention.ms": 10**9}
DEFAULT_INTERVALS = "--flush-interval=5s", "--emit-interval=10s"


class Pipeline:
    """It makes its input topic, or reads a given one under a fresh name."""

    def __init__(
        self, kafka, start_ksharp, *flags, partitions=2, k=3, dim=2, topic_config=None, topic=None
    ):
        self.kafka = kafka
        self.dim = dim
        self.topic = topic or kafka.create_topic(partitions=partitions, config=topic_config)
        self.names = Names(fresh_name() if topic else f"ksharp-{self.topic}", self.topic)
        self.where = ["--bootstrap-servers", kafka.bootstrap, "--topic", self.topic]
        if topic:
            self.where += ["--name", self.names.pipeline]
        self.flags = [
            *("-k", k, "--dim", dim, "--flush-interval", "200ms", "--emit-interval", "200ms"),
            *flags,
        ]
        self.services = []
        self._start_ksharp = start_ksharp
        self._rng = np.random.default_rng(0)

    def start(self, command, *flags, env=None):
        """Later flags override the pipeline's."""
        service = self._start_ksharp(command, *self.where, *self.flags, *flags, env=env)
        self.services.append(service)
        return service

    def keep_summaries(self, tiers=1):
        """Make their topics with a retention of their own, so that no service trims them."""
        for tier in range(1, tiers + 1):
            self.kafka.create_topic(self.names.tier_output(tier, tiers), config=UNTRIMMED)

    def command(self, command, *flags):
        return run_ksharp(command, *self.where, *flags)

    def vectors(self, count):
        """Three tight blobs, along the diagonal at 0, 100 and 200."""
        return 100 * (np.arange(count) % 3)[:, None] + self._rng.normal(size=(count, self.dim))

    def send(self, count, **options):
        vectors = self.vectors(count)
        self.kafka.produce(self.topic, pack_vectors(vectors), **options)
        return vectors

    def documents(self):
        joiner = DocumentJoiner()
        records = self.kafka.read(self.names.centers)
        return list(filter(None, (joiner.add(one.key(), one.value()) for one in records)))

    def await_document(self, **expected):
        """The newest document, once it has these values."""
        seen = [{}]

        def arrived():
            seen[:] = self.documents() or seen
            return expected.items() <= seen[-1].items() and seen[-1]

        def what():
            last = {name: seen[-1].get(name) for name in expected}
            logs = "\n".join(service.log[-1500:] for service in self.services)
            return f"centers with {expected}, last {last}\n{logs}"

        return wait_until(arrived, what, interval_s=0.3)

    def await_no_lag(self, group=None, topic=None):
        group, topic = group or self.names.worker_group(), topic or self.topic

        def caught_up():
            committed = self.kafka.committed(group, topic)
            return all(committed.get(p, 0) == end for p, end in self.kafka.ends(topic).items())

        wait_until(caught_up, f"{group} to reach the end of {topic}", interval_s=0.2)

    def rejects(self):
        """Each reject's headers, as text."""
        return [
            {name.removeprefix("ksharp."): value.decode() for name, value in record.headers()}
            for record in self.kafka.read(self.names.rejects)
        ]

    def labels(self):
        return [json.loads(record.value()) for record in self.kafka.read(self.names.labels)]


@contextmanager
def own_pipeline(kafka, *flags, **options):
    """A Pipeline outside pytest. Its processes, and the topics that it made, end with the block."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))

        def start(*arguments, env):
            service = Service(arguments, folder / f"{len(pipeline.services)}.log", env)
            stack.callback(service.kill)
            return service

        pipeline = Pipeline(kafka, start, *flags, **options)
        if "topic" not in options:
            stack.callback(kafka.delete_topic, pipeline.topic)
        stack.callback(_delete_topics, kafka, f"{pipeline.names.pipeline}.")
        yield pipeline


def _delete_topics(kafka, prefix):
    for topic in kafka.admin.list_topics().topics:
        if topic.startswith(prefix):
            kafka.delete_topic(topic)


def mean_of(document):
    centers = [cluster["center"] for cluster in document["clusters"]]
    return np.average(centers, 0, [cluster["weight"] for cluster in document["clusters"]])


def await_restored(service, times=1):
    def restored():
        return sum(event["message"] == "restored" for event in service.events()) >= times

    service.wait_until(restored, "its role")
