import bz2
import gzip
import io
import json
import lzma
import os
import struct
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from ksharp.core.admit import admit
from ksharp.core.space import Space
from ksharp.errors import KsharpError
from ksharp.files import open_vectors
from ksharp.settings.files import FileSettings

ROWS = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)


def saved(save, *arguments, **named):
    data = io.BytesIO()
    save(data, *arguments, **named)
    return data.getvalue()


def parquet(**columns):
    return saved(lambda data: pq.write_table(pa.table(columns), data, row_group_size=128))


def arrow(new_file):
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS)})
    data = io.BytesIO()
    with new_file(data, table.schema) as writer:
        writer.write_table(table, 128)
    return data.getvalue()


def with_pandas_index():
    table = pa.table([*ROWS.T, np.arange(300) * 7], names=["x", "y", "z", "customer"])
    marked = table.replace_schema_metadata({"pandas": '{"index_columns": ["customer"]}'})
    return saved(lambda data: pq.write_table(marked, data))


def sparse(**changed):
    parts = {"format": "csr", "shape": [1, 3], "data": [1.0], "indices": [0], "indptr": [0, 1]}
    return saved(np.savez, **parts | changed)


def json_lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


FILES = {
    "t.csv": "".join(f"{a!r},{b!r},{c!r}\n" for a, b, c in ROWS.tolist()).encode(),
    "arrays.jsonl": json_lines(ROWS.tolist()),
    "nested.jsonl": json_lines({"id": 7, "a": {"b/*": row}} for row in ROWS.tolist()),
    "strings.jsonl": json_lines({"v": json.dumps(row)} for row in ROWS.tolist()),
    "fields.jsonl": json_lines(dict(zip("xyz", row, strict=True)) for row in ROWS.tolist()),
    "columns.parquet": parquet(x=ROWS[:, 0], y=ROWS[:, 1].astype(float), z=ROWS[:, 2]),
    "lists.parquet": parquet(text=["a"] * 300, v=list(ROWS)),
    "fixed.parquet": parquet(v=pa.FixedSizeListArray.from_arrays(ROWS.ravel(), 3)),
    "struct.parquet": parquet(outer=[{"v": row} for row in ROWS.tolist()]),
    "index.parquet": with_pandas_index(),
    "spark.parquet": parquet(
        f=[{"type": 0, "size": 3, "indices": [2, 0, 1], "values": [z, x, y]} for x, y, z in ROWS]
    ),
    "ids.parquet": parquet(input_ids=[[1, 2, 3, 4]] * 300, e=[[row] for row in ROWS.tolist()]),
    "quoted.jsonl": json_lines(json.dumps({"v": row}) for row in ROWS.tolist()),
    "file.arrow": arrow(pa.ipc.new_file),
    "stream.arrow": arrow(pa.ipc.new_stream),
    "matrix.json": json.dumps(ROWS.tolist()).encode(),
    "records.json": json.dumps([{"t": "]", "v": row} for row in ROWS.tolist()], indent=1).encode(),
    "responses.jsonl": json_lines({"data": [{"index": 0, "e": row}]} for row in ROWS.tolist()),
    "sparse.npz": saved(scipy.sparse.save_npz, scipy.sparse.csc_array(ROWS)),
    "batches_of_one.npy": saved(np.save, ROWS[:, None]),
    "t.npy": saved(np.save, ROWS),
    "fortran.npy": saved(np.save, np.asfortranarray(ROWS.astype(">f8"))),
    "t.npz": saved(np.savez_compressed, X=ROWS, labels=np.arange(300)),
    "t.fvecs": b"".join(struct.pack("<i3f", 3, *row) for row in ROWS),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_exact_rows_plain_gzipped_and_piped(write, read, monkeypatch, name):
    assert read(write(FILES[name], name)) == ROWS.tolist()
    assert read(write(gzip.compress(FILES[name]), f"{name}.gz".upper())) == ROWS.tolist()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert read("-", file_format="fvecs" if name == "t.fvecs" else None) == ROWS.tolist()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", FILES)
def test_each_format_comes_in_bounded_blocks(write, name):
    source = open_vectors([write(FILES[name], name)], FileSettings())
    found = list(source.batches())
    assert max(len(block.vectors) for block in found) <= 100
    assert np.concatenate([block.indices for block in found]).tolist() == list(range(1, 301))
    assert np.array_equal(np.concatenate([block.vectors for block in found]), ROWS)
    assert source.share_read() == 1


@pytest.mark.parametrize(
    "name",
    [
        "t.csv",
        "nested.jsonl",
        "lists.parquet",
        "t.npy",
        "t.npz",
        "t.fvecs",
        "stream.arrow",
        "sparse.npz",
    ],
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(write, blocks, name):
    rng = np.random.default_rng(1)
    refused = 30
    for _ in range(30):
        data = bytearray(FILES[name])
        for at in rng.integers(-120, 120, 2):
            data[at] = rng.integers(256)
        with suppress(KsharpError):
            blocks(write(bytes(data), name))
            refused -= 1
    assert refused


@pytest.mark.parametrize("name", ["lists.parquet", "t.npy", "fortran.npy", "t.npz", "t.fvecs"])
def test_a_file_cut_short_is_refused(write, read, name):
    with pytest.raises(KsharpError, match="Copy or write it again"):
        read(write(FILES[name][:-5], name))


def test_a_cut_gzip_stream_is_refused(write, read):
    with pytest.raises(KsharpError, match="cut short"):
        read(write(gzip.compress(FILES["t.csv"])[:-20], "t.csv.gz"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(write, read):
    objects = np.full((300, 3), Trap())
    with pytest.raises(KsharpError, match="never loaded"):
        read(write(saved(np.save, objects), "t.npy"))
    archive = write(saved(np.savez, X=ROWS, labels=objects[:, 0]), "t.npz")
    assert read(archive) == ROWS.tolist()
    with pytest.raises(KsharpError, match="never unpickled"):
        read(archive, label_column="labels")
    assert not Path("unpickled").exists()


REFUSED = {
    "vector.npy": (saved(np.save, ROWS[0]), r"found \(3,\). That is one vector"),
    "tokens.npy": (saved(np.save, ROWS.reshape(100, 3, 3)), "Pool or flatten"),
    "wrong_index.npz": (sparse(indices=[9]), "no sparse matrix"),
    "hashed.npz": (sparse(shape=[1, 2**20]), "1 to 65536 columns"),
    "t.hdf5": (b"\x89HDF\r\n\x1a\n\0\0\0", "binary, in a format that is not read"),
    "t.fbin": (struct.pack("<2i", 300, 3) + ROWS.tobytes(), "binary, in a format that is not read"),
    "by_column.json": (b'{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}', "orient='records'"),
    "t.zst": (b"\x28\xb5\x2f\xfd\x04\x58\xe9", "binary, in a format that is not read"),
    "one_column.json": (b'{"e": {"a": [1, 2], "b": [3, 4]}}', "orient='records'"),
    "series.json": (b'{"0": 1.5, "1": 2.5}', "orient='records'"),
    "by_index.json": (b'{"0": {"a": 1, "b": 2}, "1": {"a": 3, "b": 4}}', "orient='records'"),
    "split.json": (b'{"columns": ["t", "v"], "index": [0], "data": [["a", [1]]]}', "orient='rec"),
    "wrapped.json": (b'{"data": [{"a": 1, "b": 2}, {"a": 3, "b": 4}]}', "jq -c"),
    "cut.json": (b'[{"a": 1}, {"a": 2}', "row 3: expected whole JSON"),
    "twice.npy": (FILES["t.npy"] * 2, "goes on past its 300 rows"),
    "wide.npy": (FILES["t.npy"].replace(b"(300, 3), }      ", b"(3, 999999999), }"), "65536"),
    "two.npz": (saved(np.savez, train=ROWS, test=ROWS), "'train', 'test'.*--array"),
    "mixed.fvecs": (FILES["t.fvecs"] + struct.pack("<i3f", 2, 0, 0, 0), "row 301: .*found 2"),
    "wide.fvecs": (struct.pack("<i", 2**30), "from 1 to 65536"),
    "two.jsonl": (b'{"a": [1], "b": [2]}', "'a', 'b'.*--columns"),
    "broken.jsonl": (b"[1]\n\n[2\n", "line 3: expected JSON"),
    "deep.jsonl": (b"[" * 100_000, "row 1: expected whole JSON"),
    "gap.jsonl": (b'{"a": 1, "b": 2}\n{"a": 3}', r"line 2, column 2 \('b'\)"),
    "null.parquet": (parquet(a=[1, 2], b=[1, None]), r"row 2, column 2 \('b'\)"),
    "time.parquet": (parquet(a=[1], b=np.ones(1, "datetime64[ns]")), "--exclude b"),
    "empty.parquet": (parquet(a=pa.array([], pa.float32())), "no rows"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_holds_no_clear_vectors_is_refused(write, read, name):
    content, message = REFUSED[name]
    with pytest.raises(KsharpError, match=message):
        read(write(content, name))


def test_a_bad_list_is_marked_and_spares_its_neighbours(write, blocks):
    lines = ["[9]", "[1, 2]", "[1, true]", "[null, 1]", '["x", 1]', "null", "[[1]]", "[3, 4]"]
    [block] = blocks(write("\n".join([*lines, "[5, 6]", "[7, 8]"]), "t.jsonl"))
    reasons = {reject.index: reject.reason for reject in block.rejects}
    assert reasons == dict.fromkeys([1, 7], "wrong_dimension") | dict.fromkeys(
        range(3, 7), "not_numeric"
    )
    assert block.vectors[:2].tolist() == [[1, 2], [3, 4]]


def test_parquet_types_serve_as_numbers_times_and_names(write, blocks):
    content = parquet(
        half=np.array([0.5], np.float16),
        large=np.array([2**40], np.uint64),
        price=[Decimal("1.25")],
        seen=[datetime(2024, 1, 1, tzinfo=UTC)],
        tenant=pa.array([" a"]).dictionary_encode(),
    )
    [block] = blocks(write(content, "t.parquet"), time_column="seen", model_column="tenant")
    assert block.vectors.tolist() == [[0.5, 2**40, 1.25]]
    assert (block.values["time"][0], block.values["model"][0]) == (1_704_067_200_000, " a")


@pytest.mark.usefixtures("small_blocks")
def test_arrays_beside_the_matrix_stay_in_step_with_it(write, blocks):
    seen = np.datetime64("2024-01-01") + np.arange(300).astype("timedelta64[s]")
    name = write(saved(np.savez, X=ROWS, w=np.arange(300), seen=seen), "t.npz")
    found = blocks(name, weight_column="w", key_column="w", time_column="seen")
    for block in found:
        rows = block.indices - 1
        assert block.values["weight"].tolist() == rows.tolist()
        assert block.values["key"].tolist() == list(map(str, rows))
        assert block.values["time"].tolist() == (1_704_067_200_000 + 1000 * rows).tolist()
    assert len(found) > 1


def test_several_files_are_matched_by_name_and_width(write, read):
    first = write("a,b\n1,2\n", "first.csv")
    swapped, unnamed = (
        write('{"b": 4, "a": 3}', "t.jsonl"),
        write(saved(np.save, [[5, 6]]), "t.npy"),
    )
    assert read(first, swapped, unnamed) == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(KsharpError, match="expected the columns 'a', 'b'"):
        read(first, write("a,c\n1,2\n"))
    with pytest.raises(KsharpError, match="expected rows of 2 numbers, as in first"):
        read(first, write("5,2,3\n"))
    with pytest.raises(KsharpError, match=r"Cannot read absent\.csv"):
        open_vectors([first, "absent.csv"], FileSettings())


@pytest.mark.parametrize("name", ["*.csv", "[a].csv", "it's; --.csv", "a=1.csv"])
def test_the_names_of_files_and_columns_stay_text(write, read, name):
    write("x,y\n7,7\n", "a.csv")
    columns = ("\"'); DROP TABLE cells; --", "*")
    content = '*,"""\'); DROP TABLE cells; --"\n1,2\n'
    assert read(write(content, name), columns=columns) == [[2, 1]]


def test_parquet_text_may_be_stored_as_views(read):
    pq.write_table(pa.table({"x": pa.array(["1.5", "2"], pa.string_view())}), "t.parquet")
    assert read("t.parquet") == [[1.5], [2]]


@pytest.mark.parametrize("line", [b"1.5,2\n", b"[1.5,2]\n"])
def test_rows_from_a_pipe_that_stays_open_are_passed_on(monkeypatch, line):
    monkeypatch.setattr("ksharp.files.streams._PATIENCE_S", 0.01)
    reader, writer = os.pipe()
    with os.fdopen(reader) as stdin, os.fdopen(writer, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        # Ends the pipe if the reader waits for more, so that the test fails instead of hanging.
        rescue = threading.Timer(60, pipe.close)
        rescue.start()
        pipe.write(line * 300)
        blocks = open_vectors(["-"], FileSettings()).vectors()
        sizes = [len(next(blocks)) + len(next(blocks))]
        pipe.write(line * 2 + line[:3])
        sizes.append(len(next(blocks)))
        pipe.write(line[3:])
        rescue.cancel()
        pipe.close()
        assert sizes + [len(block) for block in blocks] == [300, 2, 1]


@pytest.mark.parametrize("library", [bz2, lzma])
def test_other_compressions(write, read, library):
    assert read(write(library.compress(FILES["t.csv"]))) == ROWS.tolist()


def test_pandas_split_gives_its_data_and_not_its_index(write, read):
    frame = {"columns": [0, 1, 2], "index": list(range(300)), "data": ROWS.tolist()}
    assert read(write(json.dumps(frame), "t.json")) == ROWS.tolist()


def test_a_folder_gives_its_parts_once_each(write, read):
    duckdb.sql("""COPY (SELECT i % 2 AS half, [i, 0.5] AS v, true AS flag FROM range(4) t(i))
        TO 'parts' (FORMAT parquet, PARTITION_BY half)""")
    write(parquet(v=pa.array([], pa.float32())), "parts/empty.parquet")
    write(parquet(v=[[9.0, 9.0]]), "parts/.half-written.parquet")
    write("", "parts/_SUCCESS")
    write("About these rows", "parts/README.md")
    assert sorted(read("parts")) == [[0, 0.5], [1, 0.5], [2, 0.5], [3, 0.5]]
    assert read("parts", columns=("flag",)) == [[1]] * 4
    write(parquet(v=[[2.0, 7.0]]), "parts/half=0/000000_0")  # as Hive names a part
    assert [2, 7] in read("parts")
    Path("parts/_delta_log").mkdir()
    with pytest.raises(KsharpError, match="Delta table"):
        read("parts")


def test_a_path_may_lead_into_an_array(write, read):
    items = [{"e": [1, 2]}, {"e": [3, 4]}]
    lines = write(json_lines([{"data": items}] * 2), "t.jsonl")
    assert read(lines) == [[1, 2], [3, 4]] * 2
    for name in (lines, write(parquet(data=[items] * 2), "t.parquet")):
        assert read(name, columns=("data.*.e",)) == [[1, 2], [3, 4]] * 2
        assert read(name, columns=("data.1.e",)) == [[3, 4]] * 2


def test_an_embedding_that_is_mostly_empty_does_not_give_way_to_another_list(write, read):
    rows = [{"pair": [1, 2], "embedding": vector} for vector in ([], [], [0.5, 1.5, 2.5])]
    assert read(write(json_lines(rows), "t.jsonl")) == [[0.5, 1.5, 2.5]]


TAGGED = {"by": ["old"] * 300 + ["new"] * 2, "n": list(range(302)), "t": ["hi"] * 302}
TAGGED["v"] = [[1.0] * 3] * 300 + [[2.0, 3.0]] * 2
TAGGED_ROWS = [dict(zip(TAGGED, row, strict=True)) for row in zip(*TAGGED.values(), strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        parquet(**TAGGED),
        json_lines(TAGGED_ROWS),
        "by,n,t,v\n" + "".join('{by},{n},{t},"{v}"\n'.format(**row) for row in TAGGED_ROWS),
    ],
    ids=["parquet", "jsonl", "csv"],
)
def test_where_decides_the_rows_and_so_the_dimension_and_text_comes_along(write, content):
    settings = FileSettings(where=("by=new",), text_column="t", keep=("n",))
    source = open_vectors([write(content, "t")], settings)
    [batch] = source.batches()
    points = admit(batch, Space(2)).points
    assert (points.vectors.tolist(), source.skipped) == ([[2, 3]] * 2, 300)
    assert points.texts.tolist() == [b"hi"] * 2
    assert [int(json.loads(fields)["n"]) for fields in points.fields] == [300, 301]
