"""Where names go on the map, so that none covers another or a center."""

from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import east_asian_width

from ksharp.report.axes import Axis

# The page cannot measure its text, so this allows for a wide font.
_CHARACTER_PX = 7.2
_HEIGHT_PX = 16
_MARK_PX = 13  # the radius that a center's mark keeps free
_MOST_CHARACTERS = 28

Place = tuple[float, float]


class Caption(NamedTuple):
    text: str
    x: float  # of its middle
    y: float


class _Box(NamedTuple):
    x: float
    y: float
    half_width: float
    half_height: float

    def meets(self, other: "_Box") -> bool:
        return (
            abs(self.x - other.x) < self.half_width + other.half_width
            and abs(self.y - other.y) < self.half_height + other.half_height
        )

    def within(self, x: Axis, y: Axis) -> bool:
        return (
            x.start_px + self.half_width <= self.x <= x.end_px - self.half_width
            and y.end_px + self.half_height <= self.y <= y.start_px - self.half_height
        )


def place_captions(named: Sequence[tuple[str, Place]], x: Axis, y: Axis) -> list[Caption]:
    """Each name beside its mark. The first have the first choice, and some may find no room."""
    taken = [_Box(*place, _MARK_PX - 1, _MARK_PX - 1) for _, place in named]
    captions = []
    for name, place in named:
        text = name if len(name) <= _MOST_CHARACTERS else f"{name[: _MOST_CHARACTERS - 1]}…"
        free = (box for box in _around(place, text) if not any(map(box.meets, taken)))
        if text and (box := next((box for box in free if box.within(x, y)), None)):
            taken.append(box)
            captions.append(Caption(text, round(box.x, 1), round(box.y, 1)))
    return captions


def _around(place: Place, text: str) -> list[_Box]:
    half_width = _CHARACTER_PX * sum(1 + (east_asian_width(one) in "WF") for one in text) / 2
    beside, above = _MARK_PX + half_width + 1, _MARK_PX + _HEIGHT_PX / 2
    flush = half_width - _MARK_PX  # so that one end lies over the mark
    offsets = [(0, -above), (0, above), (beside, 0), (-beside, 0)]
    offsets += [(right, down) for right in (flush, -flush) for down in (-above, above)]
    x, y = place
    return [_Box(x + right, y + down, half_width, _HEIGHT_PX / 2) for right, down in offsets]
