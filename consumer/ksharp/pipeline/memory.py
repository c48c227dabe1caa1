"""An upper bound on a service's resident memory, from its settings alone.

`make manifests` translates `peak_bytes`, with all that it calls, into the chart's _memory.tpl.
docs/reference/memory.md gives the terms.
"""

from ksharp.core.fleet.baselines import HOURS
from ksharp.core.fleet.learning import most_sources
from ksharp.core.model.spikes import MOST_WATCHED_CLUSTERS
from ksharp.core.model.timeline import ENTRIES_PER_CELL, MOST_COUNTED_CELLS
from ksharp.core.params import Params
from ksharp.core.sample.reservoir import least_rows, model_rows, most_rows, row_budget
from ksharp.core.spec import Spec
from ksharp.core.time_counts import ENTRY_BYTES, MOST_STEPS
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES
from ksharp.embed.encoder import CACHE_BYTES, LONG_RUNS
from ksharp.embed.model_files import model_files
from ksharp.limits import MAX_RECORD_BYTES, MAX_TOKENS
from ksharp.roles.held_chunks import MOST_HELD_VALUES
from ksharp.roles.tier import FAN_IN
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import PipelineSettings

MIB = 2**20
# Python and its libraries, the Kafka client's queues, one batch, outputs in waiting, the list of
# past results, and the search for new groups.
BASE_BYTES = 320 * MIB
_NUMBER_BYTES = 8
_HELD_BYTES = 2 * MOST_HELD_VALUES * _NUMBER_BYTES  # reduced chunks that wait, and their copy
_BOOKKEEPING_NUMBERS = 16  # beside each vector or cell: weight, time, label, distance and the like
# Python's objects, as measured and rounded up.
_KEPT_BYTES = 1100  # a record's longest text, or its kept fields
_KEYWORD_BYTES = 12 * 2**10  # a sampled text while its words are counted
_PIECE_BYTES = 2 * 2**10
_LABEL_BYTES = 512
_PANE_BYTES = 8 * 2**10
_MODEL_BYTES = 32 * 2**10
_COUNTS_BYTES = ENTRIES_PER_CELL * ENTRY_BYTES  # a cell's counts by time
_STEPS_BYTES = 2 * MOST_STEPS * ENTRY_BYTES  # a model's least counts, or one cluster's timeline
_SOURCE_BYTES = 320  # its name
_SUM_ROWS = 6  # for a reading while it is summed by source, if each has a source of its own
# Copies of the baselines: learned, scored by, stored, published and in the client's queue.
_MERGER_BASELINES, _LABELLER_BASELINES = 7, 6
_RUNTIME_BYTES = 64 * MIB  # ONNX Runtime and a tokenizer
_ACTIVATION_BYTES = 200  # for each dimension of each token in a run


def peak_bytes(role: str, settings: PipelineSettings, tier: int = 1) -> int:
    """`role` is worker, merger or labeller."""
    sizes = _Sizes(settings)
    if role == "merger":
        return BASE_BYTES + sizes.merger()
    if role == "labeller":
        return BASE_BYTES + sizes.labeller() + _encoder_bytes(settings.model)
    if tier == 1:
        return BASE_BYTES + sizes.worker() + _encoder_bytes(settings.model)
    return BASE_BYTES + sizes.tier()


def _encoder_bytes(model: ModelSettings) -> int:
    if not model.embed:
        return 0
    runs = LONG_RUNS * MAX_TOKENS * model.spec().space.dim * _ACTIVATION_BYTES
    # While a model loads, its weights are held twice.
    return _RUNTIME_BYTES + CACHE_BYTES + 2 * model_files(model.embed).size_mib * MIB + runs


class _Sizes:
    """What each role holds beyond the base, in bytes."""

    def __init__(self, settings: PipelineSettings) -> None:
        self._spec = spec = settings.model.spec()
        self._params = params = settings.algorithm.params(spec.space)
        self._models = settings.model.max_models if spec.model_by else 1
        self._history = settings.service.history_mib * MIB
        self._row = (params.dim + _BOOKKEEPING_NUMBERS) * _NUMBER_BYTES
        # The papers' reducers keep a sampled point beside each mean, and work on a chunk's copy.
        self._cell = self._row * (1 if params.reducer == "adaptive" else 2)
        self._text = _KEPT_BYTES * bool(settings.input.text_field or spec.space.embedding)
        self._fields = _KEPT_BYTES * bool(settings.input.keep)
        # Workers know no limit on models, so each vector may become a piece of its own.
        self._piece = _PIECE_BYTES * bool(spec.model_by)
        fleet = bool(spec.baseline_by)
        self._piece += (_SUM_ROWS * self._row + _SOURCE_BYTES) * fleet
        self._baselines = most_sources(params.dim) * HOURS * (8 * params.dim + 64) * fleet

    def worker(self) -> int:
        params, spec = self._params, self._spec
        # Among many models or panes, nearly every vector may remain a cell.
        chunks = 4 if spec.model_by or spec.forgetting.window_ms else 2
        guide, summary = 2 * params.cells, max(2 * params.cells, params.opening_cells)
        cells = chunks * params.chunk_size + guide + summary
        per_vector = self._piece + self._text + self._fields
        return _HELD_BYTES + cells * self._cell + params.chunk_size * per_vector

    def tier(self) -> int:
        held = FAN_IN * self._params.cells  # cells, and at most as many sampled rows
        cells = 3 * held + self._params.cell_budget
        each = self._piece + self._row + self._text + self._fields + 4 * _COUNTS_BYTES
        return cells * self._cell + held * each

    def merger(self) -> int:
        params, spec, models = self._params, self._spec, self._models
        readable = bool(self._text or self._fields)
        one_sample = most_rows(model_rows(params), params.max_k, readable=readable)
        floors = models * most_rows(least_rows(params), params.max_k, readable=readable)
        sampled = max(floors, min(models * one_sample, max(one_sample, row_budget(params))))
        documents = models * params.max_k * 3 * (self._row + self._text + self._fields)  # as text
        counted = min(most_cells(spec, params, models), models * MOST_COUNTED_CELLS)
        return (
            (4 * most_cells(spec, params, models) + 8 * params.cells) * self._cell
            # Each sample and its stored form, and two working copies of one.
            + 2 * (sampled + one_sample) * (self._row + self._text + self._fields)
            # Counts by time and their stored form, and the work of thinning one model's.
            + (2 * counted + 6 * min(params.cell_budget, MOST_COUNTED_CELLS)) * _COUNTS_BYTES
            + (models + min(params.max_k, MOST_WATCHED_CLUSTERS)) * _STEPS_BYTES
            + one_sample * _KEYWORD_BYTES * bool(self._text)
            + models * (_MODEL_BYTES + spec.forgetting.panes * _PANE_BYTES)
            + _MERGER_BASELINES * self._baselines
            + documents  # each model may be pinned
            # Past results are held until their examples are forgotten.
            + (self._history + documents) * bool(spec.forgetting)
        )

    def labeller(self) -> int:
        params = self._params
        # A document as text and as Python's floats, the centers, and their index.
        model = _MODEL_BYTES + params.max_k * (16 * self._row + 8 * (self._text + self._fields))
        # All the labels of one record go in one transaction.
        labels = min(MAX_RECORD_ROWS, MAX_RECORD_BYTES // params.dim)
        baselines = _LABELLER_BASELINES * self._baselines
        return baselines + self._models * model + labels * (_LABEL_BYTES + self._fields)


def batch_bytes(dim: int) -> int:
    """The most input to decode at once. A number takes a byte or more, so a batch this small holds
    no more than the largest record does, however its records differ from those before.
    """
    return min(MAX_RECORD_ROWS * dim, MAX_RECORD_VALUES)


def most_cells(spec: Spec, params: Params, max_models: int) -> int:
    """The most cells held at rest: the budget, or every pane's floor if that comes to more.

    A pane below `params.least_cells` could no longer tell k clusters apart.
    """
    panes = (max_models if spec.model_by else 1) * spec.forgetting.panes
    return max(params.cell_budget, panes * params.least_cells)
