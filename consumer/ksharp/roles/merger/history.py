"""Which past results the merger keeps: the recent ones densely, and older ones ever sparser."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from ksharp.stored.codec import Unreadable
from ksharp.stored.examples import oldest_example_ms, without_examples
from ksharp.stored.history import PastResult, history_key
from ksharp.stored.state.entries import Write

# This many results of one model lie about a tenth of their age apart, from seconds to a year.
_MOST_RESULTS = 200
# Bounds the number of tiny results, each of which takes memory here and in the broker's cleaner.
_LEAST_CHARGE_BYTES = 2048
# Writing every large result a second time would double what the merger writes.
_LARGE_BYTES = 2**20
_VERSIONS_BETWEEN_LARGE = 10


class History:
    """Knows what the history topic holds, and gathers the writes that keep it within its budget.

    Each model's last entry stays, whatever the budget. Under forgetting, a result that has examples
    is held in memory, to be written again without them.
    """

    def __init__(
        self,
        held: Iterable[PastResult],
        versions: Mapping[str, int],
        budget_bytes: int,
        *,
        forgets: bool = False,
    ) -> None:
        """`versions` are the state's. What it cannot account for is left from an erased model."""
        self._budget_bytes = budget_bytes
        self._forgets = forgets
        self._results: dict[str, list[PastResult]] = {}
        self._charges_bytes = Counter[str]()
        self._writes: list[Write] = []
        for result in held:
            if result.version <= versions.get(result.model, 0):
                self._keep(result)
            else:
                self._erase(result)

    @property
    def size_bytes(self) -> int:
        """As the budget counts them."""
        return self._charges_bytes.total()

    @property
    def has_writes(self) -> bool:
        return bool(self._writes)

    def add(
        self, model: str, version: int, made_ms: int, parts: Sequence[bytes], *, only_copy: bool
    ) -> None:
        """`only_copy` says that the centers topic, where readers also look, does not have it."""
        result = PastResult(model, version, made_ms, len(parts), dict(enumerate(map(len, parts))))
        result.values = list(parts)
        if not (only_copy or self._earns_copy(result)):
            return
        self._write(result)
        self._keep(result)
        if len(self._results[model]) > _MOST_RESULTS:
            self._thin(model)

    def expire(self, model: str, horizon_ms: int) -> None:
        """A result loses its examples once the oldest of them is from before the horizon."""
        for result in self._results.get(model, ()):
            if result.oldest_example_ms is not None and result.oldest_example_ms < horizon_ms:
                self._charges_bytes[model] -= _charge_bytes(result)
                result.values = list(map(without_examples, result.values))
                result.sizes_bytes = dict(enumerate(map(len, result.values)))
                self._charges_bytes[model] += _charge_bytes(result)
                self._write(result)
                result.values, result.oldest_example_ms = [], None

    def remove(self, model: str) -> None:
        for result in self._results.pop(model, ()):
            self._erase(result)
        del self._charges_bytes[model]

    def take(self) -> list[Write]:
        """The records since the last call. The models that take most room give way first."""
        excess_bytes = self.size_bytes - self._budget_bytes
        if excess_bytes > 0:
            largest = [(-size_bytes, model) for model, size_bytes in self._charges_bytes.items()]
            heapq.heapify(largest)
            while excess_bytes > 0 and largest:
                _, model = heapq.heappop(largest)
                if len(self._results[model]) > 1:
                    excess_bytes -= self._thin(model)
                    heapq.heappush(largest, (-self._charges_bytes[model], model))
        writes, self._writes = self._writes, []
        return writes

    def _earns_copy(self, result: PastResult) -> bool:
        if result.size_bytes > self._budget_bytes:
            return False
        earlier = self._results.get(result.model)
        if not earlier or result.size_bytes < _LARGE_BYTES:
            return True
        return result.version - earlier[-1].version >= _VERSIONS_BETWEEN_LARGE

    def _thin(self, model: str) -> int:
        """Erase the result that leaves the smallest gap for its age. Returns the bytes freed."""
        results = self._results[model]
        now_ms = results[-1].made_ms

        def gap(at: int) -> float:
            before_ms, after_ms = results[at - 1].made_ms, results[at + 1].made_ms
            return (after_ms - before_ms) / max(1, now_ms - before_ms)

        result = results.pop(min(range(1, len(results) - 1), key=gap, default=0))
        self._erase(result)
        self._charges_bytes[model] -= _charge_bytes(result)
        return _charge_bytes(result)

    def _write(self, result: PastResult) -> None:
        name = result.model, result.version
        self._writes += [(history_key(*name, at), part) for at, part in enumerate(result.values)]

    def _keep(self, result: PastResult) -> None:
        with suppress(Unreadable):  # a damaged result, which nobody can read either
            result.oldest_example_ms = oldest_example_ms(result.values) if self._forgets else None
        if result.oldest_example_ms is None:
            result.values = []
        self._results.setdefault(result.model, []).append(result)
        self._charges_bytes[result.model] += _charge_bytes(result)

    def _erase(self, result: PastResult) -> None:
        keys = (history_key(result.model, result.version, part) for part in result.sizes_bytes)
        self._writes += [(key, None) for key in keys]


def _charge_bytes(result: PastResult) -> int:
    return max(result.size_bytes, _LEAST_CHARGE_BYTES)
