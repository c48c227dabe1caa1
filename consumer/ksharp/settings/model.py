"""What a model stands for. A pipeline fixes most of these on its first run."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import click

from ksharp.core.forgetting import Forgetting
from ksharp.core.model.models import DEFAULT_MAX_MODELS
from ksharp.core.scales import AUTO
from ksharp.core.space import Metric, Space
from ksharp.core.spec import Spec
from ksharp.embed.encoder import encoder_for
from ksharp.embed.model_files import model_files
from ksharp.errors import KsharpError, SettingError
from ksharp.limits import MAX_DIM
from ksharp.settings.define import CommaList, Duration, setting

_DEFAULT_PANES = 12
_MAX_PANES = 1000


class _Scales(CommaList):
    name = "auto|a,b,..."

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        auto = isinstance(value, str) and value == AUTO
        return AUTO if auto else super().convert(value, param, ctx)


def baseline_by_setting() -> Any:
    """For topics and files alike."""
    return setting(
        "Judge each reading against its own source too, named by: key, header:NAME or field:PATH.",
        str,
        None,
    )


def embed_setting() -> Any:
    return setting(
        "Make each vector from the record's text, by this model: a Hugging Face name or a folder. "
        "Implies --dim and --metric cosine.",
        str,
        None,
    )


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    embed: str | None = embed_setting()
    dim: int | None = setting(
        "Number of dimensions. Required for a topic of vectors; detected in files.",
        click.IntRange(1, MAX_DIM),
        None,
    )
    metric: Metric = setting("Distance to cluster by.", click.Choice(get_args(Metric)), "euclidean")
    scales: tuple[float, ...] | Literal["auto"] | None = setting(
        "Divide each dimension by its scale; auto learns them once. Centers keep their units.",
        _Scales(click.FLOAT),
        None,
    )
    half_life_s: float | None = setting(
        "Halve a vector's weight each time this much event time passes.", Duration(), None
    )
    window_s: float | None = setting(
        "Cluster only a sliding window of this much event time.", Duration(), None
    )
    pane_s: float | None = setting(
        "The step by which the window slides.",
        Duration(),
        None,
        default_text=f"the window / {_DEFAULT_PANES}",
    )
    model_by: str | None = setting(
        "Keep a model for each value of: key, header:NAME or field:PATH.", str, None
    )
    baseline_by: str | None = baseline_by_setting()
    max_models: int = setting(
        "Most models to keep. Vectors of any further model are rejected.",
        click.IntRange(min=1),
        DEFAULT_MAX_MODELS,
    )

    def __post_init__(self) -> None:
        if self.embed:
            object.__setattr__(self, "metric", "cosine")

    def spec(self, found_dim: int | None = None) -> Spec:
        """`found_dim` is the width of a file's rows, where there is a file.

        Scales that are `auto` must first be learned and put in its place, or there are none.
        """
        if self.model_by and self.baseline_by:
            raise SettingError("$baseline_by is for one shared model. Drop it, or $model_by.")
        keys = _key("--model-by", self.model_by), _key("--baseline-by", self.baseline_by)
        return Spec(self._space(found_dim), self._forgetting(), *keys)

    def bare_space(self, dim: int) -> Space:
        """For centers whose file names no metric or scales."""
        if self.scales == AUTO:
            raise KsharpError(
                "it holds no scales, and --scales auto cannot tell which it was fit with"
            )
        return replace(self, embed=None).spec(dim).space

    def _space(self, found_dim: int | None) -> Space:
        if self.embed:
            return self._embedding_space(self.embed)
        dim = found_dim or self.dim
        if dim is None:
            raise SettingError(
                "$dim is missing. Give it for records that hold vectors, or $embed MODEL for "
                "records of text. `ksharp check` suggests either from the topic."
            )
        if self.dim not in (None, dim):
            raise SettingError(f"$dim is {self.dim}, but the rows hold {dim} numbers.")
        if dim > MAX_DIM:
            raise SettingError(f"The rows hold {dim} numbers, and the limit is {MAX_DIM}.")
        if self.scales is not None and self.metric == "cosine":
            raise SettingError("$scales goes with $metric euclidean. Drop one of the two.")
        if self.scales is None or self.scales == AUTO:
            return Space(dim, self.metric)
        if len(self.scales) != dim:
            raise SettingError(f"$scales needs {dim} numbers, found {len(self.scales)}.")
        if not all(0 < scale < math.inf for scale in self.scales):
            raise SettingError("$scales must all be positive and finite.")
        return Space(dim, self.metric, self.scales)

    def _embedding_space(self, model: str) -> Space:
        if self.scales is not None:
            raise SettingError("$scales does not go with $embed. Drop one of the two.")
        files = model_files(model)
        dim = files.dim or encoder_for(model).dim
        if self.dim not in (None, dim):
            raise SettingError(f"$dim is {self.dim}, but $embed gives {dim} numbers. Drop $dim.")
        return Space(dim, "cosine", None, files.embedding)

    def _forgetting(self) -> Forgetting:
        if self.half_life_s and self.window_s:
            raise SettingError("$half_life and $window exclude each other. Drop one of the two.")
        if not self.window_s:
            if self.pane_s:
                raise SettingError("$pane needs $window.")
            return Forgetting(round(self.half_life_s * 1000) if self.half_life_s else None)
        window_ms = round(self.window_s * 1000)
        if self.pane_s:
            pane_ms = round(self.pane_s * 1000)
        else:
            pane_ms = window_ms // max(n for n in range(1, _DEFAULT_PANES + 1) if not window_ms % n)
        if window_ms % pane_ms or window_ms // pane_ms > _MAX_PANES:
            raise SettingError(
                f"$window must be 1 to {_MAX_PANES} whole panes, found {window_ms / pane_ms:g}. "
                "Change $pane."
            )
        return Forgetting(window_ms=window_ms, pane_ms=pane_ms)


def _key(flag: str, value: str | None) -> str | None:
    kind, _, name = (value or "").partition(":")
    if value in (None, "key") or (kind in ("header", "field") and name):
        return value
    raise KsharpError(f"{flag} expects key, header:NAME or field:PATH, found {value!r}.")
