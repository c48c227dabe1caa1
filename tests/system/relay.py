"""A relay on loopback that makes a broker seem to lack one request of Kafka's protocol."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

INIT_PRODUCER_ID = 22
_NO_REQUEST = b"\x7f\xff"
# A connection's first answer, ApiVersions 3, lists the broker's requests from this byte on.
_FIRST_ENTRY, _ENTRY_BYTES = 7, 7


@contextmanager
def relay_without(request_key, port, broker_port):
    class Relay(BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", broker_port)) as broker:
                threading.Thread(target=_copy, args=(self.request, broker), daemon=True).start()
                size = broker.recv(4, socket.MSG_WAITALL)
                answer = bytearray(broker.recv(int.from_bytes(size), socket.MSG_WAITALL))
                for at in range(_FIRST_ENTRY, len(answer), _ENTRY_BYTES):
                    if int.from_bytes(answer[at : at + 2]) == request_key:
                        answer[at : at + 2] = _NO_REQUEST
                self.request.sendall(size + answer)
                _copy(broker, self.request)

    with ThreadingTCPServer(("127.0.0.1", port), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
