import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ksharp.errors import KsharpError
from ksharp.ops.health import ALIVE_WITHIN_S
from ksharp.ops.server import serve
from ksharp.stats import MergerStats, Report, ResultStats


def get(address, path):
    with closing(HTTPConnection(*address, timeout=5)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_probes_pass_only_when_every_role_does(metrics, registry, clock):
    worker, merger = metrics.observer("worker"), metrics.observer("merger")
    with serve("127.0.0.1:0", registry, [worker, merger]) as address:
        assert get(address, "/healthz")[0] == 200
        worker.reached_broker()
        assert get(address, "/readyz") == (503, "worker: ok\nmerger: waiting for Kafka\n")
        merger.reached_broker()
        assert get(address, "/readyz")[0] == 200
        clock.now_s = ALIVE_WITHIN_S
        merger.turned()
        assert get(address, "/healthz") == (503, "worker: loop has stalled\nmerger: ok\n")
        assert get(address, "/")[0] == 404


def test_a_model_name_stays_one_label_value(metrics, registry):
    name = 'a"} 1\nksharp_ready 0\\ é'
    merger = metrics.observer("merger")
    merger.restored(Report(merger=MergerStats(results=[ResultStats(name, 1, 1, 1, 1.0, 1.0, 1)])))
    with serve("127.0.0.1:0", registry, [merger]) as address:
        families = {f.name: f for f in text_string_to_metric_families(get(address, "/metrics")[1])}
    assert [s.labels["model"] for s in families["ksharp_result_weight"].samples] == [name]


def test_a_silent_client_blocks_neither_probes_nor_shutdown(registry, capfd):
    with socket.socket() as silent, serve("127.0.0.1:0", registry, []) as address:
        silent.connect(address)
        assert get(address, "/healthz")[0] == 200
    assert capfd.readouterr().err == ""


def test_it_listens_on_ipv6(registry):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6 loopback.")
    with serve("[::1]:0", registry, []) as address:
        assert get(address, "/healthz")[0] == 200


@pytest.mark.parametrize("listen", ["", "9464", ":9464", "localhost", "::1:80", "a:65536", "..:0"])
def test_a_bad_address_is_explained(registry, listen):
    with pytest.raises(KsharpError, match="--listen"), serve(listen, registry, []):
        pass


def test_a_taken_port_is_explained(registry):
    with (
        serve("127.0.0.1:0", registry, []) as (host, port),
        pytest.raises(KsharpError, match=f"Cannot listen on {host}:{port}"),
        serve(f"{host}:{port}", registry, []),
    ):
        pass
