"""All that a service is told."""

from dataclasses import dataclass
from typing import get_type_hints

from ksharp.settings.algorithm import AlgorithmSettings, with_default_k
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.files import FileSettings
from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings
from ksharp.settings.service import ServiceSettings


@dataclass(frozen=True)
class PipelineSettings:
    """Every service takes every setting, so that one set of flags or variables serves them all."""

    connection: ConnectionSettings
    algorithm: AlgorithmSettings
    model: ModelSettings
    input: InputSettings
    service: ServiceSettings


GROUPS = get_type_hints(PipelineSettings)
ALL_GROUPS = GROUPS | {"file": FileSettings}
GROUPS_WITHOUT_K = GROUPS | {"algorithm": with_default_k(None)}  # for what computes no clusters
