"""Snapshots as users read them: on the topic, over HTTP and from `top --json`."""

from typing import Any, Literal

import msgspec

from ..sketches.ranked import Entry, Number

VERSION = 1


class Snapshot(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    version: int
    ranking: str
    group: dict[str, Any]  # {"$overflow": true} for the groups beyond `max_groups`
    start: str | None
    end: str | None
    published_at: str
    status: Literal["open", "closed"]
    revision: int
    part: int
    parts: int
    total: Number
    unlisted_max: Number
    incomplete: bool = False
    items: list[Entry]
