from itertools import permutations

from ksharp.core.model.incidents import Incidents, source_name
from ksharp.core.model.labels import Cause

MINUTE_MS = 60_000


def why(**shares):
    return [Cause(name, 1, 0, share) for name, share in shares.items()]


def test_outliers_half_an_hour_apart_are_one_incident_in_any_order():
    for minutes in permutations([10, 40, 70, 101]):
        incidents = Incidents()
        incidents.add("b", 11 * MINUTE_MS, 2, why(disk=1))
        for minute in minutes:
            incidents.add("a", minute * MINUTE_MS, minute, why(cpu=0.7, load=0.25, disk=0.05))
        assert [
            (one.source, one.start_ms, one.end_ms, one.count, one.worst_score, one.fields)
            for one in incidents
        ] == [
            ("a", 10 * MINUTE_MS, 70 * MINUTE_MS, 3, 70, ["cpu", "load"]),
            ("b", 11 * MINUTE_MS, 11 * MINUTE_MS, 1, 2, ["disk"]),
            ("a", 101 * MINUTE_MS, 101 * MINUTE_MS, 1, 101, ["cpu", "load"]),
        ]


def test_without_times_each_field_is_an_incident():
    incidents = Incidents()
    for field in ("cpu", "disk", "cpu"):
        incidents.add(None, 0, 2, why(**{field: 1}))
    assert [(one.count, one.fields) for one in incidents] == [(2, ["cpu"]), (1, ["disk"])]


def test_a_source_is_named_by_the_most_telling_thing_at_hand():
    assert source_name("host", "default", {"id": 1}, b"key") == "host"
    assert source_name(None, "model", {"id": 1}, b"key") == "model"
    assert source_name(None, "default", {"id": 1}, b"key") == "1"
    assert source_name(None, "default", {"id": 1, "at": 2}, b"key") == "key"
    assert source_name(None, "default", {}, None) is None
