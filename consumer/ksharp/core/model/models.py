"""All of a pipeline's models, within one budget of cells and one of sampled rows."""

import heapq
from collections.abc import Iterable

from ksharp.core.arrays import Rng
from ksharp.core.model.model import Model
from ksharp.core.model.result import Result
from ksharp.core.params import Params, fair_share
from ksharp.core.reduce.pieces import Piece
from ksharp.core.sample.reservoir import least_rows, model_rows, percentile_rows, row_budget
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec

DEFAULT_MAX_MODELS = 1000

# Squeezing leaves room to spare, or each new model would have every other one rewritten.
_FULLNESS_AFTER_SQUEEZE = 0.75


class Models:
    """Models by name. Small panes keep their cells, and large ones share the rest equally."""

    def __init__(
        self, spec: Spec, params: Params, max_models: int, restored: Iterable[Model] = ()
    ) -> None:
        self.by_name = {model.name: model for model in restored}
        self.cells = sum(model.cells for model in self.by_name.values())
        self._spec = spec
        self._params = params
        self._max_models = max_models
        self._pane_cells = params.cell_budget
        self._rows = sum(model.reservoir.rows for model in self.by_name.values())
        self._model_rows = model_rows(params)
        self._touched: dict[str, Model] = {}
        self._by_age: list[tuple[int, str]] = []  # a heap, brought up to date only when asked

    @property
    def full(self) -> bool:
        return len(self.by_name) >= self._max_models

    def admits(self, name: str) -> bool:
        return name in self.by_name or not self.full

    def start_from(self, result: Result) -> Model:
        """Add a model that has these given centers, and no data yet."""
        model = Model(result.model, self._spec.forgetting, 0, result=result, given=result.centers)
        self.by_name[model.name] = model
        return model

    def fold(self, piece: Piece, rng: Rng) -> None:
        """The piece's model must be one that `admits`."""
        model = self.by_name.get(piece.model)
        if model is None:
            model = Model(piece.model, self._spec.forgetting, piece.time_ms)
            self.by_name[piece.model] = model
            if self._by_age:
                heapq.heappush(self._by_age, (model.now_ms, model.name))
        self.cells -= model.cells
        self._rows -= model.reservoir.rows
        model.fold(piece, self._pane_cells, self._params, rng)
        self.cells += model.cells
        self._rows += model.reservoir.rows
        self._touched[model.name] = model
        if self.cells > self._params.cell_budget and self._pane_cells > self._params.least_cells:
            self._squeeze(rng)

    def keep(self, name: str, sample: Sample, rng: Rng) -> None:
        """Add to a model's sample, after its pieces. A model that found no place has none."""
        if (model := self.by_name.get(name)) is None:
            return
        model.reservoir.add(sample)
        self._rows += len(sample)
        self._touched[name] = model
        self._thin(model, rng)
        if self._rows > self._params.cell_budget:
            self._share_rows(rng)

    def remove(self, name: str) -> Model:
        model = self.by_name.pop(name)
        self.cells -= model.cells
        self._rows -= model.reservoir.rows
        self._touched.pop(name, None)
        return model

    def idlest(self) -> Model:
        """The model whose newest data is oldest. There must be a model."""
        heap = self._by_age
        if not len(self.by_name) <= len(heap) <= 2 * len(self.by_name):
            heap[:] = sorted((model.now_ms, name) for name, model in self.by_name.items())
        while True:
            now_ms, name = heap[0]
            if (model := self.by_name.get(name)) is None:
                heapq.heappop(heap)
            elif model.now_ms != now_ms:
                heapq.heapreplace(heap, (model.now_ms, name))
            else:
                return model

    def take_touched(self) -> list[Model]:
        """The models whose cells or sample have changed since the last call."""
        touched, self._touched = self._touched, {}
        return list(touched.values())

    def copy(self) -> "Models":
        models = (model.copy() for model in self.by_name.values())
        return Models(self._spec, self._params, self._max_models, models)

    def _share_rows(self, rng: Rng) -> None:
        """Thin the largest samples, but not below what percentiles need while there is room."""
        params = self._params
        least = percentile_rows(params)
        if self._rows > row_budget(params) or self._model_rows < least:
            least = least_rows(params)
        if self._model_rows > least:
            sizes = (model.reservoir.rows for model in self.by_name.values())
            share = fair_share(sizes, params.cell_budget // 2)
            self._model_rows = max(least, min(share, self._model_rows))
            for model in self.by_name.values():
                self._thin(model, rng)

    def _thin(self, model: Model, rng: Rng) -> None:
        if model.reservoir.outgrows(self._model_rows, self._params.k):
            self._rows -= model.reservoir.rows
            model.thin_sample(self._model_rows, self._params.k, rng)
            self._rows += model.reservoir.rows
            self._touched[model.name] = model

    def _squeeze(self, rng: Rng) -> None:
        panes = [(model, pane) for model in self.by_name.values() for pane in model.panes.values()]
        target_cells = int(_FULLNESS_AFTER_SQUEEZE * self._params.cell_budget)
        share = fair_share((pane.cells for _, pane in panes), target_cells)
        self._pane_cells = max(share, self._params.least_cells)
        for model, pane in panes:
            if pane.cells > self._pane_cells:
                model.shrink(pane, self._pane_cells, self._params, rng)
                self._touched[model.name] = model
        self.cells = sum(pane.cells for _, pane in panes)
