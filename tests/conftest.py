"""Fixtures for tests that need a real broker or a real process."""

import os
import signal
from contextlib import ExitStack, suppress

import pytest

from tests.support.clients import Kafka
from tests.support.java import NoKafkaError
from tests.support.kafka import start_kafka
from tests.support.processes import Service

_NEED_A_BROKER = "integration", "contract"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="no broker, and nothing marked slow")


def pytest_collection_modifyitems(config, items):
    def is_quick(item):
        broker = "kafka" in item.fixturenames or item.path.parent.name in _NEED_A_BROKER
        return not (broker or item.get_closest_marker("slow"))

    if config.getoption("quick"):
        items[:] = filter(is_quick, items)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """xdist's processes share one broker, whose address they inherit."""
    config, stack = session.config, ExitStack()
    config.add_cleanup(stack.close)
    parallel = config.getoption("numprocesses") and not hasattr(config, "workerinput")
    if parallel and not (config.getoption("quick") or os.environ.get("TEST_KAFKA_BOOTSTRAP")):
        with suppress(NoKafkaError):
            os.environ["TEST_KAFKA_BOOTSTRAP"] = stack.enter_context(start_kafka()).bootstrap


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and the tests' processes would inherit it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A machine that cannot run Kafka skips the tests that need it. In CI they fail."""
    if call.excinfo and call.excinfo.errisinstance(NoKafkaError) and not os.environ.get("CI"):
        reason = str(call.excinfo.value)
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.skip(reason), call.when).excinfo
    return (yield)


@pytest.fixture(scope="session")
def kafka():
    """One plain broker for all tests, or the one at $TEST_KAFKA_BOOTSTRAP. Use fresh names."""
    if bootstrap := os.environ.get("TEST_KAFKA_BOOTSTRAP"):
        yield Kafka(bootstrap)
    else:
        with start_kafka() as started:
            yield started


@pytest.fixture
def start_ksharp(tmp_path):
    """Start `ksharp ARGUMENTS...` as a Service. It is killed when the test ends."""
    services = []

    def start(*arguments, env=None):
        log_path = tmp_path / f"{arguments[0]}-{len(services)}.log"
        services.append(Service(arguments, log_path, env))
        return services[-1]

    yield start
    for service in services:
        service.kill()
        print(f"--- {service.log_path.name}\n{service.log[-4000:]}")
