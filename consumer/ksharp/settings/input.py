"""How vectors are read from a topic's records."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import click

from ksharp.core.kept import check_kept_names
from ksharp.decode.spellings import DTYPES
from ksharp.errors import KsharpError
from ksharp.settings.define import CommaList, Duration, file_setting, setting

FormatName = Literal["msgpack", "json", "text", "raw", "avro", "protobuf", "json-schema"]
TimeUnit = Literal["s", "ms", "us", "ns"]


class ConditionText(click.types.StringParamType):
    name = "FIELD=VALUE"
    envvar_list_splitter = ","  # a value may hold spaces


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    format: FormatName = setting(
        "How a record's value is encoded.", click.Choice(get_args(FormatName)), "msgpack"
    )
    field: str | None = setting(
        "Path to the vector, such as after.embedding or data.*.embedding.",
        str,
        None,
        default_text="the whole value",
    )
    fields: tuple[str, ...] | None = setting(
        "Build the vector from these numeric fields, in order.", CommaList(), None
    )
    dtype: str | None = setting(
        "Type and byte order of the numbers in raw records, binary fields and base64.",
        click.Choice(list(DTYPES)),
        None,
        default_text="float32le for base64",
    )
    rows_per_record: int | None = setting(
        "Most vectors in a record. Required if raw records hold 2 to 8 embeddings.",
        click.IntRange(min=1),
        None,
        default_text="no limit",
    )
    where: tuple[str, ...] = setting(
        "Take only records with FIELD=VALUE or header:NAME=VALUE, and skip the rest. Repeatable.",
        ConditionText(),
        (),
        multiple=True,
    )
    text_field: str | None = setting(
        "Path to each record's text, or header:NAME, for examples, keywords and --embed.", str, None
    )
    keep: tuple[str, ...] | None = setting(
        "Fields to copy into labels and examples: paths, or header:NAME.", CommaList(), None
    )
    weight_field: str | None = setting("Path to each vector's weight.", str, None)
    time_field: str | None = setting(
        "Path to the event time, for the timeline and for forgetting.",
        str,
        None,
        default_text="the record's timestamp",
    )
    time_unit: str = setting(
        "Unit of a numeric --time-field.", click.Choice(get_args(TimeUnit)), "ms"
    )
    max_clock_skew_s: float | None = setting(
        "Reject event times further than this in the future.",
        Duration(),
        None,
        default_text="a tenth of the half-life or window, within 5s to 5m",
    )
    registry_url: str | None = setting("Schema Registry, for avro and protobuf.", str, None)
    registry_username: str | None = setting("User name or API key for the registry.", str, None)
    registry_password_file: Path | None = file_setting(
        "File with the registry's password. Or set KSHARP_REGISTRY_PASSWORD."
    )
    registry_tls_ca: Path | None = file_setting("CA certificates for the registry, as PEM.")
    registry_tls_cert: Path | None = file_setting("Client certificate for the registry, as PEM.")
    registry_tls_key: Path | None = file_setting("Client key for the registry, as PEM.")

    def __post_init__(self) -> None:
        check_kept_names(self.keep)
        if self.field and self.fields:
            raise KsharpError("--field and --fields exclude each other. Drop one of the two.")
        if self.format == "raw" and not self.dtype:
            raise KsharpError(
                "--format raw needs --dtype, such as float32le (numpy, C) or float32be (Java)."
            )
        if self.format in ("avro", "protobuf") and not self.registry_url:
            raise KsharpError(f"--format {self.format} needs --registry-url.")
        if "@" in (self.registry_url or ""):
            raise KsharpError(
                "--registry-url must hold no credentials. "
                "Use --registry-username and --registry-password-file."
            )
