"""Matrices: .npy, .npz, scipy's sparse .npz and .fvecs. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints, Mask
from ksharp.errors import KsharpError
from ksharp.files.columns import LABEL_NAMES, listing, positions
from ksharp.files.formats.npy import NpyArray
from ksharp.files.streams import FORMATS_READ, Stream
from ksharp.files.table import Table, TableRows, batch_rows, stored_numbers
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileSettings


@dataclass(frozen=True)
class _Matrix(TableRows):
    """`data` is a matrix. Arrays with one value a row follow its columns."""

    sides: Sequence[NDArray[Any]] = ()

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return replace(super().__getitem__(rows), sides=[side[rows] for side in self.sides])

    def column(self, index: int) -> NDArray[Any]:
        width = self.data.shape[1]
        return np.asarray(self.data[:, index] if index < width else self.sides[index - width])

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        whole = indices == list(range(self.data.shape[1]))
        return stored_numbers(self.data) if whole else super().plain_numbers(indices)


def read_npy(stream: Stream, settings: FileSettings) -> Table:
    return _dense(stream, NpyArray(stream.name, stream.bytes), {}, settings)


def read_npz(stream: Stream, settings: FileSettings) -> Table:
    data = stream.seekable()
    arrays = _open_members(stream, data)
    if {"format", "shape", "data"} <= arrays.keys() and len(arrays["format"].shape) == 0:
        return _sparse(stream.name, data)
    name = _vector_array(stream.name, arrays, settings.array)
    beside = {key: one for key, one in arrays.items() if one.shape == arrays[name].shape[:1]}
    for key in settings.names():
        if key not in beside and not key.replace("-", "").isdecimal():
            raise KsharpError(
                f"{stream.name}: expected an array {key!r} with one value a row, found none. "
                f"There are: {listing(list(beside)) or 'none'}."
            )
    sides = {
        key: one
        for key, one in beside.items()
        if key in settings.names() or (key in LABEL_NAMES and one.dtype.kind in "biufSU")
    }
    return replace(_dense(stream, arrays[name], sides, settings), array=name)


def read_fvecs(stream: Stream, settings: FileSettings) -> Table:
    dim = int.from_bytes(stream.start[:4], "little", signed=True)
    if not 1 <= dim <= MAX_DIM:
        raise KsharpError(
            f"{stream.name}: an .fvecs file starts with a dimension from 1 to {MAX_DIM}, "
            f"found {dim}. Check --file-format."
        )
    return _table(stream.name, dim, None, ([rows] for rows in _fvecs_slices(stream, dim)))


def _fvecs_slices(stream: Stream, dim: int) -> Iterator[NDArray[Any]]:
    row = np.dtype([("dim", "<i4"), ("vector", "<f4", (dim,))])
    done = 0
    while data := stream.bytes.read(batch_rows(8 * dim) * row.itemsize):
        rows = np.frombuffer(data, row, len(data) // row.itemsize)
        if (wrong := np.flatnonzero(rows["dim"] != dim)).size:
            raise KsharpError(
                f"{stream.name}, row {done + wrong[0] + 1}: expected dimension {dim}, "
                f"found {rows['dim'][wrong[0]]}. All rows must have the same."
            )
        done += len(rows)
        if len(data) % row.itemsize:
            raise EOFError(f"it ends inside row {done + 1}")
        yield rows["vector"]


def _open_members(stream: Stream, data: IO[bytes]) -> dict[str, NpyArray]:
    try:
        archive = stream.resources.enter_context(zipfile.ZipFile(data))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        opened = {name.removesuffix(".npy"): archive.open(name) for name in names}
    except (RuntimeError, ValueError) as error:  # A password, or an unknown method or version.
        raise KsharpError(f"Cannot unpack {stream.name}: {error}. Write it again.") from error
    if not opened:
        raise KsharpError(
            f"{stream.name} is a zip archive with no NumPy array. {FORMATS_READ}. "
            "Unpack it, or save a spreadsheet as CSV and a tensor as .npy."
        )
    return {
        key: NpyArray(f"{stream.name}, array {key!r}", stream.resources.enter_context(member))
        for key, member in opened.items()
    }


def _vector_array(file: str, arrays: dict[str, NpyArray], wanted: str | None) -> str:
    if wanted is not None:
        if wanted not in arrays:
            raise KsharpError(f"{file} has no array {wanted!r}. It has {listing(list(arrays))}.")
        return wanted
    matrices = [name for name, array in arrays.items() if len(array.shape) == 2] or list(arrays)
    if len(matrices) > 1:
        raise KsharpError(
            f"{file}: expected one 2-D array, found {listing(matrices)}. Name it with --array."
        )
    return matrices[0]


def _dense(
    stream: Stream, matrix: NpyArray, sides: dict[str, NpyArray], settings: FileSettings
) -> Table:
    matrix.require_matrix(settings.dtype)
    total_rows, width = matrix.shape
    step = batch_rows(8 * width + sum(side.dtype.itemsize for side in sides.values()))
    slices = zip(*(one.slices(step, stream) for one in (matrix, *sides.values())), strict=True)
    return _table(stream.name, width, total_rows, slices, list(sides))


def _sparse(file: str, data: IO[bytes]) -> Table:
    """It is held in memory as it is stored, and made dense a batch at a time."""
    import scipy.sparse

    data.seek(0)
    try:
        matrix = scipy.sparse.load_npz(data)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)  # A wrong index would be followed blindly.
        total_rows, width = matrix.shape
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        raise KsharpError(f"{file} is no sparse matrix ({error}). Write it again.") from error
    if not 1 <= width <= MAX_DIM or matrix.dtype.kind not in "biuf":
        raise KsharpError(
            f"{file}: expected 1 to {MAX_DIM} columns of real numbers, found {width} of "
            f"{matrix.dtype}. Keep fewer features, or reduce them as TruncatedSVD does."
        )
    matrix, step = matrix.tocsr(), batch_rows(8 * width)
    slices = ([matrix[start : start + step].toarray()] for start in range(0, total_rows, step))
    return _table(file, width, total_rows, slices)


def _table(
    file: str,
    width: int,
    total_rows: int | None,
    slices: Iterator[Sequence[NDArray[Any]]],
    sides: Sequence[str] = (),
) -> Table:
    def parts() -> Iterator[TableRows]:
        done = 0
        for matrix, *others in slices:
            yield _Matrix(np.arange(done + 1, done + len(matrix) + 1), matrix, others)
            done += len(matrix)

    names = [*positions(width), *sides]
    aside = frozenset(range(width, len(names)))
    return Table(file, "row", names, parts(), aside, total_rows=total_rows, is_matrix=True)
