"""Cosine on real sentence embeddings, beside faiss's spherical k-means.

The sentences are the standard library's docstrings, embedded by all-MiniLM-L6-v2 (Apache 2.0,
from sentence-transformers, in Xenova's ONNX export). The first run downloads that model.
"""

import ast
import re
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.measure import parser, print_table, true_cost
from ksharp.core.arrays import Float32s, Floats
from ksharp.core.params import choose_params
from ksharp.core.reduce.reducers import reduce_points
from ksharp.core.solve.solver import solve

MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE = Path(__file__).parent.parent / ".cache"
LIBRARIES = ("faiss", "huggingface_hub", "onnxruntime", "tokenizers")
SEEDS = 3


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
        np.save(path, _embed(sentences(count)))
    return np.load(path)


def _embed(texts: list[str]) -> Float32s:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    tokens = [encoding.ids for encoding in tokenizer.compile().encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.empty((len(texts), 384), np.float32)
    # Sentences of one length go together, so that none needs padding.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        ids = np.array([tokens[row] for row in rows])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vectors[rows] = session.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def cosine_cost(vectors: Floats, centers: Floats) -> float:
    """Between unit vectors, 1 - cosine is half the squared distance."""
    return true_cost(vectors, centers) / 2


def _ksharp(vectors: Float32s, k: int, seed: int) -> tuple[float, float]:
    """As the services do it, through a summary. `ksharp fit` would keep so few vectors whole."""
    params, rng = choose_params(k, vectors.shape[1], metric="cosine"), np.random.default_rng(seed)
    solution = solve(reduce_points(vectors, None, params.cells, params, rng), params, rng)
    return cosine_cost(vectors, solution.centers), solution.cost_bound


def _faiss(vectors: Float32s, k: int, seed: int, restarts: int) -> float:
    import faiss

    kmeans = faiss.Kmeans(
        vectors.shape[1],
        k,
        spherical=True,
        nredo=restarts,
        seed=seed,
        min_points_per_centroid=1,
        max_points_per_centroid=len(vectors),
    )
    kmeans.train(vectors)
    return cosine_cost(vectors, kmeans.centroids)


def _row(vectors: Float32s, k: int) -> list[object]:
    cost, bound = np.mean([_ksharp(vectors, k, seed) for seed in range(SEEDS)], axis=0)
    single = np.mean([_faiss(vectors, k, seed, restarts=1) for seed in range(SEEDS)])
    best = _faiss(vectors, k, seed=0, restarts=10)
    return [k, f"{cost:.1f}", *(f"{r:.3f}" for r in (cost / single, cost / best, bound / cost))]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    if not all(map(find_spec, LIBRARIES)):
        print("Skipped. Run: pip install faiss-cpu huggingface_hub onnxruntime 'tokenizers>=1'")
        return
    vectors = embeddings(500 if arguments.quick else 6000)
    print_table(
        f"Sum of 1 - cosine over {len(vectors):,} sentence embeddings, mean of {SEEDS} seeds",
        ["k", "ksharp, one pass", "÷ faiss", "÷ faiss, best of 10", "cost_bound ÷ cost"],
        (_row(vectors, k) for k in ((10,) if arguments.quick else (10, 50, 200))),
    )


if __name__ == "__main__":
    main()
