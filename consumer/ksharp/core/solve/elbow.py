"""Cost and silhouette against k, as `elbow` and the report show them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Elbow:
    ks: list[int]  # rising
    costs: list[float]  # upper bounds, never rising
    silhouettes: list[float | None]  # None at k=1
    chosen: int  # what -k auto takes
    verdict: str  # as a document's k_verdict

    @property
    def suggested(self) -> int | None:
        return None if self.verdict == "unclear" else self.chosen
