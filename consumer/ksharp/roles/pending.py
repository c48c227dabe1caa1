"""What a role has done since its last checkpoint."""

from collections import Counter
from dataclasses import dataclass, field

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
        self.outputs.append(output)
        self.size_bytes += len(output.key or b"") + len(output.value or b"")
        self.size_bytes += _OUTPUT_OVERHEAD_BYTES

    def report(self) -> Report:
        return Report(
            self.records,
            self.rejects,
            self.vectors,
            outliers=self.outliers,
            expected_outliers=self.expected_outliers,
        )
