"""Whole `fit` and `label` commands on files, beside the scripts that they replace.

Times are of CPU, on one thread. Ours count the command's start-up, and the script's leave out its
imports. A label of ours also has a distance, an outlier score and a percentile. The data is
generated: readings in 20 columns, or an id, a text and an embedding of 384 numbers.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from threadpoolctl import threadpool_limits

from benchmarks import file_scripts as script
from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table, timed, true_cost

READINGS = [f"m{n}" for n in range(20)]
COST_ROWS = 50_000
_WORDS = np.array([f"{a}{b}{c}" for a in "bdfklmnprst" for b in "aeiou" for c in ("ler", "nto")])


@dataclass(frozen=True)
class Case:
    """`flaw` is what the file has that a tidy one lacks."""

    texts: bool
    suffix: str
    rows: int
    flaw: str = ""

    @property
    def k(self) -> int:
        return 100 if self.texts else 30

    @property
    def names(self) -> list[str]:
        return ["embedding"] if self.texts else READINGS

    def __str__(self) -> str:
        return f"{self.rows:,} {'texts' if self.texts else 'readings'}, {self.suffix}"


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self._folder, self._repeats = folder, repeats
        self.centers = folder / "centers.json"
        # As after an install, the modules are compiled already.
        self._env = os.environ | {"PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
        self._env["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin at start-up.

    def file(self, case: Case) -> Path:
        path = self._folder / f"{case.texts}-{case.rows}-{case.flaw}{case.suffix}"
        if not path.exists():
            _write(_table(case), case, path)
        return path

    def run(self, *arguments: object) -> tuple[float, float]:
        """A command's median seconds of CPU, and on the clock."""
        command, seconds = [sys.executable, "-m", "ksharp", *map(str, arguments)], []
        for _ in range(self._repeats):
            before, started_s = _children_s(), time.monotonic()
            done = subprocess.run(command, env=self._env, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr)
            seconds.append((_children_s() - before, time.monotonic() - started_s))
        return sorted(seconds)[len(seconds) // 2]

    def fit(self, case: Case, *flags: str, threads: int = 1) -> tuple[float, float]:
        own = ["--metric=cosine", "--text-column=text"] if case.texts else []
        return self._on(
            "fit", case, f"-k{case.k}", *own, "-o", self.centers, *flags, threads=threads
        )

    def label(self, case: Case, *flags: str, to: str = ".jsonl", threads: int = 1) -> Any:
        saved = "--centers", self.centers, "-o", self._folder / f"labels{to}"
        return self._on("label", case, *saved, *flags, threads=threads)

    def against_script(self, case: Case) -> list[object]:
        path, fit_s, label_s = self.file(case), self.fit(case)[0], self.label(case)[0]

        def batches() -> Iterator[Any]:
            rows = script.read(path, case.names)
            return script.unit(rows) if case.texts else rows

        its_fit_s, theirs = timed(lambda: script.fit(batches(), case.k), self._repeats)
        labels = self._folder / "theirs.jsonl"
        its_label_s, _ = timed(lambda: script.label(batches(), theirs, labels), self._repeats)
        ours = np.array([one["center"] for one in json.loads(self.centers.read_text())["clusters"]])
        rows = _vectors(case.texts, case.rows)[:: case.rows // COST_ROWS + 1]
        if case.texts:
            rows, ours, theirs = script.unit(iter([rows, ours, theirs]))
        return [
            case,
            *(f"{fit_s:.2f}", f"{its_fit_s:.2f}", f"{its_fit_s / fit_s:.2f}×"),
            f"{true_cost(rows, ours) / true_cost(rows, theirs):.3f}",
            *(f"{label_s:.2f}", f"{its_label_s:.2f}", f"{its_label_s / label_s:.2f}×"),
        ]

    def _on(self, command: str, case: Case, *flags: object, threads: int) -> tuple[float, float]:
        columns = f"--columns={','.join(case.names)}"
        return self.run(command, self.file(case), columns, f"--threads={threads}", *flags)


def _features(bench: Bench, suffix: str, rows: int) -> Iterator[list[object]]:
    """Each on a file with a host, a time and a note beside the readings."""
    features = [
        ("--scales auto", "", ["--scales=auto"], []),
        ("--keep", "", ["--keep=host,note"], ["--keep=host,note"]),
        ("--where", "", ["--where=site=a"], ["--where=site=a"]),
        ("--time-column", "", ["--time-column=at", "--half-life=1d"], ["--time-column=at"]),
        ("--model-column", "", ["--model-column=host"], ["--model-column=host"]),
        ("--text-column", "", ["--text-column=note"], ["--key-column=note"]),
        ("1% of bad rows", "bad", ["--reject-bad-rows"], ["--reject-bad-rows"]),
    ]
    if suffix == ".csv":
        features += [("Decimal commas", "commas", ["--decimal=,"], ["--decimal=,"])]
        features += [("Text of two lines", "lines", [], [])]
    plain = Case(False, suffix, rows, "wide")
    fit_s, label_s = bench.fit(plain)[0], bench.label(plain)[0]
    for to in (".parquet", ".csv") if suffix == ".csv" else ():
        yield [f"-o labels{to}", suffix, "", f"{label_s / bench.label(plain, to=to)[0]:.2f}"]
    for name, flaw, fit_flags, label_flags in features:
        case = Case(False, suffix, rows, flaw or "wide")
        seconds = bench.fit(case, *fit_flags)[0], bench.label(case, *label_flags)[0]
        yield [name, suffix, f"{fit_s / seconds[0]:.2f}", f"{label_s / seconds[1]:.2f}"]


def _on_all_cores(bench: Bench, case: Case) -> list[object]:
    works, cores = (bench.fit, bench.label), len(os.sched_getaffinity(0))
    return [case, cores, *(f"{w(case)[1] / w(case, threads=cores)[1]:.2f}×" for w in works)]


@cache
def _vectors(texts: bool, rows: int) -> Any:
    if texts:
        return mixture(rows, 384, 200)
    return (50 + 20 * mixture(rows, len(READINGS), 60).astype(float)).round(3)


def _table(case: Case) -> Any:
    rng, vectors = np.random.default_rng(0), _vectors(case.texts, case.rows)
    phrases = [" ".join(words) for words in rng.choice(_WORDS, (5000, 12 if case.texts else 4))]
    if case.flaw == "lines":
        phrases = [phrase.replace(" ", "\n", 1) for phrase in phrases]
    words = pa.array(phrases).take(rng.integers(len(phrases), size=case.rows))
    if case.texts:
        offsets = np.arange(case.rows + 1, dtype=np.int32) * vectors.shape[1]
        lists = pa.ListArray.from_arrays(offsets, vectors.ravel())
        return pa.table({"id": np.arange(case.rows), "text": words, "embedding": lists})
    columns = dict(zip(READINGS, vectors.T, strict=True))
    if case.flaw == "bad":
        columns["m7"] = pa.array(columns["m7"], mask=np.arange(case.rows) % 100 == 99)
    if case.flaw:
        times = np.datetime64("2025-01-01") + np.arange(case.rows).astype("timedelta64[s]")
        columns["at"] = pa.array(times.astype(str).tolist())
        columns["host"] = pa.array([f"web-{n}" for n in range(8)]).take(
            rng.integers(8, size=case.rows)
        )
        columns["site"] = pa.array(["a"] * 9 + ["b"]).take(rng.integers(10, size=case.rows))
        columns["note"] = words
    return pa.table(columns)


def _write(table: Any, case: Case, path: Path) -> None:
    if case.suffix == ".parquet":
        pq.write_table(table, path)
    elif case.suffix == ".csv":
        csv.write_csv(
            table, path, csv.WriteOptions(delimiter=";" if case.flaw == "commas" else ",")
        )
        if case.flaw == "commas":
            path.write_bytes(path.read_bytes().replace(b".", b","))
    else:
        with path.open("wb") as file:
            for batch in table.to_batches(4096):
                rows = batch.drop_columns(["embedding"] * case.texts).to_pylist()
                if case.texts:  # with all the digits that `tolist` gives
                    vectors = batch["embedding"].flatten().to_numpy().astype(float)
                    for row, vector in zip(rows, vectors.reshape(len(rows), -1), strict=True):
                        row["embedding"] = vector
                options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
                file.writelines(orjson.dumps(row, option=options) for row in rows)


def _children_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    parts = "large", "small", "features", "cores", "start-up"
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="more formats, and three runs each")
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = arguments.parse_args()
    shrink = 10 if given.quick else 1
    sizes = [(False, ".csv", 2_000_000), (True, ".jsonl", 100_000), (True, ".parquet", 500_000)]
    sizes += [(False, ".jsonl", 1_000_000), (False, ".parquet", 2_000_000)] * given.full
    large = [Case(texts, suffix, rows // shrink) for texts, suffix, rows in sizes]
    small = [Case(texts, suffix, rows // 50) for texts, suffix, rows in sizes]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        bench = Bench(Path(folder), 3 if given.full else 1)
        for case in (Case(True, ".parquet", 300), Case(False, ".csv", 300)):  # compiles the modules
            bench.fit(case), bench.label(case, to=case.suffix)
        cases = large * ("large" in given.only) + small * ("small" in given.only)
        heading = [
            "`fit`",
            "Script",
            "Speed ratio",
            "Cost ratio",
            "`label`",
            "Script",
            "Speed ratio",
        ]
        print_table("Seconds of CPU", ["File", *heading], map(bench.against_script, cases))
        if "features" in given.only:
            suffixes = [".csv", ".jsonl", ".parquet"] if given.full else [".csv"]
            rows = (row for one in suffixes for row in _features(bench, one, 500_000 // shrink))
            print_table(
                "Rate with a feature ÷ without", ["Feature", "File", "`fit`", "`label`"], rows
            )
        if "cores" in given.only:
            rows = (_on_all_cores(bench, case) for case in large)
            print_table("Speed-up on the clock", ["File", "Cores", "`fit`", "`label`"], rows)
        if "start-up" in given.only:
            tiny = Case(False, ".csv", 300)
            seconds = {
                "--version": bench.run("--version"),
                "fit --help": bench.run("fit", "--help"),
            }
            seconds |= {"fit, 300 rows": bench.fit(tiny), "label, 300 rows": bench.label(tiny)}
            rows = ([name, f"{clock_s:.2f}"] for name, (_, clock_s) in seconds.items())
            print_table("Start-up", ["Command", "Seconds"], rows)


if __name__ == "__main__":
    main()
