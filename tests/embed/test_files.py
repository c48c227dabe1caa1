import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from tests.files.conftest import in_empty_folder, ksharp, write  # noqa: F401
from tests.support.tiny_model import sentences, token_states

TEXTS = sentences(60)


def json_lines(documents):
    return "".join(f"{json.dumps(one)}\n" for one in documents)


@pytest.fixture
def tickets(write):  # noqa: F811
    return write(json_lines({"id": row, "text": text} for row, text in enumerate(TEXTS)), "t.jsonl")


@pytest.fixture
def run(ksharp):  # noqa: F811
    return lambda line, **options: ksharp(*line.split(), **options)


@pytest.mark.parametrize("name", ["t.jsonl", "t.csv", "t.parquet"])
def test_fit_and_label_take_texts(run, tickets, model, same_model, name):
    table = pa.table({"id": range(len(TEXTS)), "text": TEXTS})
    csv.write_csv(table, "t.csv")
    parquet.write_table(table, "t.parquet")

    [document] = run(
        f"fit {name} -k 3 --text-field text --embed {model} --json -o c.json"
    ).documents
    labels = run(f"label {name} --centers c.json --text-column text --embed {same_model}").documents

    assert (document["dim"], document["metric"], document["count"]) == (8, "cosine", 60)
    assert document["embed"].startswith(f"{model}@")
    clusters = [label["cluster"] for label in labels]
    assert len(set(clusters)) == 3
    assert clusters == clusters[:3] * 20
    vectors = np.array([token_states(text).mean(0) for text in TEXTS[::3]])
    mean = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).mean(0)
    [center] = [one["center"] for one in document["clusters"] if one["id"] == clusters[0]]
    assert center == pytest.approx(mean / np.linalg.norm(mean), abs=1e-5)


def test_each_row_is_labelled_rejected_or_skipped(run, write, tickets, model):  # noqa: F811
    run(f"fit {tickets} -k 3 --text-column text --embed {model} -o c.npz")
    rows = [{"text": "late"}, {"text": " "}, {"text": None}, {"text": ["late", "lost"]}, None]
    write(json_lines({"op": "c", "after": row} for row in rows), "u.jsonl")

    result = run(f"label u.jsonl --centers c.npz --text-column after.text --embed {model}")

    assert [one["reason"] for one in result.documents] == [None, "no_text", "no_text", None]
    assert "Skipped 1 row" in result.stderr


@pytest.mark.parametrize("command", ["fit {} -k 3 --init", "label {} --centers"])
def test_centers_of_another_model_or_none_are_refused(run, tickets, model, other_model, command):
    texts = f"{tickets} --text-column text --embed"
    np.save("v.npy", np.eye(8))
    run("fit v.npy -k 3 --metric cosine -o plain.json")
    for name in "c.json", "c.npz", "c.npy":
        run(f"fit {texts} {model} -k 3 -o {name}")

    def refusal(source, centers):
        return run(f"{command.format(source)} {centers}", fails=True).stderr

    for name in "c.json", "c.npz":
        assert f"made with --embed {model}@" in refusal(f"{texts} {other_model}", name)
        assert "these vectors with no --embed" in refusal("v.npy --metric cosine", name)
        run(f"{command.format(f'{texts} {model}')} {name}")
    for name in "plain.json", "c.npy":
        assert "name no embedding model" in refusal(f"{texts} {model}", name)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "To cluster the texts, give --text-column text --embed "),
        ("--text-column text --exclude id", "To cluster the texts, give"),
        ("--embed {}", "Give --text-column text."),
        ("--embed {} --text-column text --columns id", "no --columns"),
        ("--embed {} --text-column text --dim 9", "--embed gives 8 numbers"),
        ("--embed {} --text-column text --scales auto", "--scales does not go with --embed"),
    ],
)
def test_a_wrong_command_names_its_remedy(run, tickets, model, flags, said):
    assert said in run(f"fit {tickets} -k 3 {flags.format(model)}", fails=True).stderr
