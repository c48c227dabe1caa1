"""What `ksharp check` learns from a sample of the input."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ksharp.core.admit import Admitted
from ksharp.core.points import Points
from ksharp.core.scales import learn_scales
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.decode.candidates import Candidate, as_candidate
from ksharp.decode.decoder import BatchDecoder
from ksharp.decode.shapes import are_embeddings
from ksharp.decode.sources import likely_source
from ksharp.decode.suggest import Suggestion
from ksharp.decode.times import likely_time
from ksharp.errors import KsharpError
from ksharp.pipeline.decoding import make_decoder
from ksharp.pipeline.named_paths import path_search
from ksharp.runtime.records import Record, system_clock
from ksharp.settings.input import InputSettings
from ksharp.settings.pipeline import PipelineSettings

# Where the widest dimension spreads this much more than the narrowest, the narrow one is unheard.
_UNEVEN_SPREAD = 30
_MOST_FIELDS = 64
_MOST_EMBEDDED = 100


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def advise_on_text(
    settings: PipelineSettings, guess: Suggestion, records: Sequence[Record]
) -> Iterator[Finding]:
    """For records of text, and settings with no model. None is tried, which would download it."""
    input = settings.input
    yield Finding("ok", "sample", f"the newest {len(records):,} records hold text")
    timing: list[Finding] = []
    if guess.text_field:
        # Only its parser is used.
        found = {"format": guess.format, "field": guess.text_field, "where": input.where}
        spec = replace(settings.model, dim=1, scales=None).spec()
        decoder = make_decoder(InputSettings(**found), spec)  # type: ignore[arg-type]
        yield from (faults := _absent_paths(input, spec, decoder, records))
        timing = _timing(input, decoder, records)
        if not faults:
            guess = replace(
                guess, where=input.where, text_field=input.text_field or guess.text_field
            )
    yield Finding("note", "suggestion", f"give every service {guess.flags}  {guess.note}".strip())
    yield from timing


def with_suggestion(
    settings: PipelineSettings, guess: Suggestion, records: Sequence[Record]
) -> PipelineSettings:
    """Settings that lack --dim, with that and any other input setting that the sample shows."""
    input = settings.input
    format_is_open = input.format in (InputSettings.format, guess.format)
    if guess.format and guess.dim and format_is_open and not (input.field or input.fields):
        found = {"format": guess.format, "field": guess.field, "fields": guess.fields}
        input = replace(input, **found, where=input.where or guess.where)  # type: ignore[arg-type]
    dim, note = len(input.fields) if input.fields else guess.dim, guess.note
    if found_vector := _vector_at(input, records):
        dim, note = found_vector.dim, found_vector.note
        input = replace(input, dtype=input.dtype or found_vector.dtype)
    if not dim:
        # The sample of a binary format shows no fields.
        texts = "" if guess.format else " For texts, give --text-field PATH and --embed MODEL."
        raise KsharpError(f"--dim is missing, and the records do not show it. {note}{texts}")
    return replace(settings, input=input, model=replace(settings.model, dim=dim))


def decode_sample(
    settings: PipelineSettings, guess: Suggestion, records: Sequence[Record], *, guessed: bool
) -> Iterator[Finding]:
    input, model = settings.input, settings.model
    decoder = make_decoder(input, model.spec())
    decoder.prepare(records)
    tried = records[-_MOST_EMBEDDED:] if model.embed else records
    decoded = decoder.decode(tried, system_clock().wall_ms)
    yield (outcome := _outcome(decoded, len(tried)))
    yield from _absent_paths(input, model.spec(), decoder, records)

    if model.embed:
        if outcome.verdict == "FAIL" and guess.embed:
            flags = replace(guess, embed=model.embed).flags
            yield Finding("note", "suggestion", f"the records look like {flags}")
        yield from _timing(input, decoder, records)
        return
    used = _advised(settings, guess, decoded.points)
    mistyped = guess.dtype and not input.dtype and guess.field == input.field
    if (outcome.verdict == "FAIL" or mistyped) and guess.flags != used.flags:
        likely = guess.flags and f"the records look like {guess.flags}"
        yield Finding("note", "suggestion", f"{likely}  {guess.note}".strip())
    elif guessed:
        note = guess.note if (input.field, input.fields) == (guess.field, guess.fields) else ""
        note = note if guess.format else ""
        yield Finding("note", "suggestion", f"give every service {used.flags}  {note}".strip())
    elif used.text_field != input.text_field:
        flag = Suggestion(text_field=used.text_field).flags
        yield Finding("note", "suggestion", f"for keywords and examples, add {flag}")
    yield from _timing(input, decoder, records)
    if input.fields and not (model.model_by or model.baseline_by):
        yield from _sources(likely_source(records, decoder.form))
    if used.metric == "cosine" != model.metric:
        text = "these look like embeddings, which need --metric cosine from the first run on"
        yield Finding("note", "metric", text)
    elif model.metric == "euclidean" and model.scales is None:
        yield from _scales(decoded.points)


def _absent_paths(
    input: InputSettings, spec: Spec, decoder: BatchDecoder, records: Sequence[Record]
) -> list[Finding]:
    search = path_search(input, spec, decoder)
    search.look(records)
    return [Finding("FAIL", "field", why) for why in search.absent().values()]


def _outcome(decoded: Admitted, records: int) -> Finding:
    text = f"{len(decoded.points):,} vectors in the newest {records:,} records"
    text += f"; {len(decoded.skipped):,} skipped" if decoded.skipped else ""
    if rejects := decoded.rejects:
        [(reason, count)] = Counter(reject.reason for reject in rejects).most_common(1)
        detail = next(reject.detail for reject in rejects if reject.reason == reason)
        text += f"; {len(rejects):,} rejected, {count:,} as {reason}: {detail}"
    if len(decoded.points) < len(rejects):
        return Finding("FAIL", "sample", text)
    return Finding("note" if rejects or not len(decoded.points) else "ok", "sample", text)


def _advised(settings: PipelineSettings, guess: Suggestion, points: Points) -> Suggestion:
    """The settings in use, with the metric and the text that the sample calls for."""
    input, model = settings.input, settings.model
    beside = guess.format == input.format and bool(input.field or input.fields)
    text_field = input.text_field or (guess.text_field if beside else None)
    plain = not (input.fields or model.scales)
    cosine = model.metric == "cosine" or (
        plain and are_embeddings(points.vectors, input.field, text_field)
    )
    vector = input.field, input.fields, model.dim, input.dtype
    return Suggestion(input.format, input.where, *vector, "cosine" if cosine else None, text_field)


def _vector_at(input: InputSettings, records: Sequence[Record]) -> Candidate | None:
    """What the settings lead to. Raw bytes do not show where a vector ends."""
    if input.fields or input.format == "raw":
        return None
    written = make_decoder(input, Spec(Space(1))).written_vectors(records)
    return as_candidate("vector", written, input.dtype)


def _timing(
    input: InputSettings, decoder: BatchDecoder, records: Sequence[Record]
) -> list[Finding]:
    if (found := likely_time(records, decoder.form, system_clock().wall_ms)) is None:
        return []
    unit = f" --time-unit {found.unit}" if found.unit not in (None, input.time_unit) else ""
    if not input.time_field:
        flags = f"--time-field {shlex.quote(found.path)}{unit}"
        return [Finding("note", "time", f"to go by the records' own time, add {flags}")]
    if unit and input.time_field == found.path:
        return [Finding("note", "time", f"--time-field is not in {input.time_unit}: give{unit}")]
    return []


def _sources(source: str | None) -> Iterator[Finding]:
    if source:
        flag = f"--baseline-by {shlex.quote(source)}"
        yield Finding(
            "note", "outliers", f"to judge each reading against its own source, add {flag}"
        )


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
