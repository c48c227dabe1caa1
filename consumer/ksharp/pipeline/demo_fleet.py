"""The demo's made-up readings: a fleet of hosts, two of which go wrong near the end."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import orjson

from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings

DAYS = 4
_FIELDS = "cpu", "memory", "disk", "network"
# Each field at rest, and what the middle of the day adds to it.
_KINDS = {
    "web": ((20, 25, 5, 500), (15, 0, 0, 300)),
    "db": ((20, 55, 300, 100), (10, 0, 120, 50)),
    "cache": ((8, 85, 5, 250), (4, 0, 0, 100)),
    "batch": ((85, 45, 90, 30), (0, 0, 0, 0)),
}
HOSTS = [f"{kind}-{number}" for kind in _KINDS for number in range(1, 6)]
INPUT = InputSettings(format="json", fields=_FIELDS, time_field="time", time_unit="s")
MODEL = ModelSettings(dim=len(_FIELDS), scales="auto", baseline_by="field:host")

_END_S = int(datetime(2026, 3, 5, 15, tzinfo=UTC).timestamp())
_HOUR_S, _DAY_S, _STEP_S = 3600, 86_400, 300


def readings(seed: int) -> Iterator[bytes]:
    """As JSON, in time order. Neither fault leaves the range that the healthy fleet covers."""
    rng = np.random.default_rng(seed)
    at_rest, by_day = np.array([_KINDS[host.partition("-")[0]] for host in HOSTS]).swapaxes(0, 1)
    sizes = rng.uniform(0.9, 1.1, at_rest.shape)
    for time_s in range(_END_S - DAYS * _DAY_S, _END_S, _STEP_S):
        load = math.sin(math.pi * time_s / _DAY_S) ** 2
        rows = (at_rest + load * by_day) * sizes * rng.normal(1, 0.02, sizes.shape)
        hours_left = (_END_S - time_s) / _HOUR_S
        if hours_left <= 3:  # a leak
            rows[HOSTS.index("web-3"), _FIELDS.index("memory")] += 12 * (3 - hours_left)
        if 1 < hours_left <= 2:  # a runaway query
            rows[HOSTS.index("db-2"), _FIELDS.index("cpu")] *= 2
        for host, row in zip(HOSTS, rows.round(2).tolist(), strict=True):
            yield orjson.dumps(
                {"host": host, "time": time_s, **dict(zip(_FIELDS, row, strict=True))}
            )
