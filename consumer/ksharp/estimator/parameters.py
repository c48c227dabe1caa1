"""The estimator's parameters are the services' settings, and are checked as those are."""

from collections.abc import Mapping
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ksharp.core.clusterer import Clusterer
from ksharp.core.scales import ScaleSample
from ksharp.core.space import Space
from ksharp.errors import SettingError
from ksharp.estimator.batches import InputError
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.define import checked, options
from ksharp.settings.model import ModelSettings

_PARAMETER_OF_FIELD = {"k": "n_clusters"}


def make_clusterer(parameters: Mapping[str, Any], dim: int) -> Clusterer:
    algorithm = AlgorithmSettings(**_fields(AlgorithmSettings, parameters))
    model = ModelSettings(**_fields(ModelSettings, parameters))
    try:
        spec = model.spec(dim)
        params = algorithm.params(spec.space)
    except SettingError as error:
        raise InputError(error.spelled(str)) from None
    return Clusterer(spec, params, _seed(parameters["random_state"]))


def scales_of(rows: NDArray[Any]) -> tuple[float, ...]:
    """Those that `ksharp fit --scales auto` learns from the same rows."""
    sample, space = ScaleSample(rows.shape[1]), Space(rows.shape[1])
    for start in range(0, len(rows), sample.capacity):
        sample.add(space.admit(rows[start : start + sample.capacity])[0])
    return sample.scales()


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
