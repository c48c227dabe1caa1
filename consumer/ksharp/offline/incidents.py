"""`ksharp outliers FILE`: the labels of a file's outliers, gathered into incidents."""

from itertools import repeat

from ksharp.core.model.incidents import Incidents, source_name
from ksharp.files.fields import as_texts
from ksharp.files.label_output import Columns, LabelWriter, flat_fields


class IncidentWriter(LabelWriter):
    """It keeps incidents, and writes nothing."""

    def __init__(self, since_ms: int) -> None:
        self.incidents = Incidents()
        self._since_ms = since_ms

    def encode(self, columns: Columns, count: int) -> Columns:
        return columns

    def write(self, encoded: Columns) -> None:
        kept = {name: as_texts(column) for name, column in flat_fields(encoded).items()}
        sources, keys = (encoded.get(name, repeat(None)) for name in ("source", "key"))
        found = (encoded[name].tolist() for name in ("model", "time_ms", "outlier_score", "why"))
        for row, (source, key, model, time_ms, score, why) in enumerate(
            zip(sources, keys, *found, strict=False)
        ):
            if max(time_ms, 0) >= self._since_ms:
                own = {name: column[row] for name, column in kept.items()}
                name = source_name(source, model, own, key)
                self.incidents.add(name, max(time_ms, 0), score, why)
