"""Input past a limit is refused in a process that has little memory and time to spare."""

import json
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest

from ksharp.decode.rejects import MAX_RECORD_ROWS
from ksharp.limits import MAX_DIM, MAX_RECORD_BYTES
from tests.support.records import decode, reasons

SPARE_BYTES = 320 * 2**20
FULL = MAX_RECORD_BYTES - 1000


def array32(length):
    return b"\xdd" + length.to_bytes(4)


def full_of(item):
    return array32(60) + (array32(2**18) + item * 2**18) * 60


def numpy_claim(*shape):
    return msgpack.packb({b"nd": True, b"type": "<f8", b"shape": shape, b"data": b""})


# Name: the format, a maker of the value, and the reason.
CASES = {
    "oversized": ("msgpack", lambda: bytes(MAX_RECORD_BYTES + 1), "too_large"),
    "oversized raw": ("raw", lambda: bytes(MAX_RECORD_BYTES + 4 * MAX_DIM), "too_large"),
    "claims billions": ("msgpack", lambda: array32(2**32 - 1), "malformed"),
    "nested claims": ("msgpack", lambda: array32(2**18) * 1000 + bytes(2**18), "malformed"),
    "deep msgpack": ("msgpack", lambda: b"\x91" * FULL, "too_large"),
    "one long array": ("msgpack", lambda: array32(FULL) + bytes(FULL), "too_large"),
    "many maps": ("msgpack", lambda: full_of(b"\x80"), "too_large"),
    "many numbers": ("msgpack", lambda: full_of(b"\xe0"), "too_large"),
    "many short rows": ("msgpack", lambda: array32(2**16) + b"\x90" * 2**16, "wrong_dimension"),
    "numpy claim": ("msgpack", lambda: numpy_claim(2**40, MAX_DIM), "malformed"),
    "numpy of nothing": ("msgpack", lambda: numpy_claim(2**40, 0), "wrong_dimension"),
    "deep json": ("json", lambda: b"[" * 100_000 + b"]" * 100_000, "too_large"),
    "many json maps": ("json", lambda: b"[" + b"{}," * (FULL // 3) + b"{}]", "too_large"),
    "many json numbers": ("json", lambda: b"[" + b"1," * (FULL // 2) + b"1]", "too_large"),
    "long json number": ("json", lambda: b"[" + b"1" * FULL + b"]", "malformed"),
}


def decode_all_under_caps():
    import resource

    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    found = {
        name: reasons(decode([make()], MAX_DIM, format=format_name, dtype="float32le"))
        for name, (format_name, make, _) in CASES.items()
    }
    print(json.dumps(found))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_input_past_a_limit_is_refused_under_a_memory_cap():
    code = "from tests.decode.test_limits import decode_all_under_caps as run; run()"
    root = Path(__file__).parents[2]
    child = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert json.loads(child.stdout) == {name: [case[2]] for name, case in CASES.items()}


def test_input_at_the_limits_is_accepted():
    widest = msgpack.packb([[0.5] * (MAX_DIM - 1) + [1]] * 2)
    assert len(decode([widest], MAX_DIM).points) == 2
    tallest = bytes(4 * MAX_RECORD_ROWS)
    decoded = decode([tallest, tallest + bytes(4)], 1, format="raw", dtype="float32le")
    assert (len(decoded.points), reasons(decoded)) == (MAX_RECORD_ROWS, ["too_large"])
