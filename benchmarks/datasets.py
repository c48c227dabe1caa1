"""Public data sets from a folder, which docs/internals/quality.md describes, and generated ones."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ksharp.core.arrays import Float32s, Floats

ORDERS = ("source", "shuffled", "sorted")


@dataclass(frozen=True)
class Reference:
    """The cost of batch k-means on all rows of a set."""

    name: str
    k: int
    batch_cost: float


def references(folder: Path, listing: str = "reference.json") -> list[Reference]:
    rows = json.loads((folder / listing).read_text())
    return [Reference(row["set"], row["k"], row["batch_cost"]) for row in rows]


def load(folder: Path, name: str) -> Floats:
    """The rows of NAME.npz in source order, as float32 where that is exact for their type."""
    with np.load(folder / f"{name}.npz") as archive:
        rows = archive["X"]
    return rows.astype(np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)


def ordered(rows: Floats, order: str, seed: int = 0) -> Floats:
    """Rows as they are, shuffled, or sorted along their first principal component."""
    if order == "source":
        return rows
    if order == "shuffled":
        return np.random.default_rng(seed).permutation(rows)
    sample = rows[:: max(1, len(rows) // 5000)].astype(np.float64)
    direction = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))[1][:, -1]
    return rows[np.argsort(rows @ direction.astype(rows.dtype), kind="stable")]


def patches(folder: Path, images: int = 60_000) -> Float32s:
    """Sixteen 12 × 12 windows of each Fashion-MNIST image, shuffled: (16·images, 144)."""
    with np.load(folder / "fashion_mnist.npz") as archive:
        pixels = archive["X"][:images].reshape(-1, 28, 28)
    windows = sliding_window_view(pixels, (12, 12), axis=(1, 2))[:, 2:15:4, 2:15:4].reshape(-1, 144)
    return windows[np.random.default_rng(0).permutation(len(windows))].astype(np.float32)


def shifted_images(folder: Path, images: int = 70_000) -> Float32s:
    """768 pixels of each Fashion-MNIST image from four offsets, shuffled: (4·images, 768)."""
    with np.load(folder / "fashion_mnist.npz") as archive:
        windows = sliding_window_view(archive["X"][:images], 768, axis=1)[:, :4].reshape(-1, 768)
    return windows[np.random.default_rng(0).permutation(len(windows))].astype(np.float32)


def mixture(count: int, dim: int, clusters: int, seed: int = 0) -> Float32s:
    """Overlapping Gaussians of unequal size whose variance falls off by axis, as in embeddings."""
    rng = np.random.default_rng(seed)
    spectrum = (1 / np.sqrt(np.arange(1, dim + 1))).astype(np.float32)
    centers = rng.standard_normal((clusters, dim), dtype=np.float32)
    rows = rng.standard_normal((count, dim), dtype=np.float32)
    rows += centers[rng.choice(clusters, count, p=rng.dirichlet(np.full(clusters, 2.0)))]
    rows *= spectrum
    return rows
