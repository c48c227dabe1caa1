"""Makes a document that a user sent into the one that is published for a pinned model."""

import json

from ksharp.core.model.result import Result
from ksharp.core.space import Space
from ksharp.errors import KsharpError
from ksharp.topics.centers import load_centers, split_document
from ksharp.topics.state.pin import Pin


def make_pin(sent: bytes, last: Result, space: Space, wall_ms: int, *, from_file: bool) -> Pin:
    """A file takes the model's next version, so that a label's version means one thing."""
    try:
        centers = load_centers(document := json.loads(sent))
        if centers.space != space:
            raise KsharpError("the centers have another dim, metric or scales than the pipeline")
        if from_file:
            document |= {"model": last.model, "version": last.version + 1, "made_ms": wall_ms}
        elif centers.model != last.model or not 1 <= centers.version <= last.version:
            raise KsharpError(f"the model never had version {centers.version}")
        # Nothing was born or is emerging just now, whatever the document said in its day.
        document |= {"born": [], "retired": [], "emerging": [], "pinned_ms": wall_ms}
        text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise KsharpError(f"the centers are not valid JSON: {error}") from error
    return Pin(document["version"], wall_ms, text.encode())


def pin_parts(pin: Pin, limit_bytes: int) -> list[tuple[bytes, bytes]]:
    return split_document(json.loads(pin.document), limit_bytes)
