import doctest
from pathlib import Path

from ksharp.estimator import StreamingKMeans

PAGE = Path(__file__).parents[2] / "docs" / "reference/estimator.md"


def test_the_examples_run_as_printed():
    outcome = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed


def test_every_parameter_is_described():
    text = PAGE.read_text(encoding="utf-8")
    assert [name for name in StreamingKMeans().get_params() if f"`{name}`" not in text] == []
