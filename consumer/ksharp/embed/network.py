"""A model in ONNX Runtime: the tokenizer, the graph and the pooling."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.embed.model_files import ModelFiles
from ksharp.errors import KsharpError, needs_extra

Vectors = NDArray[np.float32]

_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_INPUTS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.indices(ids.shape)[1],
}
# Each takes (texts, tokens, width).
_POOLINGS: dict[str, Callable[[Vectors], NDArray[Any]]] = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states: np.average(states, 1, np.arange(states.shape[1]) + 1),
    "lasttoken": lambda states: states[:, -1],
}
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")


class Network:
    """Threads may share it, and each run takes one core."""

    def __init__(self, files: ModelFiles) -> None:
        """It tries the longest text, so that no record can be the first to show a fault."""
        # ONNX Runtime would otherwise report its use to its makers, and store an id in the home.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        with needs_extra("embed", "--embed"):
            import onnxruntime  # type: ignore[import-untyped]
            import tokenizers
        self._recipe = recipe = files.recipe
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Its errors are raised too.
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(files.tokenizer))
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(recipe.max_tokens)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                files.graph, options, providers=["CPUExecutionProvider"]
            )
            self._inputs = {one.name: _INTEGERS.get(one.type) for one in self._session.get_inputs()}
            if others := self._inputs.keys() - _INPUTS.keys():
                raise ValueError(
                    f"expected a graph that takes tokens, found the input {min(others)}"
                )
            outputs = [one.name for one in self._session.get_outputs()]
            self._output = next(name for name in (*_OUTPUTS, outputs[0]) if name in outputs)
            self.dim = self.run([self.tokens("a " * recipe.max_tokens)]).shape[1]
            if files.dim not in (None, self.dim):
                raise ValueError(
                    f"expected {files.dim} numbers as in config.json, found {self.dim}"
                )
        except Exception as error:  # The errors of both libraries have no narrower base.
            raise KsharpError(
                f"Cannot run --embed {files.embedding.name}: {error!s:.300}. Give an ONNX export "
                "of a sentence embedding model."
            ) from error

    def tokens(self, text: str) -> list[int]:
        text = self._recipe.prompt + text
        return self._tokenizer.encode(text.lower() if self._recipe.lower_case else text).ids

    def run(self, tokens: Sequence[list[int]]) -> Vectors:
        """The texts must have the same number of tokens, so that there is no padding."""
        ids = np.array(tokens)
        inputs = {name: _INPUTS[name](ids).astype(kind) for name, kind in self._inputs.items()}
        states: Vectors = self._session.run([self._output], inputs)[0].astype(
            np.float32, copy=False
        )
        if states.ndim == 2:
            return states
        if not self._recipe.poolings:
            raise ValueError("modules.json names a layer after the pooling, which the graph lacks")
        pooled = [_POOLINGS[name](states) for name in self._recipe.poolings]
        return np.hstack(pooled, dtype=np.float32)
