"""The chart's memory formula, translated from the program's."""

from collections.abc import Callable
from dataclasses import MISSING
from types import SimpleNamespace
from typing import Any

from deploy.translator import Term, Translator, apply
from ksharp.core.params import draws_per_round
from ksharp.embed.model_files import model_files
from ksharp.pipeline.memory import peak_bytes
from ksharp.settings.define import options
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import GROUPS, PipelineSettings

_SETTINGS = Term(".settings")


def memory_template() -> str:
    settings = PipelineSettings(**{name: _unknown(group) for name, group in GROUPS.items()})
    peak = _define(
        "peakBytes",
        "Takes `settings`, `role`, `tier` and the embedding model's `sizeMiB`.",
        lambda call: call(peak_bytes, Term(".role"), settings, Term(".tier")),
    )
    space = _spec(settings.model).space
    chunk = _define(
        "chunkSize",
        "Takes `settings`.",
        lambda call: call(settings.algorithm.params, space).chunk_size,
    )
    return f"{{{{/* Made by `make manifests` from ksharp/pipeline/memory.py. */}}}}\n{peak}{chunk}"


def _define(name: str, comment: str, compute: Callable[[Any], Term]) -> str:
    translator = Translator(
        {
            ModelSettings.spec: _spec,
            model_files: lambda _: SimpleNamespace(size_mib=Term(".sizeMiB")),
            draws_per_round: _draws_per_round,
        }
    )
    result = compute(translator.call)
    lines = [f"{{{{/* {comment} */}}}}", f'{{{{- define "ksharp.{name}" -}}}}', *translator.lines]
    return "\n".join(["", *lines, f"{{{{- int64 {result} -}}}}", "{{- end -}}", ""])


def _unknown(group: Any) -> Any:
    """A group of settings, each of which the template looks up."""
    made = object.__new__(group)
    for field, option in options(group).items():
        default = group.__dataclass_fields__[field].default
        key = str(option.name).replace("_", "-")
        vars(made)[field] = apply("dig", key, None if default is MISSING else default, _SETTINGS)
    return made


def _spec(model: Any) -> Any:
    """In the program this checks the settings and opens the embedding model."""
    panes = apply("include", "ksharp.panes", _SETTINGS)
    forgets = apply("or", model.half_life_s, model.window_s)
    return SimpleNamespace(
        space=SimpleNamespace(dim=model.dim, metric=model.metric, embedding=model.embed),
        forgetting=Term(forgets.text, window_ms=model.window_s, panes=panes),
        model_by=model.model_by,
        baseline_by=model.baseline_by,
    )


def _draws_per_round(k: Term) -> Term:
    """Templates have no logarithm, but ceil(3 log2 k) is the bit length of k³ - 1."""
    cube = apply("max", 8, apply("mul", k, k, k))
    return apply("len", apply("printf", "%b", apply("sub", cube, 1)))
