"""A Kubernetes node: Debian's kernel, containerd and runc, and a kubelet, in an emulated guest.

The guest has its own cgroups and network. It can reach the API server and one Kafka listener, which
it knows as `kafka`, and nothing else.
"""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cluster import free_port
from tests.system.daemons import daemon
from tests.system.debian import debian_tree

KAFKA_PORT = 9093

_PACKAGES = (
    "linux-image-cloud-amd64,containerd,containernetworking-plugins,iproute2,"
    "dnsmasq-base,busybox-static"
)
_OUTSIDE = "10.0.2.100"  # where the guest finds the forwarded ports
_CONTROLLERS = "deployment,replicaset,serviceaccount,garbagecollector,nodelifecycle"


@contextmanager
def node(program, folder, server, buildah, kafka_port):
    """Start the guest with buildah's image `ksharp`, and what schedules pods. Yields its QEMU."""
    tree, kubelet_port = debian_tree(program, _PACKAGES), free_port()
    files = folder / "root" / "node"
    _copy(tree, files.parent)
    _copy(Path(__file__).with_name("guest"), files)
    _add_images(files, buildah)
    _add_kubelet(files, program("kubelet"), server, kubelet_port)
    disk = folder / "disk"
    subprocess.run([program("mke2fs"), "-qt", "ext4", "-d", files.parent, disk, "8G"], check=True)
    shutil.rmtree(files.parent)

    forwards = {server.port: server.port, KAFKA_PORT: kafka_port}
    client = f"--kubeconfig={server.kubeconfig}", "--secure-port=0", "--leader-elect=false"
    commands = {
        "scheduler": [program("kube-scheduler"), *client],
        "controllers": [
            *(program("kube-controller-manager"), *client, f"--controllers={_CONTROLLERS}"),
            "--node-monitor-grace-period=10m",
        ],
        "guest": _qemu(program, tree, disk, _network(program, kubelet_port, forwards)),
    }
    with ExitStack() as stack:
        stack.callback(disk.unlink)
        for name, command in commands.items():
            started = daemon(command, folder / f"{name}.log", stdin=subprocess.DEVNULL)
            process = stack.enter_context(started)
        yield process


def _add_images(files, buildah):
    config = json.loads(buildah("inspect", "--type=image", "ksharp"))["OCIv1"]
    _copy(buildah("mount", buildah("from", "--pull-never", "ksharp")), files / "ksharp")
    _write_empty_image(files / "ksharp.tar", config)
    # The process that holds a pod's namespaces open.
    (files / "pause").mkdir()
    shutil.copy(files.parent / "bin/busybox", files / "pause/sleep")
    _write_empty_image(files / "pause.tar", config | {"config": {"Entrypoint": ["/sleep", "inf"]}})


def _write_empty_image(path, config):
    """An archive of localhost/NAME:1, whose one layer the guest swaps for the folder NAME.

    To hash and unpack a gigabyte under emulation would take minutes.
    """
    layer = _tar({path.stem: b""})
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    manifest = {"Config": "config", "RepoTags": [f"localhost/{path.stem}:1"], "Layers": ["layer"]}
    texts = {"config": config | {"rootfs": rootfs, "history": []}, "manifest.json": [manifest]}
    members = {name: json.dumps(value).encode() for name, value in texts.items()}
    path.write_bytes(_tar(members | {"layer": layer}))


def _tar(members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


def _copy(source, target):
    subprocess.run(["cp", "--archive", source, target], check=True)


def _add_kubelet(files, kubelet, server, port):
    for path in (kubelet, server.ca_path):
        shutil.copy(path, files)
    ca_path = f"/node/{server.ca_path.name}"
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": port,
        "authentication": {"x509": {"clientCAFile": ca_path}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": ["10.0.2.15"],
        "resolvConf": "",
        "makeIPTablesUtilChains": False,
        "runtimeRequestTimeout": "10m",
    }
    (files / "kubelet.yaml").write_text(json.dumps(config))
    (files / "kubeconfig").write_text(json.dumps(server.client_config(_OUTSIDE, ca_path)))


def _network(program, kubelet_port, forwards):
    options = ["user", "model=virtio-net-pci", "restrict=on", "ipv6=off"]
    options.append(f"hostfwd=tcp:127.0.0.1:{kubelet_port}-:{kubelet_port}")
    # QEMU's own forward carries a single connection, but it runs a command for each.
    for inside, outside in forwards.items():
        relay = f"{program('socat')} STDIO TCP:127.0.0.1:{outside},,nodelay"
        options.append(f"guestfwd=tcp:{_OUTSIDE}:{inside}-cmd:{relay}")
    return ",".join(options)


def _qemu(program, tree, disk, network):
    (kernel,) = tree.glob("boot/vmlinuz-*")
    boot = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1"
    # With fixed addresses, QEMU translates a library once and not for each process.
    boot += " norandmaps mitigations=off tsc=reliable"
    # Four CPUs hold the pods' requests. One works, as more would spin on each other's locks.
    boot += " isolcpus=1-3"
    return [
        *(program("qemu-system-x86_64"), "-accel", "tcg", "-nodefaults", "-no-reboot"),
        # Emulated AVX2 is very slow. This is the oldest CPU that numpy and pyarrow accept.
        *("-cpu", "Nehalem", "-smp", "4", "-m", "10G", "-display", "none", "-serial", "stdio"),
        *("-kernel", kernel, "-append", f"{boot} init=/node/init kafka={_OUTSIDE}"),
        # The kernel has NVMe built in, so it needs no initramfs.
        *("-drive", f"file={disk},format=raw,if=none,id=root,cache=unsafe"),
        *("-device", "nvme,drive=root,serial=root", "-nic", network),
    ]
