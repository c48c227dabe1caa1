"""What a centers document says beside the clusters' numbers: examples, keywords and news."""

import json
from typing import Any

from ksharp.core.sample.description import Description, Emerging
from ksharp.core.sample.profiles import Profile
from ksharp.core.space import Space
from ksharp.topics.fields import Fields, Unreadable

PROFILE_KEYS = "keywords", "examples"


def describe_document(document: dict[str, Any], description: Description, space: Space) -> None:
    """Add the description's fields to the document of the result that it describes."""
    clusters = document["clusters"]
    if description.recent_shares is not None:
        document["recent_records"] = description.recent_records
        for cluster, share in zip(clusters, description.recent_shares.tolist(), strict=True):
            cluster["recent_share"] = _short(share)
    for cluster, profile in zip(clusters, description.profiles or (), strict=False):
        cluster |= _profile_fields(profile)
    document["emerging"] = [_group_fields(group, space) for group in description.emerging]


def profile_of(group: dict[str, Any]) -> dict[str, Any]:
    """The keywords and examples of a document's cluster or emerging group, where it has them."""
    return {name: group[name] for name in PROFILE_KEYS if name in group}


def has_examples(document: dict[str, Any]) -> bool:
    return any(cluster.get("examples") for cluster in document["clusters"])


def example_line(example: dict[str, Any]) -> str:
    """Its text, or else its fields."""
    return " ".join((example["text"] or fields_line(example)).split())


def fields_line(example: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in example["fields"].items()
    )


def without_profile(group: dict[str, Any]) -> dict[str, Any]:
    """For a record that has no room for them."""
    return group | {name: [] for name in profile_of(group)}


def pack_profiles(document: dict[str, Any]) -> bytes:
    """The clusters' keywords and examples by id, as JSON. Empty where there are none."""
    profiles = {one["id"]: profile_of(one) for one in document["clusters"] if one.get("examples")}
    text = json.dumps(profiles, separators=(",", ":"), ensure_ascii=False) if profiles else ""
    return text.encode(errors="replace")


def unpack_profiles(packed: bytes) -> dict[int, dict[str, Any]]:
    try:
        profiles = json.loads(packed or b"{}")
        fields = Fields(profiles)
        return {int(key): profile_of(fields.take(key, dict)) for key in profiles}
    except (ValueError, RecursionError) as error:
        raise Unreadable("expected 'profiles' to be a JSON object by cluster id") from error


def _group_fields(group: Emerging, space: Space) -> dict[str, Any]:
    return {
        "center": space.original_units(group.sighting.center).tolist(),
        "count": group.count,
        "first_seen_ms": group.sighting.first_seen_ms or None,
        "keywords": [],
        "examples": [],
    } | (_profile_fields(group.profile) if group.profile else {})


def _profile_fields(profile: Profile) -> dict[str, Any]:
    examples = [
        {"text": example.text, "fields": example.fields or {}, "distance": _short(example.distance)}
        for example in profile.examples
    ]
    return {"keywords": list(profile.keywords), "examples": examples}


def _short(estimate: float) -> float:
    return float(f"{estimate:.4g}")
