import io

import pytest
from rich.console import Console

from ksharp.report.plain_table import PlainTable


def lines(table, width):
    console = Console(width=width, file=io.StringIO())
    console.print(table, crop=False)
    return console.file.getvalue().splitlines()


def test_numbers_go_right_and_texts_left_by_their_width_on_screen():
    table = PlainTable("id", texts=["name", "note"])
    table.add_row("7", "返金です", "[red]\x1b")
    table.add_row("1234", "late", "")
    table.add_row("more")
    assert lines(table, 80) == [
        "  id  name      note",
        "─" * 25,
        "   7  返金です  [red]\\x1b",
        "1234  late",
        "                more",
    ]


@pytest.mark.parametrize(
    ("cut", "shown"), [(True, "my parcel n…"), (False, "my parcel never came")]
)
def test_the_last_text_is_cut_to_fit_only_if_asked(cut, shown):
    table = PlainTable("id", texts=["name"], cut=cut)
    table.add_row("1", "my parcel never came")
    assert lines(table, 16) == ["id  name", "─" * 16, f" 1  {shown}"]


def test_long_headings_fold_and_numbers_stay_whole():
    table = PlainTable("id", "sensors.inlet.pressure", "flow")
    table.add_row("1", "-1.2345e-05", "2")
    folded = ["    sensors.inl", "id  et.pressure  flow", "─" * 21, " 1  -1.2345e-05     2"]
    assert lines(table, 21) == folded
    assert lines(table, 10)[-1] == folded[-1]
