"""Moments in a broker's restart that no test can bring about at will."""

from concurrent.futures import Future
from contextlib import suppress
from unittest.mock import MagicMock

import pytest

from ksharp.errors import MissingTopicError, TransientError
from ksharp.kafka import store


def test_trimming_goes_on_after_the_admin_client_is_replaced(monkeypatch):
    """A client that is dropped never answers its open requests."""
    old, new = MagicMock(), MagicMock()
    old.delete_records.return_value = {0: Future()}
    monkeypatch.setattr(store, "AdminClient", lambda _: new)
    monkeypatch.setattr(store.KafkaStore, "may_delete", lambda *_: True)
    kafka_store = store.KafkaStore({}, old)
    kafka_store.trim("summaries", {0: 1})
    old.delete_records.assert_called_once()
    with suppress(TransientError), kafka_store.admin("look"):
        raise TransientError("The broker has restarted.")

    kafka_store.trim("summaries", {0: 2})

    assert new.delete_records.call_args.args[0][0].offset == 2


def test_a_broker_that_was_long_awaited_still_gets_time_to_learn_its_topics(monkeypatch):
    clock = MagicMock()
    clock.monotonic.return_value = 0.0
    monkeypatch.setattr(store, "time", clock)
    answers = iter(["before", None, "after"])

    def describe_slowly(*_):
        clock.monotonic.return_value += 7
        if answer := next(answers, None):
            return answer
        raise MissingTopicError

    monkeypatch.setattr(store.KafkaStore, "_describe", describe_slowly)
    kafka_store = store.KafkaStore({}, MagicMock())

    assert [kafka_store.describe("topic") for _ in range(2)] == ["before", "after"]
    with pytest.raises(MissingTopicError):
        kafka_store.describe("topic")
