"""The services of a chaos run, kept at strength as an orchestrator would keep them."""

import itertools
import time
from http.client import HTTPException

from tests.support.checker import Anomaly
from tests.support.processes import Service

# A service counts as at work for this long after it has committed vectors.
_RECENT_S = 2.0


class Fleet:
    def __init__(self, arguments, environment, folder, tiers):
        self.wanted = {"worker": 1, "merger": 2, "label": 2} | ({"tier": 2} if tiers > 1 else {})
        self.members = {command: [] for command in self.wanted}
        self.anomalies = []
        self.arguments = arguments  # of each service that starts from now on
        self._started_with = {}
        self._environment = environment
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
                members.append(Service([*words, *self.arguments], log_path, self._environment))
                self._started_with[members[-1]] = self.arguments
            while len(members) > self.wanted[command] and members[0].address():
                self._dismiss(members)

    def roll(self):
        """Restart one service of each kind that has old arguments. True if any had them."""
        behind = [one for one in self.members.values() if one and self._outdated(one[0])]
        for members in behind:
            if members[0].address():
                self._dismiss(members)
        return bool(behind)

    def at_work(self, command):
        return [one for one in self.members[command] if one not in self._thaw_at_s and _busy(one)]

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

    def _dismiss(self, members):
        """The oldest. One that is frozen leaves once it thaws."""
        members[0].process.terminate()
        self._leaving.append(members.pop(0))

    def _outdated(self, service):
        return self._started_with[service] != self.arguments

    def _note_exit(self, service):
        status, last_lines = service.process.returncode, service.log.splitlines()[-2:]
        if status == 1 and self._outdated(service) and "--half-life-was" in "".join(last_lines):
            return  # as it must, once the pipeline has another half-life
        detail = f"{service.log_path.name}, with status {status}: {last_lines}"
        self.anomalies.append(Anomaly("a service ended", detail))


def _busy(service):
    if not (service.running and service.address()):
        return False
    try:
        return time.time() - service.metric("ksharp_last_vector_timestamp_seconds") < _RECENT_S
    except (OSError, HTTPException):
        return False
