"""The memory formula, translated into the chart, equals the program's."""

import itertools
import math
from dataclasses import replace

import pytest

from deploy.translator import Term, Translator
from ksharp.cli.services import worker
from ksharp.pipeline.memory import MIB, peak_bytes
from tests.support.tiny_model import DIM, write_model
from tests.system.chart import container_of, environment_of

SIZES = [
    (1, 2),
    ("auto", 384),
    (100, 128),
    (256, 1536),
    (5000, 768),
    (20, 50_000),
    (65_536, 65_536),
]
SETTINGS = [
    {},
    {"reducer": "kmeans#"},
    {"reducer": "kmeans++", "half-life": "1d"},
    {"cells": 70_000, "levels": 5, "max-k": 1000},
    {"chunk-size": 3_000_000, "cell-budget": 2_000_000},
    {"model-by": "key", "reducer": "kmeans#"},
    {"model-by": "key", "max-models": 200, "window": "1h"},
    {"model-by": "key", "window": "1.001s", "field": "v", "keep": ["id"]},
    {"baseline-by": "key", "half-life": "7d"},
    {"field": "v", "text-field": "text", "keep": ["id", "url"]},
    {"model-by": "key", "window": "1.5d", "pane": "720m"},
]
ROLES = {"worker": "worker", "worker-2": "worker", "merger": "merger", "labeller": "labeller"}


@pytest.fixture
def settings_of(monkeypatch):
    """What a service would make of a Deployment's variables."""

    def read(deployment):
        seen = []
        with monkeypatch.context() as patch:
            patch.setattr("ksharp.cli.services.serve_roles", lambda _, found: seen.append(found))
            for name, value in environment_of(deployment).items():
                patch.setenv(name, value)
            worker.main([], standalone_mode=False)
        return seen[0]

    return read


@pytest.mark.parametrize(("size", "settings"), list(itertools.product(SIZES, SETTINGS)), ids=str)
def test_each_role_gets_its_peak(chart, settings_of, size, settings):
    assert_peaks(chart, settings_of, {"k": size[0], "dim": size[1], "settings": settings})


def test_roles_that_embed_get_room_for_the_model(chart, settings_of, tmp_path):
    settings = {"format": "text", "embed": write_model(tmp_path)}
    assert_peaks(chart, settings_of, {"dim": DIM, "settings": settings, "embed": {"sizeMiB": 1}})


def test_arithmetic_that_a_template_would_get_wrong_stops_the_translation():
    def half(size):
        return size / 2

    with pytest.raises(NotImplementedError, match="size / 2"):
        Translator({}).call(half, Term(".size"))


def assert_peaks(chart, settings_of, values):
    objects = chart.render(values | {"tiers": [{"replicas": 1}], "labeller": {"replicas": 1}})
    for name, role in ROLES.items():
        deployment = objects["Deployment"][f"ksharp-{name}"]
        read = settings_of(deployment)
        peak = peak_bytes(role, read, read.service.tier)
        resources = container_of(deployment)["resources"]
        assert resources["limits"]["memory"] == f"{math.ceil(peak / MIB)}Mi", name
        if "max-models" not in values["settings"]:
            read = replace(read, model=replace(read.model, max_models=1000))
        peak = peak_bytes(role, read, read.service.tier)
        assert resources["requests"]["memory"] == f"{math.ceil(peak / MIB)}Mi", name


@pytest.mark.parametrize(("k", "dim"), [(16_384, 768), (65_536, 128)])
def test_the_largest_models_fit_ordinary_nodes(chart, k, dim):
    deployments = chart.render({"k": k, "dim": dim})["Deployment"]
    for role, most_mib in ("worker", 2048), ("merger", 8192):
        limit = container_of(deployments[f"ksharp-{role}"])["resources"]["limits"]["memory"]
        assert int(limit.removesuffix("Mi")) <= most_mib, role
