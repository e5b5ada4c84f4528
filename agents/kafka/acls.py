"""The least that a worker must be allowed."""

import shlex
from typing import NamedTuple

from ...config.settings import Settings
from ..wire.names import Names


class Acl(NamedTuple):
    resource: str
    name: str
    prefixed: bool
    operations: tuple[str, ...]

    def as_options(self) -> str:
        """As kafka-acls.sh takes it."""
        pattern = ["--resource-pattern-type", "prefixed"] if self.prefixed else []
        operations = [word for operation in self.operations for word in ("--operation", operation)]
        return shlex.join([f"--{self.resource}", self.name, *pattern, *operations])


def needed_acls(settings: Settings) -> list[Acl]:
    topics = sorted(
        {topic for name, source in settings.sources.items() if settings.rankings_of(name) for topic in source.topics}
    )
    ours = f"{settings.id}."
    return [
        *(Acl("topic", topic, False, ("Read",)) for topic in topics),
        Acl("topic", ours, True, ("Read", "Write", "DescribeConfigs", *["Create"] * settings.topics.create)),
        Acl("topic", Names(settings.id).partials, False, ("Delete",)),  # of records that have been merged
        Acl("group", ours, True, ("Read",)),
        Acl("transactional-id", ours, True, ("Write",)),
    ]
