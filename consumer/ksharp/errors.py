"""The two kinds of failure that ksharp expects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from string import Template


class KsharpError(Exception):
    """Something only the user can mend. The message names the cause and the remedy."""


class SettingError(KsharpError):
    """Settings that do not fit. The template writes each as `$half_life`, for callers to spell."""

    def __init__(self, template: str) -> None:
        self._template = Template(template)
        super().__init__(self.spelled(lambda name: f"--{name.replace('_', '-')}"))

    def spelled(self, spell: Callable[[str], str]) -> str:
        names = self._template.get_identifiers()
        return self._template.safe_substitute({name: spell(name) for name in names})


class MissingTopicError(KsharpError):
    """A topic does not exist."""


class NoResultError(KsharpError):
    """A pipeline has published no result yet."""


class TransientError(Exception):
    """Something that time may mend. A service drops its uncommitted work and tries again."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import inside the block into the line that installs it."""
    try:
        yield
    except ImportError as error:
        raise KsharpError(
            f"{purpose} needs the '{extra}' extra ({error}). "
            f'In the ksharp checkout, run: pip install ".[{extra}]"'
        ) from error
