"""The smallest set of ACLs that a worker needs, as `topstream check` lists them."""

import shlex
from typing import NamedTuple

from ...config.settings import Settings
from ..wire.names import Names


class Acl(NamedTuple):
    """The operations allowed on one resource, or on all whose names have a prefix."""

    resource: str
    name: str
    prefixed: bool
    operations: tuple[str, ...]

    def as_options(self) -> str:
        """The options that make kafka-acls.sh grant it."""
        pattern = ["--resource-pattern-type", "prefixed"] if self.prefixed else []
        operations = [word for operation in self.operations for word in ("--operation", operation)]
        return shlex.join([f"--{self.resource}", self.name, *pattern, *operations])


def needed_acls(settings: Settings) -> list[Acl]:
    topics = sorted({topic for source in settings.ranked_sources().values() for topic in source.topics})
    ours = f"{settings.id}."
    return [
        *(Acl("topic", topic, False, ("Read",)) for topic in topics),
        Acl("topic", ours, True, ("Read", "Write", "DescribeConfigs", *["Create"] * settings.topics.create)),
        Acl("topic", Names(settings.id).partials, False, ("Delete",)),  # of records that have been merged
        Acl("group", ours, True, ("Read",)),
        Acl("transactional-id", ours, True, ("Write",)),
    ]
