"""`ksharp run`, `ksharp worker` and `ksharp merger`."""

import logging
from collections.abc import Sequence
from typing import Any

import click

from ksharp.cli.options import Command, with_settings
from ksharp.errors import KsharpError
from ksharp.ops import logs
from ksharp.ops.metrics import RoleName
from ksharp.settings.pipeline import GROUPS, PipelineSettings

log = logging.getLogger(__name__)


@click.command(cls=Command)
@with_settings(**GROUPS)
def run(**groups: Any) -> None:
    """Run a worker and a merger in one process."""
    serve_roles(["worker", "merger"], PipelineSettings(**groups))


@click.command(cls=Command)
@with_settings(**GROUPS)
def worker(**groups: Any) -> None:
    """Reduce a topic's vectors to summaries. Run as many as you need."""
    serve_roles(["worker"], PipelineSettings(**groups))


@click.command(cls=Command)
@with_settings(**GROUPS)
def merger(**groups: Any) -> None:
    """Merge summaries and publish the centers. A second one stands by."""
    serve_roles(["merger"], PipelineSettings(**groups))


def serve_roles(roles: Sequence[RoleName], settings: PipelineSettings) -> None:
    from ksharp.pipeline.serve import run_services

    logs.configure(settings.service.log_level)
    try:
        run_services(roles, settings)
    except KsharpError as error:
        # Through the log, so that a collector gets a service's last words as JSON too.
        log.error("%s", error)
        raise SystemExit(1) from error
