import json

import pytest

from ksharp.decode.json_format import JsonFormat
from ksharp.decode.sources import likely_source
from tests.support.records import record


@pytest.mark.parametrize(
    ("reading", "key", "expected"),
    [
        (lambda n: {"tags": {"host": f"web-{n}", "node": n % 2}}, None, "field:tags.host"),
        (lambda n: {"deviceId": n}, None, "field:deviceId"),
        (lambda n: {"host": "only", "trace": str(n)}, lambda n: b"%d" % (n % 5), "key"),
        (lambda n: {"trace": str(n)}, lambda n: b"%d" % n, None),
    ],
)
def test_a_source_is_a_field_so_named_or_a_key_that_repeats(reading, key, expected):
    records = [record(json.dumps(reading(n)).encode(), key=key and key(n)) for n in range(20)]
    assert likely_source([*records, record(b"{"), record(None)], JsonFormat()) == expected
