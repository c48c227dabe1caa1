"""An upper bound on a service's resident memory, from its settings alone."""

from ksharp.core.params import Params
from ksharp.core.spec import Spec
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES

MIB = 2**20
# Python and its libraries, the Kafka client's queues, one batch, and rejects or labels in waiting.
BASE_BYTES = 320 * MIB
_NUMBER_BYTES = 8
_BOOKKEEPING_NUMBERS = 16  # beside each vector or cell: weight, time, label, distance and the like


def peak_bytes(role: str, spec: Spec, params: Params, max_models: int, tier: int = 1) -> int:
    """`role` is worker, merger or labeller."""
    # The papers' reducers keep a sampled point beside each mean, and copy a chunk to work on it.
    copies = 1 if params.reducer == "adaptive" else 2
    if role == "merger":
        rows = copies * (4 * most_cells(spec, params, max_models) + 8 * params.cells)
    elif role == "labeller":
        rows = 16 * params.k * (max_models if spec.model_by else 1)
    elif tier > 1:
        rows = copies * (48 * params.cells + params.cell_budget)
    else:
        # Among many models or panes, nearly every vector may remain a cell.
        split = bool(spec.model_by or spec.forgetting.window_ms)
        rows = copies * ((4 if split else 2) * params.chunk_size + 4 * params.cells)
    return BASE_BYTES + rows * (params.dim + _BOOKKEEPING_NUMBERS) * _NUMBER_BYTES


def batch_bytes(dim: int) -> int:
    """The most input to decode at once. A number takes a byte or more, so a batch this small holds
    no more than the largest record does, however its records differ from those before.
    """
    return min(MAX_RECORD_ROWS * dim, MAX_RECORD_VALUES)


def most_cells(spec: Spec, params: Params, max_models: int) -> int:
    """The most cells held at rest: the budget, or every pane's floor if that comes to more.

    A pane below `recipe.least_cells` could no longer tell k clusters apart.
    """
    panes = (max_models if spec.model_by else 1) * spec.forgetting.panes
    return max(params.cell_budget, panes * params.least_cells)
