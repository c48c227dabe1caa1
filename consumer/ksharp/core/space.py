"""The space that vectors are clustered in: its dimension, metric and scales."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats
from ksharp.core.kernels.loops import unit
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.limits import MAX_MAGNITUDE

Metric = Literal["euclidean", "cosine"]

_NOT_FINITE = Reject("not_finite", "expected finite numbers, found NaN or infinity")
_TOO_LARGE = Reject("out_of_range", f"expected numbers within ±{MAX_MAGNITUDE:g}, found more")
_TOO_FEW = Reject("missing_field", "expected at least half of the fields, found fewer")
_ZERO = Reject("zero_vector", "expected a direction for cosine, found only zeros")


@dataclass(frozen=True)
class Embedding:
    """The model that makes the vectors from texts. Under any name, the same files are the same."""

    name: str = field(compare=False)
    digest: str

    def __str__(self) -> str:
        return f"{self.name}@{self.digest}"

    @staticmethod
    def parse(text: str | None) -> "Embedding | None":
        return Embedding(*text.rpartition("@")[::2]) if text else None


@dataclass(frozen=True)
class Space:
    """Each value is divided by its dimension's scale; under cosine the vector is then made unit."""

    dim: int
    metric: Metric = "euclidean"
    scales: tuple[float, ...] | None = None
    embedding: Embedding | None = None

    def admit(
        self, vectors: NDArray[Any], *, partial: bool = False
    ) -> tuple[Floats, dict[int, Reject]]:
        """Map numeric rows (n, dim) into the space. The input is never modified.

        Returns the good rows, in order, and the reject of each row left out, by its index.
        If `partial`, NaN is a missing field, and a row that has half of its fields is good.
        """
        # float32 where that is exact for the input's type, float64 otherwise.
        exact = np.float32 if np.can_cast(vectors.dtype, np.float32) else np.float64
        rows: Floats = np.ascontiguousarray(vectors, dtype=exact)
        if self.scales is not None:
            with np.errstate(over="ignore"):
                rows = rows / np.asarray(self.scales)
        rejects = self._rejects(rows, partial)
        if rejects:
            rows = np.delete(rows, list(rejects), axis=0)
        return (unit(rows) if self.metric == "cosine" else rows), rejects

    def original_units(self, centers: Float64s) -> Float64s:
        """Undo the scales, for centers that are shown to users."""
        return centers if self.scales is None else centers * np.asarray(self.scales)

    def _rejects(self, rows: Floats, partial: bool) -> dict[int, Reject]:
        rejects: dict[int, Reject] = {}
        # One pass over the whole batch clears nearly every batch. NaN fails the comparison.
        if not float(np.vdot(rows, rows)) <= MAX_MAGNITUDE**2 / 2:
            largest = np.fmax.reduce(np.abs(rows), axis=1) if partial else np.abs(rows).max(axis=1)
            for row in np.flatnonzero(~(largest <= MAX_MAGNITUDE)).tolist():
                rejects[row] = _TOO_LARGE if np.isfinite(largest[row]) else _NOT_FINITE
            if partial:
                sparse = np.flatnonzero(2 * np.isnan(rows).sum(axis=1) > self.dim)
                rejects.update(dict.fromkeys(sparse.tolist(), _TOO_FEW))
        if self.metric == "cosine" and np.count_nonzero(rows[:, 0]) < len(rows):
            suspects = np.flatnonzero(rows[:, 0] == 0)
            rejects.update(dict.fromkeys(suspects[~rows[suspects].any(axis=1)].tolist(), _ZERO))
        return dict(sorted(rejects.items()))


def check_embedding(centers: str, space: Space, wanted: Embedding | None) -> None:
    """Refuse centers, described in words, that are of another model's vectors than these."""
    if (found := space.embedding) == wanted:
        return
    if found is None:
        raise KsharpError(
            f"{centers} name no embedding model, so they may not fit {wanted}. Use centers that "
            "were made with that --embed, and saved as .json or .npz."
        )
    raise KsharpError(
        f"{centers} were made with --embed {found}, and these vectors with "
        f"{wanted or 'no --embed'}. Use the same model for both."
    )


def dimension_names(dim: int, columns: Sequence[str]) -> list[str]:
    """The columns' own names, where each dimension had one. Otherwise x1, x2 and so on."""
    names = columns if len(columns) == dim else map(str, range(1, dim + 1))
    return [f"x{name}" if name.isdecimal() else name for name in names]
