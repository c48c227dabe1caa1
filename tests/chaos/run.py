"""One chaos run: real services on three Kafka nodes, faults, calm, and then the checker."""

import random
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass

from confluent_kafka import KafkaException

from ksharp.errors import TransientError
from ksharp.kafka.store import open_store
from ksharp.pipeline.inspect import read_models
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.model import ModelSettings
from ksharp.stored.centers import DocumentFollower
from tests.chaos.faults import SESSION_S, TRANSACTION_TIMEOUT_S, Faults
from tests.chaos.feed import Feed
from tests.chaos.fleet import Fleet
from tests.support.checker import Anomaly, check
from tests.support.cluster import Extras, java_cluster
from tests.support.history import TOPICS, History, caught_up
from tests.support.operator import MOST_COMMANDS, Operator
from tests.support.pipeline import UNTRIMMED
from tests.support.waiting import wait_until
from tests.support.workload import MODELS, Workload

_DIM = 16
_PARTITIONS = 6
_TIER_PARTITIONS = 4
_PATIENCE_S = 180
_OUTLIER_PERCENTILE = 90
_CELLS_PER_MODEL = 4000  # which leaves room for a sample large enough for percentiles
_HEARTBEAT_MS = 300
# Under the consumer protocol the broker sets what the client does under the classic one.
_CONSUMER_GROUPS = {
    "group.consumer.min.session.timeout.ms": 1000 * SESSION_S,
    "group.consumer.session.timeout.ms": 1000 * SESSION_S,
    "group.consumer.min.heartbeat.interval.ms": _HEARTBEAT_MS,
    "group.consumer.heartbeat.interval.ms": _HEARTBEAT_MS,
}
_PLAIN = ModelSettings(dim=_DIM)
_FEATURES = ModelSettings(dim=_DIM, metric="cosine", half_life_s=600, model_by="key")
_DROPPABLE = [MODELS[0].decode()]
_NAMES = ConnectionSettings(topic="vectors").names


@dataclass(frozen=True)
class Setup:
    features: bool = False  # a half-life, cosine and a model for each key
    tiers: int = 1
    group_protocol: str = "classic"

    @property
    def model(self):
        return _FEATURES if self.features else _PLAIN


@dataclass(frozen=True)
class Outcome:
    faults: Counter
    records: int
    results: int
    events: int
    outliers: int
    commands: int
    aborted_records: int  # written by a transaction that a fault then broke
    anomalies: list


def run_chaos(folder, faults, seed, setup, say=print):
    """Each service's log goes to the folder."""
    with java_cluster(nodes=3, extras=Extras(settings=_CONSUMER_GROUPS)) as cluster:
        _create_topics(cluster, setup.tiers)
        with closing(Fleet(_arguments(cluster, setup), folder, setup.tiers)) as fleet:
            dealer = Faults(cluster, fleet, random.Random(seed))
            with Feed(cluster, _NAMES.vectors, _PARTITIONS, Workload(seed, _DIM)) as feed:
                _storm(cluster, dealer, faults, random.Random(seed), say)
            _tend_until(dealer, lambda: dealer.calm and cluster.whole(), "the cluster to mend")
            _tend_until(dealer, lambda: _caught_up(cluster, setup.tiers), "every group to catch up")
            fleet.stop()
        history = _history(cluster, setup.model)
        anomalies = [*fleet.anomalies, *check(history)]
        if len(history.vectors) != feed.sent:
            anomalies.append(
                Anomaly("wrong input", f"sent {feed.sent}, Kafka has {len(history.vectors)}")
            )
        aborted = _aborted_records(cluster, history)
    outputs = map(len, (history.documents, history.events, history.outliers, history.commands))
    return Outcome(dealer.struck, feed.sent, *outputs, aborted, anomalies)


def _create_topics(cluster, tiers):
    cluster.create_topic(_NAMES.vectors, _PARTITIONS)
    # Restores are to meet compacted logs, while the checker needs every version of the centers.
    eager = {"cleanup.policy": "compact", "segment.ms": 5000, "min.cleanable.dirty.ratio": 0.1}
    cluster.create_topic(_NAMES.state, config=eager)
    cluster.create_topic(_NAMES.progress, config=eager)
    never = {"cleanup.policy": "compact", "min.compaction.lag.ms": 10**9}
    cluster.create_topic(_NAMES.centers, config=never)
    cluster.create_topic(_NAMES.history, config=never)
    cluster.create_topic(_NAMES.summaries, config=UNTRIMMED)
    for tier in range(2, tiers + 1):
        # Few partitions, so that each worker of the tier is steadily at work.
        cluster.create_topic(_NAMES.tier_input(tier), _TIER_PARTITIONS)


def _arguments(cluster, setup):
    """Short intervals and timeouts, so that many faults fall inside a commit or a take-over."""
    model, models = setup.model, len(MODELS) if setup.features else 1
    arguments = [
        *("--bootstrap-servers", cluster.bootstrap, "--topic", _NAMES.vectors),
        *("-k", 3, "--dim", model.dim, "--metric", model.metric),
        *("--chunk-size", 200, "--cells", 100, "--cell-budget", models * _CELLS_PER_MODEL),
        *("--outliers", _OUTLIER_PERCENTILE),
        *("--flush-interval", "200ms", "--emit-interval", "300ms", "--connect-timeout", "60s"),
        *("--tiers", setup.tiers, "--group-protocol", setup.group_protocol),
        *("-X", f"transaction.timeout.ms={1000 * TRANSACTION_TIMEOUT_S}"),
    ]
    if setup.group_protocol == "classic":
        arguments += ["-X", f"session.timeout.ms={1000 * SESSION_S}"]
        arguments += ["-X", f"heartbeat.interval.ms={_HEARTBEAT_MS}"]
    if setup.features:
        arguments += ["--half-life", f"{model.half_life_s}s", "--model-by", model.model_by]
        arguments += ["--model-wait", "1h"]  # The checker expects a cluster in each label.
    return arguments


def _storm(cluster, dealer, faults, rng, say):
    store = open_store(ConnectionSettings(bootstrap_servers=cluster.bootstrap)).stable()
    operator = Operator(rng, _NAMES, store.record_limit_bytes(_NAMES.summaries), _DROPPABLE)
    started_s = time.monotonic()
    for number in range(1, faults + 1):
        if rng.random() < MOST_COMMANDS / faults:
            with suppress(TransientError):  # the checker goes by what has reached the topic
                store.write(
                    operator.next(
                        [
                            one.as_dict()
                            for one in DocumentFollower().catch_up(store.read(_NAMES.centers))
                        ]
                    )
                )
        told = _tend_until(dealer, dealer.strike, "a service to get back to work")
        say(f"{time.monotonic() - started_s:6.1f} s  fault {number}: {told}")
        next_s = time.monotonic() + rng.uniform(0, 1)
        _tend_until(dealer, lambda due_s=next_s: time.monotonic() >= due_s, "the next fault")


def _tend_until(dealer, condition, what):
    return wait_until(lambda: dealer.tend() or condition(), what, _PATIENCE_S, interval_s=0.2)


def _caught_up(cluster, tiers):
    try:
        return caught_up(_NAMES, tiers, cluster.committed, cluster.ends)
    except KafkaException:  # a leader or coordinator is on the move
        return False


def _history(cluster, model):
    store = open_store(ConnectionSettings(bootstrap_servers=cluster.bootstrap))
    topics = [getattr(_NAMES, topic) for topic in TOPICS]
    # A killed service's open transaction would hide the end of a topic.
    wait_until(lambda: all(map(cluster.settled, topics)), "open transactions to time out")
    state = read_models(store, _NAMES).summaries
    return History.read(_NAMES, model, _OUTLIER_PERCENTILE, cluster.read, state)


def _aborted_records(cluster, history):
    topics = (_NAMES.summaries, _NAMES.centers, _NAMES.labels)
    written = sum(len(cluster.read(topic, "read_uncommitted")) for topic in topics)
    return written - len(history.summaries) - len(history.centers) - len(history.labels)
