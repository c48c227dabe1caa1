"""Centers from a file as the first results of models, for `--init`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ksharp.core.model.given import given_result
from ksharp.core.model.names import Naming
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.params import Params
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError, SettingError
from ksharp.files.documents import centers_document, read_for_space
from ksharp.stored.document import Document, load_centers
from ksharp.stored.given_names import given_names


def read_first_results(path: Path, spec: Spec, params: Params, max_models: int) -> list[Result]:
    return first_results(read_for_space(path, spec.space), spec, params, max_models)


def first_results(
    documents: Mapping[str, Document], spec: Spec, params: Params, max_models: int
) -> list[Result]:
    """A document may have fewer clusters than its k, and then the solver adds the others."""
    k = params.k
    for document in documents.values():
        if (found := len(document.clusters)) > k and params.auto:
            raise SettingError(f"$init has {found} centers. Raise $max_k to that.")
        if k not in (found, document.k) and not params.auto:
            raise SettingError(f"$init has {found} centers, but $k is {k}. Make them agree.")
    if len(documents) > max_models:
        raise SettingError(f"$init has {len(documents)} models. Raise $max_models to that.")
    if spec.model_by and documents.keys() == {DEFAULT_MODEL}:
        raise SettingError(
            "$init names no model, so it does not go with $model_by. Give a file that has a "
            "document for each model, as `ksharp centers --json` prints."
        )
    given = [_in_space(load_centers(document), spec.space) for document in documents.values()]
    results = (
        given_result(centers, len(centers.ids) if params.auto else k)
        for centers in with_model_names(given, spec)
    )
    return [
        replace(result, naming=Naming(given_names(document)))
        for result, document in zip(results, documents.values(), strict=True)
    ]


def with_model_names(given: list[Centers], spec: Spec) -> list[Centers]:
    """Without --model-by the only model is the default one, whatever the file calls it."""
    if spec.model_by:
        return given
    if len(given) > 1:
        raise KsharpError(
            f"The file has centers for {len(given)} models. Give --model-by, or save one by "
            "itself, with `ksharp centers --model NAME -o FILE`."
        )
    return [replace(given[0], model=DEFAULT_MODEL)]


def _in_space(centers: Centers, space: Space) -> Centers:
    """Under another metric or other scales the places and ids still hold, but no cost does."""
    if centers.space == space:
        return centers
    if centers.space.dim != space.dim:
        raise SettingError(f"$init has centers of {centers.space.dim} numbers, not {space.dim}.")
    places = centers.space.original_units(centers.centers)
    try:
        return load_centers(centers_document(centers.model, space, centers.ids, places))
    except ValueError as error:
        raise SettingError(f"$init does not fit $metric and $scales: {error}.") from error
