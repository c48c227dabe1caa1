"""The `ksharp` command as a real process."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_ksharp(*arguments, env=None, timeout_s=120, **options):
    """Run a command to its end. The result has `returncode`, and `stdout` and `stderr` as text."""
    return subprocess.run(
        _command(arguments),
        env=_environment(env),
        capture_output=True,
        text=True,
        timeout=timeout_s,
        **options,
    )


class Service:
    """A running command whose output, of both kinds, goes to a file."""

    def __init__(self, arguments, log_path, env=None):
        self.log_path = log_path
        self._address = None
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                _command(arguments),
                env=_environment(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def events(self):
        """The log's JSON lines."""
        events = []
        for line in self.log.splitlines():
            with suppress(ValueError):
                events.append(json.loads(line))
        return [event for event in events if isinstance(event, dict)]

    def address(self):
        """Where it serves metrics and health, or None until it says."""
        if self._address is None:
            said = (one["address"] for one in self.events() if one.get("message") == "listening")
            self._address = next(said, None)
        return self._address

    def get(self, path):
        """The status and text at a path such as /readyz."""
        address = self.wait_until(self.address, "its address")
        try:
            with _DIRECT.open(f"http://{address}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as response:
            return response.code, response.read().decode()

    def metric(self, name, /, **labels):
        """The sum of the samples that have this name and at least these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def wait_until(self, condition, what="the condition", timeout_s=90.0):
        """As `wait_until`, but it shows the log on failure, and fails at once if this ends."""

        def holds():
            was_running = self.running
            value = condition()
            assert value or was_running, f"The process ended before {what}:\n{self.log[-4000:]}"
            return value

        return wait_until(holds, lambda: f"{what}:\n{self.log[-4000:]}", timeout_s)

    def wait(self, timeout_s=90.0):
        """Its exit status."""
        wait_until(lambda: not self.running, lambda: f"an exit:\n{self.log[-4000:]}", timeout_s)
        return self.process.returncode

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


def _command(arguments):
    return [sys.executable, "-m", "ksharp", *map(str, arguments)]


def _environment(more):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("KSHARP_")}
    return {**inherited, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **(more or {})}
