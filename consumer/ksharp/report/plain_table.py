"""Aligned columns for a terminal. rich's own Table takes longer than the fit that it shows."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.segment import Segment

from ksharp.text import printable

_GAP = "  "
_LEAST_WIDTH = 8  # to which a heading is folded, or the last column cut


class PlainTable:
    """Columns of numbers, and then of `texts`. Only under `cut` is the last cut short to fit."""

    def __init__(self, *numbers: str, texts: Sequence[str] = (), cut: bool = False) -> None:
        self._cut = cut
        self._headers = [*map(printable, (*numbers, *texts))]
        self._numbers = len(numbers)
        self._rows: list[tuple[list[str], str]] = []

    def add_row(self, *cells: str, style: str = "") -> None:
        """Missing cells are blank, from the left. The style is that of the last."""
        blanks = [""] * (len(self._headers) - len(cells))
        self._rows.append(([*blanks, *map(printable, cells)], style))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        widths = self._widths(options.max_width)
        folded = (
            chop_cells(header, width)[::-1]
            for header, width in zip(self._headers, widths, strict=True)
        )
        for cells in reversed([*zip_longest(*folded, fillvalue="")]):
            line = _GAP.join(self._aligned(cells, widths)).rstrip()
            yield from (Segment(line, console.get_style("bold")), Segment.line())
        rule = ("-" if options.ascii_only else "─") * min(_total(widths), options.max_width)
        yield from (Segment(rule), Segment.line())
        for row, style in self._rows:
            *first, last = self._aligned(row, widths)
            start = "".join(cell + _GAP for cell in first)
            yield Segment(start if last.strip() else start.rstrip())
            yield Segment(last.rstrip(), console.get_style(style) if style else None)
            yield Segment.line()

    def _widths(self, most: int) -> list[int]:
        needed = [
            max((cell_len(row[at]) for row, _ in self._rows), default=0)
            for at in range(len(self._headers))
        ]
        widths = [max(1, *pair) for pair in zip(needed, map(cell_len, self._headers), strict=True)]
        least = [max(width, _LEAST_WIDTH) for width in needed]
        if self._cut:
            least[-1] = _LEAST_WIDTH
        for _ in range(_total(widths) - most):
            at = max(range(len(widths)), key=lambda at: widths[at] - least[at])
            widths[at] -= widths[at] > least[at]
        return widths

    def _aligned(self, cells: Sequence[str], widths: list[int]) -> Iterator[str]:
        for at, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            if (spare := width - cell_len(cell)) < 0:
                yield set_cell_size(cell, width - 1) + "…"
            else:
                yield " " * spare + cell if at < self._numbers else cell + " " * spare


def _total(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)
