"""Reads a pipeline's status over and over, in a child process.

Only the admin call that describes groups can count their members, and librdkafka may abort its
process when that call loses its coordinator. So an outage can cost the child, never the command.
"""

import time
from collections.abc import Generator
from contextlib import closing, suppress
from multiprocessing import Pipe, Process
from multiprocessing.connection import Connection

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.store import open_store
from ksharp.pipeline.gather_status import read_status
from ksharp.report.status_screen import Status
from ksharp.settings.connection import ConnectionSettings

_REFRESH_S = 2.0

StatusOrError = Status | KsharpError | TransientError


def watch_status(connection: ConnectionSettings) -> Generator[StatusOrError, None, None]:
    """The status every few seconds, or why there is none. Call it before any client is made."""
    while True:
        receiver, sender = Pipe(duplex=False)
        child = Process(target=_send_statuses, args=(connection, receiver, sender), daemon=True)
        with closing(sender):
            child.start()
        try:
            with closing(receiver), suppress(EOFError):
                while True:
                    yield receiver.recv()
        finally:
            child.kill()
            child.join()
        yield TransientError("The Kafka client stopped, as it may while a broker is away.")
        time.sleep(_REFRESH_S)


def _send_statuses(
    connection: ConnectionSettings, receiver: Connection, sender: Connection
) -> None:
    receiver.close()  # so that the pipe breaks, and this ends, if the parent is killed
    store = None
    with suppress(KeyboardInterrupt, BrokenPipeError):
        while True:
            try:
                store = store or open_store(connection)
                sender.send(read_status(store, connection.names))
            except (KsharpError, TransientError) as error:
                sender.send(error)
            time.sleep(_REFRESH_S)
