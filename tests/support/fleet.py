"""A generated fleet: devices of very different size, a daily cycle, and faults on the last day."""

from dataclasses import dataclass

import numpy as np

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
START_MS = 19_700 * DAY_MS
FIELDS = "cpu", "memory", "traffic", "latency_ms", "errors"


@dataclass
class Readings:
    """In the order of their arrival."""

    hosts: np.ndarray
    times_ms: np.ndarray
    values: np.ndarray  # NaN where a field is missing
    faults: np.ndarray  # the name of the fault that each is part of, or ""

    def __getitem__(self, rows):
        return Readings(*(column[rows] for column in vars(self).values()))

    def __len__(self):
        return len(self.hosts)

    def records(self):
        """As dicts, with None for a missing field."""
        values = np.where(np.isnan(self.values), None, self.values.round(3)).tolist()
        return [
            {"host": host, "time": time_ms, **dict(zip(FIELDS, row, strict=True))}
            for host, time_ms, row in zip(self.hosts, self.times_ms.tolist(), values, strict=True)
        ]

    def save(self, path):
        lines = [
            ",".join("" if value is None else str(value) for value in record.values())
            for record in self.records()
        ]
        path.write_text("\n".join([",".join(["host", "time", *FIELDS]), *lines, ""]))


# By name: the devices, from the smallest; the hours of the last day; the field; and its new values.
FAULTS = {
    "spike": ([1], (9, 9.05), "latency_ms", lambda values, _: values * 5),
    "leak": ([7], (6, 24), "memory", lambda values, hours: values + 2 * (hours - 3)),
    "small flood": ([0], (3, 5.5), "traffic", lambda values, _: values * 50),
    "flood": (range(10, 20), (16, 18), "traffic", lambda values, _: values * 20),
    "quiet noon": ([8], (11, 13), "traffic", lambda values, _: values * 0),
    "bad device": ([9], (0, 24), "errors", lambda values, _: values + 3),
}


def generate(devices=40, days=5, every_s=300, seed=0):
    """One reading in fifty is up to three hours late, and one in 200 lacks a field."""
    rng = np.random.default_rng(seed)
    steps = days * 86_400 // every_s
    device = np.tile(np.arange(devices), steps)
    times_ms = START_MS + np.arange(steps).repeat(devices) * every_s * 1000
    times_ms += rng.integers(0, 5000, len(device))
    hours, noise = (times_ms - START_MS) / HOUR_MS, rng.normal(size=(4, len(device)))
    load = 1 - 0.8 * np.cos((hours + rng.uniform(-1, 1, devices)[device]) * np.pi / 12)
    values = np.column_stack(
        [
            rng.uniform(10, 40, devices)[device] * load + 2 * noise[0] + 10,
            rng.uniform(20, 55, devices)[device] + 0.7 * noise[1],
            np.geomspace(1e3, 1e6, devices)[device] * load * np.exp(0.2 * noise[2]),
            rng.uniform(5, 80, devices)[device] * np.exp(0.15 * noise[3]),
            np.zeros(len(device)),
        ]
    )
    faults, last_day = np.full(len(device), "", object), hours - 24 * (days - 1)
    for name, (members, (start, end), field, change) in FAULTS.items():
        rows = np.isin(device, members) & (last_day >= start) & (last_day < end)
        values[rows, FIELDS.index(field)] = change(
            values[rows, FIELDS.index(field)], last_day[rows]
        )
        faults[rows] = name
    values[rng.random(len(device)) < 0.005, 0] = np.nan
    delays_ms = (rng.random(len(device)) < 0.02) * rng.integers(0, 3 * HOUR_MS, len(device))
    hosts = np.array([f"device-{number}" for number in range(devices)], object)[device]
    return Readings(hosts, times_ms, values, faults)[np.argsort(times_ms + delays_ms)]
