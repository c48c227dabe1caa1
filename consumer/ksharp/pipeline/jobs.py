"""Each role's job, with the group and topic that it works in."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ksharp.core.forgetting import Forgetting
from ksharp.core.model.rounding import is_large
from ksharp.files.documents import read_for_space
from ksharp.files.given import read_first_results, with_model_names
from ksharp.pipeline.decoding import make_decoder
from ksharp.pipeline.half_life import change_fixed_half_life, former_half_life_ms
from ksharp.pipeline.named_paths import path_search
from ksharp.pipeline.record_sizes import check_record_sizes
from ksharp.pipeline.scales import with_scales
from ksharp.roles.absent import PathWatch
from ksharp.roles.claims import check_settings, fix_settings, read_progress
from ksharp.roles.cursor import Reading
from ksharp.roles.held_chunks import MOST_CHUNKS
from ksharp.roles.labeller import LabellerJob, labelling_settings
from ksharp.roles.merger.job import MergerJob
from ksharp.roles.merger.models import MergerPlan
from ksharp.roles.tier import TierJob
from ksharp.roles.worker import WorkerJob, WorkerPlan
from ksharp.runtime.ports import Job, Store
from ksharp.settings.pipeline import PipelineSettings
from ksharp.stored.document import load_centers
from ksharp.stored.progress import Settings

# In small batches, sending labels takes longer than making them.
_LABEL_BATCH_BYTES = 500_000
# The one codec that every client reads as installed.
_GZIP = {"compression.type": "gzip", "compression.level": 1}


@dataclass(frozen=True)
class JobSetup:
    job: Job
    group: str
    topic: str
    transactional_id: str
    # A killed service's open transaction holds back all readers for this long.
    transaction_timeout_ms: int = 20_000
    producer_defaults: Mapping[str, object] = field(default_factory=dict)


def fixed_settings(settings: PipelineSettings) -> Settings:
    """All that a first run fixes. The fields are fixed only once they have yielded a vector."""
    fields = settings.input.fields
    return settings.model.spec().by_setting() | ({"fields": list(fields)} if fields else {})


def set_up_worker(store: Store, settings: PipelineSettings) -> JobSetup:
    settings = with_scales(store, settings)
    names, service = settings.connection.names, settings.service
    spec = settings.model.spec()
    params = settings.algorithm.params(spec.space)
    # A chunk size that was asked for also says how much one commit holds.
    most_chunks = MOST_CHUNKS if params.guided and settings.algorithm.chunk_size is None else 1
    plan = WorkerPlan(spec, params, settings.algorithm.seed, service.flush_interval_s, most_chunks)
    group, topic = names.worker_group(service.tier), names.tier_input(service.tier)
    output = names.tier_output(service.tier, service.tiers)
    job: Job
    if service.tier == 1:
        reading = Reading(store, names, group, topic, service.start)
        decoder = make_decoder(settings.input, spec)
        job = WorkerJob(reading, plan, decoder, output, fixed_settings(settings))
        job = PathWatch(job, reading, path_search(settings.input, spec, decoder))
    else:
        reading = Reading(store, names, group, topic, "earliest")
        job = TierJob(reading, plan, service.tier, output)
    _claim(store, settings)
    return _set_up_member(job, reading)


def set_up_merger(store: Store, settings: PipelineSettings) -> JobSetup:
    settings = with_scales(store, settings)
    names = settings.connection.names
    spec = settings.model.spec()
    algorithm, interval_s = settings.algorithm, settings.service.emit_interval_s
    params = algorithm.params(spec.space)
    init, max_models = algorithm.init, settings.model.max_models
    first_results = partial(read_first_results, init, spec, params, max_models) if init else None
    plan = MergerPlan(
        spec,
        params,
        algorithm.seed,
        interval_s,
        max_models,
        history_bytes=settings.service.history_mib * 2**20,
        first_results=first_results,
        former_half_life_ms=former_half_life_ms(settings),
    )
    job = MergerJob(store, names, plan)
    _claim(store, settings)
    # One id for the role, so that each merger fences the one before and ends its transaction.
    # It can therefore afford the time that writing a large state takes.
    group = names.merger_group
    defaults = _GZIP if is_large(params.max_k, params.dim) else {}
    return JobSetup(job, group, names.summaries, group, 60_000, defaults)


def set_up_labeller(store: Store, settings: PipelineSettings) -> JobSetup:
    settings = with_scales(store, settings)
    names, service = settings.connection.names, settings.service
    spec = replace(settings.model.spec(), forgetting=Forgetting())
    # A vector's weight has no bearing on its label, and neither has a text beside it.
    text_field = settings.input.text_field if spec.space.embedding else None
    input = replace(settings.input, weight_field=None, text_field=text_field)
    decoder = make_decoder(input, spec, partial=True)
    reading = Reading(store, names, names.labeller_group, names.vectors, service.start)
    shared, given = labelling_settings(fixed_settings(settings)), []
    if service.centers:
        documents = read_for_space(service.centers, spec.space).values()
        shared, given = {}, with_model_names([*map(load_centers, documents)], spec)
    check_settings(read_progress(store, names), names, shared)
    timing = service.flush_interval_s, service.longest_model_wait_s
    labelling = LabellerJob(reading, spec, shared, decoder, *timing, service.outliers, given)
    job = PathWatch(labelling, reading, path_search(input, spec, decoder))
    topics = [names.labels, names.progress, *([names.outliers] * (service.outliers is not None))]
    batch_bytes = min(_LABEL_BATCH_BYTES, *map(store.record_limit_bytes, topics))
    return replace(_set_up_member(job, reading), producer_defaults={"batch.size": batch_bytes})


def _claim(store: Store, settings: PipelineSettings) -> None:
    names = settings.connection.names
    check_record_sizes(store, settings)
    change_fixed_half_life(store, settings)
    progress = fix_settings(store, names, settings.model.spec().by_setting())
    check_settings(progress, names, fixed_settings(settings))


def _set_up_member(job: Job, reading: Reading) -> JobSetup:
    reading.verify()
    # Two live processes must never share an id.
    return JobSetup(job, reading.group, reading.topic, f"{reading.group}-{uuid.uuid4().hex}")


SET_UP = {"worker": set_up_worker, "merger": set_up_merger, "labeller": set_up_labeller}
