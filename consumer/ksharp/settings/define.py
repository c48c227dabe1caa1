"""How a setting is declared. Settings come in groups, each a frozen dataclass."""

import math
import re
import time
from dataclasses import MISSING, dataclass, field, fields
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import click
import numpy as np

from ksharp.core.admit import as_times_ms
from ksharp.limits import EARLIEST_TIME_MS
from ksharp.units import SUFFIX_SECONDS

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_METAVARS = {"integer range": "INTEGER", "float range": "NUMBER"}


@dataclass(frozen=True)
class Setting:
    help: str
    kind: Any  # a click parameter type; bool makes --name/--no-name
    flags: tuple[str, ...]
    multiple: bool
    default_text: str | None  # for a default that is worked out later


def setting(
    help: str,
    kind: Any = str,
    default: Any = MISSING,
    *,
    flags: tuple[str, ...] = (),
    multiple: bool = False,
    default_text: str | None = None,
) -> Any:
    """Field `chunk_size` yields --chunk-size, KSHARP_CHUNK_SIZE and the key `chunk-size`.

    A duration's field ends in `_s` and its flag does not.
    """
    definition = Setting(help, kind, flags, multiple, default_text)
    return field(default=default, metadata={"setting": definition})


def file_setting(help: str) -> Any:
    return setting(help, EXISTING_FILE, None)


def options(group: Any) -> dict[str, click.Option]:
    """The group's command-line options, by field name."""
    return {
        member.name: _option(member.name, member.metadata["setting"], member.default)
        for member in fields(group)
    }


def checked(option: click.Option, value: Any) -> Any:
    """A value from Python, held to the option's type and range. Raises click.BadParameter."""
    if isinstance(option.type, click.IntRange) and not isinstance(value, Integral):
        raise click.BadParameter(f"{value!r} is not an integer.")
    return option.type.convert(value, None, None)


def _option(field_name: str, definition: Setting, default: Any) -> click.Option:
    name = field_name.removesuffix("_s")
    flag = f"--{name.replace('_', '-')}"
    if definition.kind is bool:
        flag += f"/--no-{flag[2:]}"
    if isinstance(definition.kind, Duration) and default is not None:
        default = f"{default:g}s"
    absent = {"required": True} if default is MISSING else {"default": default}
    return click.Option(
        [name, *(definition.flags or [flag])],
        type=definition.kind,
        metavar=_METAVARS.get(getattr(definition.kind, "name", "")),
        help=definition.help,
        envvar=f"KSHARP_{name.upper()}",
        multiple=definition.multiple,
        show_default=definition.default_text or True,
        **absent,
    )


class FloatRange(click.FloatRange):
    """click's own lets NaN through."""

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"expected a number, found {value!r}")
        return number


class Duration(click.ParamType[float]):
    """A positive number and a unit, as seconds. From Python, also seconds or a timedelta."""

    name = "duration"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        seconds = 0.0
        if isinstance(value, timedelta | np.timedelta64):
            seconds = float(np.timedelta64(value) / np.timedelta64(1, "s"))
        elif isinstance(value, Real):
            seconds = float(value)
        elif match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)(ms|s|m|h|d)", str(value)):
            seconds = float(match[1]) * SUFFIX_SECONDS[match[2]]
        if not 0.001 <= seconds < math.inf:
            self.fail(f"expected a duration such as 500ms, 2s, 5m, 6h or 7d, found {value!r}")
        return seconds


class Moment(click.ParamType[int | str]):
    """A date and time, or a duration before now, as milliseconds since 1970. Or one of `words`."""

    def __init__(self, *words: str) -> None:
        self._words = words
        self.name = "|".join([*words, "time"])

    def convert(self, value: Any, param: Any, ctx: Any) -> int | str:
        if value in self._words:
            return str(value)
        try:
            time_ms = 1000 * (time.time() - Duration().convert(str(value), param, ctx))
        except click.BadParameter:
            [time_ms] = as_times_ms(np.array([value], object), "ms")
        if not EARLIEST_TIME_MS <= time_ms < 2**53:
            forms = [*self._words, "an age such as 24h", "or a time such as 2025-06-01T12:00Z"]
            self.fail(f"expected {', '.join(forms)}, found {value!r}")
        return int(time_ms)


class CommaList(click.ParamType[tuple[Any, ...]]):
    """Values of one type, with commas between them or as a sequence."""

    name = "a,b,..."

    def __init__(self, item: click.ParamType[Any] = click.STRING) -> None:
        self._item = item

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[Any, ...]:
        items = value.split(",") if isinstance(value, str) else np.ravel(value)
        return tuple(self._item.convert(str(item).strip(), param, ctx) for item in items)
