"""The services of a chaos run, kept at strength as an orchestrator would keep them."""

import itertools
import time
from http.client import HTTPException

from tests.support.checker import Anomaly
from tests.support.processes import Service

# A service counts as at work for this long after it has committed vectors.
_RECENT_S = 2.0


class Fleet:
    def __init__(self, arguments, folder, tiers):
        self.wanted = {"worker": 1, "merger": 2, "label": 2} | ({"tier": 2} if tiers > 1 else {})
        self.members = {command: [] for command in self.wanted}
        self.anomalies = []
        self._arguments = arguments
        self._folder = folder
        self._numbers = itertools.count()
        self._thaw_at_s = {}
        self._leaving = []

    def tend(self):
        """Thaw who is due, note who has died unasked, and start or stop whom it takes."""
        for service, due_s in list(self._thaw_at_s.items()):
            if time.monotonic() >= due_s:
                service.thaw()
                del self._thaw_at_s[service]
        for command, members in self.members.items():
            for service in [one for one in members if not one.running]:
                members.remove(service)
                self._note_exit(service)
            while len(members) < self.wanted[command]:
                log_path = self._folder / f"{next(self._numbers):03}-{command}.log"
                words = ["worker", "--tier", 2] if command == "tier" else [command]
                members.append(Service([*words, *self._arguments], log_path))
            while len(members) > self.wanted[command] and members[0].address():
                members[0].process.terminate()
                self._leaving.append(members.pop(0))

    def at_work(self, command):
        return [one for one in self.members[command] if one not in self._thaw_at_s and _busy(one)]

    def all_at_work(self, command):
        return len(self.at_work(command)) == self.wanted[command]

    def kill(self, command, service):
        service.kill()
        self.members[command].remove(service)

    def freeze(self, service, seconds):
        service.freeze()
        self._thaw_at_s[service] = time.monotonic() + seconds

    @property
    def calm(self):
        return not self._thaw_at_s

    def stop(self):
        """Every service must end cleanly on SIGTERM."""
        self.wanted = dict.fromkeys(self.wanted, 0)
        while any(self.members.values()):
            self.tend()
            time.sleep(0.1)
        for service in self._leaving:
            if service.wait():
                self._note_exit(service)

    def close(self):
        for service in itertools.chain(self._leaving, *self.members.values()):
            service.kill()

    def _note_exit(self, service):
        status, last_lines = service.process.returncode, service.log.splitlines()[-2:]
        detail = f"{service.log_path.name}, with status {status}: {last_lines}"
        self.anomalies.append(Anomaly("a service ended", detail))


def _busy(service):
    if not (service.running and service.address()):
        return False
    try:
        return time.time() - service.metric("ksharp_last_vector_timestamp_seconds") < _RECENT_S
    except (OSError, HTTPException):
        return False
