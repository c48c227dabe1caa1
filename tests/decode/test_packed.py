"""Records of a fixed layout, read by the compiled loop and by numpy."""

import msgpack
import numpy as np
import pytest

from ksharp.core.kernels import loops, numpy_loops
from ksharp.decode.packed import read_packed
from ksharp.decode.ports import Layout

ROWS, DIM = 2, 5


@pytest.mark.parametrize("backend", {loops.backend: None, numpy_loops: None})
@pytest.mark.parametrize(("dtype", "tag"), [(">f4", b"\xca"), (">f8", b"\xcb")])
def test_only_records_whose_every_framing_byte_is_right_are_read(monkeypatch, backend, dtype, tag):
    monkeypatch.setattr(loops, "backend", backend)
    matrix = np.random.default_rng(0).normal(size=(ROWS, DIM)).astype(dtype)
    good = msgpack.packb([matrix.tolist(), 7], use_single_float=dtype == ">f4")
    # The last byte may be any small integer.
    layout = Layout(np.dtype(dtype), DIM, ROWS, b"\x92\x92", b"\x95", tag, b"\0", b"\xff\xff\x80")
    changed = [good[:at] + bytes([good[at] ^ 0x80]) + good[at + 1 :] for at in range(len(good))]

    [read] = read_packed([good, *changed], lambda _: layout)

    numbers = np.arange(layout.row_bytes - 1).reshape(DIM, -1)[:, 1:].ravel()
    expected = [0, *(4 + numbers), *(4 + layout.row_bytes + numbers)]
    assert read.indices[::ROWS].tolist() == expected
    assert (read.vectors[:ROWS] == matrix).all()
