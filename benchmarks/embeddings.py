"""Real sentence embeddings, against faiss's batch k-means: cost, and the recall of an index.

Without --data the sentences are the standard library's docstrings, embedded by all-MiniLM-L6-v2
(Apache 2.0, from sentence-transformers, in Xenova's ONNX export). The first run downloads it.
"""

import ast
import re
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks import contenders, datasets
from benchmarks.measure import parser, print_table, true_cost
from ksharp.core.arrays import Float32s, Floats, Ints
from ksharp.core.divergences import squared_euclidean
from ksharp.core.kernels.nearest import nearest
from ksharp.embed.encoder import encoder_for

MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE = Path(__file__).parent.parent / ".cache"
QUERIES = 2000


def sentences(count: int) -> list[str]:
    """Distinct first sentences of docstrings, module by module."""
    found: dict[str, None] = {}
    for docstring in _docstrings():
        sentence = re.split(r"(?<=\.) ", " ".join(docstring.split("\n\n")[0].split()))[0]
        if 20 <= len(sentence) <= 120:
            found[sentence] = None
        if len(found) == count:
            break
    return list(found)


def _docstrings() -> Iterator[str]:
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted(root.rglob("*.py")):
        if {"site-packages", "test", "tests"}.isdisjoint(path.relative_to(root).parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    yield ast.get_docstring(node) or ""


def embeddings(count: int) -> Float32s:
    """Unit vectors of `sentences(count)`, kept in .cache/."""
    path = CACHE / f"docstrings-{count}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        vectors = encoder_for(MODEL).encode(sentences(count))
        np.save(path, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return np.load(path)


def ivf_recall(vectors: Floats, centers: Floats) -> float:
    """Recall@10 of an inverted-file index on these centers, when it scans 1% of the rows."""
    homes = nearest(vectors, centers)[0]
    picks = np.random.default_rng(0).choice(len(vectors), min(QUERIES, len(vectors)), replace=False)
    neighbours = np.concatenate([_ten_nearest(vectors, rows) for rows in np.array_split(picks, 10)])
    order = np.argsort(squared_euclidean(centers)(vectors[picks]), axis=1)
    scanned = np.bincount(homes, minlength=len(centers))[order].cumsum(axis=1).mean(axis=0)
    # The number of lists that a query opens before each neighbour's own.
    waits = np.take_along_axis(order.argsort(axis=1), homes[neighbours], axis=1)
    recalls = np.bincount(waits.ravel(), minlength=len(centers)).cumsum() / waits.size
    return float(np.interp(len(vectors) / 100, np.append(0, scanned), np.append(0, recalls)))


def _ten_nearest(vectors: Floats, rows: Ints) -> Ints:
    """Among unit vectors, and without the row itself."""
    similarities = vectors[rows] @ vectors.T
    similarities[np.arange(len(rows)), rows] = -np.inf
    return np.argpartition(-similarities, 10, axis=1)[:, :10]


def _streams(rows: Floats) -> list[list[Floats]]:
    return [contenders.batches(rows), *(contenders.shuffled_passes(rows, n) for n in (1, 10))]


def euclidean_rows(rows: Floats, batch_costs: dict[int, float]) -> Iterator[list[object]]:
    streams = _streams(rows)
    for k, batch_cost in batch_costs.items():
        found = [contenders.ksharp(stream, k) for stream in streams]
        found.append(contenders.mini_batch(streams[1], k))
        yield [k, *(f"{true_cost(rows, centers) / batch_cost:.3f}" for centers in found)]


def cosine_rows(rows: Floats, ks: Sequence[int]) -> Iterator[list[object]]:
    """Between unit vectors, 1 - cosine is half the squared distance, so the ratios are the same."""
    vectors = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    streams = _streams(vectors)
    for k in ks:
        theirs = contenders.spherical_faiss([vectors], k)
        batch_cost = true_cost(vectors, theirs)
        ours = [contenders.ksharp(stream, k, "cosine") for stream in streams]
        costs = (f"{true_cost(vectors, centers) / batch_cost:.3f}" for centers in ours)
        yield [k, *costs, *(f"{ivf_recall(vectors, centers):.3f}" for centers in (ours[1], theirs))]


def main() -> None:
    options = parser(__doc__).parse_args()
    if not find_spec("faiss"):
        print("Skipped. Run: pip install --requirement benchmarks/requirements.txt")
        return
    if options.data and not options.quick:
        name, rows = "WordNet", datasets.load(options.data, "wordnet")
        references = datasets.references(options.data, "embeddings.json")
        batch_costs, cosine_ks = {one.k: one.batch_cost for one in references}, [100, 1000]
    else:
        if options.data:
            name, rows = "WordNet", datasets.load(options.data, "wordnet")[:5000]
        else:
            name, rows = "docstrings", embeddings(500 if options.quick else 6000)
        cosine_ks = [10] if options.quick else [10, 50, 200]
        batch_costs = {k: true_cost(rows, contenders.faiss_on_all([rows], k)) for k in cosine_ks}
    title, orders = (
        f"{len(rows):,} sentence embeddings ({name})",
        ["Source order", "Shuffled", "Ten passes"],
    )
    print_table(
        f"{title}: cost over that of faiss's batch k-means",
        ["k", *orders, "MiniBatchKMeans, shuffled"],
        euclidean_rows(rows, batch_costs),
    )
    print_table(
        "The same under cosine, and recall@10 of an IVF index that scans 1% of the rows",
        ["k", *orders, "Recall, shuffled", "faiss's recall"],
        cosine_rows(rows, cosine_ks),
    )


if __name__ == "__main__":
    main()
