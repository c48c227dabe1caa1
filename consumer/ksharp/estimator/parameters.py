"""The estimator's parameters are the services' settings, and are checked as those are."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.utils import check_array, check_random_state

from ksharp.core.clusterer import Clusterer
from ksharp.core.model.result import Result
from ksharp.core.params import Params
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.scales import ScaleSample
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError, SettingError
from ksharp.estimator.batches import InputError, Matrix, dense_slices
from ksharp.files.documents import centers_document, same_dim
from ksharp.files.given import first_results, read_first_results
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.define import checked, options
from ksharp.settings.model import ModelSettings
from ksharp.stored.document import Document

_PARAMETER_OF_FIELD = {"k": "n_clusters", "max_k": "max_clusters"}
# scikit-learn's names. Our default is its greedy k-means++, or a faster form on large data.
_SEEDING_OF_INIT = {"k-means++": "auto", "random": "random"}


def make_clusterer(parameters: Mapping[str, Any], dim: int) -> Clusterer:
    if isinstance(init := parameters["init"], str) and init in _SEEDING_OF_INIT:
        seeding = parameters["seeding"]
        seeding = _SEEDING_OF_INIT[init] if seeding == "auto" else seeding
        parameters = {**parameters, "init": None, "seeding": seeding}
    algorithm = AlgorithmSettings(**_fields(AlgorithmSettings, {**parameters, "init": None}))
    model = ModelSettings(**_fields(ModelSettings, parameters))
    try:
        spec = model.spec(dim)
        params = algorithm.params(spec.space)
        given = _first_results(parameters["init"], spec, params)
    except SettingError as error:
        raise InputError(error.spelled(lambda name: _PARAMETER_OF_FIELD.get(name, name))) from None
    return Clusterer(spec, params, _seed(parameters["random_state"]), first_results=given)


def scales_of(rows: Matrix) -> tuple[float, ...]:
    """Those that `ksharp fit --scales auto` learns from the same rows."""
    sample, space = ScaleSample(rows.shape[1]), Space(rows.shape[1])
    for start in range(0, rows.shape[0], sample.capacity):
        for _, dense in dense_slices(rows[start : start + sample.capacity]):
            sample.add(space.admit(dense)[0])
    return sample.scales()


def _first_results(init: Any, spec: Spec, params: Params) -> list[Result]:
    """From an array, a centers document or a file's path."""
    if init is None:
        return []
    if callable(init):
        raise InputError("init expects centers, found a function. Pass what it returns.")
    try:
        if isinstance(init, str | PathLike):
            return read_first_results(Path(init), spec, params, max_models=1)
        if isinstance(init, dict):
            document = Document.from_dict(init)
        else:
            centers = check_array(init, dtype=np.float64, input_name="init")
            space = same_dim(spec.space)(centers.shape[1])
            document = centers_document(DEFAULT_MODEL, space, np.arange(len(centers)), centers)
        return first_results({document.model: document}, spec, params, max_models=1)
    except SettingError:
        raise
    except (KsharpError, ValueError) as error:
        raise InputError(f"init: {error}") from None


def _fields(group: type, parameters: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for field, option in options(group).items():
        name = _PARAMETER_OF_FIELD.get(field, field.removesuffix("_s"))
        value = parameters.get(name)
        if value is None and not option.required:
            continue
        try:
            values[field] = checked(option, value)
        except click.BadParameter as error:
            raise InputError(f"{name}: {error.message}") from None
    return values


def _seed(random_state: Any) -> int:
    """An integer is taken as it is, so that it means what `ksharp fit --seed` does."""
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(generator.randint(2**31 - 1))
