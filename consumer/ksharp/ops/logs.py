"""Logs on standard error: JSON lines for a collector, plain lines for a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from ksharp.text import printable

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure(level: str) -> None:
    """`level` is for ksharp's own loggers. Libraries log warnings and worse."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_TerminalFormatter() if sys.stderr.isatty() else _JsonFormatter())
    threshold = logging.getLevelNamesMapping()[level.upper()]
    # Below warning, HTTP and cloud libraries log URLs and headers, which may hold credentials.
    logging.basicConfig(level=max(threshold, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("ksharp").setLevel(threshold)
    logging.captureWarnings(True)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        extras = {name: value for name, value in _extras(record).items() if name not in line}
        return json.dumps(line | extras, default=str)


class _TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _extras(record).items())
        time = self.formatTime(record, "%H:%M:%S")
        lines = [f"{time} {record.levelname.lower():7} {record.getMessage()}{fields}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        # Keys and model names come from the topic, and must not steer the terminal.
        return "\n".join(map(printable, lines))


def _extras(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}
