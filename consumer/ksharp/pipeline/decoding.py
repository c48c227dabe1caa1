"""Builds the decoder that the input settings describe."""

from ksharp.core.admit import EventClock
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.model.ranges import has_fields
from ksharp.core.spec import Spec
from ksharp.decode.columns import Column, model_column, named_column, record_time_ms
from ksharp.decode.decoder import BatchDecoder
from ksharp.decode.json_format import JsonFormat
from ksharp.decode.msgpack_format import MsgpackFormat
from ksharp.decode.packed import RawFormat
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format
from ksharp.decode.registry_format import JsonSchemaFormat, RegistryFormat
from ksharp.decode.row_guard import RowGuard
from ksharp.decode.spellings import DTYPES
from ksharp.decode.texts import TextDecoder, TextFormat, TextReader
from ksharp.decode.vectors import VectorReader
from ksharp.decode.where import Condition
from ksharp.embed.encoder import encoder_for
from ksharp.errors import KsharpError, needs_extra
from ksharp.settings.input import InputSettings


def make_decoder(input: InputSettings, spec: Spec, *, partial: bool = False) -> BatchDecoder:
    """Under `partial`, a reading that lacks some of --fields is taken, with NaN for those."""
    dim = spec.space.dim
    columns = _columns(input, spec)
    where = [*map(Condition.parse, input.where)]
    used = [*columns.values(), *(condition.column for condition in where)]
    names_fields = any(isinstance(column, Path) for column in used)
    if input.format in ("raw", "text") and (names_fields or input.field or input.fields):
        raise KsharpError(
            f"--format {input.format} has no fields. Drop the settings that name one."
        )
    if embedding := spec.space.embedding:
        columns[TEXT] = text = _text_to_embed(input)
        parts = input.format, _format(input, dim), TextReader(text), spec.space, columns
        return TextDecoder(*parts, _clock(input, spec), where, encoder=encoder_for(str(embedding)))
    if input.format == "text":
        raise KsharpError("--format text holds no vectors. Give --embed MODEL to make them.")
    if names_fields and not (input.field or input.fields):
        raise KsharpError(
            "A setting that names a field needs the vector in a field too. Set --field or "
            "--fields; or, to cluster texts, --embed MODEL."
        )
    dtype = DTYPES[input.dtype] if input.dtype else None
    path = Path(input.field)
    reader = VectorReader(
        dim,
        path,
        _fields(input, dim),
        dtype,
        partial and bool(input.fields) and has_fields(spec.space),
    )
    shapeless = input.dtype and not (path.spreads or input.fields)
    guard = RowGuard(dim, input.rows_per_record) if shapeless or input.rows_per_record else None
    clock = _clock(input, spec)
    return BatchDecoder(
        input.format, _format(input, dim), reader, spec.space, columns, clock, where, guard
    )


def _text_to_embed(input: InputSettings) -> Path:
    if input.field or input.fields or input.dtype or input.rows_per_record:
        raise KsharpError(
            "--embed makes the vectors. Drop --field, --fields, --dtype and --rows-per-record."
        )
    column = named_column(input.text_field) if input.text_field else Path(None)
    if not isinstance(column, Path) or not (input.text_field or input.format == "text"):
        raise KsharpError(
            "--embed needs the text in the record's value. Give --text-field PATH, or "
            "--format text if the whole value is the text."
        )
    return column


def _clock(input: InputSettings, spec: Spec) -> EventClock:
    skew_ms = round((input.max_clock_skew_s or 0) * 1000) or spec.forgetting.clock_skew_ms
    unit = input.time_unit if input.time_field else "ms"
    return EventClock(skew_ms=skew_ms, unit=unit, required=bool(spec.forgetting))


def _format(input: InputSettings, dim: int) -> Format:
    match input.format:
        case "msgpack":
            return MsgpackFormat(dim)
        case "json":
            return JsonFormat()
        case "text":
            return TextFormat()
        case "raw":
            return RawFormat(dim, DTYPES[str(input.dtype)])
        case "json-schema":
            return JsonSchemaFormat()
    with needs_extra("registry", f"--format {input.format}"):
        from ksharp.decode.avro import avro_reader
        from ksharp.decode.protobuf import protobuf_reader
        from ksharp.kafka.registry import open_registry
    compile_reader = avro_reader if input.format == "avro" else protobuf_reader
    return RegistryFormat(input.format.upper(), open_registry(input), compile_reader)


def _fields(input: InputSettings, dim: int) -> list[Path]:
    fields = [Path(text) for text in input.fields or ()]
    if fields and len(fields) != dim:
        raise KsharpError(f"--dim is {dim}, but --fields names {len(fields)}. Make them agree.")
    if len({field.spreads for field in fields}) > 1:
        raise KsharpError("--fields must have a * in every path or in none.")
    return fields


def _columns(input: InputSettings, spec: Spec) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    if input.weight_field:
        columns["weight"] = Path(input.weight_field)
    if spec.forgetting or input.time_field:
        columns["time"] = Path(input.time_field) if input.time_field else record_time_ms
    if spec.model_by:
        columns["model"] = model_column(spec.model_by)
    if spec.baseline_by:
        columns["source"] = model_column(spec.baseline_by)
    if input.text_field:
        columns[TEXT] = _beside_vector("--text-field", input.text_field, input)
    for name in input.keep or ():
        columns[KEPT + name] = _beside_vector("--keep", name, input)
    return columns


def _beside_vector(flag: str, name: str, input: InputSettings) -> Column:
    """The fast path cuts a vector out of its record before the fields are read."""
    column = named_column(name)
    vector = Path(input.field).steps
    if isinstance(column, Path) and vector and all(map(str.__eq__, column.steps, vector)):
        raise KsharpError(
            f"{flag} {name} overlaps the vector, which is at {input.field}. Name fields beside it."
        )
    return column
