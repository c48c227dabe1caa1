"""The scripts that `fit` and `label` replace: pyarrow or orjson, and MiniBatchKMeans."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import pyarrow.parquet as pq
from pyarrow import csv
from sklearn.cluster import KMeans

from benchmarks.contenders import BATCH_ROWS, mini_batch
from ksharp.core.arrays import Floats


def read(path: Path, names: list[str]) -> Iterator[Floats]:
    """Batches of float32. It parses the vector's columns alone, where the format allows."""
    if path.suffix == ".jsonl":
        with path.open("rb") as file:
            while rows := [orjson.loads(line) for line in islice(file, BATCH_ROWS)]:
                if len(names) == 1:
                    yield np.array([row[names[0]] for row in rows], np.float32)
                else:
                    yield np.array([[row[name] for name in names] for row in rows], np.float32)
        return
    if path.suffix == ".parquet":
        batches = pq.ParquetFile(path).iter_batches(BATCH_ROWS, columns=names, use_threads=False)
    else:
        batches = csv.open_csv(
            path,
            csv.ReadOptions(use_threads=False),
            convert_options=csv.ConvertOptions(include_columns=names),
        )
    for batch in batches:
        columns = [batch[0].flatten()] if len(names) == 1 else batch.columns
        rows = np.column_stack([one.to_numpy() for one in columns]) if names[1:] else columns[0]
        yield np.asarray(rows, np.float32).reshape(len(batch), -1)


def unit(batches: Iterator[Floats]) -> Iterator[Floats]:
    return (rows / np.sqrt(np.vecdot(rows, rows))[:, None] for rows in batches)


def fit(batches: Iterator[Floats], k: int) -> Floats:
    return mini_batch(batches, k)


def label(batches: Iterator[Floats], centers: Floats, output: Path) -> None:
    narrow = centers.astype(np.float32)
    model, done = KMeans(len(narrow), init=narrow, n_init=1, max_iter=1).fit(narrow), 0
    with output.open("wb") as file:
        for rows in batches:
            clusters = enumerate(model.predict(rows).tolist(), done)
            file.writelines(
                orjson.dumps({"row": row, "cluster": cluster}, option=orjson.OPT_APPEND_NEWLINE)
                for row, cluster in clusters
            )
            done += len(rows)
