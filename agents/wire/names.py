"""The names of the topics and consumer groups that belong to one deployment."""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Names:
    """The topics and groups of one `id`."""

    id: str

    @property
    def partials(self) -> str:
        return f"{self.id}.partials"

    @property
    def panes(self) -> str:
        return f"{self.id}.panes"

    @cached_property
    def snapshots(self) -> str:
        return f"{self.id}.snapshots"

    @property
    def alerts(self) -> str:
        return f"{self.id}.alerts"

    @property
    def rejects(self) -> str:
        return f"{self.id}.rejects"

    @property
    def merge_group(self) -> str:
        return f"{self.id}.merge"

    @property
    def reader_group(self) -> str:
        """For readers that need a group's name, though they never join it."""
        return f"{self.id}.reader"

    def count_group(self, source: str) -> str:
        return f"{self.id}.count.{source}"
