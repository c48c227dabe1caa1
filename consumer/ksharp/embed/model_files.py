"""A model's files, from a folder or Hugging Face, read as sentence-transformers reads them."""

import hashlib
import json
import logging
import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ksharp.core.space import Embedding
from ksharp.errors import KsharpError, needs_extra
from ksharp.limits import MAX_DIM, MAX_TOKENS

log = logging.getLogger(__name__)

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_DOWNLOADED = [
    *(graph + suffix for graph in _GRAPHS for suffix in ("", "_data", ".data")),
    *("tokenizer.json", "tokenizer_config.json", "config.json", "modules.json"),
    *("sentence_bert_config.json", "config_sentence_transformers.json", "*Pooling/config.json"),
]
# By their switches in a pooling's config.json, in the order that their results are joined.
_POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_DIGEST_CHARACTERS = 16
_WITH_DIGEST = re.compile(rf"(.+)@([0-9a-f]{{{_DIGEST_CHARACTERS}}})")


class Recipe(NamedTuple):
    """All that shapes a vector, beside the graph and the tokenizer."""

    poolings: tuple[str, ...]  # none if the graph must give the finished vector
    max_tokens: int
    lower_case: bool
    prompt: str  # goes before each text


@dataclass(frozen=True)
class ModelFiles:
    embedding: Embedding
    graph: Path
    tokenizer: Path
    recipe: Recipe
    dim: int | None  # None if only a run can tell
    size_mib: int  # of the weights and the tokenizer


def model_files(model: str) -> ModelFiles:
    """`model` is a folder or a name. It may end in the @DIGEST that the files must have."""
    name, digest = match.groups() if (match := _WITH_DIGEST.fullmatch(model)) else (model, None)
    files = _open(name)
    if digest not in (None, files.embedding.digest):
        raise KsharpError(
            f"Expected the model {model}, found {files.embedding}: its files have changed. "
            "Give a folder that holds the earlier ones."
        )
    return files


def embedding_of(model: str | None) -> Embedding | None:
    return model_files(model).embedding if model else None


@cache
def _open(name: str) -> ModelFiles:
    folder = Path(name) if Path(name).is_dir() else _download(name)
    try:
        return _read(name, folder)
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise KsharpError(
            f"Cannot use --embed {name}: {error}. Give a model that has tokenizer.json and "
            "onnx/model.onnx, such as Xenova/all-MiniLM-L6-v2."
        ) from error


def _download(name: str) -> Path:
    """Into Hugging Face's cache, which also serves when the hub is out of reach."""
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise KsharpError(
            f"--embed expects a folder, or a Hugging Face name such as OWNER/MODEL, found {name!r}."
        )
    with needs_extra("embed", "--embed"):
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars
    disable_progress_bars()  # they would tear a service's log
    log.info("fetching the model %s", name)
    try:
        return Path(snapshot_download(name, allow_patterns=_DOWNLOADED))
    except Exception as error:  # The hub's errors, and its HTTP client's, share no base.
        raise KsharpError(
            f"--embed {name} is no folder, and Hugging Face did not give it "
            f"({str(error).strip().splitlines()[0]:.200}). Check the name, the network and "
            "HF_TOKEN, or give a folder that holds the model."
        ) from error


def _read(name: str, folder: Path) -> ModelFiles:
    graph, tokenizer = _graph_in(folder), folder / "tokenizer.json"
    weights = sorted(graph.parent.glob(f"{graph.name}*"))  # a large graph has them beside it
    vocabulary = json.loads(tokenizer.read_bytes())
    truncation, _ = vocabulary.pop("truncation", None) or {}, vocabulary.pop("padding", None)
    config, own = _json(folder / "config.json"), _json(folder / "sentence_bert_config.json")
    prompts = _json(folder / "config_sentence_transformers.json")
    prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name")) or ""
    limits = [
        _json(folder / "tokenizer_config.json").get("model_max_length"),
        config.get("max_position_embeddings"),
    ]
    stated = own.get("max_seq_length") or min(filter(None, limits), default=None)
    max_tokens = int(min(stated or truncation.get("max_length") or MAX_TOKENS, MAX_TOKENS))
    recipe = Recipe(_poolings(folder, prompt), max_tokens, bool(own.get("do_lower_case")), prompt)
    dim = int(config.get("hidden_size", 0)) * len(recipe.poolings)
    if not 0 <= dim <= MAX_DIM:
        raise ValueError(f"expected at most {MAX_DIM} dimensions, found {dim}")

    digest = hashlib.sha256(json.dumps([recipe, vocabulary], sort_keys=True).encode())
    for path in weights:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    embedding = Embedding(name, digest.hexdigest()[:_DIGEST_CHARACTERS])
    size_mib = math.ceil(sum(path.stat().st_size for path in [*weights, tokenizer]) / 2**20)
    return ModelFiles(embedding, graph, tokenizer, recipe, dim or None, size_mib)


def _graph_in(folder: Path) -> Path:
    usual = [folder / name for name in _GRAPHS if (folder / name).is_file()]
    found = usual[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    if len(found) != 1:
        raise ValueError(f"expected model.onnx or one other .onnx file, found {len(found)}")
    return found[0]


def _poolings(folder: Path, prompt: str) -> tuple[str, ...]:
    """None of them if a further layer follows, since only the graph could hold its weights."""
    modules = {one["type"].rpartition(".")[2]: one for one in _json(folder / "modules.json")}
    place = modules["Pooling"]["path"] if "Pooling" in modules else "1_Pooling"
    path = folder / place / "config.json"
    config = json.loads(path.read_bytes()) if "Pooling" in modules else _json(path)
    if modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        return ()
    if prompt and not config.get("include_prompt", True):
        raise ValueError("expected a pooling that includes the prompt")
    named = config.get("pooling_mode") or [one for key, one in _POOLINGS.items() if config.get(key)]
    poolings = (named,) if isinstance(named, str) else tuple(named)
    if unknown := set(poolings) - set(_POOLINGS.values()):
        raise ValueError(f"expected a known pooling, found {min(unknown)!r}")
    return poolings or ("mean",)


def _json(path: Path) -> Any:
    """Empty if the model has no such file."""
    return json.loads(path.read_bytes()) if path.exists() else {}
