"""Runs each example of input-records.md: its Python writes a record, and its command reads it."""

import re
import shlex
import sys
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import confluent_kafka
import numpy as np
import pytest

from ksharp.cli.services import run
from ksharp.pipeline.decoding import make_decoder
from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings
from tests.support.records import NOW_MS, record
from tests.support.registry_writers import Event

PAGE = (Path(__file__).parents[2] / "docs/reference/input-records.md").read_text()
START, *SECTIONS = PAGE.partition("\n## Examples\n")[2].partition("\n## ")[0].split("\n### ")


def block(section, language):
    return re.search(rf"```{language}\n(.*?)```", section, re.S)[1]


def settings(group, parameters):
    return group(**{one.name: parameters[one.name.removesuffix("_s")] for one in fields(group)})


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_the_example_yields_the_vector(section, registry, monkeypatch):
    section = section.replace("http://127.0.0.1:8081", registry.url)
    sent = {}
    producer = SimpleNamespace(produce=sent.__setitem__, flush=lambda: None)
    monkeypatch.setattr(confluent_kafka, "Producer", lambda _: producer)
    monkeypatch.setitem(sys.modules, "event_pb2", SimpleNamespace(Event=Event))
    exec(block(START, "python") + block(section, "python"), {})

    program, command, *arguments = shlex.split(block(section, "sh"))
    assert (program, command) == ("ksharp", "run")
    parameters = run.make_context(command, arguments).params
    spec = settings(ModelSettings, parameters).spec()
    value = sent[parameters["topic"]]
    records = [record(value.encode() if isinstance(value, str) else value)]
    decoder = make_decoder(settings(InputSettings, parameters), spec)
    decoder.prepare(records)
    decoded = decoder.decode(records, NOW_MS)
    expected, _ = spec.space.admit(np.array([[1.0, -2.5]]))
    np.testing.assert_allclose(decoded.points.vectors, expected, rtol=1e-6)
