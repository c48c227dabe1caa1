"""The ways in which programs write a vector: printed, quoted, packed in bytes, or sparse."""

import base64
import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import NUMBERS, as_number
from ksharp.core.rejects import Reject
from ksharp.decode.json_format import parse_json
from ksharp.decode.rejects import too_many
from ksharp.limits import MAX_DIM

# numpy has no bfloat16, so its bits stand for it.
BFLOAT16 = np.dtype("<u2")
DTYPES: dict[str, np.dtype[Any]] = {
    **{
        f"float{bits}{order}": np.dtype(f"{sign}f{bits // 8}")
        for bits in (16, 32, 64)
        for order, sign in (("le", "<"), ("be", ">"))
    },
    "bfloat16": BFLOAT16,
    "int8": np.dtype("i1"),
    "uint8": np.dtype("u1"),
}
# Room for MAX_DIM numbers in full. Printed text is split in Python, at 30 times its size.
_MAX_PRINTED_CHARACTERS = 2**21

# One number, as some country writes it: 1,5 or 1,234,567.8. It is never taken for a vector.
_LOCAL_NUMBER = re.compile(r"\(?[-+]?(\d{1,3}([,. ']\d{3})+|\d*)([.,]\d*)?([eE][-+]?\d+)?\)?")
_BARE = re.compile(r"[-+.\d][-+.\deE]*[, ][-+.\deE, ]*")
_CALL = re.compile(r"[\w.]*(?i:array|tensor|vector)\(\s*(\[.*\])(?:,\s*\w+=[^\[\]]*)?\)", re.S)
_SCALAR_CALL = re.compile(r"\b(?:(?:np|numpy)\.\w+|tensor|Decimal)\(([^()]*)\)")
_INNERMOST = re.compile(r"\[([^\[\]]*)\]")
_BRACKETS = str.maketrans("{(})", "[[]]", "'\"")
_SPARK_SPARSE = re.compile(r"\((\d{1,9}),\s*\[([^\[\]]*)\],\s*\[([^\[\]]*)\]\)")
_PYSPARK_SPARSE = re.compile(r"SparseVector\((?P<size>\d{1,9}), \{(?P<pairs>[^{}]*)\}\)")
_PGVECTOR_SPARSE = re.compile(r"\{(?P<pairs>[^{}]*)\}/(?P<size>\d{1,9})")


class Base64(bytes):
    """Bytes that came as base64. Unlike others they have a customary type, float32."""


def unwrap(value: Any) -> Any:
    """A list, an array or bytes, if the value spells a vector or matrix. Any other is left as is.

    Raises a Reject for what is plainly a vector, and cannot be read.
    """
    if type(value) is str:
        value = unquote(value)
    if type(value) is str:
        value = _from_text(value.strip()) or value
    return _from_map(value) if type(value) is dict and is_vector_map(value) else value


def unquote(value: Any) -> Any:
    """What JSON text holds, however often it was encoded. Any other value is left as is."""
    while type(value) is str and value.lstrip().startswith(("[", "{", '"')):
        try:
            value = parse_json(value.encode(errors="replace"))
        except Reject as reject:
            if reject.reason == "too_large":
                raise
            break
    return value


def is_vector_map(node: Any) -> bool:
    """Spark's vector or Node's Buffer, whose parts are no vectors of their own."""
    if "values" in node:
        return "indices" in node or (len(node) == 2 and as_number(node.get("type")) == 1)
    return "data" in node and type(node.get("type")) is str and node["type"] == "Buffer"


def is_matrix(value: Any) -> bool:
    """Whether a list holds vectors, rather than numbers."""
    if type(value) is not list or not value or type(value[0]) in NUMBERS:
        return False
    kinds = set(map(type, value))
    if kinds == {str}:
        return as_number(value[0]) is None and len(value[0]) >= 8
    return kinds.isdisjoint(NUMBERS) and not kinds.isdisjoint((list, np.ndarray))


def from_bytes(data: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    numbers = np.frombuffer(data, dtype)
    return (numbers.astype(np.uint32) << 16).view(np.float32) if dtype == BFLOAT16 else numbers


def _from_text(text: str) -> Any:
    if text.startswith(("[", "{", "(")) or text.endswith(")") or _BARE.fullmatch(text):
        return None if _LOCAL_NUMBER.fullmatch(text) else _from_printed(text)
    with suppress(ValueError):
        if text.startswith("\\x"):  # Postgres's bytea
            return bytes.fromhex(text[2:])
        return Base64(base64.b64decode(text, validate=True))
    return None


def _from_printed(text: str) -> Any:
    """As numpy, torch, Postgres and Spark print. The numbers stay text."""
    if len(text) > _MAX_PRINTED_CHARACTERS:
        raise too_many("characters of printed numbers", _MAX_PRINTED_CHARACTERS, len(text))
    if spark := _SPARK_SPARSE.fullmatch(text):
        return {"size": spark[1], "indices": _split(spark[2]), "values": _split(spark[3])}
    if sparse := _PYSPARK_SPARSE.fullmatch(text) or _PGVECTOR_SPARSE.fullmatch(text):
        items = _split(sparse["pairs"].replace(":", ","))
        first = int(sparse.re is _PGVECTOR_SPARSE)
        indices = [(as_number(index) or 0) - first for index in items[::2]]
        return {"size": sparse["size"], "indices": indices, "values": items[1::2]}
    if call := _CALL.fullmatch(text):
        text = call[1]
    text = _SCALAR_CALL.sub(r"\1", text).translate(_BRACKETS)
    text = text if text.startswith("[") else f"[{text}]"
    if _INNERMOST.sub("", text).strip("[], \n") or text.count("[") != text.count("]"):
        return None
    rows = [_split(row) for row in _INNERMOST.findall(text)]
    if rows and "..." in rows[0] and as_number(rows[0][0]) is not None:
        raise Reject(
            "not_numeric",
            "expected a whole vector, found one that numpy or torch shortened with '...'; "
            "write it again from vector.tolist()",
        )
    return rows[0] if len(rows) == 1 else rows


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")] if "," in text else text.split()


def _from_map(node: dict[Any, Any]) -> Any:
    if "values" not in node:
        with suppress(TypeError, ValueError):
            return bytes(list(node["data"]))
        raise Reject("not_numeric", "expected a Buffer of bytes, found other values")
    if node.get("indices") is None:
        return node["values"]
    size = as_number(node.get("size"))
    if size is None or not 1 <= size <= MAX_DIM:
        raise Reject(
            "wrong_dimension",
            f"expected a sparse vector's 'size', from 1 to {MAX_DIM}, found {size or 'none'}",
        )
    indices, values = (_floats(node[name]) for name in ("indices", "values"))
    inside = (indices >= 0) & (indices < int(size)) & (indices == np.floor(indices))
    if len(indices) != len(values) or not inside.all():
        raise Reject(
            "wrong_dimension", f"expected an index below {size:.0f} for each value, found others"
        )
    return np.bincount(indices.astype(np.int64), values, int(size))


def _floats(items: Any) -> NDArray[np.float64]:
    if type(items) is np.ndarray and items.ndim == 1:
        return items.astype(np.float64)
    if type(items) is not list or None in (numbers := list(map(as_number, items))):
        raise Reject("not_numeric", "expected numbers in a sparse vector, found others")
    return np.array(numbers, np.float64)
