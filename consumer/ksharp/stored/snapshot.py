"""A Clusterer of one model, stored without rounding, so that it carries on exactly."""

from dataclasses import replace

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from ksharp.core.clusterer import Snapshot
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.models import Models
from ksharp.core.params import Params, Reducer, Seeding
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.reduce.guide import Guide
from ksharp.core.sample.rows import Sample
from ksharp.core.solve.guiding import Guiding
from ksharp.stored.cells import (
    MOST_COORDINATE,
    MOST_ERROR,
    MOST_WEIGHT,
    Cells,
    pack_cells,
    unpack_cells,
)
from ksharp.stored.codec import Count, NonNegative, Positive, Unreadable, UpToMaxK, array, binary
from ksharp.stored.sample import SampleRows, pack_sample, unpack_sample
from ksharp.stored.state.ledger import StoredSpec, pack_spec, unpack_spec
from ksharp.stored.state.model import Block, StoredModel, pack_model, unpack_model
from ksharp.stored.state.result import StoredResult, pack_result, unpack_result


class StoredParams(Struct):
    """The algorithm's settings, with every size filled in."""

    k: UpToMaxK
    max_k: UpToMaxK
    reducer: Reducer
    seeding: Seeding
    chain_length: Positive
    chunk_size: Positive
    cells: Positive
    levels: Positive
    cell_budget: Positive
    opening_cells: Count
    trim: NonNegative
    auto: bool = False


class StoredGuide(Struct):
    size: UpToMaxK
    centers: bytes  # float64[size][dim]
    weights: bytes  # float64[size]
    errors: bytes  # float64[size]


class StoredSnapshot(Struct):
    spec: StoredSpec
    params: StoredParams
    seed: Count
    chunks: Count  # That have been reduced
    open_chunk: SampleRows | None  # The rows that fill no chunk yet
    chunk_guide: StoredGuide | None = None  # That the next chunk is cut by
    next_wait: Count = 0  # The index of the chunk that gets a new one
    pane_cells: Positive = 1  # The most cells in a pane
    model_rows: Positive = 1  # What the sample is thinned to
    model: StoredModel | None = None  # Its block and sample numbers index the next two
    blocks: list[Cells] = msgspec.field(default_factory=list)
    samples: list[SampleRows] = msgspec.field(default_factory=list)
    guide: StoredGuide | None = None  # The model's own
    new_weight: NonNegative = 0.0  # Since that guide
    result: StoredResult | None = None  # The last one that was read
    anchors: bytes = b""  # float64[ids][dim]: that result's, without rounding


def pack_snapshot(snapshot: Snapshot) -> StoredSnapshot:
    models, rows = snapshot.models, snapshot.open_chunk
    times_ms = rows.filled("times_ms")
    chunk = Sample(rows.vectors, times_ms, np.ones(len(rows)), rows.weights, rows.texts)
    stored = StoredSnapshot(
        pack_spec(models.spec),
        msgspec.convert(vars(models.params), StoredParams),
        snapshot.seed,
        snapshot.chunks,
        pack_sample(chunk, exact=True) if len(chunk) else None,
        _pack_guide(snapshot.guides.get(DEFAULT_MODEL)),
        snapshot.next_wait,
        models.pane_cells,
        models.model_rows,
    )
    if model := models.by_name.get(DEFAULT_MODEL):
        blocks, samples = model.blocks(), model.reservoir.blocks
        slots: dict[Block, int] = {block: slot for slot, block in enumerate(blocks)}
        slots |= {block: slot for slot, block in enumerate(samples)}
        stored.model = pack_model(model, None, slots)
        stored.blocks = [pack_cells(block, exact=True) for block in blocks]
        stored.samples = [pack_sample(block, exact=True) for block in samples]
        stored.guide, stored.new_weight = _pack_guide(model.guiding.guide), model.guiding.new_weight
    if result := snapshot.results.get(DEFAULT_MODEL):
        stored.result, stored.anchors = pack_result(result), binary(result.anchors)
    return stored


def unpack_snapshot(stored: StoredSnapshot) -> Snapshot:
    spec = unpack_spec(stored.spec)
    dim, restored, results = spec.space.dim, [], {}
    if stored.model:
        blocks = [unpack_cells(cells, dim) for cells in stored.blocks]
        samples = [unpack_sample(rows, dim) for rows in stored.samples]
        try:
            model = unpack_model(stored.model, spec, blocks.__getitem__, samples.__getitem__)
        except IndexError:
            raise Unreadable("its model names a block that it does not hold") from None
        model.guiding = Guiding(_unpack_guide(stored.guide, dim), stored.new_weight)
        restored.append(model)
    params = Params(dim=dim, metric=spec.space.metric, **asdict(stored.params))
    models = Models(spec, params, 1, restored)
    models.pane_cells, models.model_rows = stored.pane_cells, stored.model_rows
    if stored.result:
        result = unpack_result(stored.result, DEFAULT_MODEL, spec.space)
        anchors = array(stored.anchors, "anchors", result.centers.shape, MOST_COORDINATE)
        results[DEFAULT_MODEL] = replace(result, anchors=anchors)
    chunk = Points(np.empty((0, dim)))
    if stored.open_chunk:
        rows = unpack_sample(stored.open_chunk, dim)
        times_ms = rows.times_ms if spec.forgetting or rows.times_ms.any() else None
        chunk = Points(rows.vectors, rows.weights, times_ms, texts=rows.texts)
    guides = {DEFAULT_MODEL: guide} if (guide := _unpack_guide(stored.chunk_guide, dim)) else {}
    return Snapshot(models, stored.seed, stored.chunks, chunk, results, guides, stored.next_wait)


def _pack_guide(guide: Guide | None) -> StoredGuide | None:
    if guide is None:
        return None
    arrays = guide.centers, guide.weights, guide.errors
    return StoredGuide(len(guide.weights), *map(binary, arrays))


def _unpack_guide(stored: StoredGuide | None, dim: int) -> Guide | None:
    if stored is None:
        return None
    return Guide(
        CenterIndex(array(stored.centers, "centers", (stored.size, dim), MOST_COORDINATE)),
        array(stored.weights, "weights", (stored.size,), MOST_WEIGHT),
        array(stored.errors, "errors", (stored.size,), MOST_ERROR),
    )
