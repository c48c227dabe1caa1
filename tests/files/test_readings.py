"""Files as collectors and databases write them, and columns that are named in vain."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CPU = [{"name": "cpu", "fields": {"user": 10 + n % 2 * 60, "system": 2}} for n in range(20)]
MEMORY = [{"name": "mem", "fields": {"used": 40}}] * 450


@pytest.fixture
def fit(ksharp, write):
    def fit(content, *flags, fails=False):
        if type(content) is list:
            content = write("".join(f"{json.dumps(one)}\n" for one in content), "t.jsonl")
        done = ksharp("fit", content, "-k1", "--json", *flags, fails=fails)
        for document in done.documents:
            done.found = document["count"], document["skipped"], document["clusters"][0]["center"]
        return done

    return fit


def readings(write, name, values):
    rows = (f"{40 + n * 7 % 5}.5,{value}\n" for n, value in enumerate(values))
    return write(f"cpu,{name}\n" + "".join(rows))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sent", 960 + 1000 * np.arange(50)),
        ("sent", 1_200_000_000 + 100_000 * np.arange(50)),
        ("seconds_total", np.arange(50) // 3 * 0.25),
    ],
)
def test_a_column_that_only_rises_stops_the_fit_unless_it_is_named(write, fit, name, values):
    path = readings(write, name, values)
    message = fit(path, fails=True).stderr
    assert "only rises" in message
    assert f"--exclude {name}" in message
    assert fit(path, f"--columns=cpu,{name}").found[0] == 50


@pytest.mark.parametrize("values", [np.linspace(0, 1, 50), np.arange(50) // 10])
def test_a_table_may_be_sorted_by_a_measurement(write, fit, values):
    assert fit(readings(write, "depth", values)).found[0] == 50


@pytest.mark.parametrize("late", [{"errors": 3}, {"n": {"b": 2, "errors": 3}}])
def test_a_key_that_the_first_rows_lack_is_named(fit, late):
    rows = [{"a": n % 2, "n": {"b": 2}} | (late if n >= 220 else {}) for n in range(240)]
    done = fit(rows)
    assert done.found == (240, 0, [0.5, 2])
    assert done.stderr.count("errors'") == 1
    assert "line 221 has" in done.stderr
    assert "errors" not in fit(rows, "--columns=a,n.b").stderr


@pytest.mark.parametrize("flags", [["--columns=fields.user,fields.system"], []])
def test_columns_are_those_of_the_rows_that_where_matches(fit, flags):
    done = fit([*MEMORY, *CPU, *MEMORY], "--where=name=cpu", *flags)
    assert done.found == (20, 900, [40, 2])
    assert "Warning" not in done.stderr


def test_a_condition_that_no_row_meets_is_explained(fit):
    assert "no column 'nme'" in fit(MEMORY, "--where=nme=mem", fails=True).stderr
    assert "no rows that --where matches" in fit(MEMORY, "--where=name=cpu", fails=True).stderr


def test_paths_with_a_star_give_a_vector_for_each_item(fit):
    batches = [{"metrics": CPU[start : start + 4]} for start in range(0, 20, 4)]
    pq.write_table(pa.Table.from_pylist(batches), "t.parquet")
    for content in (batches, "t.parquet"):
        columns = "--columns=metrics.*.fields.user,metrics.*.fields.system"
        assert fit(content, columns).found == (20, 0, [40, 2])


@pytest.mark.parametrize("place", [0, 20, 300])
@pytest.mark.parametrize("flags", [["--columns=after.x,after.y"], []])
def test_a_delete_is_skipped(fit, place, flags):
    events = [{"before": None, "after": {"x": n % 2, "y": 2}, "op": "c"} for n in range(300)]
    events.insert(place, {"before": {"x": 1, "y": 2}, "after": None, "op": "d"})
    done = fit(events, *flags)
    assert done.found == (300, 1, [0.5, 2])
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("flag", ["--text-column", "--keep"])
def test_a_column_that_never_holds_anything_is_named(write, fit, flag):
    rows = [{"v": [n, 1], "text": None} for n in range(300)]
    pq.write_table(pa.Table.from_pylist(rows), "t.parquet")
    for content in (rows, "t.parquet", write("x,text\n" + "1, \n" * 300)):
        assert "'text' holds no" in fit(content, f"{flag}=text").stderr
        assert "Did you mean 'text'" in fit(content, f"{flag}=txet", fails=True).stderr
    assert "'title' holds no" in fit(rows, f"{flag}=title").stderr
    assert "no column 'title'" in fit(rows[:9], f"{flag}=title", fails=True).stderr
    assert "Warning" not in fit([*rows, {"v": [1, 1], "title": "late"}], f"{flag}=title").stderr


def test_a_parquet_page_with_a_wrong_checksum_is_refused(write, fit):
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    table, sink = pa.table({"x": [1.0] * 999 + [1234.5]}), pa.BufferOutputStream()
    pq.write_table(table, sink, 500, write_page_checksum=True, **plain)
    data, last = sink.getvalue().to_pybytes(), np.float64(1234.5).tobytes()
    assert fit(write(data, "t.parquet")).found[0] == 1000
    damaged = write(data.replace(last, bytes(8)), "t.parquet")
    assert "Copy or write it again" in fit(damaged, fails=True).stderr
