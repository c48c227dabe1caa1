"""The binary formats: .npy, .npz and .fvecs. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.errors import KsharpError
from ksharp.files.blocks import ColumnUse, Reader, block_rows, ms_per_time_unit, numbered_rows
from ksharp.files.columns import LABEL_NAMES, choose_columns, listing, positions, wanted_extras
from ksharp.files.npy import NpyArray
from ksharp.files.streams import Stream
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileSettings

_Slice = tuple[NDArray[Any], dict[ColumnUse, NDArray[Any]]]  # rows, and the values beside them


def read_npy(stream: Stream, settings: FileSettings) -> Reader:
    return _read_matrix(stream, NpyArray(stream.name, stream.bytes), settings, {})


def read_npz(stream: Stream, settings: FileSettings) -> Reader:
    arrays = _open_members(stream)
    name = _vector_array(stream.name, arrays, settings.array)
    matrix = arrays[name]
    beside = {key: array for key, array in arrays.items() if array.shape == matrix.shape[:1]}
    wanted = wanted_extras(settings)
    for key in LABEL_NAMES:
        if key in beside and beside[key].dtype.kind in "biufSU":
            wanted.setdefault("label", key)
    for use, key in wanted.items():
        if key not in beside and not key.isdecimal():
            raise KsharpError(
                f"{stream.name}: --{use}-column needs an array with one value a row, found no "
                f"such {key!r}. There are: {listing(list(beside)) or 'none'}."
            )
    sides = {use: beside[key] for use, key in wanted.items() if key in beside}
    reader = _read_matrix(stream, matrix, settings, sides)
    return replace(reader, columns=(name,)) if reader.dim == matrix.shape[1] else reader


def read_fvecs(stream: Stream, settings: FileSettings) -> Reader:
    dim = int.from_bytes(stream.bytes.peek(4)[:4], "little", signed=True)
    if not 1 <= dim <= MAX_DIM:
        raise KsharpError(
            f"{stream.name}: an .fvecs file starts with a dimension from 1 to {MAX_DIM}, "
            f"found {dim}. Check --file-format."
        )
    return _reader(stream.name, dim, _fvecs_slices(stream, dim), settings, wanted_extras(settings))


def _fvecs_slices(stream: Stream, dim: int) -> Iterator[_Slice]:
    row = np.dtype([("dim", "<i4"), ("vector", "<f4", (dim,))])
    done = 0
    while data := stream.bytes.read(block_rows(row.itemsize) * row.itemsize):
        rows = np.frombuffer(data, row, len(data) // row.itemsize)
        if (wrong := np.flatnonzero(rows["dim"] != dim)).size:
            raise KsharpError(
                f"{stream.name}, row {done + wrong[0] + 1}: expected dimension {dim}, "
                f"found {rows['dim'][wrong[0]]}. All rows must have the same."
            )
        done += len(rows)
        if len(data) % row.itemsize:
            raise EOFError(f"it ends inside row {done + 1}")
        yield rows["vector"], {}


def _open_members(stream: Stream) -> dict[str, NpyArray]:
    try:
        archive = stream.resources.enter_context(zipfile.ZipFile(stream.seekable()))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        opened = {name.removesuffix(".npy"): archive.open(name) for name in names}
    except (RuntimeError, ValueError) as error:  # A password, or an unknown method or version.
        raise KsharpError(f"Cannot unpack {stream.name}: {error}. Write it again.") from error
    if not opened:
        raise KsharpError(
            f"{stream.name} is a zip archive with no NumPy array. "
            "Unpack it, or if it is a spreadsheet, save it as CSV."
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


def _read_matrix(
    stream: Stream, matrix: NpyArray, settings: FileSettings, sides: dict[ColumnUse, NpyArray]
) -> Reader:
    """`sides` are arrays with one value for each of the matrix's rows."""
    matrix.require_matrix()
    total_rows, width = matrix.shape
    arrays = list(dict.fromkeys([matrix, *sides.values()]))  # Two roles may name the same one.
    step = block_rows(8 * width + sum(array.dtype.itemsize for array in arrays[1:]))
    slices = (
        (parts[0], {use: parts[arrays.index(array)] for use, array in sides.items()})
        for parts in zip(*(array.slices(step, stream) for array in arrays), strict=True)
    )
    inside = {use: name for use, name in wanted_extras(settings).items() if use not in sides}
    return replace(_reader(stream.name, width, slices, settings, inside), total_rows=total_rows)


def _reader(
    file: str,
    width: int,
    slices: Iterator[_Slice],
    settings: FileSettings,
    inside: dict[ColumnUse, str],
) -> Reader:
    """`inside` are the matrix's own columns that serve beside the vector."""
    names = positions(width)
    choice = choose_columns(file, names, settings, inside)
    whole = choice.vector == list(range(width))

    def blocks() -> Iterator[Rows]:
        done = 0
        for matrix, sides in slices:
            values = sides | {use: matrix[:, index] for use, index in choice.extras.items()}
            extras = {use: _extra(file, use, values[use], settings) for use in values}
            places = np.arange(done + 1, done + len(matrix) + 1)
            yield numbered_rows(matrix if whole else matrix[:, choice.vector], places, extras, {})
            done += len(matrix)

    return Reader(len(choice.vector), tuple(names[index] for index in choice.vector), blocks())


def _extra(file: str, use: ColumnUse, values: NDArray[Any], settings: FileSettings) -> NDArray[Any]:
    if values.dtype.kind not in "biufSUM":
        raise KsharpError(f"{file}: --{use}-column needs numbers or text, found {values.dtype}.")
    if use == "label" and values.dtype.kind in "iu":
        return values
    if use not in ("weight", "time"):
        if values.dtype.kind == "S":
            values = np.char.decode(values, errors="backslashreplace")
        return values.astype(str).astype(object)
    if use == "time" and values.dtype.kind == "M":
        return np.where(np.isnat(values), np.nan, values.astype("datetime64[ms]").astype(np.int64))
    if values.dtype.kind not in "iuf":
        raise KsharpError(f"{file}: --{use}-column needs numbers, found {values.dtype}.")
    return values.astype(np.float64) * (ms_per_time_unit(file, settings) if use == "time" else 1)
