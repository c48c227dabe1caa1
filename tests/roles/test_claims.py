"""What a pipeline pins, and which services it refuses."""

import json

import pytest

from ksharp.decode.field_names import field_names, same_fields
from ksharp.errors import KsharpError
from ksharp.roles.claims import fix_settings, read_progress
from ksharp.stored.progress import claim_output, proven_output
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline, pipeline_settings

ROLES = ("worker", "merger", "labeller")
READING = {"cpu": 1, "mem": 100}


def telemetry():
    pipeline = MemoryPipeline(format="json", fields=("cpu", "mem"), k=1, name="pipe")
    pipeline.send([json.dumps(READING).encode()])
    return pipeline


def run_to(pipeline, count, **changes):
    loops = [pipeline.loop(role, **changes) for role in ROLES]
    turn_until(lambda: len(pipeline.labels()) == count, *loops)
    turn_until(lambda: pipeline.documents()[-1]["count"] == count, *loops)
    for loop in loops:
        loop.close()
    return pipeline.documents()[-1]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("cpu,mem", "after.cpu,after.mem", True),
        ("data.*.cpu,data.*.mem", "cpu,mem", True),
        ("cpu,mem", "load.cpu,host.mem", True),
        ("a.x,b.x", "v.a.x,v.b.x", True),
        ("cpu,mem", "mem,cpu", False),
        ("cpu,mem", "after.mem,after.cpu", False),
        ("cpu,mem", "cpu,disk", False),
        ("a.x,b.x", "b.x,a.x", False),
        ("x,a.x", "a.x,x", False),
        ("cpu.avg,mem.max", "mem.avg,cpu.max", False),
        ("0,1", "1,0", False),
    ],
)
def test_fields_are_the_same_if_each_keeps_its_name(old, new, same):
    assert same_fields(old.split(","), new.split(",")) == same


def test_field_names_leave_out_the_shared_start():
    assert field_names(["after.cpu.user", r"after.mem\.free"]) == ["cpu.user", r"mem\.free"]
    assert field_names(["after.cpu"]) == ["cpu"]


@pytest.mark.parametrize("role", ROLES)
def test_fields_in_another_order_are_refused(role):
    pipeline = telemetry()
    run_to(pipeline, 1)
    with pytest.raises(KsharpError, match=r"with --fields cpu,mem, but .* --fields mem,cpu"):
        pipeline.loop(role, fields=("mem", "cpu"))


def test_the_vector_may_move_and_its_names_stay_pinned():
    pipeline = telemetry()
    run_to(pipeline, 1)
    pipeline.send([json.dumps({"after": READING}).encode()])
    run_to(pipeline, 2, fields=("after.cpu", "after.mem"))
    pipeline.send([b"[1, 100]"])
    assert run_to(pipeline, 3, fields=None)["clusters"][0]["center"] == [1, 100]
    with pytest.raises(KsharpError, match="--fields cpu,mem"):
        pipeline.loop("worker", fields=("mem", "cpu"))


def test_a_pipeline_without_pinned_fields_adopts_the_first_that_fit_its_input():
    pipeline = telemetry()
    store, names = pipeline.log.store, pipeline.names
    old = pipeline_settings(**pipeline.settings).model.spec().by_setting()
    store.write([proven_output(names, old)])

    for starts, fields in enumerate([("cpu", "misspelt"), ("cpu", "mem")], 1):
        worker = pipeline.loop("worker", fields=fields)
        turn_until(lambda n=starts: len(pipeline.heard["worker"].restores) == n, worker)
        worker.close()

    assert read_progress(store, names).settings == old | {"fields": ["cpu", "mem"]}


def test_a_running_labeller_stops_once_other_fields_are_pinned():
    pipeline = telemetry()
    labeller = pipeline.loop("labeller", fields=("mem", "cpu"))
    turn_until(lambda: pipeline.heard["labeller"].restores, labeller)
    with pytest.raises(KsharpError, match="--fields cpu,mem"):
        turn_until(pipeline.labels, labeller, pipeline.loop("worker"), pipeline.loop("merger"))


def test_a_claim_that_lost_pins_none_of_its_further_settings():
    pipeline = MemoryPipeline()
    store, names = pipeline.log.store, pipeline.names
    claims = {"dim": 2}, {"dim": 3, "fields": ["a", "b", "c"]}
    store.write([claim_output(names, str(number), one) for number, one in enumerate(claims)])
    pinned = fix_settings(store, names, {"fields": ["x", "y"]}).settings
    assert pinned == {"dim": 2, "fields": ["x", "y"]}


@pytest.mark.parametrize("role", ROLES)
def test_a_service_with_another_topic_is_refused_before_it_writes(role):
    pipeline = telemetry()
    turn_until(lambda: pipeline.log.read(pipeline.names.summaries), pipeline.loop("worker"))
    written = pipeline.log.ends(pipeline.names.progress)
    with pytest.raises(KsharpError, match="reads topic vectors, not other"):
        pipeline.loop(role, topic=pipeline.log.create_topic("other"))
    assert pipeline.log.ends(pipeline.names.progress) == written


@pytest.mark.parametrize("role", ["merger", "labeller"])
def test_one_with_another_topic_that_came_first_gives_way_to_the_workers(role):
    pipeline = telemetry()
    pipeline.log.produce(pipeline.log.create_topic("other"), [b"bad"] * 5)
    stranger = pipeline.loop(role, topic="other")
    turn_until(lambda: pipeline.log.now_s > 3, stranger)
    pipeline.loop("worker").close()
    with pytest.raises(KsharpError, match="reads topic vectors, not other"):
        turn_until(lambda: False, stranger)
    stranger.close()

    loops = [pipeline.loop(one) for one in ROLES]
    turn_until(lambda: [one for one in pipeline.labels() if one["cluster"] is not None], *loops)
    assert pipeline.labels()[-1]["offset"] == 0
