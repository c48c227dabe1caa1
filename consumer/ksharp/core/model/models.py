"""All of a pipeline's models, within one budget of cells and one of sampled rows."""

import heapq
from collections.abc import Callable, Container, Iterable

from ksharp.core.arrays import Rng
from ksharp.core.model.model import Model
from ksharp.core.model.result import Result
from ksharp.core.params import Params, fair_share
from ksharp.core.reduce.pieces import Piece
from ksharp.core.sample.chunks import Reduced
from ksharp.core.sample.reservoir import least_rows, model_rows, percentile_rows, row_budget
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec

DEFAULT_MAX_MODELS = 10_000

# Squeezing leaves room to spare, or each new model would have every other one rewritten.
_FULLNESS_AFTER_SQUEEZE = 0.75


class Models:
    """Models by name. Small panes keep their cells, and large ones share the rest equally."""

    def __init__(
        self, spec: Spec, params: Params, max_models: int, restored: Iterable[Model] = ()
    ) -> None:
        self.by_name = {model.name: model for model in restored}
        self.cells = sum(model.cells for model in self.by_name.values())
        self.spec = spec
        self.params = params
        self.max_models = max_models
        self.pane_cells = params.cell_budget
        self._rows = sum(model.reservoir.rows for model in self.by_name.values())
        self.model_rows = model_rows(params)
        self._undated_rows = model_rows(params, dated=False)
        self._touched: dict[str, Model] = {}
        self._shared_rows = 0  # all samples' rows when they were last shared out
        self._by_age: list[tuple[int, str]] = []  # a heap, brought up to date only when asked

    @property
    def full(self) -> bool:
        return len(self.by_name) >= self.max_models

    def start_from(self, result: Result) -> None:
        """Add a model that has these given centers, and no data yet."""
        model = Model(result.model, self.spec.forgetting, 0, result=result, given=result.centers)
        self.by_name[model.name] = model

    def add(
        self, reduced: Reduced, rng: Rng, make_room: Callable[[Piece], bool] = lambda _: False
    ) -> list[Piece]:
        """Returns the pieces of models past the limit. `make_room` may remove one for them."""
        excess = []
        # New models go last, or one could take the place of a model that has data here.
        for piece in sorted(reduced.pieces, key=lambda one: one.model not in self.by_name):
            if piece.model in self.by_name or not self.full or make_room(piece):
                self.fold(piece, rng)
            else:
                excess.append(piece)
        for name, sample in reduced.samples:
            self.keep(name, sample, rng)
        return excess

    def change_half_life(self) -> None:
        """Give every model the spec's."""
        for model in self.by_name.values():
            model.change_half_life(self.spec.forgetting)
        self._touched |= self.by_name

    def expire_samples(self) -> list[str]:
        """For restored models, under a shorter half-life or from an earlier release.

        Returns those that have lost rows.
        """
        expired = []
        for model in self.by_name.values():
            rows = model.reservoir.rows
            model.reservoir.expire(model.forgetting, model.now_ms)
            if lost := rows - model.reservoir.rows:
                self._rows -= lost
                self._touched[model.name] = model
                expired.append(model.name)
        return expired

    def fold(self, piece: Piece, rng: Rng) -> None:
        model = self.by_name.get(piece.model)
        if model is None:
            model = Model(piece.model, self.spec.forgetting, piece.time_ms)
            self.by_name[piece.model] = model
            if self._by_age:
                heapq.heappush(self._by_age, (model.now_ms, model.name))
        self.cells -= model.cells
        self._rows -= model.reservoir.rows
        model.fold(piece, self.pane_cells, self.params, rng)
        self.cells += model.cells
        self._rows += model.reservoir.rows
        self._touched[model.name] = model
        if self.cells > self.params.cell_budget and self.pane_cells > self.params.least_cells:
            self._squeeze(rng)

    def keep(self, name: str, sample: Sample, rng: Rng) -> None:
        """Add to a model's sample, after its pieces. A model past the limit has none."""
        if (model := self.by_name.get(name)) is None:
            return
        self._rows -= model.reservoir.rows
        model.reservoir.expire(model.forgetting, model.now_ms)
        model.reservoir.add(sample)
        self._rows += model.reservoir.rows
        self._touched[name] = model
        self._thin(model, rng)
        self._shared_rows = min(self._shared_rows, self._rows)
        # Sharing looks at every model, so it waits for a new row for each.
        if self._rows > max(self.params.cell_budget, self._shared_rows + len(self.by_name) - 1):
            self._share_rows(rng)
            self._shared_rows = self._rows

    def remove(self, name: str) -> Model:
        model = self.by_name.pop(name)
        self.cells -= model.cells
        self._rows -= model.reservoir.rows
        self._touched.pop(name, None)
        return model

    def idlest(self, spared: Container[str]) -> Model | None:
        """The model whose newest data is oldest, of those that are not `spared`."""
        heap = self._by_age
        if not len(self.by_name) <= len(heap) <= 2 * len(self.by_name):
            heap[:] = sorted((model.now_ms, name) for name, model in self.by_name.items())
        passed, found = [], None
        while heap and not found:
            now_ms, name = heap[0]
            if (model := self.by_name.get(name)) is None:
                heapq.heappop(heap)
            elif model.now_ms != now_ms:
                heapq.heapreplace(heap, (model.now_ms, name))
            elif name in spared:
                passed.append(heapq.heappop(heap))
            else:
                found = model
        for entry in passed:
            heapq.heappush(heap, entry)
        return found

    def take_touched(self) -> list[Model]:
        """The models whose cells or sample have changed since the last call."""
        touched, self._touched = self._touched, {}
        return list(touched.values())

    def copy(self) -> "Models":
        models = (model.copy() for model in self.by_name.values())
        return Models(self.spec, self.params, self.max_models, models)

    def _share_rows(self, rng: Rng) -> None:
        """Thin the largest samples, but not below what percentiles need while there is room."""
        params = self.params
        least = percentile_rows(params)
        if self._rows > row_budget(params) or self.model_rows < least:
            least = least_rows(params)
        if self.model_rows > least:
            sizes = (model.reservoir.rows for model in self.by_name.values())
            share = fair_share(sizes, params.cell_budget // 2)
            self.model_rows = max(least, min(share, self.model_rows))
            for model in self.by_name.values():
                self._thin(model, rng)

    def _thin(self, model: Model, rng: Rng) -> None:
        rows = self.model_rows if model.now_ms else min(self.model_rows, self._undated_rows)
        if model.reservoir.outgrows(rows, self.params.max_k):
            self._rows -= model.reservoir.rows
            model.thin_sample(rows, self.params.max_k, rng)
            self._rows += model.reservoir.rows
            self._touched[model.name] = model

    def _squeeze(self, rng: Rng) -> None:
        panes = [(model, pane) for model in self.by_name.values() for pane in model.panes.values()]
        target_cells = int(_FULLNESS_AFTER_SQUEEZE * self.params.cell_budget)
        share = fair_share((pane.cells for _, pane in panes), target_cells)
        self.pane_cells = max(share, self.params.least_cells)
        for model, pane in panes:
            if pane.cells > self.pane_cells:
                model.shrink(pane, self.pane_cells, self.params, rng)
                self._touched[model.name] = model
        self.cells = sum(pane.cells for _, pane in panes)
