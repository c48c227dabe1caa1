"""What a role has done since its last checkpoint."""

from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter

from ksharp.runtime.records import Output
from ksharp.stats import Report

_OUTPUT_OVERHEAD_BYTES = 1024  # its headers and Python's objects


@dataclass
class Pending:
    """Outputs that wait for the next checkpoint, and the counts that it will report."""

    records: Counter[str] = field(default_factory=Counter)  # by outcome
    rejects: Counter[str] = field(default_factory=Counter)  # by reason
    vectors: int = 0
    outliers: int = 0
    expected_outliers: float = 0.0
    outputs: list[Output] = field(default_factory=list)
    size_bytes: int = 0  # of the outputs in memory, for roles to bound

    def add(self, output: Output) -> None:
        self.extend([output], _OUTPUT_OVERHEAD_BYTES)

    def extend(self, outputs: list[Output], overhead_bytes: int) -> None:
        """Each takes `overhead_bytes` beyond its key and value."""
        self.outputs += outputs
        self.size_bytes += overhead_bytes * len(outputs)
        for part in attrgetter("key"), attrgetter("value"):
            self.size_bytes += sum(map(len, filter(None, map(part, outputs))))

    def report(self) -> Report:
        return Report(
            self.records,
            self.rejects,
            self.vectors,
            outliers=self.outliers,
            expected_outliers=self.expected_outliers,
        )
