"""Follows a pipeline's centers from Python."""

from collections.abc import Mapping
from threading import Condition, Event, Thread
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ksharp.core.admit import Rows, admit
from ksharp.core.arrays import Floats, Ints
from ksharp.core.kept import TEXT
from ksharp.core.model.scoring import Centers
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.space import Space, check_embedding
from ksharp.embed.encoder import encoder_for
from ksharp.embed.model_files import embedding_of
from ksharp.embed.stage import embedded
from ksharp.errors import KsharpError
from ksharp.kafka.store import open_store
from ksharp.pipeline.inspect import CentersReader
from ksharp.settings.connection import ConnectionSettings
from ksharp.stored.document import Document, load_centers
from ksharp.stored.labels import label_fields


class CentersClient:
    """Keeps each model's newest centers, on a background thread. Safe to share between threads.

    `config` holds librdkafka settings, as for a Consumer. `name` is the pipeline's --name.
    If the pipeline has --embed, the client takes texts in place of vectors. It loads the model
    that the centers name, or else `embed`: a folder or name with the same files.
    """

    def __init__(
        self,
        bootstrap_servers: str,
        topic: str,
        *,
        name: str | None = None,
        config: Mapping[str, Any] | None = None,
        embed: str | None = None,
    ) -> None:
        self._embed = embed
        options = tuple(f"{key}={value}" for key, value in (config or {}).items())
        connection = ConnectionSettings(
            bootstrap_servers=bootstrap_servers, topic=topic, name=name, kafka_option=options
        )
        reader = CentersReader(open_store(connection), connection.names)
        self._models: dict[str, tuple[dict[str, Any], Centers]] = {}
        self._failure: Exception | None = None
        self._changed = Condition()
        self._stop = Event()
        for document in reader.latest():
            self._adopt(document)
        self._thread = Thread(target=self._follow, args=[reader], daemon=True)
        self._thread.start()

    def document(self, model: str = DEFAULT_MODEL, *, timeout_s: float = 60.0) -> dict[str, Any]:
        """The model's newest centers document. It waits for the first, or raises TimeoutError."""
        return self._newest(model, timeout_s)[0]

    def predict(
        self, vectors: ArrayLike, model: str = DEFAULT_MODEL, *, timeout_s: float = 60.0
    ) -> Ints:
        """The id of the nearest cluster for each text, or each row of (n, dim) in its units."""
        centers = self._newest(model, timeout_s)[1]
        return centers.predict(self._admitted(vectors, centers.space))

    def label(
        self, vectors: ArrayLike, model: str = DEFAULT_MODEL, *, timeout_s: float = 60.0
    ) -> list[dict[str, Any]]:
        """Each row's label as the labeller would write it, with its outlier score and why."""
        centers = self._newest(model, timeout_s)[1]
        admitted = self._admitted(vectors, centers.space)
        return list(map(label_fields, centers.labels(admitted).each(range(len(admitted)))))

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _admitted(self, given: ArrayLike, space: Space) -> Floats:
        if model := self._embed or space.embedding:
            try:
                check_embedding("The pipeline's centers", space, embedding_of(str(model)))
            except KsharpError as error:
                raise KsharpError(f"{error} The client takes its model as embed=.") from error
            rows = embedded(_text_rows(given), encoder_for(str(model)))
        else:
            rows = _vector_rows(given, space)
        admitted = admit(rows, space)
        for bad in admitted.rejects:
            raise ValueError(f"Row {bad.index} cannot be labelled: {bad.reason} ({bad.detail}).")
        return admitted.points.vectors

    def _newest(self, model: str, timeout_s: float) -> tuple[dict[str, Any], Centers]:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._failure or model in self._models, timeout_s
            ):
                raise TimeoutError(f"No centers for model {model!r} within {timeout_s:g} s.")
            if self._failure:
                raise self._failure
            return self._models[model]

    def _adopt(self, document: Document) -> None:
        centers = load_centers(document)
        with self._changed:
            self._models[centers.model] = document.as_dict(), centers
            self._changed.notify_all()

    def _forget(self, model: str) -> None:
        with self._changed:
            self._models.pop(model, None)

    def _follow(self, reader: CentersReader) -> None:
        try:
            for update in reader.follow(self._stop):
                if update.parts:
                    self._adopt(update.document())
                else:
                    self._forget(update.model)
        except Exception as error:  # Callers must not go on with centers that no longer move.
            with self._changed:
                self._failure = error
                self._changed.notify_all()


def _text_rows(given: ArrayLike) -> Rows:
    texts = np.atleast_1d(np.array(given, object))
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("Expected a text or a list of texts, since the pipeline has --embed.")
    return Rows.of(np.empty((len(texts), 0)), **{TEXT: texts})


def _vector_rows(vectors: ArrayLike, space: Space) -> Rows:
    rows = np.atleast_2d(vectors)
    if rows.dtype.kind not in "iuf" or rows.shape[1:] != (space.dim,):
        raise ValueError(f"Expected rows of {space.dim} numbers, found {rows.dtype} {rows.shape}.")
    return Rows.of(rows)
