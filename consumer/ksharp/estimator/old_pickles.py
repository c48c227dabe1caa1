"""Migrates the pickles of 0.1.0 and 0.2.0, which named those releases' private classes.

Whatever a file names becomes an inert `_Object`: nothing is imported, and nothing is called.
"""

import io
import pickle
from collections.abc import Collection
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from ksharp.core.clusterer import Snapshot
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.matching import means
from ksharp.core.model.model import Model
from ksharp.core.model.models import Models
from ksharp.core.model.result import Result
from ksharp.core.params import Params
from ksharp.core.points import Points
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.levels import Levels
from ksharp.core.sample.reservoir import Reservoir
from ksharp.core.sample.rows import Sample
from ksharp.core.solve.guiding import Guiding
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.estimator.saving import Fitted, encode
from ksharp.stored.codec import Unreadable

MAGIC = pickle.PROTO  # the first byte, from protocol 2 on


class _Object:
    """A class or function that the file names, with the arguments and state that it gives."""

    name: ClassVar[str]
    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any) -> Self:
        made = super().__new__(cls)
        made.args = args
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getitem__(self, attribute: str) -> Any:
        return _value(self.state[attribute])

    def get(self, attribute: str, default: Any = None) -> Any:
        return _value(self.state.get(attribute, default))

    def rebuild(self, kind: Any, **changes: Any) -> Any:
        """As today's dataclass, from the attributes that still have their names."""
        names = {field.name for field in fields(kind)} & self.state.keys() - changes.keys()
        return kind(**{name: self[name] for name in names}, **changes)


class _Unpickler(pickle._Unpickler):
    """Python's own, not the C one, since joblib.dump puts each array's bytes between opcodes."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._file = file

    def find_class(self, module: str, name: str) -> type[_Object]:
        return type("Inert", (_Object,), {"name": name})

    def _build(self: Any) -> None:
        self.load_build()
        if (made := self.stack[-1]).name != "NumpyArrayWrapper":
            return
        if (dtype := made["dtype"]).hasobject:
            self.stack[-1] = _Unpickler(self._file).load()
            return
        if made.get("numpy_array_alignment_bytes"):
            self._file.read(self._file.read(1)[0])
        data = self._file.read(int(np.prod(made["shape"])) * dtype.itemsize)
        self.stack[-1] = _array(data, dtype, made["shape"], made["order"])

    dispatch: ClassVar[Any] = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: _build}


def migrate(data: bytes, attributes: Collection[str]) -> bytes:
    """The pickle in today's format, with these of its attributes. Raises Unreadable."""
    try:
        old = _Unpickler(io.BytesIO(data)).load()
        state = _value(old.state[0] if isinstance(old.state, tuple) else old.state)
        if isinstance(state, bytes):  # a later release's
            return state
        if "n_samples_seen_" not in state:
            raise Unreadable(f"expected a fitted StreamingKMeans, found {old.name!r:.80}")
        snapshot = _snapshot(state["_clusterer"])
        found = {name: state[name] for name in attributes if name in state}
        # pandas' objects cannot be read without pandas. The model holds what they were used for.
        for name, used in (("scales", snapshot.models.spec.space.scales), ("init", None)):
            if isinstance(found.get(name), _Object):
                found[name] = used
        for name, value in found.items():
            if isinstance(value, _Object):
                raise Unreadable(f"its {name} is {value.name!r:.80}, which is not migrated")
        placed = state.get("_placed")
        return encode(Fitted(found, placed and _value(placed.args[1]).tolist(), snapshot))
    except Unreadable:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise Unreadable(f"expected a pickle of StreamingKMeans ({error!r:.100})") from error


def _snapshot(old: _Object) -> Snapshot:
    old_spec, old_params = (old.get("spec") or old["meaning"]), old.get("params") or old["recipe"]
    space, forgetting = old_spec["space"].rebuild(Space), old_spec["forgetting"].rebuild(Forgetting)
    spec, params = Spec(space, forgetting), old_params.rebuild(Params, max_k=old_params["k"])
    held = old["_models"]
    models = Models(spec, params, 1, [_model(one, spec) for one in held["by_name"].values()])
    models.pane_cells = held["_pane_cells"]
    models.model_rows = held.get("_model_rows", models.model_rows)
    buffer = old["_chunker"]["_buffer"]
    details = [one.rebuild(Points) for one in buffer["_details"]] or [Points(np.empty((0, 0)))]
    columns = Points.concatenate(details).columns() | {"vectors": buffer["_vectors"]}
    return Snapshot(
        models,
        old["_seed"],
        old["_chunks"],
        Points(**columns),
        {name: _result(result, space) for name, result in old["_results"].items()},
        {name: _guide(guide) for name, guide in old.get("_guides", {}).items()},
        old.get("_next_guides_at", 1),
    )


def _model(old: _Object, spec: Spec) -> Model:
    result, guide, reservoir = old["result"], old.get("guide"), old.get("reservoir")
    panes = {
        start_ms: Levels([[one.rebuild(Summary) for one in level] for level in levels["blocks"]])
        for start_ms, levels in old["panes"].items()
    }
    model: Model = old.rebuild(
        Model,
        forgetting=spec.forgetting,
        panes=panes,
        result=result and _result(result, spec.space),
        guiding=Guiding(guide and _guide(guide), old.get("new_weight", 0.0)),
        reservoir=Reservoir(
            [one.rebuild(Sample) for one in reservoir["blocks"]] if reservoir else []
        ),
    )
    return model


def _result(old: _Object, space: Space) -> Result:
    solution = old["solution"].rebuild(Solution)
    result: Result = old.rebuild(
        Result,
        solution=solution,
        anchors=old.get("anchors", means(solution, space.metric)),
        first_seen_ms=old.get("first_seen_ms", np.zeros(len(solution.weights), np.int64)),
    )
    return result


def _guide(old: _Object) -> Guide:
    return Guide(CenterIndex(_value(old["index"].args[0])), old["weights"], old["errors"])


def _value(old: Any) -> Any:
    """With the arrays and other plain values in it rebuilt. Other objects stay inert."""
    if isinstance(old, list | tuple):
        return type(old)(map(_value, old))
    if isinstance(old, dict):
        return {key: _value(item) for key, item in old.items()}
    if not isinstance(old, _Object):
        return old
    match old.name:
        case "encode":  # bytes, under protocol 2
            return old.args[0].encode("latin-1")
        case "bytes":
            return b""
        case "dtype":
            return np.dtype(str(old.args[0])).newbyteorder(old.state[1])
        case "_reconstruct":
            _, shape, dtype, fortran, data = _value(old.state)
            return _array(data, dtype, shape, "F" if fortran else "C")
        case "_frombuffer":
            return _array(*_value(old.args[:4]))
        case "scalar":
            return np.frombuffer(*_value(old.args[::-1])).item()
        case "csr_matrix" | "csr_array":
            return csr_array((old["data"], old["indices"], old["indptr"]), old["_shape"])
        case "timedelta":
            return timedelta(*old.args)
        case "PosixPath" | "WindowsPath":
            return Path(*old.args)
        case "__randomstate_ctor":
            generator = np.random.RandomState()
            generator.set_state(_value(old.state))
            return generator
    return old


def _array(data: Any, dtype: Any, shape: Any, order: Any) -> Any:
    flat = np.array(data, object) if dtype.hasobject else np.frombuffer(data, dtype)
    return flat.reshape(shape, order=order)
