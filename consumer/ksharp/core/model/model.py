"""One live model: the cells and the sample that it remembers, and its latest result."""

from dataclasses import dataclass, field, replace

import numpy as np

from ksharp.core.arrays import Float64s, Rng
from ksharp.core.fleet.learning import Fleet
from ksharp.core.forgetting import Forgetting, faded
from ksharp.core.model.assessment import assessed
from ksharp.core.model.choice import Choice
from ksharp.core.model.choosing import Evidence, choose_next
from ksharp.core.model.drift import center_shift
from ksharp.core.model.given import descend_from, is_early
from ksharp.core.model.ids import solve_next
from ksharp.core.model.matching import NEW
from ksharp.core.model.naming import carried_on, with_names, with_themes
from ksharp.core.model.result import Result
from ksharp.core.model.rounding import rounded
from ksharp.core.model.scoring import Centers
from ksharp.core.model.silhouette import Probes
from ksharp.core.model.spikes import MOST_WATCHED_CLUSTERS, Announced, find_spikes, unannounced
from ksharp.core.model.staleness import LEAST_VECTORS_PER_CLUSTER, Staleness, staleness_of
from ksharp.core.model.strays import without_strays
from ksharp.core.model.successors import find_successors
from ksharp.core.model.timeline import (
    ENTRIES_PER_CELL,
    MOST_COUNTED_CELLS,
    Timeline,
    bound_counts,
    timeline_of,
)
from ksharp.core.model.used import UsedNumbers
from ksharp.core.params import Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.levels import Levels
from ksharp.core.reduce.pieces import Piece
from ksharp.core.sample.description import Description, describe
from ksharp.core.sample.reservoir import Reservoir
from ksharp.core.sample.rows import Sample, thin
from ksharp.core.sample.sightings import Sighting
from ksharp.core.solve.guiding import Guiding
from ksharp.core.solve.solver import as_guide
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary


@dataclass(frozen=True)
class Finish:
    """What differs between the callers of `Model.next_result`."""

    wall_ms: int = 0  # dates new ids, where there is no event time
    columns: tuple[str, ...] = ()  # the names of the dimensions
    used: UsedNumbers | None = None  # versions and ids that a first result must not have
    rounded: bool = False  # for a large result that is stored at every emit
    rationed: bool = False  # searches for k may take only a part of the time
    announced: bool = False  # events are made from it, so new spikes are looked for
    sampled: bool = True  # False saves the time of percentiles, drift and the description


@dataclass(eq=False)
class Model:
    """One clustering. It ages by its own newest event time, never by another model's."""

    name: str
    forgetting: Forgetting
    now_ms: int
    count: int = 0
    # By their start. Weights are as of the landmark that `now_ms` has.
    panes: dict[int, Levels] = field(default_factory=dict)
    result: Result | None = None
    changed: bool = False  # since the result
    guiding: Guiding = field(default_factory=Guiding)  # a restored model starts from its result
    reservoir: Reservoir = field(default_factory=Reservoir)
    sightings: tuple[Sighting, ...] = ()  # the emerging groups that have been announced
    spikes: tuple[Announced, ...] = ()
    given: Float64s | None = None  # the centers that it started from
    outgrown: bool = False  # its results no longer descend from those
    fleet: Fleet | None = None  # under --baseline-by

    @property
    def cells(self) -> int:
        return sum(levels.cells for levels in self.panes.values())

    def blocks(self) -> list[Summary]:
        return [block for _, pane in sorted(self.panes.items()) for block in pane.all_blocks()]

    def fold(self, piece: Piece, pane_cells: int, params: Params, rng: Rng) -> None:
        """Take in a piece, however late, and keep its pane within `pane_cells`."""
        self.count += piece.count
        self.changed = True
        if piece.sums:
            self.fleet = (self.fleet or Fleet()).add(piece.sums, self.forgetting)
        if piece.time_ms > self.now_ms:
            self._advance(piece.time_ms)
        if not len(piece.summary) or self.forgetting.expired(piece.time_ms, self.now_ms):
            return
        summary = faded(piece.summary, self.forgetting.decay(piece.time_ms, self._landmark_ms))
        self.guiding.new_weight += summary.weight
        pane = self.panes.setdefault(self.forgetting.pane_start_ms(piece.time_ms), Levels())
        pane.add(summary, pane_cells)
        self.shrink(pane, pane_cells, params, rng)

    def shrink(self, pane: Levels, pane_cells: int, params: Params, rng: Rng) -> None:
        """Bring one of the panes within `pane_cells`, joining cells only inside a cluster."""
        if pane.cells > pane_cells:
            pane.shrink(pane_cells, params, rng, self.guide(params, rng))
        if self.now_ms and self.count > ENTRIES_PER_CELL * min(
            params.least_cells, MOST_COUNTED_CELLS
        ):
            known = self.guiding.guide or self.result
            centers = known.centers if known else None
            bound_counts(self.panes.values(), params.least_cells, centers, rng)

    def guide(self, params: Params, rng: Rng) -> Guide | None:
        """Clusters to cut cells by."""
        if not (params.guided and self.panes):
            return None
        if params.auto and self.result:
            params = replace(params, k=self.result.k)
        return self.guiding.current(
            sum(block.weight for block in self.blocks()),
            lambda centers: self.without_strays(params, centers, rng)[0],
            params,
            rng,
            as_guide(self.result.solution, params) if self.result else None,
        )

    def summary(self) -> Summary:
        """Every cell, with its weight as of now. The model must have cells."""
        return Summary.concatenate(self.blocks(), dated=False).scaled(self._decay)

    def without_strays(
        self, params: Params, centers: Float64s | None, rng: Rng
    ) -> tuple[Summary, float]:
        """The cells that a result stands for, and the weight that is trimmed."""
        faded_weight = self.forgetting.faded_share * self._vector_weight
        return without_strays(self.summary(), params, faded_weight, centers, rng)

    def sample(self) -> Sample | None:
        """The sampled records that are still remembered, oldest first, if there are any."""
        return self.reservoir.sample(self.forgetting, self.now_ms)

    def thin_sample(self, rows: int, k: int, rng: Rng) -> None:
        result, sample = self.result, self.sample()
        centers, unseen = (result.centers, self.count - result.count) if result else (None, 0)
        thinned = [thin(sample, rows, k, self.forgetting, rng, centers, unseen)] if sample else []
        self.reservoir = Reservoir(thinned)

    def describe(self, result: Result, spec: Spec) -> Description:
        sample = self.sample()
        themes = result.naming.themes
        return (
            describe(sample, result.centers, spec, self.sightings, themes)
            if sample
            else Description()
        )

    def timeline(self, result: Result | Centers) -> Timeline | None:
        """For the result's clusters, within the window. None if no record had an event time."""
        if not (timeline := timeline_of(self.blocks(), result.ids, result.centers)):
            return None
        absent = self.count - int(timeline.counts.sum())
        if window := self.forgetting.window_at(self.now_ms):
            return replace(timeline, edges_ms=timeline.edges_ms.clip(window[0]), whole=not absent)
        return replace(timeline, undated=absent)

    def pieces(self) -> list[Piece]:
        """The model as pieces that another can fold. The first carries the count."""
        newest_pane_ms = self.forgetting.pane_start_ms(self.now_ms)
        return [
            Piece(
                self.name,
                self.now_ms if start_ms == newest_pane_ms else start_ms,
                0 if index else self.count,
                levels.summary().scaled(self._decay),
            )
            for index, (start_ms, levels) in enumerate(sorted(self.panes.items()))
        ]

    def change_half_life(self, forgetting: Forgetting) -> None:
        """Weights stay what they are as of now, and fade at the new pace from here."""
        decay = self._decay
        self.forgetting, self.changed = forgetting, True
        decay *= forgetting.decay(self.now_ms, self._landmark_ms)
        for pane in self.panes.values():
            pane.blocks[:] = [[block.scaled(decay) for block in level] for level in pane.blocks]

    def copy(self) -> "Model":
        """A model that can change apart from this one. They share their immutable blocks."""
        panes = {
            start_ms: Levels([list(level) for level in levels.blocks])
            for start_ms, levels in self.panes.items()
        }
        reservoir = Reservoir(list(self.reservoir.blocks))
        return replace(self, panes=panes, reservoir=reservoir, guiding=replace(self.guiding))

    def needs_solving(self, params: Params) -> bool:
        if self.changed or not (last := self.result):
            return bool(self.panes)
        asked = (True, last.choice.max_k) if last.choice else (False, last.k)
        return bool(self.panes) and asked != (params.auto, params.k)

    def next_result(
        self, spec: Spec, params: Params, rng: Rng, finish: Finish, pinned: Float64s | None = None
    ) -> Result:
        """The next version, with all that is said of it. It is solved only if the data changed."""
        last, sample = self.result, self.sample() if finish.sampled else None
        if last and not self.needs_solving(params):
            result = replace(last.repeated(), fleet=self.fleet)
        else:
            probes = Probes.of_sample(self.sample() if params.auto else sample, self.forgetting)
            result = self._solve(params, rng, probes, finish)
            if finish.rounded:
                result = replace(result, solution=rounded(result.solution, spec.space))
            result = assessed(result, last, sample, self.summary, spec, finish.wall_ms)
            if finish.used and not last:
                result = finish.used.renumber(result)
            result = carried_on(result, last)
            if finish.sampled:
                silhouette = probes.silhouette(result.solution, params.metric) if probes else None
                result = with_themes(replace(result, silhouette=silhouette), last, params)
            watched = finish.announced and len(result.ids) <= MOST_WATCHED_CLUSTERS
            if watched and (timeline := self.timeline(result)):
                new, self.spikes = unannounced(find_spikes(timeline), self.spikes, result.next_id)
                result = replace(result, spikes=new)
            self.changed, self.guiding = False, Guiding()
        if finish.sampled:
            old = self.given if pinned is None else pinned
            result = replace(result, staleness=self._staleness(old, result, params, rng))
        self.result = result
        if not finish.sampled:
            return result
        description, themes = Description(), result.naming.themes
        if sample:
            description = describe(sample, result.centers, spec, self.sightings, themes)
            self.sightings = description.sightings
        named = with_names(replace(result, description=description), params.metric)
        self.result = replace(result, naming=named.naming)
        return named

    def skip_version(self) -> None:
        """Leave the next version to centers from elsewhere."""
        if self.result:
            self.result = replace(self.result, version=self.result.version + 1)

    def _staleness(
        self, old: Float64s | None, result: Result, params: Params, rng: Rng
    ) -> Staleness | None:
        if old is None or not self.panes:
            return None
        least = LEAST_VECTORS_PER_CLUSTER * len(result.ids)
        if self.count < least or result.weight < least * self._vector_weight:
            return None
        summary, _ = self.without_strays(params, result.centers, rng)
        last = self.result.staleness if self.result else None
        return staleness_of(old, result.centers, summary, params.metric, result.version, last)

    def _solve(self, params: Params, rng: Rng, probes: Probes | None, finish: Finish) -> Result:
        last = self.result
        summary, trimmed_weight = self.without_strays(params, last.centers if last else None, rng)
        guide = self.guiding.guide.centers if self.guiding.guide else None
        choice = Choice(params.max_k) if params.auto else None
        early = last and not self.outgrown and is_early(last, last.k if choice else params.k)
        if early and self.given is not None:
            matched = descend_from(self.given, summary, params.metric)
        elif choice:
            evidence = Evidence(summary, probes or Probes.of_cells(summary), self.count, guide)
            matched, choice = choose_next(last, evidence, params, rng, rationed=finish.rationed)
            self.outgrown = True
        else:
            matched, self.outgrown = solve_next(last, summary, params, rng, guide), True
        first_id = last.next_id if last else 0
        born = np.arange(first_id, first_id + matched.births)
        result = Result(
            model=self.name,
            version=last.version + 1 if last else 1,
            k=len(matched.anchors) if choice else params.k,
            count=self.count,
            time_ms=self.now_ms,
            ids=born,
            solution=matched.solution,
            anchors=matched.anchors,
            first_seen_ms=np.full(matched.births, self.now_ms or finish.wall_ms),
            next_id=first_id + matched.births,
            born=tuple(born.tolist()),
            trimmed_weight=trimmed_weight,
            columns=finish.columns,
            fleet=self.fleet,
            choice=choice,
        )
        if last:
            kept = matched.predecessors[matched.predecessors != NEW]
            ids = np.concatenate([last.ids[kept], born])
            result = replace(
                result,
                ids=ids,
                first_seen_ms=np.concatenate([last.first_seen_ms[kept], result.first_seen_ms]),
                retired=tuple(np.delete(last.ids, kept).tolist()),
                successors=find_successors(last.solution, last.ids, matched.solution, ids, summary),
                center_shift=center_shift(last.solution, matched.solution, matched.predecessors),
            )
        return result

    @property
    def _vector_weight(self) -> float:
        """The lightest sampled vector's weight before forgetting, as weights have no fixed unit."""
        weights = (block.weights for block in self.reservoir.blocks)
        return min((1.0 if own is None else float(own.min()) for own in weights), default=0.0)

    @property
    def _landmark_ms(self) -> int:
        return self.forgetting.landmark_ms(self.now_ms)

    @property
    def _decay(self) -> float:
        """Takes the stored weights to now."""
        return self.forgetting.decay(self._landmark_ms, self.now_ms)

    def _advance(self, now_ms: int) -> None:
        decay = self.forgetting.decay(self._landmark_ms, self.forgetting.landmark_ms(now_ms))
        self.now_ms = now_ms
        self.reservoir.expire(self.forgetting, now_ms)
        self.guiding.new_weight *= decay
        for start_ms, pane in list(self.panes.items()):
            if self.forgetting.expired(start_ms, now_ms):
                del self.panes[start_ms]
            elif decay != 1:
                pane.blocks[:] = [[faded(one, decay) for one in level] for level in pane.blocks]
