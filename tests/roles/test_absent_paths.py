import msgpack

from ksharp.roles.claims import read_progress
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline


def test_a_service_reports_a_path_until_a_record_has_it(caplog):
    pipeline = MemoryPipeline(field="v", keep=("id", "note"))
    loops = [pipeline.loop(role) for role in ("worker", "merger", "labeller")]
    groups = pipeline.names.worker_group(), pipeline.names.labeller_group

    def absent_after(total, **more):
        missing = total - len(pipeline.labels())
        pipeline.send([msgpack.packb({"v": [1.0, 2.0], "id": 1, **more})] * missing)
        turn_until(
            lambda: (
                len(pipeline.labels()) == total == ([{}, *pipeline.documents()][-1]).get("count")
            ),
            *loops,
        )
        return [read_progress(pipeline.log.store, pipeline.names).absent[one] for one in groups]

    assert absent_after(5) == [[], []]
    assert absent_after(50) == [["--keep note"]] * 2
    assert [one.levelname for one in caplog.records if "--keep note" in one.message] == [
        "ERROR"
    ] * 2
    assert absent_after(51, note="rare") == [[], []]
