"""`--embed` on one core, against a tuned loop of ONNX Runtime that only makes the vectors.

The loop sorts all texts by length and takes the best of several batch sizes. ksharp decodes JSON
records in a service's batches, embeds and admits them. The first run downloads the model.
"""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

from benchmarks.embeddings import MODEL, sentences
from benchmarks.measure import parser, print_table, timed
from ksharp.core.arrays import Float32s
from ksharp.embed.encoder import Encoder
from ksharp.embed.model_files import ModelFiles, model_files
from ksharp.pipeline.decoding import make_decoder
from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings
from ksharp.threads import limit_threads
from tests.support.records import record

BATCH_SIZES = 1, 8, 32


def tuned_loop(files: ModelFiles) -> Callable[[Sequence[str], int], Float32s]:
    tokenizer = Tokenizer.from_file(str(files.tokenizer))
    tokenizer.padding, tokenizer.truncation = None, Truncation(files.recipe.max_tokens)
    compiled, options = tokenizer.compile(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(files.graph, options)

    def embed(texts: Sequence[str], batch_size: int) -> Float32s:
        tokens = [compiled.encode(text).ids for text in texts]
        order = np.argsort([len(ids) for ids in tokens])
        vectors = np.empty((len(texts), files.dim), np.float32)
        for rows in np.split(order, range(batch_size, len(order), batch_size)):
            lengths = np.array([len(tokens[row]) for row in rows])
            mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
            ids = np.zeros_like(mask)
            ids[mask == 1] = np.concatenate([tokens[row] for row in rows])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            vectors[rows] = np.einsum("btd,bt->bd", session.run(None, inputs)[0], mask.astype("f4"))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def through_ksharp(files: ModelFiles, texts: Sequence[str]) -> tuple[float, Float32s]:
    """CPU seconds, with an encoder that has seen no text, and the vectors."""
    input = InputSettings(format="json", text_field="text")
    encoder = Encoder(files)
    decoder = replace(make_decoder(input, ModelSettings(embed=MODEL).spec()), encoder=encoder)
    records = [record(json.dumps({"text": text}).encode()) for text in texts]
    parts, started_s = [], time.process_time()
    while batch := records[: encoder.batch_size()]:
        parts.append(decoder.decode(batch, 0).points.vectors)
        del records[: len(batch)]
    return time.process_time() - started_s, np.concatenate(parts)


def compare(files: ModelFiles, name: str, texts: Sequence[str]) -> list[object]:
    loop = tuned_loop(files)
    loop(texts[:32], 32)
    runs = {size: timed(partial(loop, texts, size), repeats=1) for size in BATCH_SIZES}
    best = min(runs, key=lambda size: runs[size][0])
    (loop_s, theirs), (our_s, ours) = runs[best], through_ksharp(files, texts)
    rates = (f"{len(texts) / seconds:,.0f}" for seconds in (our_s, loop_s))
    return [name, *rates, best, f"{loop_s / our_s:.2f}×", f"{np.abs(ours - theirs).max():.0e}"]


def main() -> None:
    count = 200 if parser(__doc__).parse_args().quick else 1500
    limit_threads(1)
    files, short, rng = model_files(MODEL), sentences(count), np.random.default_rng(0)
    streams = {
        "Sentences": short,
        "Paragraphs": [" ".join(rng.choice(short, rng.integers(2, 20))) for _ in short[::10]],
        "Sentences, each 5 times": rng.permutation(short[::10] * 5).tolist(),
    }
    print_table(
        f"Texts a CPU second, with {MODEL}",
        ["Texts", "ksharp", "Tuned loop", "Its batch size", "Ratio", "Largest difference"],
        (compare(files, name, texts) for name, texts in streams.items()),
    )


if __name__ == "__main__":
    main()
