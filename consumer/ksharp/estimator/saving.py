"""A fitted estimator as bytes, and back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ksharp.core.clusterer import Snapshot
from ksharp.core.points import DEFAULT_MODEL
from ksharp.stored.codec import Unreadable, from_msgpack
from ksharp.stored.estimator import SCHEMA, SavedEstimator, pack_value, unpack_value
from ksharp.stored.snapshot import pack_snapshot, unpack_snapshot

# What is stored beside the parameters. The last is scikit-learn's note of `set_output`.
FITTED = (
    *("n_features_in_", "feature_names_in_", "n_samples_seen_", "labels_", "inertia_"),
    *("_last_batch", "_last_weights", "_sklearn_output_config"),
)


class Fitted(NamedTuple):
    attributes: Mapping[str, Any]
    order: list[int] | None  # as in Positions, for the snapshot's result
    snapshot: Snapshot


def encode(fitted: Fitted) -> bytes:
    attributes = {name: pack_value(value) for name, value in fitted.attributes.items()}
    saved = SavedEstimator(SCHEMA, attributes, fitted.order, pack_snapshot(fitted.snapshot))
    return msgspec.msgpack.encode(saved, enc_hook=lambda value: np.asarray(value).tolist())


def decode(data: bytes) -> Fitted:
    """Raises Unreadable."""
    saved = from_msgpack(data, SavedEstimator)
    snapshot = unpack_snapshot(saved.clusterer)
    attributes = {name: unpack_value(value) for name, value in saved.attributes.items()}
    if "feature_names_in_" in attributes:
        attributes["feature_names_in_"] = np.array(attributes["feature_names_in_"], object)
    result = snapshot.results.get(DEFAULT_MODEL)
    if saved.order and sorted(saved.order) != list(range(len(result.ids) if result else 0)):
        raise Unreadable("expected 'order' to name each cluster once")
    return Fitted(attributes, saved.order, snapshot)
