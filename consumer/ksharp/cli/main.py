"""The `ksharp` command."""

import importlib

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
    "pin": "pin",
    "unpin": "pin",
    "drop": "drop",
    "rejects": "rejects",
    "elbow": "elbow",
    "report": "report",
    "skip-summary": "skip_summary",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"ksharp.cli.{COMMANDS[cmd_name]}")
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
