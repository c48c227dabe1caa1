"""The topics, groups and transactional ids of one pipeline."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    pipeline: str
    vectors: str

    @property
    def summaries(self) -> str:
        return f"{self.pipeline}.summaries"

    @property
    def rejects(self) -> str:
        return f"{self.pipeline}.rejects"

    @property
    def progress(self) -> str:
        return f"{self.pipeline}.progress"

    @property
    def state(self) -> str:
        return f"{self.pipeline}.state"

    @property
    def centers(self) -> str:
        return f"{self.pipeline}.centers"

    @property
    def labels(self) -> str:
        return f"{self.pipeline}.labels"

    @property
    def events(self) -> str:
        return f"{self.pipeline}.events"

    @property
    def outliers(self) -> str:
        return f"{self.pipeline}.outliers"

    @property
    def history(self) -> str:
        return f"{self.pipeline}.history"

    def tier_input(self, tier: int) -> str:
        return self.vectors if tier == 1 else f"{self.pipeline}.tier-{tier}"

    def tier_output(self, tier: int, tiers: int) -> str:
        return self.summaries if tier == tiers else self.tier_input(tier + 1)

    def worker_group(self, tier: int = 1) -> str:
        return f"{self.pipeline}.workers" + ("" if tier == 1 else f"-{tier}")

    @property
    def merger_group(self) -> str:
        """Also the merger's one transactional id. Other ids are their group plus a random part."""
        return f"{self.pipeline}.merger"

    @property
    def labeller_group(self) -> str:
        return f"{self.pipeline}.labellers"
