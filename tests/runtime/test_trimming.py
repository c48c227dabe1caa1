"""An admin client that is dropped never answers its open requests."""

from concurrent.futures import Future
from contextlib import suppress
from unittest.mock import MagicMock

from ksharp.errors import TransientError
from ksharp.kafka import store


def test_trimming_goes_on_after_the_admin_client_is_replaced(monkeypatch):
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
