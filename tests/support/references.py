"""Writes the reference pages and the JSON Schemas from the code: `make docs`."""

import click

from ksharp.cli.main import COMMANDS, main
from ksharp.settings.define import options
from ksharp.settings.pipeline import ALL_GROUPS
from tests.support.manual import DOCS
from tests.support.schemas import write_schemas

SETTINGS_PAGE = DOCS / "reference/settings.md"

_HEAD = """\
# Commands and settings

<!-- Written by `make docs`. -->

| Command | Job |
|---|---|
{commands}

For completion in bash, run `eval "$(_KSHARP_COMPLETE=bash_source ksharp)"`; zsh and fish are alike.

Each setting is a flag, a variable and a key in the TOML file that `--config` names.
They win in that order. `--flush-interval 2s`, `KSHARP_FLUSH_INTERVAL=2s` and
`flush-interval = "2s"` say the same. A duration is a number and `ms`, `s`, `m`, `h` or `d`. Every
service takes every setting but those for files, so one set serves them all.
"""


def settings_page():
    context = click.Context(main)
    commands = "\n".join(
        f"| `ksharp {name}` | {main.get_command(context, name).get_short_help_str(200)} |"
        for name in COMMANDS
    )
    sections = [
        f"\n## {title.capitalize()}\n\n| Flag | Default | Meaning |\n|---|---|---|\n"
        + "".join(_row(option) for option in options(group).values())
        for title, group in ALL_GROUPS.items()
    ]
    return _HEAD.format(commands=commands) + "".join(sections)


def _row(option):
    flags = ", ".join(f"`{flag}`" for flag in option.opts + option.secondary_opts)
    if option.required or isinstance(option.show_default, str):
        default = "required" if option.required else option.show_default
    else:
        default = "" if option.default in (None, ()) else f"`{option.default}`"
    values = ""
    if isinstance(option.type, click.Choice):
        values = " One of " + ", ".join(f"`{choice}`" for choice in option.type.choices) + "."
    elif isinstance(option.type, click.IntRange) and option.type.max:
        values = f" At most {option.type.max:,}."
    return f"| {flags} | {default} | {option.help}{values} |\n"


if __name__ == "__main__":
    write_schemas()
    SETTINGS_PAGE.write_text(settings_page(), encoding="utf-8")
