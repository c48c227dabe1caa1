"""One chaos run: real services on three Kafka nodes, faults, calm, and then the checker."""

import random
import time
from contextlib import closing
from dataclasses import replace

from confluent_kafka import KafkaException

from ksharp.kafka.store import open_store
from ksharp.pipeline.inspect import read_models
from ksharp.settings.connection import ConnectionSettings
from tests.chaos.faults import SESSION_S, Faults
from tests.chaos.feed import Feed, fast_times_ms
from tests.chaos.fleet import Fleet
from tests.chaos.outcome import Outcome, evidence_of
from tests.chaos.setups import DIM, HEARTBEAT_MS, NAMES, OUTLIER_PERCENTILE
from tests.chaos.user import User
from tests.support.checker import Anomaly, check
from tests.support.cluster import Extras, java_cluster
from tests.support.history import TOPICS, History, caught_up
from tests.support.pipeline import UNTRIMMED
from tests.support.waiting import wait_until
from tests.support.workload import Workload

_PARTITIONS = 6
_TIER_PARTITIONS = 4
_PATIENCE_S = 180
# Faults overlap, but after this many the next waits for a result with new vectors.
_MOST_FAULTS_A_RESULT = 3
# Under the consumer protocol the broker sets what the client does under the classic one.
_CONSUMER_GROUPS = {
    "group.consumer.min.session.timeout.ms": 1000 * SESSION_S,
    "group.consumer.session.timeout.ms": 1000 * SESSION_S,
    "group.consumer.min.heartbeat.interval.ms": HEARTBEAT_MS,
    "group.consumer.heartbeat.interval.ms": HEARTBEAT_MS,
}


def run_chaos(folder, faults, seed, setup, say=print):
    """Each service's log goes to the folder."""
    with java_cluster(nodes=3, extras=Extras(settings=_CONSUMER_GROUPS)) as cluster:
        _create_topics(cluster, setup.tiers)
        arguments = setup.arguments(cluster.bootstrap, folder)
        with (
            closing(Fleet(arguments, setup.environment, folder, setup.tiers)) as fleet,
            closing(User(cluster, folder, random.Random(seed), faults)) as user,
        ):
            storm = _Storm(cluster, fleet, user, random.Random(seed), say)
            traffic = Workload(seed, DIM), fast_times_ms(random.Random(seed)), setup.shifting
            with Feed(cluster, NAMES.vectors, _PARTITIONS, *traffic) as feed:
                storm.strike(faults // 2)
                if setup.next_half_life_s:
                    setup = setup.with_next_half_life()
                    fleet.arguments = setup.arguments(cluster.bootstrap, folder)
                storm.strike(faults - faults // 2)
                storm.subside()
            storm.until(lambda: _caught_up(cluster, setup.tiers), "every group to catch up")
            fleet.stop()
        history = _history(cluster, setup)
        aborted = _aborted_records(cluster, history)
    anomalies = [*fleet.anomalies, *check(history)]
    if len(history.vectors) != feed.sent:
        anomalies.append(
            Anomaly("wrong input", f"sent {feed.sent}, Kafka has {len(history.vectors)}")
        )
    given_names = {name.text for _, name, _ in history.namings if name.text}
    totals = {
        "Faults with a new result since the last": storm.after_a_result,
        "Input records": feed.sent,
        "Records in aborted transactions": aborted,
        "Outliers": len(history.outliers),
        "Events with a given name": sum(event["name"] in given_names for event in history.told),
    }
    return Outcome(storm.dealer.struck, totals, evidence_of(history, setup, folder), anomalies)


class _Storm:
    def __init__(self, cluster, fleet, user, rng, say):
        self.dealer = Faults(cluster, fleet, rng)
        self.after_a_result = 0  # faults before which one was made, since the fault before
        self._cluster, self._fleet, self._user, self._rng = cluster, fleet, user, rng
        self._say = say
        self._started_s = time.monotonic()
        self._struck_ms = 0
        self._unanswered = _MOST_FAULTS_A_RESULT  # faults since the last result

    def strike(self, faults):
        for _ in range(faults):
            if self._unanswered == _MOST_FAULTS_A_RESULT:
                self.until(self._published, "a result")
            number = self.dealer.struck.total() + 1
            self._user.act(number)
            self._fleet.roll()
            told = self.until(self.dealer.strike, "a service to get back to work")
            self.after_a_result += self._published()
            self._unanswered = 1 if self._published() else self._unanswered + 1
            self._struck_ms = 1000 * time.time()
            self._say(f"{time.monotonic() - self._started_s:6.1f} s  fault {number}: {told}")
            next_s = time.monotonic() + self._rng.uniform(0, 1)
            self.until(lambda due_s=next_s: time.monotonic() >= due_s, "the next fault")

    def subside(self):
        """The feed goes on meanwhile, so that the last commands and settings show in outputs."""
        self.until(lambda: self.dealer.calm and self._cluster.whole(), "the cluster to mend")
        self.until(lambda: not self._fleet.roll() and self._user.done, "the last changes")
        self._struck_ms = 1000 * time.time()
        self.until(self._published, "a result")

    def until(self, condition, what):
        def holds():
            self.dealer.tend()
            self._user.read()
            return condition()

        return wait_until(holds, what, _PATIENCE_S, interval_s=0.2)

    def _published(self):
        return self._user.fresh_ms > self._struck_ms


def _create_topics(cluster, tiers):
    cluster.create_topic(NAMES.vectors, _PARTITIONS)
    # Restores are to meet compacted logs, while the checker needs every version of the centers.
    eager = {"cleanup.policy": "compact", "segment.ms": 5000, "min.cleanable.dirty.ratio": 0.1}
    cluster.create_topic(NAMES.state, config=eager)
    cluster.create_topic(NAMES.progress, config=eager)
    never = {"cleanup.policy": "compact", "min.compaction.lag.ms": 10**9}
    cluster.create_topic(NAMES.centers, config=never)
    cluster.create_topic(NAMES.history, config=never)
    cluster.create_topic(NAMES.summaries, config=UNTRIMMED)
    for tier in range(2, tiers + 1):
        # Few partitions, so that each worker of the tier is steadily at work.
        cluster.create_topic(NAMES.tier_input(tier), _TIER_PARTITIONS)


def _caught_up(cluster, tiers):
    try:
        return caught_up(NAMES, tiers, cluster.committed, cluster.ends)
    except KafkaException:  # a leader or coordinator is on the move
        return False


def _history(cluster, setup):
    store = open_store(ConnectionSettings(bootstrap_servers=cluster.bootstrap))
    topics = [getattr(NAMES, topic) for topic in TOPICS]
    # A killed service's open transaction would hide the end of a topic.
    wait_until(lambda: all(map(cluster.settled, topics)), "open transactions to time out")
    state = read_models(store, NAMES).summaries
    return replace(
        History.read(NAMES, setup.model, OUTLIER_PERCENTILE, cluster.read, state),
        former_half_life_ms=setup.half_life_was_s and 1000 * setup.half_life_was_s,
        given=setup.given,
    )


def _aborted_records(cluster, history):
    topics = (NAMES.summaries, NAMES.centers, NAMES.labels)
    written = sum(len(cluster.read(topic, "read_uncommitted")) for topic in topics)
    return written - len(history.summaries) - len(history.centers) - len(history.labels)
