"""One model's answer at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ksharp.core.arrays import Float64s, Ints
from ksharp.core.fleet.learning import Fleet
from ksharp.core.model.change_point import Usual
from ksharp.core.model.choice import Choice
from ksharp.core.model.names import Naming, by_id, plain_name
from ksharp.core.model.percentiles import Calibration
from ksharp.core.model.ranges import Ranges
from ksharp.core.model.spikes import Spike
from ksharp.core.model.staleness import Staleness
from ksharp.core.model.successors import Successors
from ksharp.core.sample.description import Description
from ksharp.core.solve.solver import Solution


@dataclass(frozen=True, eq=False)
class Result:
    """Clusters are in the order of their ids, and centers are in the clustering space."""

    model: str
    version: int
    k: int  # as asked for or chosen; data with fewer distinct vectors has fewer clusters
    count: int
    time_ms: int  # the newest event time; 0 without times
    ids: Ints
    solution: Solution
    anchors: Float64s  # (k, dim), the mean of the members that each id stands for
    first_seen_ms: Ints  # (k,), when each id was born; 0 where that is not known
    next_id: int  # no cluster has had this id, or a higher one
    born: tuple[int, ...] = ()
    retired: tuple[int, ...] = ()
    successors: Successors = field(default_factory=dict)  # of the retired; it is not stored
    spikes: Sequence[Spike] = ()  # that no earlier result has had; it is not stored
    center_shift: float | None = None
    fit_ratio: float | None = None
    usual: Usual = field(default_factory=Usual)  # of the fit ratio
    staleness: Staleness | None = None  # of pinned or given centers
    calibration: Calibration | None = None  # of outlier scores
    ranges: Ranges | None = None  # of the fields, for outlier scores
    fleet: Fleet | None = None  # the model's sources; it is stored with the model
    source_calibration: Calibration | None = None  # of the scores of readings with a baseline
    trimmed_weight: float = 0.0  # which is in no cluster, and so not in the weight or the bound
    columns: tuple[str, ...] = ()  # the names of the dimensions, if they have any
    choice: Choice | None = None  # only under -k auto
    silhouette: float | None = None
    naming: Naming = field(default_factory=Naming)
    description: Description = field(default_factory=Description)  # it is not stored

    @property
    def centers(self) -> Float64s:
        return self.solution.centers

    @property
    def weights(self) -> Float64s:
        return self.solution.weights

    @property
    def costs(self) -> Float64s:
        return self.solution.costs

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def cost_bound(self) -> float:
        return self.solution.cost_bound

    @property
    def names(self) -> tuple[str, ...]:
        known = by_id(self.naming.made) | by_id(self.naming.given)
        return tuple(known.get(one) or plain_name(one) for one in self.ids.tolist())

    @property
    def theme_by_id(self) -> dict[int, int]:
        return dict(zip(self.ids.tolist(), self.naming.themes, strict=False))

    def cluster_of_group(self, group_id: int) -> int | None:
        """The id of the cluster that an emerging group has become."""
        place = self.description.became.get(group_id)
        return None if place is None else int(self.ids[place])

    def repeated(self) -> "Result":
        """The same clusters as the next version. Drift still describes the newest vectors."""
        return replace(
            self, version=self.version + 1, born=(), retired=(), successors={}, spikes=()
        )
