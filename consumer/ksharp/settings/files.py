"""How files of vectors are read."""

from dataclasses import dataclass
from typing import Literal, get_args

import click

from ksharp.core.kept import KEPT, TEXT, check_kept_names
from ksharp.decode.spellings import DTYPES
from ksharp.decode.where import split_condition
from ksharp.errors import KsharpError
from ksharp.settings.define import CommaList, setting
from ksharp.settings.input import ConditionText, TimeUnit
from ksharp.settings.model import baseline_by_setting, embed_setting

FileFormat = Literal["csv", "jsonl", "parquet", "arrow", "npy", "npz", "fvecs"]


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    """A column is given by its name, or by its position from 1."""

    file_format: FileFormat | None = setting(
        "Format of the files. csv covers any delimiter, and jsonl any JSON.",
        click.Choice(get_args(FileFormat)),
        None,
        default_text="from the name and first bytes",
    )
    columns: tuple[str, ...] | None = setting(
        "Columns of the vector: names, positions from 1, or ranges such as 2-9.",
        CommaList(),
        None,
        default_text="all, or the column of vectors",
    )
    exclude: tuple[str, ...] | None = setting("Columns to leave out.", CommaList(), None)
    header: bool | None = setting(
        "Whether a CSV file's first row names the columns.",
        bool,
        None,
        default_text="if it holds no number",
    )
    skip_rows: int | None = setting(
        "Number of lines to skip at the top of each file.",
        click.IntRange(min=0),
        None,
        default_text="titles",
    )
    delimiter: str | None = setting(
        "What separates fields: one character, 'tab' or 'space'.",
        str,
        None,
        default_text="from the first lines",
    )
    decimal: str = setting("The decimal mark in text.", click.Choice([".", ","]), ".")
    thousands: str | None = setting(
        "The thousands separator in text.", click.Choice([",", ".", " ", "'"]), None
    )
    encoding: str = setting("Encoding of text files, such as utf-16 or cp1252.", str, "utf-8-sig")
    reject_bad_rows: bool = setting(
        "Reject and count a row with an empty or non-numeric field, and go on.", bool, False
    )
    array: str | None = setting(
        "The array of an .npz file that holds the vectors.",
        str,
        None,
        default_text="the one 2-D array",
    )
    weight_column: str | None = setting("Column of each row's weight.", str, None)
    time_column: str | None = setting(
        "Column of each row's event time: ISO 8601, or a number since 1970.", str, None
    )
    time_column_unit: TimeUnit | None = setting(
        "Unit of the numbers in the time column.", click.Choice(get_args(TimeUnit)), None
    )
    model_column: str | None = setting("Keep a model for each value of this column.", str, None)
    baseline_by: str | None = baseline_by_setting()
    label_column: str | None = setting(
        "Column of known labels, for `report`.",
        str,
        None,
        default_text="'label' or 'labels', beside a list column or in an .npz file",
    )
    key_column: str | None = setting("Column that `label` copies to its output.", str, None)
    text_column: str | None = setting(
        "Column of the text for examples, keywords and --embed.", str, None
    )
    text_field: str | None = setting("With --embed, another name for --text-column.", str, None)
    embed: str | None = embed_setting()
    keep: tuple[str, ...] | None = setting(
        "Columns to copy into labels and examples.", CommaList(), None
    )
    where: tuple[str, ...] = setting(
        "Take only rows with COLUMN=VALUE. Repeatable.", ConditionText(), (), multiple=True
    )
    dtype: str | None = setting(
        "Type of the numbers in base64 and bytes.", click.Choice(list(DTYPES)), None
    )

    def __post_init__(self) -> None:
        check_kept_names(self.keep)
        if self.embed and not self.text_column:
            object.__setattr__(self, "text_column", self.text_field)
        if self.thousands == self.decimal:
            raise KsharpError("--thousands and --decimal must differ. Set both.")

    @property
    def wanted(self) -> list[tuple[str, str]]:
        """The column and value of each --where."""
        return [split_condition(text) for text in self.where]

    def beside(self) -> dict[str, tuple[str, str]]:
        """The columns beside the vector, and their flags, by their names in `Rows.values`."""
        uses = ("weight", "time", "model", "label", "key", TEXT)
        named = {use: (getattr(self, f"{use}_column"), f"--{use}-column") for use in uses}
        if self.baseline_by:
            kind, _, column = self.baseline_by.partition(":")
            if kind != "field" or not column:
                raise KsharpError(
                    f"--baseline-by is {self.baseline_by}, but a file's rows have no key or "
                    "header. Give --baseline-by field:COLUMN."
                )
            named["source"] = column, "--baseline-by"
        kept = {KEPT + name: (name, "--keep") for name in self.keep or ()}
        return {use: one for use, one in (named | kept).items() if one[0] is not None}

    def names(self) -> list[str]:
        """Every column that a setting names."""
        others = [name for name, _ in (*self.beside().values(), *self.wanted)]
        return [*(self.columns or ()), *(self.exclude or ()), *others]
