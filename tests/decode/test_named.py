import pytest
from orjson import dumps

from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.pipeline.decoding import make_decoder
from ksharp.pipeline.named_paths import path_search
from ksharp.settings.input import InputSettings
from tests.support.records import record

DOCUMENT = {
    "v": [1, 2],
    "text": "hello",
    "blank": " ",
    "note": None,
    "user": {"name": "a"},
    "chat": [{"content": "hi"}, {"content": "bye"}],
}


def absent(documents, **settings):
    input, spec = InputSettings(format="json", field="v", **settings), Spec(Space(2))
    search = path_search(input, spec, make_decoder(input, spec))
    values = [None, b"{", *map(dumps, documents)]
    search.look([record(value, headers=[("tenant", b"a")]) for value in values])
    return " ".join(search.absent().values())


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"text_field": "txet"}, "txet: none of the 2 records tried has it. Did you mean 'text'?"),
        ({"text_field": "user"}, "expected a text, but none of the 2 records tried has one there"),
        ({"text_field": "blank"}, "The last has an empty text"),
        ({"text_field": "note"}, "The last has null"),
        ({"keep": ("text", "chat.*.role")}, "--keep chat.*.role: none"),
        ({"keep": ("header:tenatn",)}, "Did you mean 'header:tenant'?"),
        ({"where": ("zzz=1",), "keep": ("text",)}, "--where zzz: none of the 2 records"),
        ({"time_field": "zzz"}, "has it. The last has 'v', 'text'"),
        ({"weight_field": "zzz"}, "--weight-field zzz"),
    ],
)
def test_a_path_that_no_record_has_is_named(settings, said):
    assert said in absent([DOCUMENT] * 2, **settings)


@pytest.mark.parametrize("text_field", ["text", "chat.*.content", "chat.-1.content", "rare"])
def test_one_record_that_has_the_path_is_enough(text_field):
    documents = [DOCUMENT] * 20 + [DOCUMENT | {"rare": "here"}]
    keep = "note", "rare", "header:tenant"
    assert absent(documents, text_field=text_field, keep=keep, where=("user.name=a",)) == ""


def test_a_path_in_skipped_records_alone_is_absent():
    documents = [{"v": [1, 2], "kind": "a"}, {"v": [1, 2], "kind": "b", "text": "hi"}]
    assert "--text-field text" in absent(documents, text_field="text", where=("kind=a",))
