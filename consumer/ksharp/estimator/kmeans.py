"""The services' core behind scikit-learn's interface."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Literal, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.clusterer import Clusterer
from ksharp.core.divergences import squared_euclidean
from ksharp.core.kernels.loops import log_kernels
from ksharp.core.model.model import Finish
from ksharp.core.model.naming import with_names
from ksharp.core.model.result import Result
from ksharp.core.params import Reducer, Seeding
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.scales import AUTO, LEAST_ROWS
from ksharp.core.space import Metric
from ksharp.estimator import old_pickles
from ksharp.estimator.batches import (
    InputError,
    Matrix,
    admit_batch,
    admit_rows,
    admit_weights,
    parse_written_vectors,
)
from ksharp.estimator.parameters import make_clusterer, scales_of
from ksharp.estimator.positions import Positions, place
from ksharp.estimator.saving import FITTED, Fitted, decode, encode
from ksharp.limits import DEFAULT_MAX_K
from ksharp.stored.codec import Unreadable, reading

Duration = str | float | timedelta

_FEATURES = {"n_features_in_", "feature_names_in_"}
_ENGINE = {"_clusterer", "_placed", "_lock"}
_OF_LAST_ROWS = {"labels_", "inertia_", "_last_batch", "_last_weights"}


class StreamingKMeans(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """k-means in one pass and bounded memory, at the quality of batch k-means.

    `partial_fit` only summarises. Centers are solved for when they are next needed.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        Data with fewer distinct rows gets fewer clusters. "auto" chooses their number by the
        silhouette, and again as the data changes.
    max_clusters : int, default=256
        The most that "auto" may choose. Memory is sized for this many.
    init : array-like of shape (n_clusters, n_features), centers document or path, optional
        Centers to start from. Row i gets id i, and a document keeps its ids. "k-means++" and
        "random" draw them from the data, as in scikit-learn.
    metric : {"euclidean", "cosine"}, default="euclidean"
    scales : "auto" or array-like of shape (n_features,), optional
        Each feature is divided by its scale. Centers keep the original units. "auto" learns them
        once, from the X of `fit` or the first batch of `partial_fit`.
    trim : float, default=0
        The fraction of farthest points to exclude as outliers.
    half_life, window, pane : seconds, timedelta or text such as "6h", optional
        Forget by halving weights, or by a window that slides a pane at a time. Either needs
        `timestamps` with each batch.
    reducer : {"adaptive", "kmeans#", "kmeans++"}, default="adaptive"
    seeding : {"auto", "random", "kmeans++", "greedy", "kmc2", "afkmc2"}, default="auto"
    chain_length : int, default=200
        Steps in a chain of "kmc2" or "afkmc2".
    chunk_size, cells, cell_budget, levels : int, optional
        Rows in a chunk, cells in its summary, cells kept in all, and levels to keep them in.
        By default they follow from `n_clusters` and the number of features.
    compute_labels : bool, default=True
        Whether `partial_fit` keeps a copy of its batch, for `labels_` and `inertia_`.
    random_state : int or RandomState, optional

    Attributes
    ----------
    n_samples_seen_ : int
        Rows taken in, forgotten ones too. A row of no weight is left out.
    """

    __module__ = "ksharp.estimator"  # Pickles name it, so it must be the public path.

    _placed: Positions | None
    _lock: RLock

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = 8,
        *,
        max_clusters: int = DEFAULT_MAX_K,
        init: ArrayLike | dict[str, Any] | PathLike[str] | None = None,
        metric: Metric = "euclidean",
        scales: ArrayLike | None = None,
        trim: float = 0.0,
        half_life: Duration | None = None,
        window: Duration | None = None,
        pane: Duration | None = None,
        reducer: Reducer = "adaptive",
        seeding: Seeding = "auto",
        chain_length: int = 200,
        chunk_size: int | None = None,
        cells: int | None = None,
        cell_budget: int | None = None,
        levels: int | None = None,
        compute_labels: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.init = init
        self.metric = metric
        self.scales = scales
        self.trim = trim
        self.half_life = half_life
        self.window = window
        self.pane = pane
        self.reducer = reducer
        self.seeding = seeding
        self.chain_length = chain_length
        self.chunk_size = chunk_size
        self.cells = cells
        self.cell_budget = cell_budget
        self.levels = levels
        self.compute_labels = compute_labels
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        timestamps: ArrayLike | None = None,
        texts: ArrayLike | None = None,
    ) -> Self:
        """Start afresh on X, and label it. `texts`, one for each row, name the clusters."""
        self._drop("n_samples_seen_", *_OF_LAST_ROWS)
        rows = self._rows(X, least=1)
        self._add(rows, sample_weight, timestamps, texts)
        if not self.__sklearn_is_fitted__():
            raise InputError("sample_weight is zero in every row. Give some row a weight.")
        self.labels_, self.inertia_ = self._assign(rows, sample_weight)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        timestamps: ArrayLike | None = None,
        texts: ArrayLike | None = None,
    ) -> Self:
        """Take in a batch of any size. Timestamps are datetimes, or seconds since 1970."""
        rows = self._rows(X, least=0)
        if self._learns_scales() and 0 < rows.shape[0] < LEAST_ROWS:
            raise InputError(
                f'scales="auto" needs a first batch of {LEAST_ROWS} rows or more, found '
                f"{rows.shape[0]}. Gather more first, or give the scales as numbers."
            )
        self._add(rows, sample_weight, timestamps, texts)
        with self._lock:
            self._drop(*_OF_LAST_ROWS)
            if self.compute_labels:
                # The caller may fill its arrays again.
                self._last_batch = rows.copy()
                self._last_weights = None if sample_weight is None else np.array(sample_weight)
        return self

    def merge(self, other: "StreamingKMeans") -> Self:
        """Take in all that the other has seen, and leave it as it was."""
        check_is_fitted(other)
        if not self.__sklearn_is_fitted__():
            self._drop(*_FEATURES)
            for name in _FEATURES & vars(other).keys():
                setattr(self, name, getattr(other, name))
            scales = other.scales_ if self._learns_scales() else self.scales
            self._begin(self.n_features_in_, scales)
        ours, theirs = self._fixed_settings(), other._fixed_settings()
        for name, expected in ours.items():
            if theirs[name] != expected:
                raise InputError(
                    f"Only estimators with the same {name} merge: "
                    f"expected {expected}, found {theirs[name]}."
                )
        first, second = sorted([self._lock, other._lock], key=id)  # so that locks cannot cross
        with first, second:
            self._clusterer.merge(other._clusterer)
            self._count(other.n_samples_seen_)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted estimator to a file that this and every later release can `load`."""
        check_is_fitted(self)
        Path(path).write_bytes(self._encode())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote, or any release's pickle. It runs no code from the file."""
        data, loaded = Path(path).read_bytes(), cls()
        try:
            is_pickle = data.startswith(old_pickles.MAGIC)
            loaded._decode(old_pickles.migrate(data, _STORED) if is_pickle else data)
        except Unreadable as error:
            raise InputError(
                f"{path} cannot be loaded: {error}. Give a file from `save`, `pickle.dump`, or "
                "`joblib.dump` without compression."
            ) from error
        return loaded

    def predict(self, X: ArrayLike) -> Ints:
        """Each row's nearest center, as an index into `cluster_centers_` and `cluster_ids_`."""
        check_is_fitted(self)
        return self._assign(self._rows(X, least=1), None)[0]

    def transform(self, X: ArrayLike) -> Float64s:
        """The distance from each row to each center: Euclidean after scaling, or 1 - cosine."""
        centers = self._positions.centers
        parts = self._vectors(self._rows(X, least=1))
        squared = np.concatenate([squared_euclidean(part)(centers).T for part in parts])
        return squared / 2 if self._cosine else np.sqrt(squared)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted cost of X."""
        check_is_fitted(self)
        return -self._assign(self._rows(X, least=1), sample_weight)[1]

    def score_samples(self, X: ArrayLike) -> Float64s:
        """Minus each row's outlier score: near -1 for a typical row, and lower for an outlier."""
        check_is_fitted(self)
        with self._lock:
            centers = self._clusterer.scoring(self._result)
        parts = self._vectors(self._rows(X, least=1))
        return -np.concatenate([centers.assign(part)[2] for part in parts])

    @cached_property
    def labels_(self) -> Ints:
        """What `predict` gives for the rows of the last `fit` or `partial_fit`."""
        return self._label_last_batch()[0]

    @cached_property
    def inertia_(self) -> float:
        """The weighted cost of those rows, with no forgetting."""
        return self._label_last_batch()[1]

    @property
    def scales_(self) -> Float64s:
        """What each feature is divided by."""
        check_is_fitted(self)
        return self._clusterer.spec.space.original_units(np.ones(self.n_features_in_))

    @property
    def trimmed_weight_(self) -> float:
        """Far rows, trimmed or faded, that are in no cluster and not in `cost_bound_`."""
        return self._result.trimmed_weight

    @property
    def cluster_centers_(self) -> Float64s:
        """(clusters, n_features), in the original units. A cluster keeps its row."""
        centers = self._positions.centers
        return self._clusterer.spec.space.original_units(centers)

    @property
    def cluster_ids_(self) -> Ints:
        """A cluster keeps its id from one reading to the next. A new one gets an unused id."""
        return self._positions.ids

    @property
    def cluster_weights_(self) -> Float64s:
        """Each cluster's weight, after forgetting."""
        positions = self._positions
        return positions.result.weights[positions.order]

    @property
    def cluster_costs_(self) -> Float64s:
        """Each cluster's share of `cost_bound_`."""
        positions = self._positions
        return positions.result.costs[positions.order]

    @property
    def cluster_names_(self) -> list[str]:
        """Each cluster's keywords in a phrase. Without `texts`, its features that stand out."""
        result, order = self._described
        columns = tuple(vars(self).get("feature_names_in_", ()))
        names = with_names(replace(result, columns=columns), self._clusterer.params.metric).names
        return [names[index] for index in order]

    @property
    def cluster_keywords_(self) -> list[list[str]]:
        """The words that set each cluster's `texts` apart, the best first."""
        result, order = self._described
        profiles = result.description.profiles
        return [profiles[index].keywords if profiles else [] for index in order]

    @property
    def cost_bound_(self) -> float:
        """An upper bound on the cost of all rows taken in, weighted as they are remembered."""
        return self._result.cost_bound

    @property
    def emerging_centers_(self) -> Float64s:
        """(groups, n_features): recent rows that resemble one another and little that came before.

        Without timestamps, the order of the rows tells which are recent.
        """
        groups = self._described[0].description.emerging
        space = self._clusterer.spec.space
        centers = np.reshape([group.sighting.center for group in groups], (-1, space.dim))
        return space.original_units(centers)

    def __getstate__(self) -> Any:
        """The bytes of `save`, beside any attributes that other code has set."""
        if not self.__sklearn_is_fitted__():
            return {name: value for name, value in vars(self).items() if name not in _ENGINE}
        others = {name: vars(self)[name] for name in vars(self).keys() - {*_STORED, *_ENGINE}}
        return self._encode(), others

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            with reading("The pickled StreamingKMeans"):
                self._decode(state[0])
            state = state[1]
        elif "_clusterer" in state:
            raise InputError("This pickle is from ksharp 0.2.0. Open it with StreamingKMeans.load.")
        self.__dict__.update(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_samples_seen_" in vars(self)

    @property
    def _result(self) -> Result:
        return self._positions.result

    @property
    def _positions(self) -> Positions:
        check_is_fitted(self)
        with self._lock:  # The first reader solves, and the others wait for its result.
            result = self._clusterer.results(Finish(sampled=False))[DEFAULT_MODEL]
            if self._placed is None or self._placed.result is not result:
                self._placed = place(result, self._placed)
            return self._placed

    @property
    def _described(self) -> tuple[Result, Ints]:
        """The result with its description, and the order of its clusters."""
        check_is_fitted(self)
        with self._lock:
            result, order = self._positions.result, self._positions.order
            return replace(result, description=self._clusterer.describe(result)), order

    @property
    def _n_features_out(self) -> int:
        return len(self._result.ids)

    @property
    def _cosine(self) -> bool:
        return self._clusterer.spec.space.metric == "cosine"

    def _encode(self) -> bytes:
        with self._lock:
            attributes = {name: vars(self)[name] for name in _STORED if name in vars(self)}
            order = self._placed.order.tolist() if self._placed else None
            return encode(Fitted(attributes, order, self._clusterer.snapshot()))

    def _decode(self, data: bytes) -> None:
        attributes, order, snapshot = decode(data)
        # Parameters that came after the file was written take their defaults.
        self.__dict__.update(
            _DEFAULTS | {name: attributes[name] for name in _STORED & attributes.keys()}
        )
        self._clusterer, self._lock = Clusterer.resume(snapshot), RLock()
        result = snapshot.results.get(DEFAULT_MODEL)
        self._placed = Positions(result, np.array(order)) if result and order else None

    def _rows(self, X: ArrayLike, least: int) -> Matrix:
        """Only the shape and type. `Space.admit` makes the one pass over the values."""
        if self._is_plain(X, least):
            return X
        return validate_data(
            self,
            parse_written_vectors(X),
            accept_sparse="csr",
            reset=not self.__sklearn_is_fitted__(),
            ensure_all_finite=False,
            ensure_min_samples=least,
        )

    def _is_plain(self, X: ArrayLike, least: int) -> TypeGuard[Floats]:
        """Whether X can skip scikit-learn's checks, which take longer than a small batch does."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and self.__sklearn_is_fitted__()
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) >= least
            and not hasattr(self, "feature_names_in_")
        )

    def _vectors(self, rows: Matrix) -> Iterator[Floats]:
        return admit_rows(rows, self._clusterer.spec.space)

    def _learns_scales(self) -> bool:
        auto = isinstance(self.scales, str) and self.scales == AUTO
        return auto and not self.__sklearn_is_fitted__()

    def _begin(self, dim: int, scales: ArrayLike | None) -> None:
        log_kernels()
        self._clusterer = make_clusterer(self.get_params() | {"scales": scales}, dim)
        self._placed, self._lock = None, RLock()

    def _add(
        self,
        rows: Matrix,
        sample_weight: ArrayLike | None,
        timestamps: ArrayLike | None,
        texts: ArrayLike | None,
    ) -> None:
        if not self.__sklearn_is_fitted__():
            self._begin(rows.shape[1], scales_of(rows) if self._learns_scales() else self.scales)
        for points in admit_batch(rows, sample_weight, timestamps, texts, self._clusterer.spec):
            if len(points):
                with self._lock:
                    self._clusterer.add(points)
                    self._count(len(points))

    def _count(self, rows: int) -> None:
        self.n_samples_seen_: int = vars(self).get("n_samples_seen_", 0) + rows
        self._drop(*_OF_LAST_ROWS)

    def _assign(self, rows: Matrix, sample_weight: ArrayLike | None) -> tuple[Ints, float]:
        weights = admit_weights(sample_weight, rows.shape[0])
        index = self._positions.index
        found = [index.nearest(part) for part in self._vectors(rows)]
        labels, squared = map(np.concatenate, zip(*found, strict=True))
        cost = float(squared.sum() if weights is None else weights @ squared)
        return labels, cost / 2 if self._cosine else cost

    def _label_last_batch(self) -> tuple[Ints, float]:
        check_is_fitted(self)
        with self._lock:
            known = self.__dict__
            if (rows := known.pop("_last_batch", None)) is not None:
                weights, none = known.pop("_last_weights", None), (np.empty(0, np.int64), 0.0)
                self.labels_, self.inertia_ = self._assign(rows, weights) if rows.shape[0] else none
            if not known.keys() >= {"labels_", "inertia_"}:
                raise AttributeError(
                    "labels_ and inertia_ need `fit`, or `partial_fit` under compute_labels=True."
                )
            return known["labels_"], known["inertia_"]

    def _fixed_settings(self) -> dict[str, object]:
        """The settings that two estimators must share to merge."""
        settings = self._clusterer.spec.by_setting()
        fixed = {flag.replace("-", "_"): value for flag, value in settings.items()}
        return fixed | {"feature names": list(vars(self).get("feature_names_in_", []))}

    def _drop(self, *attributes: str) -> None:
        for name in attributes:
            self.__dict__.pop(name, None)


_DEFAULTS = StreamingKMeans().get_params()
_STORED = dict.fromkeys([*_DEFAULTS, *FITTED]).keys()
