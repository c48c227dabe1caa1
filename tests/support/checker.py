"""Checks a finished pipeline's history for anomalies. It serves the simulation and chaos alike."""

import json
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ksharp.core.fleet.sums import HourSums
from ksharp.stored.baselines import join_parts
from ksharp.stored.centers import DocumentFollower
from ksharp.stored.history import read_history
from ksharp.stored.rejects import read_reject

# Cells may travel as float32, which has seven digits.
_TOLERANCE = 1e-5


class Anomaly(NamedTuple):
    kind: str
    detail: str


def check(history):
    """No anomaly means that every record was counted, rejected or skipped, and labelled, once."""
    checks = (
        *(_ranges, _tallies, _rejects),
        *(_versions, _ids, _counts, _means, _timelines, _events),
        *(_given_centers, _chosen_k, _half_lives, _source_sums, _baselines),
        *(_commands, _pins, _past, _given_names, _pinned_names, _event_names),
        *(_labels_once, _labels_right, _label_facts, _outliers),
    )
    return list(chain.from_iterable(one(history) for one in checks))


def _ranges(history):
    offsets = defaultdict(list)
    for partition, offset in sorted(history.inputs):
        offsets[partition].append(offset)
    covered = Counter()
    for message in history.messages:
        for partition, start, end in message.ranges:
            kept = offsets[partition]
            inside = kept[bisect_left(kept, start) : bisect_left(kept, end)]
            covered.update((partition, offset) for offset in inside)
    yield from _once("offset", Counter(history.inputs.keys()), covered)


def _tallies(history):
    """A range can cover a record that was never read. Then the counts fall short."""
    expectations = [expected for _, expected in history.inputs.values()]
    omitted = {
        "rejected": sum(len(one.refused_rows) for one in expectations),
        "skipped": sum(one.skipped for one in expectations),
        "missed": 0,
    }
    accepted = sum(len(one.vectors) for one in expectations)
    for name, count in {"accepted": accepted, **omitted}.items():
        found = sum(getattr(message.tally, name) for message in history.messages)
        yield from _equal("wrong tally", f"{name} in the summaries", count, found)
    excess = history.places.excess_vectors
    totals = {**omitted, "excess_vectors": excess, "gap_offsets": 0, "overlap_offsets": 0}
    for document in history.documents[-1:]:
        for name, count in totals.items():
            yield from _equal("wrong tally", f"{name} in the last result", count, document[name])


def _rejects(history):
    wanted = Counter(
        (*source, record.value())
        for source, (record, expected) in history.inputs.items()
        if expected.refused_rows
    )
    rejects = [read_reject(record) for record in history.rejects]
    found = Counter(
        (r.partition, r.offset, r.value) for r in rejects if r.reason != "too_many_models"
    )
    yield from _once("reject", wanted, found)


def _versions(history):
    last = {}
    for document in history.documents:
        model, (version, count) = document["model"], (document["version"], document["count"])
        if model in history.places.cut_short:  # it may have begun again, but not its versions
            count = 0
        if model in last and (version <= last[model][0] or count < last[model][1]):
            detail = f"{model} went from version and count {last[model]} to {version, count}"
            yield Anomaly("result taken back", detail)
        last[model] = version, count


def _ids(history):
    """An id is born once for a model's name, and comes in no other way."""
    used, alive = defaultdict(set), defaultdict(lambda: set(history.given))
    for document in history.documents:
        model, born = document["model"], set(document["born"])
        ids = {cluster["id"] for cluster in document["clusters"]}
        if odd := (born & used[model]) | (ids - born - alive[model]):
            yield Anomaly("id used again", f"{odd} in {_version_of(document)}")
        used[model] |= ids
        alive[model] = ids


def _given_centers(history):
    """They are the first result, or its start. A model that began by itself would have births."""
    for first in history.documents[:1] if history.given else ():
        centers = {cluster["id"]: cluster["center"] for cluster in first["clusters"]}
        wanted, found = (1, [], set(history.given)), (first["version"], first["born"], set(centers))
        yield from _equal("wrong start", "version, births, ids", wanted, found)
        if not first["count"]:
            yield from _equal("wrong start", "centers", history.given, centers)


def _chosen_k(history):
    """Under -k auto a result has the k that it gives, within the limit, and they hold it all."""
    for document in history.documents:
        if most := document.get("max_k"):
            weights = [cluster["weight"] for cluster in document["clusters"]]
            whole = math.isclose(sum(weights), document["weight"], rel_tol=_TOLERANCE)
            if not (whole and len(weights) == document["k"] <= most):
                found = f"k {document['k']} of {most}, and {weights} of {document['weight']}"
                yield Anomaly("wrong k", f"{_version_of(document)} has {found}")


def _counts(history):
    places = history.places
    yield from _equal("wrong count", "models", sorted(places.counts), sorted(history.latest))
    for model, document in history.latest.items():
        whole = model not in places.cut_short
        count = len(history.by_model[model][0]) if whole else places.counts[model]
        yield from _equal("wrong count", f"vectors of {model}", count, document["count"])


def _events(history):
    """Each birth and retirement is told once. So is a group, if its document shows it."""
    wanted, groups, alive = Counter(), Counter(), set()
    for document in history.documents:
        if "emerging" not in document:  # of 0.1.0, which told nothing
            continue
        where = document["model"], document["version"]
        for kind in "born", "retired":
            wanted.update((kind, *where, cluster) for cluster in document[kind])
        alive |= _model_ids(document)
        alive -= {(document["model"], cluster) for cluster in document["retired"]}
        groups.update(("emerged", *where, group["first_seen_ms"]) for group in document["emerging"])
    # These went with their model, and no document says so.
    removed = alive.difference(*map(_model_ids, history.latest.values()))
    wanted.update(("retired", model, None, cluster) for model, cluster in removed)
    found = Counter()
    for one in history.told:
        kind, model = one["event"], one["model"]
        subject = one["first_seen_ms"] if kind == "emerged" else one.get("cluster")
        if kind in ("spiked", "stale"):  # which no document shows
            news = kind, model, one["first_seen_ms" if kind == "spiked" else "version"], subject
            wanted[news], found[news] = 1, found[news] + 1
            continue
        version = None if kind == "retired" and (model, subject) in removed else one["version"]
        found[kind, model, version, subject] += 1
    yield from _once("event", wanted + (groups & found), found)


def _model_ids(document):
    return {(document["model"], cluster["id"]) for cluster in document["clusters"]}


def _commands(history):
    """Each is answered once, and carried out unless it cannot be."""
    sent = Counter(command.id for command in history.commands)
    yield from _once("answer", sent, Counter(answer.id for answer in history.answers))
    for wrong in history.places.wrong_answers:
        yield Anomaly("wrong answer", str(wrong))


def _pins(history):
    """Each pin is served, and only a command ends it."""
    answers = {answer.id: answer for answer in history.answers if not answer.refusal}
    done = [command for command in history.commands if command.id in answers]
    wanted = {(one.model, answers[one.id].version) for one in done if one.action.startswith("pin")}
    found = {(one["model"], one["version"]) for one in history.served if "pinned_ms" in one}
    yield from _equal("wrong pin", "pins served", wanted, found)
    in_use, ended = {}, Counter()
    for document in history.served:
        model, was_pinned = document["model"], in_use.pop(document["model"], None)
        if "pinned_ms" in document:
            in_use[model] = document["version"]
        elif was_pinned:
            ended[model] += 1
    if lapsed := ended - Counter(one.model for one in done if one.action in ("unpin", "drop")):
        yield Anomaly("wrong pin", f"pins that ended unasked: {dict(lapsed)}")
    in_use = {model: version for model, version in in_use.items() if model in history.latest}
    yield from _equal("wrong pin", "pins at the end", history.places.pins, in_use)


def _past(history):
    """The history ends with each model's newest result, and has nothing of a removed model."""
    kept = {result.model: result.version for result in read_history(history.history)}
    newest = {model: document["version"] for model, document in history.latest.items()}
    yield from _equal("wrong history", "the newest versions kept", newest, kept)


def _given_names(history):
    """A name shows from the next result on, and then may only move to a retired id's successor."""
    due, given, alive = defaultdict(list), defaultdict(dict), defaultdict(dict)
    for model, name, answer in history.namings:
        if not answer.refusal:
            due[model].append((answer.version, name))
        elif model in history.latest and name.id in _names(history.latest[model]):
            yield Anomaly("wrong answer", f"{model} has a cluster for {name}: {answer}")
    heirs = {
        (one["model"], one["cluster"]): one["successors"][0]["cluster"]
        for one in history.told
        if one.get("successors")
    }
    for document in history.documents:
        model, names, wanted = document["model"], _names(document), given[document["model"]]
        while due[model] and due[model][0][0] < document["version"]:
            if (name := due[model].pop(0)[1]).id in alive[model]:
                wanted[name.id] = name.text
        found = _names(document, given=True)
        moved = {(heirs.get((model, old)), wanted.get(old)) for old in document["retired"]}
        kept = {one: text for one, text in wanted.items() if text and one in names}
        wanted = dict(moved & found.items()) | kept
        yield from _equal("wrong name", f"given in {_version_of(document)}", wanted, found)
        given[model], alive[model] = found, names


def _pinned_names(history):
    """A name that is given under a pin shows there too."""
    answers = {answer.id: answer for answer in history.answers if not answer.refusal}
    since_pin = defaultdict(dict)
    for command in (one for one in history.commands if one.id in answers):
        if command.action == "name":
            name = json.loads(command.document)
            since_pin[command.model][name["id"]] = name["text"] or None
        else:
            since_pin.pop(command.model, None)
    for model, document in {one["model"]: one for one in history.served}.items():
        if model in history.places.pins:
            wanted = {
                one: text for one, text in since_pin[model].items() if one in _names(document)
            }
            found = {one: _names(document, given=True).get(one) for one in wanted}
            yield from _equal("wrong name", f"given in the pin of {model}", wanted, found)


def _event_names(history):
    """An event has its cluster's name in that result, or for a retired one in the result before."""
    names, last = {}, {}
    for document in history.documents:
        model = document["model"]
        before, last[model] = last.get(model, {}), _names(document)
        names[model, document["version"]] = before | last[model]
    for event in history.told:
        # A removed model's clusters have no successors, and their names are erased.
        if "name" in event and (event["event"] in ("born", "spiked") or event.get("successors")):
            wanted = names.get((event["model"], event["version"]), {}).get(event["cluster"])
            if wanted is not None and wanted != event["name"]:
                yield Anomaly("wrong name", f"expected {wanted!r} in {event}")


def _names(document, *, given=False):
    clusters = (one for one in document["clusters"] if one.get("name_given") or not given)
    return {cluster["id"]: cluster.get("name") for cluster in clusters}


def _version_of(document):
    return f"version {document['version']} of {document['model']}"


def _means(history):
    for model, document in history.latest.items():
        if model in history.places.cut_short:
            continue
        vectors, times_ms = history.by_model[model]
        weights = _weights(times_ms, history.spec.forgetting)
        if history.former_half_life_ms:
            yield from _weight_between(document, times_ms, history)
            continue
        mean = np.average(vectors, axis=0, weights=weights)
        if not np.isclose(document["weight"], weights.sum(), rtol=_TOLERANCE):
            detail = f"{model}: expected {weights.sum()}, found {document['weight']}"
            yield Anomaly("wrong weight", detail)
        found = {"state": _state_mean(history, model)}
        if document["metric"] == "euclidean":  # unit centers do not average to the mean
            sizes = [cluster["weight"] for cluster in document["clusters"]]
            found["centers"] = np.average(_centers(document), axis=0, weights=sizes)
        for where, other in found.items():
            yield from _same_mean(f"the {where} of {model}", mean, other, vectors)


def _state_mean(history, model):
    state = history.state[model]
    return np.average(state.means, axis=0, weights=state.weights)


def _same_mean(what, wanted, found, vectors):
    if np.abs(found - wanted).max() > _TOLERANCE * np.abs(vectors).max():
        yield Anomaly("wrong mean", f"{what}: expected {wanted}, found {found}")


def _timelines(history):
    """Each step holds exactly the vectors of its time, as far as the window reaches."""
    for model in history.latest.keys() - history.places.cut_short:
        _, times_ms = history.by_model[model]
        if history.spec.forgetting.window_ms:
            times_ms = times_ms[_weights(times_ms, history.spec.forgetting) > 0]
        if (timeline := history.timelines[model]) is None:
            if not history.upgraded:
                yield Anomaly("wrong timeline", f"{model} has none")
            continue
        wanted = np.diff(np.searchsorted(np.sort(times_ms), timeline.edges_ms))
        found = timeline.counts.sum(axis=0)
        lacking = len(times_ms) - found.sum()
        if (found > wanted).any() or (lacking and not history.upgraded):
            yield Anomaly(
                "wrong timeline", f"{model}: expected {wanted} of {len(times_ms)}, found {found}"
            )


def _weight_between(document, times_ms, history):
    """Each vector has faded at the former half-life for a while, and then at the present one."""
    half_lives_ms = sorted([history.former_half_life_ms, history.spec.forgetting.half_life_ms])
    least, most = ((0.5 ** ((times_ms.max() - times_ms) / one)).sum() for one in half_lives_ms)
    if not least * (1 - _TOLERANCE) <= document["weight"] <= most * (1 + _TOLERANCE):
        detail = f"{document['model']}: expected {least} to {most}, found {document['weight']}"
        yield Anomaly("wrong weight", detail)


def _half_lives(history):
    """A new one is never taken back, and each result has its summaries' weight under the two.

    The state has their mean.
    """
    if not (former_ms := history.former_half_life_ms):
        return
    present_ms = history.spec.forgetting.half_life_ms
    found = [document["half_life_ms"] for document in history.documents]
    last = {document["half_life_ms"] for document in history.latest.values()}
    if last != {present_ms} or (present_ms, former_ms) in pairwise(found):
        yield Anomaly("wrong half-life", f"the last results have {last}, or an old one came back")
    for model in history.latest.keys() - history.places.cut_short:
        documents = [one for one in history.documents if one["model"] == model]
        counts = [one["count"] for one in documents if one["half_life_ms"] == former_ms]
        wanted, mean = _faded_summaries(history, model, max(counts, default=0))
        vectors, _ = history.by_model[model]
        yield from _same_mean(f"the state of {model}", mean, _state_mean(history, model), vectors)
        for document in documents:
            weight, choices = (
                document["weight"] + document["trimmed_weight"],
                wanted[document["count"]],
            )
            if not np.isclose(weight, choices, rtol=_TOLERANCE).any():
                detail = f"{_version_of(document)}: expected {choices}, found {weight}"
                yield Anomaly("wrong weight", detail)
                break


def _faded_summaries(history, model, count_at_change):
    """A model's weights by count, after each of its pieces, and its mean after the last.

    A slice of a piece may add weight and no count.
    """
    weights, count, weight, total, now_ms = defaultdict(list), 0, 0.0, 0.0, 0
    for piece in (one for message in history.messages for one in message.pieces):
        if piece.model == model:
            half_life_ms = history.spec.forgetting.half_life_ms
            if count < count_at_change:
                half_life_ms = history.former_half_life_ms
            then_ms, now_ms = now_ms, max(now_ms, piece.time_ms)
            old, new = 0.5 ** ((now_ms - np.array([then_ms, piece.time_ms])) / half_life_ms)
            weight = old * weight + new * piece.summary.weight
            total = old * total + new * (piece.summary.weights @ piece.summary.means)
            count += piece.count
            weights[count].append(weight)
    return weights, total / weight


def _source_sums(history):
    """The summaries have the count and mean of each source's readings in each hour."""
    if not history.baseline_by:
        return
    sums = HourSums.join(piece.sums for message in history.messages for piece in message.pieces)
    rows = {key: at for at, key in enumerate(zip(sums.sources, sums.hours, strict=True))}
    wanted = Counter({key: len(vectors) for key, vectors in history.readings.items()})
    yield from _once("reading", wanted, Counter({key: sums.counts[rows[key]] for key in rows}))
    for key in rows.keys() & wanted.keys():
        vectors, found = history.readings[key], sums.means[rows[key]]
        yield from _same_mean(f"the sums of {key}", np.mean(vectors, axis=0), found, vectors)


def _baselines(history):
    """Each reading is in its baseline or waits, and labellers get the baselines that are stored.

    This needs readings with no incident, and no forgetting that lasts into the next day.
    """
    if not history.baseline_by:
        return
    fleet, by_source, readings = history.fleet, Counter(), defaultdict(list)
    for (source, hour), vectors in history.readings.items():
        by_source[source] += len(vectors)
        readings[source, hour % 24] += vectors
    sources, waiting = fleet.baselines.sources, fleet.waiting
    counts = dict(zip(sources, fleet.counts.tolist(), strict=True))
    yield from _equal("wrong baseline", "readings by source", dict(by_source), counts)
    stored, parts = _by_source_and_hour(fleet.baselines), defaultdict(list)
    for key, (weight, mean, deviation) in stored.items():
        parts[key].append((weight, mean, np.square(deviation)))
    for at in range(len(waiting or ())):
        key = waiting.sources[at], int(waiting.hours[at]) % 24
        parts[key].append((waiting.counts[at], waiting.means[at], waiting.variances[at]))
    wanted = Counter({key: len(vectors) for key, vectors in readings.items()})
    found = Counter({key: sum(weight for weight, *_ in own) for key, own in parts.items()})
    yield from _once("baseline reading", wanted, found)
    for key in wanted if wanted == found else ():
        yield from _baseline_moments(key, np.array(readings[key]), parts[key])
    follower = DocumentFollower(baselines=True)
    follower.catch_up(history.centers)
    served = _by_source_and_hour(join_parts(follower.baselines("default"), history.spec.space.dim))
    if odd := sorted({key for key, _ in stored.items() ^ served.items()}):
        yield Anomaly("wrong baseline", f"those served are not those stored, first {odd[:3]}")


def _baseline_moments(key, vectors, parts):
    """A baseline pulls a far reading in, so it may be out by what one reading could move it."""
    weights, means, variances = map(np.array, zip(*parts, strict=True))
    mean = np.average(means, axis=0, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, axis=0, weights=weights)
    reach = np.abs(vectors - vectors.mean(axis=0)).max(axis=0) + _TOLERANCE * np.abs(vectors).max()
    for name, error, most in [
        ("mean", mean - vectors.mean(axis=0), reach / len(vectors)),
        ("variance", variance - vectors.var(axis=0), reach**2 / len(vectors)),
    ]:
        if (np.abs(error) > most).any():
            yield Anomaly("wrong baseline", f"the {name} of {key} is out by {error}")


def _by_source_and_hour(baselines):
    return {
        (source, hour): (float(weight), tuple(mean.tolist()), tuple(deviation.tolist()))
        for hour, table in baselines.tables.items()
        for source, weight, mean, deviation in zip(baselines.sources, *table.columns, strict=False)
        if weight
    }


def _weights(times_ms, forgetting):
    now_ms = times_ms.max()
    if forgetting.half_life_ms:
        return 0.5 ** ((now_ms - times_ms) / forgetting.half_life_ms)
    if forgetting.window_ms:
        age_panes = now_ms // forgetting.pane_ms - times_ms // forgetting.pane_ms
        return (age_panes < forgetting.window_ms // forgetting.pane_ms).astype(float)
    return np.ones(len(times_ms))


def _labels_once(history):
    wanted = Counter()
    for source, (_, expected) in history.inputs.items():
        wanted.update((*source, row, True) for row in expected.vectors)
        unlabelled = (None,) if expected.skipped else expected.refused_rows
        wanted.update((*source, row, False) for row in unlabelled)
    found = Counter(
        (one["partition"], one["offset"], one["row"], _is_answer(one, history))
        for one in history.labelled
    )
    yield from _once("label", wanted, found)


def _is_answer(label, history):
    """Whether it has a cluster, or has none because its model lacked a place."""
    placeless = label["reason"] == "no_model" and label["model"] in history.places.cut_short
    return label["cluster"] is not None or placeless


def _labels_right(history):
    versions = {
        (document["model"], document["version"]): (
            [cluster["id"] for cluster in document["clusters"]],
            _centers(document),
        )
        for document in history.served
    }
    for record, label in zip(history.labels, history.labelled, strict=True):
        source, expected = history.inputs.get((label["partition"], label["offset"]), (None, None))
        if label["cluster"] is None or not source or label["row"] not in expected.vectors:
            continue
        ids, centers = versions.get((history.model_of(source), label["version"]), ([], None))
        if label["cluster"] not in ids or record.key() != source.key():
            yield Anomaly("wrong label", f"{label} names no published cluster, or another key")
            continue
        distances = np.linalg.norm(centers - expected.vectors[label["row"]], axis=1)
        if distances[ids.index(label["cluster"])] > distances.min() + _TOLERANCE * distances.max():
            yield Anomaly("wrong label", f"{label} is nearer to cluster {ids[distances.argmin()]}")


def _label_facts(history):
    """A label has its record's time and source, and a name that its version has given its id."""
    names = defaultdict(set)  # a pinned version can be renamed
    for document in history.served:
        for cluster, name in _names(document).items():
            names[document["model"], document["version"], cluster].add(name)
    for label in history.labelled:
        record, _ = history.inputs.get((label["partition"], label["offset"]), (None, None))
        if label["cluster"] is None or not record:
            continue
        if history.baseline_by and label.get("source") != record.key().decode():
            yield Anomaly("wrong label", f"{label} is of source {record.key()}")
        if history.upgraded:  # from a release whose labels have neither
            continue
        if label["time_ms"] != record.timestamp()[1]:
            yield Anomaly("wrong label", f"{label} is of time {record.timestamp()[1]}")
        known = names.get((label["model"], label["version"], label["cluster"]))
        if known and label["name"] not in known:
            yield Anomaly("wrong name", f"expected one of {known} in {label}")


def _outliers(history):
    """They are the labels from the percentile up, byte for byte."""
    least = history.outlier_percentile or math.inf
    wanted = Counter(
        (record.key(), record.value())
        for record, label in zip(history.labels, history.labelled, strict=True)
        if (label.get("outlier_percentile") or 0) >= least
    )
    found = Counter((outlier.key(), outlier.value()) for outlier in history.outliers)
    yield from _once("outlier", wanted, found)


def _centers(document):
    """In the clustering space."""
    centers = np.array([cluster["center"] for cluster in document["clusters"]])
    return centers / document.get("scales", 1)


def _once(what, wanted, found):
    for kind, odd in (("lost", wanted - found), ("duplicate", found - wanted)):
        if odd:
            yield Anomaly(f"{kind} {what}", f"{odd.total()} of them, first {list(odd)[:3]}")


def _equal(kind, what, wanted, found):
    if wanted != found:
        yield Anomaly(kind, f"{what}: expected {wanted}, found {found}")
