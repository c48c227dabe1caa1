"""Groups of settings as a command's options."""

import functools
import tomllib
from collections import defaultdict
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from ksharp.core.kernels.loops import log_kernels
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import EXISTING_FILE, options
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import ALL_GROUPS
from ksharp.settings.service import ServiceSettings

Callback = Callable[..., None]
files_argument = click.argument(
    "paths", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True, path_type=Path)
)
model_option = click.option(
    "--model", "wanted_model", show_default="the largest", help="Which model, if there are several."
)


def threads_option(callback: Callback) -> Callback:
    """The services' setting, for a command that takes no other of its group."""
    vars(callback)["__click_params__"].append(options(ServiceSettings)["threads"])
    return callback


class Command(click.Command):
    """Lists its own options first, and then each group of settings under a heading."""

    def invoke(self, ctx: click.Context) -> None:
        if ctx.params.get("paths"):  # A service says it in its log, and `check` in a finding.
            log_kernels()
        super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # A setting of several groups stands under the first.
        headings = {
            (option.name, option.help): f"{title.capitalize()} settings"
            for title, group in reversed(ALL_GROUPS.items())
            for option in options(group).values()
        }
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Options=[])
        for param in self.get_params(ctx):
            if row := param.get_help_record(ctx):
                key = (param.name, getattr(param, "help", None))
                sections[headings.get(key, "Options")].append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def with_settings(**groups: Any) -> Callable[[Callback], Callback]:
    """Give a command each group's options, and pass each group as one argument.

    It goes directly above the function. A flag beats a variable, which beats the --config file.
    """
    declared = {argument: options(group) for argument, group in groups.items()}
    params: dict[str | None, click.Option] = {}
    for members in declared.values():
        for option in members.values():
            params.setdefault(option.name, option)  # One flag serves each group that has its name.

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def build_groups(**values: Any) -> None:
            built = {
                argument: groups[argument](
                    **{field: values[str(option.name)] for field, option in members.items()}
                )
                for argument, members in declared.items()
            }
            callback(**{name: values[name] for name in values.keys() - params.keys()}, **built)

        vars(build_groups)["__click_params__"] = [_config_option(), *reversed(params.values())]
        return build_groups

    return decorate


def with_files_or_pipeline(algorithm: type) -> Callable[[Callback], Callback]:
    """The settings of a command that either clusters files or reads a pipeline's state."""
    decorate = with_settings(
        algorithm=algorithm, model=ModelSettings, files=FileSettings, connection=ConnectionSettings
    )
    return lambda callback: threads_option(decorate(callback))


def _config_option() -> click.Option:
    return click.Option(
        ["--config"],
        type=EXISTING_FILE,
        envvar="KSHARP_CONFIG",
        help="A TOML file of settings, under their flags' names.",
        is_eager=True,
        expose_value=False,
        callback=_load_config,
    )


def _load_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path} is not TOML: {error}") from error
    # One file serves every command, so a key need only be some command's setting.
    known = {str(one.name): one for group in ALL_GROUPS.values() for one in options(group).values()}
    context.default_map = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in known:
            guesses = [
                f" Did you mean {guess.replace('_', '-')!r}?"
                for guess in get_close_matches(name, known, 1)
            ]
            raise click.BadParameter(f"{key!r} in {path} is not a setting.{''.join(guesses)}")
        # As text, values meet the same checks as flags: 2.5 is not rounded to a whole number.
        values = [str(item) for item in (value if isinstance(value, list) else [value])]
        context.default_map[name] = values if known[name].multiple else ",".join(values)
