"""What `ksharp check` learns from a sample of the input."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ksharp.core.points import Points
from ksharp.core.scales import learn_scales
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.decode.candidates import Candidate, as_candidate
from ksharp.decode.suggest import Suggestion
from ksharp.errors import KsharpError
from ksharp.pipeline.decoding import make_decoder
from ksharp.runtime.records import Record, system_clock
from ksharp.settings.input import InputSettings
from ksharp.settings.pipeline import PipelineSettings

# Where the widest dimension spreads this much more than the narrowest, the narrow one is unheard.
_UNEVEN_SPREAD = 30
_MOST_FIELDS = 64


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def with_suggestion(
    settings: PipelineSettings, guess: Suggestion, records: Sequence[Record]
) -> PipelineSettings:
    """Settings that lack --dim, with that and any other input setting that the sample shows."""
    input = settings.input
    format_is_open = input.format in (InputSettings.format, guess.format)
    if guess.format and format_is_open and not (input.field or input.fields):
        found = {"format": guess.format, "field": guess.field, "fields": guess.fields}
        input = replace(input, **found)  # type: ignore[arg-type]
    dim, note = len(input.fields) if input.fields else guess.dim, guess.note
    if found_vector := _vector_at(input, records):
        dim, note = found_vector.dim, found_vector.note
        input = replace(input, dtype=input.dtype or found_vector.dtype)
    if not dim:
        raise KsharpError(f"--dim is missing, and the records do not show it. {note}")
    return replace(settings, input=input, model=replace(settings.model, dim=dim))


def decode_sample(
    settings: PipelineSettings, guess: Suggestion, records: Sequence[Record], *, guessed: bool
) -> Iterator[Finding]:
    input, model = settings.input, settings.model
    decoder = make_decoder(input, model.spec())
    decoder.prepare(records)
    decoded = decoder.decode(records, system_clock().wall_ms)
    text = f"{len(decoded.points):,} vectors in the newest {len(records):,} records"
    if rejects := decoded.rejects:
        [(reason, count)] = Counter(reject.reason for reject in rejects).most_common(1)
        detail = next(reject.detail for reject in rejects if reject.reason == reason)
        text += f"; {len(rejects):,} rejected, {count:,} as {reason}: {detail}"
    failed = len(decoded.points) < len(rejects)
    yield Finding("FAIL" if failed else "note" if rejects else "ok", "sample", text)
    used = Suggestion(input.format, input.field, input.fields, model.dim, input.dtype)
    mistyped = guess.dtype and not input.dtype and guess.field == input.field
    if (failed or mistyped) and guess.flags != used.flags:
        likely = guess.flags and f"the records look like {guess.flags}"
        yield Finding("note", "suggestion", f"{likely}  {guess.note}".strip())
    elif guessed:
        note = guess.note if (input.field, input.fields) == (guess.field, guess.fields) else ""
        note = note if guess.format else ""
        yield Finding("note", "suggestion", f"give every service {used.flags}  {note}".strip())
    if model.metric == "euclidean" and model.scales is None:
        yield from _scales(decoded.points)


def _vector_at(input: InputSettings, records: Sequence[Record]) -> Candidate | None:
    """What the settings lead to. Raw bytes do not show where a vector ends."""
    if input.fields or input.format == "raw":
        return None
    written = make_decoder(input, Spec(Space(1))).written_vectors(records)
    return as_candidate("vector", written, input.dtype)


def _scales(points: Points) -> Iterator[Finding]:
    varying = np.ptp(points.vectors, axis=0) > 0 if len(points) else np.zeros(0, bool)
    if not varying.any():
        return
    spreads = np.array(learn_scales(points.vectors))[varying]
    # Embeddings and images have a few idle dimensions, all in one unit.
    narrow = spreads.min() if len(spreads) <= _MOST_FIELDS else np.median(spreads)
    if (times := spreads.max() / narrow) >= _UNEVEN_SPREAD:
        text = (
            f"some dimensions spread {times:,.0f} times as widely as others. "
            "If their units differ, use --scales auto"
        )
        yield Finding("note", "scales", text)
