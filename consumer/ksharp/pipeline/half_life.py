"""Changes a pipeline's fixed half-life, for a service that names the one it is to replace."""

import logging
import uuid
from dataclasses import replace

from ksharp.errors import KsharpError
from ksharp.roles.claims import check_settings, read_progress, release_settings
from ksharp.roles.recovery import merged_settings
from ksharp.runtime.ports import Store
from ksharp.settings.pipeline import PipelineSettings
from ksharp.stored.progress import Progress, claim_output, proven_output

log = logging.getLogger(__name__)


def former_half_life_ms(settings: PipelineSettings) -> int | None:
    if (former_s := settings.service.half_life_was_s) is None:
        return None
    if not settings.model.half_life_s:
        raise KsharpError("--half-life-was needs --half-life, which gives the new one.")
    return round(1000 * former_s)


def as_fixed(settings: PipelineSettings, progress: Progress) -> PipelineSettings:
    """With the former half-life, if the pipeline still has that."""
    if not former_half_life_ms(settings):
        return settings
    former = replace(settings.model, half_life_s=settings.service.half_life_was_s)
    still = (progress.settings or {}).get("half-life") == former.spec().by_setting()["half-life"]
    return replace(settings, model=former) if still else settings


def change_fixed_half_life(store: Store, settings: PipelineSettings) -> None:
    """It does nothing the second time, so the flag may stay. The merger converts its own state."""
    if not former_half_life_ms(settings):
        return
    names = settings.connection.names
    progress = read_progress(store, names)
    # If the progress topic was lost, the merger's state says what the pipeline runs with.
    fixed = progress if progress.settings else Progress(proven=merged_settings(store, names))
    if (former := as_fixed(settings, fixed)) == settings:
        return
    check_settings(fixed, names, former.model.spec().by_setting())
    half_life = settings.model.spec().by_setting()["half-life"]
    log.info("changing the pipeline's half-life to %s", half_life)
    changed = {**(fixed.settings or {}), "half-life": half_life}
    if progress.proven is None:  # no worker has vouched for the claim, so it is made again
        store.write([claim_output(names, uuid.uuid4().hex, changed)])
        release_settings(store, names, progress.claims)
    else:
        store.write([proven_output(names, changed)])
