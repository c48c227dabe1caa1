"""Runs roles as a process: connected, observed, and stopped by a signal."""

import gc
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from threading import Event, Timer

from prometheus_client import CollectorRegistry

from ksharp.core.kernels.loops import log_kernels
from ksharp.embed.encoder import BATCH_S, encoder_for
from ksharp.errors import TransientError
from ksharp.kafka.config import member_config, transaction_config
from ksharp.kafka.coordinators import check_group, check_transactions
from ksharp.kafka.sink import KafkaSink
from ksharp.kafka.source import KafkaSource
from ksharp.kafka.store import KafkaStore, open_store
from ksharp.kafka.topics import ensure_topics
from ksharp.names import Names
from ksharp.ops.metrics import Metrics, RoleName, RoleObserver
from ksharp.ops.server import serve
from ksharp.pipeline.jobs import SET_UP, JobSetup
from ksharp.pipeline.layout import check_dropped_tiers, topics_of
from ksharp.pipeline.memory import batch_bytes
from ksharp.pipeline.scales import ScaleLearner
from ksharp.roles.claims import read_progress
from ksharp.runtime.loop import KEEP_ALIVE_S, Loop
from ksharp.runtime.records import system_clock
from ksharp.runtime.threads import HelperThread, running
from ksharp.settings.pipeline import PipelineSettings
from ksharp.threads import limit_threads

log = logging.getLogger(__name__)

_RETRY_S = 1.0
STOP_S = 25.0  # to commit open work in: within Kubernetes' default grace period
_REPEAT_WARNING_S = 60.0


def run_services(roles: Sequence[RoleName], settings: PipelineSettings) -> None:
    """Return after SIGTERM or SIGINT, once open work is committed. Exit if that takes long."""
    connection, service = settings.connection, settings.service
    _on_signal(lambda: sys.exit(0))
    settings.model.spec()  # a wrong setting need not wait for a broker
    registry = CollectorRegistry()
    metrics = Metrics(registry, connection.names.pipeline)
    observers = [
        metrics.observer(
            role,
            tier=service.tier if role == "worker" else 1,
            startup_s=connection.connect_timeout_s,
        )
        for role in roles
    ]
    with serve(service.listen, registry, observers) as (host, port):
        log.info("listening", extra={"address": f"{host}:{port}"})
        if service.tiers > 1 and "worker" in roles:
            log.info("tier %d of %d: each tier needs a worker", service.tier, service.tiers)
        log_kernels()
        limit_threads(service.threads)
        store = open_store(connection)
        # No role joins its group until all have passed their checks.
        setups = {observer: _prepare(store, settings, observer) for observer in observers}
        loops = [_loop(store, settings, setup, observer) for observer, setup in setups.items()]
        # Each record is an object that the collector tracks, though none is ever in a cycle.
        gc.freeze()
        gc.set_threshold(50_000)
        stop = Event()
        _on_signal(stop.set)
        with running(loops, stop):
            while not stop.is_set():
                time.sleep(0.1)  # not stop.wait(), whose lock the handler would need
            # Without a broker, committing waits out its timeouts. Ctrl-C now loses nothing.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            log.info("stopping")
            deadline = Timer(STOP_S, _abandon)
            deadline.daemon = True
            deadline.start()
    deadline.cancel()
    log.info("stopped")


def _abandon() -> None:
    """A large solve cannot be interrupted. As after a crash, nothing is lost or counted twice."""
    log.warning("stopped after %g s with work uncommitted, which the next run will redo", STOP_S)
    os._exit(0)


def _loop(
    store: KafkaStore, settings: PipelineSettings, setup: JobSetup, observer: RoleObserver
) -> Loop:
    protocol = settings.service.group_protocol
    reads_vectors = setup.topic == settings.connection.names.vectors
    embed = reads_vectors and settings.model.embed
    source = KafkaSource(
        member_config(store.config, setup.group, protocol),
        setup.topic,
        batch_bytes(settings.model.spec().space.dim) if reads_vectors else math.inf,
        encoder_for(embed).batch_size if embed else None,
    )
    base = {**setup.producer_defaults, **store.config}
    config = transaction_config(base, setup.transactional_id, setup.transaction_timeout_ms)
    # A poll in mid-batch throws away all that was fetched, so the usual batch must need none.
    keep_alive_s = 1.5 * BATCH_S if embed else KEEP_ALIVE_S
    sink = KafkaSink(config, setup.topic)
    return Loop(source, sink, setup.job, observer, HelperThread(), system_clock, keep_alive_s)


def _prepare(store: KafkaStore, settings: PipelineSettings, observer: RoleObserver) -> JobSetup:
    names, service = settings.connection.names, settings.service
    warned_s: dict[str, float] = {}
    scales = ScaleLearner(store, settings)
    while True:
        observer.turned()
        try:
            # First, so that a misspelt --topic leaves no topics behind.
            input_partitions = len(store.partitions(names.vectors))
            topics = topics_of(observer.role, names, service, input_partitions)
            ensure_topics(store, topics, service.replication_factor)
            if not read_progress(store, names).offsets:  # nothing was ever committed
                _check_coordinators(store, names, observer)
            if observer.role == "worker" and service.tier == service.tiers:
                check_dropped_tiers(store, names, service.tiers)
            if observer.role == "worker":
                scales.learn()
            return SET_UP[observer.role](store, settings)
        except TransientError as error:
            if time.monotonic() - warned_s.get(str(error), -math.inf) >= _REPEAT_WARNING_S:
                warned_s = {str(error): time.monotonic()}
                log.warning("not started yet: %s", error)
            time.sleep(_RETRY_S)


def _check_coordinators(store: KafkaStore, names: Names, observer: RoleObserver) -> None:
    groups = {"merger": names.merger_group, "labeller": names.labeller_group}
    group = groups.get(observer.role, names.worker_group())
    check_group(store, group, names.vectors)
    observer.turned()
    check_transactions(store, group)


def _on_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())
