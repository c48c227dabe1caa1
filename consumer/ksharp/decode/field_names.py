"""The names of a vector's dimensions, which outlast a move to another path or format."""

from collections.abc import Sequence
from itertools import takewhile

from ksharp.decode.paths import Path, path_text


def field_names(paths: Sequence[str]) -> list[str]:
    """The paths without the start that they share: `cpu` and `mem` for `after.cpu,after.mem`."""
    return [path_text(steps) for steps in _own_steps(paths)]


def same_fields(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether each dimension keeps its name. `cpu` may become `host.cpu`, if no other could."""
    before, after = _own_steps(old), _own_steps(new)
    if len(before) != len(after) or before == after:
        return before == after
    return all(
        [one[-len(other) :] == other[-len(one) :] for other in after]
        == [place == index for place in range(len(after))]
        for index, one in enumerate(before)
    )


def _own_steps(paths: Sequence[str]) -> list[list[str]]:
    steps = [Path(text).steps for text in paths]
    levels = zip(*(one[:-1] for one in steps), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return [one[shared:] for one in steps]
