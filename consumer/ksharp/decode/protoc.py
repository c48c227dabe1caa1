"""Compiles Protobuf's text, for a registry that does not offer the compiled form."""

import os
import sys
from collections.abc import Iterable
from subprocess import PIPE, Popen
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from ksharp.core.rejects import Reject
from ksharp.errors import needs_extra

_SOURCE = "ksharp-schema.proto"


def compile_text(text: str, imports: Iterable[Any]) -> Any:
    """The file's descriptor. `imports` are the descriptors of all that it may import."""
    with needs_extra("registry", "A registry that serves Protobuf as text"):
        import grpc_tools  # noqa: F401
    # Pipes stand in for the compiler's files, since a container may have no folder to write to.
    reading, writing = os.pipe()
    files = [f"--descriptor_set_in=/dev/fd/{reading}", f"-I{_SOURCE}=/dev/stdin", "-o/dev/stdout"]
    command = [sys.executable, "-m", "grpc_tools.protoc", *files, _SOURCE]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, pass_fds=[reading]) as compiler:
        os.close(reading)
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(FileDescriptorSet(file=imports).SerializeToString())
        compiled, complaint = compiler.communicate(text.encode(errors="replace"))
    if compiler.returncode:
        found = complaint.decode(errors="replace")
        raise Reject("malformed", f"expected a Protobuf schema, found {found!r:.200}")
    return FileDescriptorSet.FromString(compiled).file[0]
