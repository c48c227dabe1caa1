"""Prints a stream of real sentences and their embeddings, as JSON Lines.

The sentences are docstrings from Python's own library, one a minute. Those of `ipaddress` only come
near the end. The first run downloads all-MiniLM-L6-v2 (Apache 2.0, from sentence-transformers, in
Xenova's ONNX export).
"""

import ast
import json
import random
import sysconfig
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
USUAL = ["_pydecimal", "asyncio", "email", "logging", "mailbox", "tarfile", "threading", "zipfile"]
LATE = "ipaddress"
START = datetime(2025, 6, 1, tzinfo=UTC)


def sentences(module: str) -> list[tuple[str, str]]:
    root = Path(sysconfig.get_path("stdlib"))
    found = set()
    for path in [*root.glob(f"{module}.py"), *root.glob(f"{module}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found.add(" ".join((ast.get_docstring(node) or "").split("\n\n")[0].split()))
    return [(module, text) for text in sorted(found) if 20 <= len(text) <= 120]


def main() -> None:
    rng = random.Random(0)
    usual = [row for module in USUAL for row in sentences(module)]
    rng.shuffle(usual)
    last = usual[-200:] + rng.sample(sentences(LATE), 30)
    rng.shuffle(last)

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    compiled = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one short sentence at a time gains nothing from more
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    for minute, (module, text) in enumerate(usual[:-200] + last):
        ids = np.array([compiled.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        embedding = session.run(None, inputs)[0][0].mean(axis=0).tolist()
        time = (START + timedelta(minutes=minute)).isoformat()
        print(json.dumps({"time": time, "module": module, "text": text, "embedding": embedding}))


if __name__ == "__main__":
    main()
