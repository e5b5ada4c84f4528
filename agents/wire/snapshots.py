"""Snapshots and alerts as users read them: on their topics, over HTTP and from `top --json`."""

import json
from typing import Any, Literal

import msgspec

from ...sketches.space_saving.ranked import Entry, Number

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


class Encoded(msgspec.Struct, gc=False):
    """A snapshot as JSON, with what is needed to send it, and to choose among several."""

    json: bytes
    group: dict[str, Any]
    start: str | None
    status: Literal["open", "closed"]
    total: Number


def read_snapshot(data: bytes) -> Snapshot:
    """Raises ValueError or RecursionError for what is no snapshot."""
    msgspec.json.decode(data, type=msgspec.Raw)  # this refuses what Python's parser lets pass, such as NaN
    return msgspec.convert(json.loads(data), Snapshot)  # msgspec's own refuses the longest integers that count accepts


class Alert(msgspec.Struct, kw_only=True, gc=False):
    """An item's bounds in the window that made its alert fire or resolve."""

    version: int
    ranking: str
    group: dict[str, Any]
    item: Any
    status: Literal["firing", "resolved"]
    start: str | None
    end: str | None
    published_at: str
    count: Number
    error: Number
    lower: Number
    total: Number
