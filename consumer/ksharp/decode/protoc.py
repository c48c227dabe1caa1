"""Compiles Protobuf's text, for a registry that does not offer the compiled form."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pb2

from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError, needs_extra


def compile_text(text: str, imports: Iterable[Any]) -> Any:
    """The file's descriptor. `imports` are the descriptors of all that it may import."""
    with needs_extra("registry", "A registry that serves Protobuf as text"):
        import grpc_tools  # noqa: F401
    try:
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "source").mkdir()
            (folder / "source/ksharp-schema.proto").write_bytes(text.encode(errors="replace"))
            known = descriptor_pb2.FileDescriptorSet(file=imports)
            (folder / "imports").write_bytes(known.SerializeToString())
            _run(
                ["-Isource", "--descriptor_set_in=imports", "-oresult", "ksharp-schema.proto"],
                folder,
            )
            result = (folder / "result").read_bytes()
    except OSError as error:
        raise KsharpError(
            f"Cannot compile a Protobuf schema: {error}. Set TMPDIR to a folder that is writable."
        ) from error
    return descriptor_pb2.FileDescriptorSet.FromString(result).file[0]


def _run(arguments: Sequence[str], folder: Path) -> None:
    """In a process of its own, since the compiler writes its complaints to standard error."""
    command = [sys.executable, "-m", "grpc_tools.protoc", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Reject("malformed", f"expected a Protobuf schema, found {done.stderr!r:.200}")
