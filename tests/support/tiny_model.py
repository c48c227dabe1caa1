"""A sentence model of a few kilobytes, as ONNX, with what it computes written again in numpy."""

import json
from pathlib import Path

import numpy as np

SUBJECTS = [
    ["parcel", "late", "lost", "courier"],
    ["refund", "money", "back", "card"],
    ["password", "login", "reset", "locked"],
]
WORDS = [word for subject in SUBJECTS for word in subject]
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", *WORDS]
DIM = 8
_FLOAT, _INT64 = 1, 7


def table(seed=0):
    """A subject's words lie close together."""
    rows = np.random.default_rng(seed).normal(0, 0.1, (len(VOCABULARY), DIM))
    for word in range(len(WORDS)):
        rows[3 + word, word // 4] += 2
    return rows.astype(np.float32)


def token_states(text, max_tokens=512):
    ids = [VOCABULARY.index(word) if word in WORDS else 0 for word in text.lower().split()]
    return table()[[1, *ids[: max_tokens - 2], 2]]


def sentences(count, seed=0):
    """Of each subject in turn."""
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(SUBJECTS[row % 3], rng.integers(2, 7))) for row in range(count)]


def write_model(folder, seed=0, files=None, *, leaky=False):
    """`files` are further JSON files. A `leaky` graph mixes a batch, as quantized ones do."""
    nodes = [_node("Gather", ["table", "input_ids"], "states")]
    if leaky:
        nodes += [_node("ReduceL2", ["states"], "size"), _node("Div", ["states", "size"], "out")]
    else:
        nodes += [_node("Identity", ["states"], "out")]
    weights = table(seed)
    tensor = [*(_field(1, size) for size in weights.shape), _field(2, _FLOAT), _field(8, "table")]
    graph = [
        *(_field(1, node) for node in nodes),
        _field(2, "tiny"),
        _field(5, b"".join([*tensor, _field(9, weights.tobytes())])),
        *(_field(11, _value(name, _INT64)) for name in ("input_ids", "attention_mask")),
        _field(12, _value("out", _FLOAT)),
    ]
    model = _field(1, 8) + _field(7, b"".join(graph)) + _field(8, _field(2, 13))
    contents = {
        "tokenizer.json": _tokenizer(),
        "config.json": {"hidden_size": DIM},
        **(files or {}),
    }
    encoded = {name: json.dumps(value).encode() for name, value in contents.items()}
    for name, data in {"onnx/model.onnx": model, **encoded}.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return str(folder)


def _tokenizer():
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: index for index, token in enumerate(VOCABULARY)},
        },
    }


# ONNX is Protobuf. The numbers are those of the fields in onnx.proto.


def _node(operator, inputs, output):
    return b"".join([*(_field(1, name) for name in inputs), _field(2, output), _field(4, operator)])


def _value(name, kind):
    return _field(1, name) + _field(2, _field(1, _field(1, kind)))


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
