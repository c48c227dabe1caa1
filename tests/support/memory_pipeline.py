"""The services' real jobs and loops on a MemoryLog."""

import json
from dataclasses import fields

from ksharp.pipeline.jobs import SET_UP
from ksharp.pipeline.scales import ScaleLearner
from ksharp.settings.pipeline import GROUPS, PipelineSettings
from tests.support.documents import DocumentJoiner
from tests.support.memory_log import MemoryLog
from tests.support.memory_loop import Recorder, memory_loop


def pipeline_settings(**values):
    """Settings from one flat list of field names."""
    groups = {
        name: group(
            **{one.name: values.pop(one.name) for one in fields(group) if one.name in values}
        )
        for name, group in GROUPS.items()
    }
    assert not values, f"No such settings: {values}"
    return PipelineSettings(**groups)


class MemoryPipeline:
    def __init__(self, partitions=1, **settings):
        self.settings = {"topic": "vectors", "k": 2, "dim": 2, "emit_interval_s": 1.0, **settings}
        self.names = pipeline_settings(**self.settings).connection.names
        self.log = MemoryLog()
        self.log.create_pipeline(self.names, partitions, settings.get("tiers", 1))
        self.heard = {role: Recorder() for role in SET_UP}

    def loop(self, role, **changes):
        settings = pipeline_settings(**self.settings | changes)
        if role == "worker":
            ScaleLearner(self.log.store, settings).learn()
        setup = SET_UP[role](self.log.store, settings)
        return memory_loop(
            self.log, setup.job, setup.group, setup.topic, setup.transactional_id, self.heard[role]
        )

    def send(self, values, partition=0, **options):
        self.log.produce(self.names.vectors, values, partition, **options)

    def documents(self):
        joiner = DocumentJoiner()
        records = self.log.read(self.names.centers)
        return list(filter(None, (joiner.add(one.key(), one.value()) for one in records)))

    def labels(self):
        return [json.loads(record.value()) for record in self.log.read(self.names.labels)]
