"""The paths and headers that the settings name beside the vector."""

from ksharp.core.spec import Spec
from ksharp.decode.columns import model_column, named_column
from ksharp.decode.decoder import BatchDecoder
from ksharp.decode.named import Named, PathSearch
from ksharp.decode.where import split_condition
from ksharp.settings.input import InputSettings


def path_search(input: InputSettings, spec: Spec, decoder: BatchDecoder) -> PathSearch:
    names = [
        *(("--where", split_condition(text)[0]) for text in input.where),
        ("--text-field", input.text_field),
        *(("--keep", name) for name in input.keep or ()),
        ("--weight-field", input.weight_field),
        ("--time-field", input.time_field),
    ]
    named = [Named(flag, name, named_column(name)) for flag, name in names if name]
    sources = {"--model-by": spec.model_by, "--baseline-by": spec.baseline_by}
    named += [Named(flag, name, model_column(name)) for flag, name in sources.items() if name]
    return PathSearch(named, decoder.form, decoder.where)
