"""A first run fixes its settings only once they are seen to read a vector."""

from collections.abc import Sequence

from ksharp.core.admit import Admitted
from ksharp.core.spec import Spec
from ksharp.decode.ports import Decoder
from ksharp.decode.suggest import suggest
from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.roles.batches import newest_records
from ksharp.roles.claims import check_settings, fix_settings, release_settings
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Offsets, Record, system_clock
from ksharp.stats import Report
from ksharp.stored.progress import Progress, Settings, proven_output

# This many bad records, with no vector among them, point to a wrong setting.
EARLY_REJECTS_LIMIT = 10
_STEP = 32  # records to try at once: a text is slow to embed


class SettingsClaim:
    """A worker's job calls `check` when it restores, and `confirm` before each commit."""

    def __init__(
        self, store: Store, names: Names, spec: Spec, settings: Settings, decoder: Decoder
    ) -> None:
        """`settings` are the spec's and the fields."""
        self._store, self._names = store, names
        self._spec, self._settings = spec, settings
        self._decoder = decoder
        self._proven = False  # some vector has been read under the fixed settings

    def check(self, progress: Progress) -> None:
        check_settings(progress, self._names, self._settings)
        unfixed = self._settings.keys() - (progress.settings or {}).keys()
        self._proven = progress.proven is not None and not unfixed
        # A running pipeline adopts settings that it lacks, such as --fields, if its input fits.
        if progress.proven and unfixed:
            newest = self._decode(newest_records(self._store, self._names.vectors, {}))
            if len(newest.points) > len(newest.rejects):
                self._fix()

    def confirm(self, report: Report, starts: Offsets) -> None:
        if self._proven or not (report.vectors or report.rejects):
            return
        progress = fix_settings(self._store, self._names, self._spec.by_setting())
        first_run = progress.proven is None
        if report.vectors or (first_run and self._topic_has_vectors(report, starts, progress)):
            self._fix()

    def _fix(self) -> None:
        progress = fix_settings(self._store, self._names, self._settings)
        if progress.proven is None:
            self._store.write([proven_output(self._names, progress.settings or self._settings)])
        self._proven = True

    def _decode(self, sample: Sequence[Record]) -> Admitted:
        self._decoder.prepare(sample)
        return self._decoder.decode(sample, system_clock().wall_ms)

    def _topic_has_vectors(self, report: Report, starts: Offsets, progress: Progress) -> bool:
        """Bad records may fill one partition, or a topic's start. If they fill all of it, stop."""
        store, names = self._store, self._names
        sample = newest_records(store, names.vectors, starts)
        rejects = []
        for start in range(0, len(sample), _STEP):
            if len((admitted := self._decode(sample[start : start + _STEP])).points):
                return True
            rejects += admitted.rejects
        if (count := max(len(rejects), report.records["rejected"])) < EARLY_REJECTS_LIMIT:
            return False
        release_settings(store, names, progress.claims)
        guess = suggest(sample)
        likely = f" The records look like {guess.flags}." if guess and guess.flags else ""
        raise KsharpError(
            f"None of {count} records tried in {names.vectors}, the newest among them, holds a "
            f"vector, so the topic is left for the next run.{likely} "
            f"{self._decoder.hint(rejects)}"
        )
