"""A real Kubernetes API server on loopback, and namespaces under restricted admission."""

import json
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.certificates import Authority
from tests.support.clients import fresh_name
from tests.support.cluster import free_port
from tests.support.waiting import wait_until
from tests.system.daemons import daemon


@dataclass(frozen=True)
class ApiServer:
    port: int
    ca_path: Path
    token: str  # the administrator's
    kubeconfig: Path

    def client_config(self, host, ca_path):
        """A kubeconfig for a client that reaches the server at this host."""
        cluster = {
            "server": f"https://{host}:{self.port}",
            "tls-server-name": "127.0.0.1",
            "certificate-authority": str(ca_path),
        }
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }


@contextmanager
def _etcd(program, folder):
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    command = [
        *(program("etcd"), f"--data-dir={folder}/data", f"--initial-cluster=default={peers}"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
    ]
    with daemon(command, folder / "etcd.log"):
        yield clients


@contextmanager
def api_server(program, folder):
    authority = Authority(folder)
    certificate, key = authority.issue("apiserver")
    server = ApiServer(free_port(), authority.path, secrets.token_hex(), folder / "config")
    (folder / "tokens").write_text(f"{server.token},admin,admin,system:masters\n")
    server.kubeconfig.write_text(json.dumps(server.client_config("127.0.0.1", server.ca_path)))
    server.kubeconfig.chmod(0o600)
    command = [
        *(program("kube-apiserver"), f"--secure-port={server.port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
        *(f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", f"--token-auth-file={folder}/tokens"),
        *(f"--kubelet-client-certificate={certificate}", f"--kubelet-client-key={key}"),
        *("--kubelet-preferred-address-types=Hostname", "--authorization-mode=RBAC"),
    ]
    probe = [program("kubectl"), f"--kubeconfig={server.kubeconfig}", "get", "--raw=/readyz"]
    with (
        _etcd(program, folder) as etcd,
        daemon([*command, f"--etcd-servers={etcd}"], folder / "apiserver.log"),
    ):
        wait_until(
            lambda: subprocess.run(probe, capture_output=True).returncode == 0,
            "the API server",
            interval_s=0.5,
        )
        yield server


class KubectlError(Exception):
    pass


class Namespace:
    def __init__(self, kubectl, kubeconfig, name=None):
        name = name or fresh_name()
        self.flags = (f"--kubeconfig={kubeconfig}", f"--namespace={name}")
        self._command = [kubectl, *self.flags, f"--cache-dir={kubeconfig.parent}/cache"]
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def kubectl(self, *arguments, text=None):
        command = [*self._command, "--warnings-as-errors", *arguments]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        if result.returncode:
            raise KubectlError(result.stderr)
        return result.stdout

    def apply(self, *objects):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--validate=strict", "--filename=-", text=text)

    def deployments(self):
        return json.loads(self.kubectl("get", "deployments", "--output=json"))["items"]
