import json

import pytest

from ksharp.decode.json_format import JsonFormat
from ksharp.decode.times import likely_time
from tests.support.records import record

NOW_S = 1_772_000_000


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"time": NOW_S - 0.5}, ("time", "s")),
        ({"meta": {"eventTime": NOW_S * 10**3}}, ("meta.eventTime", "ms")),
        ({"timeUnixNano": str(NOW_S * 10**9)}, ("timeUnixNano", "ns")),
        ({"created_at": "2026-01-02", "@timestamp": "2026-01-02T03:04Z"}, ("@timestamp", None)),
        ({"user": {"created_at": NOW_S}, "created_at": NOW_S}, ("created_at", "s")),
        ({"time": 0.25, "sent_at": NOW_S}, ("sent_at", "s")),
        ({"id": NOW_S, "birth_date": "2001-02-03", "response_time": NOW_S}, None),
        ({"date": "2031-01-01"}, None),
    ],
)
def test_a_time_has_the_name_and_the_values_of_one(fields, expected):
    records = [record(json.dumps(fields).encode())] * 5 + [record(b"{"), record(None)]
    assert likely_time(records, JsonFormat(), NOW_S * 1000) == expected


def test_a_time_that_many_records_lack_is_not_suggested():
    records = [record(b'{"time": %d}' % NOW_S), record(b"{}")] * 5
    assert likely_time(records, JsonFormat(), NOW_S * 1000) is None
