"""The live cases: each is some traffic, and a job that counts it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..exact import K
from ..worker import Settings
from .tally import END_OF_TIME_MS

MINUTE_MS = 60_000
DAY_MS = 1_440 * MINUTE_MS


class Window(NamedTuple):
    setting: Any
    size_ms: int
    step_ms: int


MINUTE = Window("1m", MINUTE_MS, MINUTE_MS)
DAY = Window("1d", DAY_MS, DAY_MS)
ALL = Window("all", END_OF_TIME_MS, END_OF_TIME_MS)
HOPPING = Window({"size": "24h", "step": "10m"}, DAY_MS, 10 * MINUTE_MS)


class Fill(NamedTuple):
    """A part of the backlog that comes before the live events."""

    age_ms: int
    events_per_tenant: int


# These events hold about 1,400 distinct URLs, for a default capacity of 1,000.
FULL_PANE = (Fill(0, 2_000),)
FULL_DAY = (*(Fill(age_ms, 100) for age_ms in range(DAY_MS, 0, -HOPPING.step_ms)), *FULL_PANE)


@dataclass(frozen=True)
class Traffic:
    """Cases that run together share a topic if their traffic is equal."""

    per_second: int = 5_000
    tenants: int = 1_000
    partitions: int = 8
    fill: tuple[Fill, ...] = ()
    probed: bool = True


@dataclass(frozen=True)
class Case:
    traffic: Traffic
    windows: tuple[Window, ...] = (MINUTE,)  # one for each ranking
    grouped: bool = False
    k: int | None = None  # None: as the command line says
    twin: str | None = None  # the case whose CPU time this one's is compared with
    peer: str | None = None  # the main class of a Java peer; None: topstream
    settings: Settings = field(default_factory=dict)


def _twins(name: str, case: Case) -> dict[str, Case]:
    return {name: case, f"{name}-1000": replace(case, grouped=True, twin=name)}


def _contest(name: str, case: Case) -> dict[str, Case]:
    peers = {"streams": "Job", "loop": "Loop"}
    return {name: case} | {f"{name}-{peer}": replace(case, twin=name, peer=main) for peer, main in peers.items()}


_HEAVY = Traffic(50_000, 10_000)
_HEAVY_AND_FULL = replace(_HEAVY, fill=FULL_PANE)
_TOP_100 = Case(Traffic(100_000, probed=False), k=K)
_TOP_100_PROBED = replace(_TOP_100, traffic=Traffic(100_000))

CASES = {
    **_twins("1m", Case(Traffic())),
    **_twins("1d", Case(Traffic(fill=FULL_PANE), (DAY,))),
    **_twins("all", Case(Traffic(fill=FULL_PANE), (ALL,))),
    **_twins("hopping", Case(Traffic(fill=FULL_DAY), (HOPPING,))),
    "1m-100": Case(Traffic(tenants=100), grouped=True, twin="1m"),
    "1m-500-partitions": Case(Traffic(partitions=500), twin="1m"),
    "1m-10000": Case(_HEAVY, grouped=True),
    "1d-10000": Case(_HEAVY_AND_FULL, (DAY,), grouped=True),
    "both-10000": Case(_HEAVY_AND_FULL, (MINUTE, DAY), grouped=True),
    **_contest("top100", _TOP_100),
    **_contest("top100-1000", replace(_TOP_100, grouped=True)),
    "top100-probed": _TOP_100_PROBED,
    "top100-probed-50ms": replace(_TOP_100_PROBED, settings={"flush": "50ms"}, twin="top100-probed"),
}
