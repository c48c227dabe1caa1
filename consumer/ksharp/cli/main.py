"""The `ksharp` command."""

import gc
import importlib
import sys
from types import ModuleType

import click

from ksharp.errors import KsharpError, TransientError

# Each command's module. It is imported on use, so that start-up stays quick.
COMMANDS = {
    "demo": "demo",
    "fit": "fit",
    "check": "check",
    "run": "services",
    "worker": "services",
    "merger": "services",
    "label": "label",
    "produce": "produce",
    "status": "status",
    "centers": "centers",
    "timeline": "timeline",
    "pin": "pin",
    "unpin": "pin",
    "name": "name",
    "drop": "drop",
    "outliers": "outliers",
    "rejects": "rejects",
    "elbow": "elbow",
    "report": "report",
    "skip-summary": "skip_summary",
}


def _load(name: str) -> ModuleType:
    """Modules last as long as the process, so no collection needs to look through them."""
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[name]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = _load(f"ksharp.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except (KsharpError, TransientError) as error:
            raise click.ClickException(str(error)) from error


@click.group("ksharp", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ksharp")
def main() -> None:
    """Cluster an endless Kafka stream of vectors in one pass."""
