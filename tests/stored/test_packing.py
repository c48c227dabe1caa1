import msgpack
import numpy as np
import pytest

from ksharp.stored.vectors import pack_vectors


@pytest.mark.parametrize("dim", [1, 15, 16, 65_536])
@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", "f8"])
def test_msgpack_reads_back_the_exact_values(dim, dtype):
    vectors = np.random.default_rng(0).uniform(0, 200, (5, dim)).astype(dtype)
    vectors[-1, -1] = 0  # trailing zero bytes must survive

    assert [msgpack.unpackb(one) for one in pack_vectors(vectors)] == vectors.tolist()
    matrices = [msgpack.unpackb(one) for one in pack_vectors(vectors, 2)]
    assert matrices == [vectors[start : start + 2].tolist() for start in (0, 2, 4)]


def test_float32_is_used_only_where_it_is_exact():
    assert pack_vectors(np.array([[1.0, -2.5]])) == [bytes.fromhex("92 ca3f800000 cac0200000")]
    assert pack_vectors(np.array([[2**24 + 1]])) == [msgpack.packb([2.0**24 + 1])]
