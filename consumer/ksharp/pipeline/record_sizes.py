"""Whether the least that must go in one record fits the pipeline's topics."""

from ksharp.core.scales import AUTO
from ksharp.errors import KsharpError
from ksharp.kafka.config import MESSAGE_BYTES
from ksharp.runtime.ports import Store
from ksharp.settings.pipeline import PipelineSettings
from ksharp.stored.centers import least_record_bytes

_SUMMARY_FRAME_BYTES = 512
_MOST_BYTES = MESSAGE_BYTES - 1024  # less the framing


def check_record_sizes(store: Store, settings: PipelineSettings) -> None:
    """Refuse at the start what would stop a service later, at the first record that is long."""
    names, space = settings.connection.names, settings.model.spec().space
    scales = (
        (1 / 3,) * space.dim if settings.model.scales == AUTO else space.scales
    )  # at full length
    center_bytes = least_record_bytes(space.dim, scales or ())
    # The papers' reducers keep a sampled point beside each mean.
    cell_bytes = _SUMMARY_FRAME_BYTES + space.dim * (
        8 if settings.algorithm.reducer == "adaptive" else 16
    )
    needs = {names.centers: center_bytes, names.history: center_bytes, names.summaries: cell_bytes}
    for topic, needed_bytes in needs.items():
        if needed_bytes > _MOST_BYTES:
            raise KsharpError(
                f"At --dim {space.dim}, a record of {topic} may need {needed_bytes:,} bytes, and "
                f"ksharp writes at most {_MOST_BYTES:,}. Lower --dim, or leave out "
                f"{'--reducer' if topic == names.summaries else '--scales'}."
            )
        if needed_bytes > (room_bytes := _room_bytes(store, topic)):
            raise KsharpError(
                f"At --dim {space.dim}, a record of {topic} may need {needed_bytes:,} bytes, and "
                f"it has room for {room_bytes:,}. Raise max.message.bytes on that topic."
            )


def _room_bytes(store: Store, topic: str) -> int:
    try:
        return store.record_limit_bytes(topic) if store.has_topic(topic) else _MOST_BYTES
    except KsharpError:  # which is for the role that writes to it to report
        return _MOST_BYTES
