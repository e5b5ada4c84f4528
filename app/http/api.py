"""The HTTP API, as `openapi.json` describes it."""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from ...agents.failures import UnavailableError
from ...agents.metrics.catalogue import Metrics
from ...agents.panes.views import group_fields
from ...agents.runtime.clock import Clock
from ...agents.serve.queries import Answer, Queries, Query
from ...agents.serve.questions import Bounds, Groups, Movers, Top
from ...agents.serve.replica import Replica
from ...agents.serve.status import RankingStatus
from ...agents.wire.keys import NO_GROUP
from ...agents.wire.snapshots import VERSION
from ...config.values import nearest
from ...sketches.windows import Windows, iso_time
from .guard import refusal
from .parameters import BadRequestError, Parameters, checked

_RANKINGS = "/api/v1/rankings"
_GROUPS_LISTED = 100


def _top(given: Parameters, status: RankingStatus) -> Query:
    return Query(Top(given.k(status.definition.k)), (given.panes(),), given.groups())


def _item(given: Parameters, _: RankingStatus) -> Query:
    return Query(Bounds(given.item(), given.steps()), (given.panes(),), given.groups())


def _movers(given: Parameters, status: RankingStatus) -> Query:
    # Against a full window, one that has just begun would show every item as falling, even one that floods.
    panes = given.panes(default=RankingStatus.newest_full_window)
    return Query(Movers(given.k(status.definition.k)), (panes, given.baseline(panes)), given.groups())


def _groups(given: Parameters, status: RankingStatus) -> Query:
    if not status.definition.group_names:
        raise BadRequestError(f"{status.definition.name} has no group_by")
    return Query(Groups(given.k(_GROUPS_LISTED)), (given.panes(),), (None,))


class _Endpoint(NamedTuple):
    """One question about a ranking: how a request becomes a query, and which parameters it may have."""

    make_query: Callable[[Parameters, RankingStatus], Query]
    parameters: tuple[str, ...]


_ENDPOINTS = {
    "top": _Endpoint(_top, ("from", "to", "k", "group")),
    "item": _Endpoint(_item, ("from", "to", "item", "steps", "group")),
    "movers": _Endpoint(_movers, ("from", "to", "k", "baseline", "group")),
    "groups": _Endpoint(_groups, ("from", "to", "k")),
}


def add_api(application: web.Application, replica: Replica | None, clock: Clock, metrics: Metrics) -> None:
    """Adds the routes under `/api`. In a worker without the serve role `replica` is None, and they only refuse."""

    async def refuse(request: web.Request) -> web.Response:
        if replica is None:
            return refusal(404, "this worker does not have the serve role: ask one that has", code="no_serve_role")
        if request.method not in ("GET", "HEAD"):
            return refusal(405, "the API only takes GET", {"Allow": "GET, HEAD"})
        return refusal(404, f"there is no such path: see {_RANKINGS} and /api/v1/openapi.json")

    if replica:
        api = _Api(replica, clock, metrics)
        application.router.add_get("/api/v1/openapi.json", api.description)
        application.router.add_get(_RANKINGS, api.answer)
        application.router.add_get(f"{_RANKINGS}/{{ranking}}/{{endpoint:{'|'.join(_ENDPOINTS)}}}", api.answer)
    application.router.add_route("*", "/api/{path:.*}", refuse)


class _Api:
    """The request handlers. They run on the event loop, and `Queries` computes on other threads."""

    def __init__(self, replica: Replica, clock: Clock, metrics: Metrics) -> None:
        self._replica, self._queries, self._clock, self._metrics = replica, Queries(replica), clock, metrics
        self._description = Path(__file__).with_name("openapi.json").read_bytes()

    async def description(self, _: web.Request) -> web.Response:
        return _json(self._description)

    async def answer(self, request: web.Request) -> web.Response:
        endpoint = request.match_info.get("endpoint", "rankings")
        with self._metrics.query_seconds.labels(endpoint).time():
            try:
                return self._rankings(request) if endpoint == "rankings" else await self._query(request, endpoint)
            except BadRequestError as error:
                return refusal(400, str(error))
            except UnavailableError as error:
                return refusal(503, str(error), {"Retry-After": "1"})

    def _rankings(self, request: web.Request) -> web.Response:
        checked(request.query.items(), ())
        statuses = filter(None, map(self._replica.status_of, self._replica.names()))
        return _json(msgspec.json.encode({"rankings": list(map(_ranking_fields, statuses))}))

    async def _query(self, request: web.Request, endpoint: str) -> web.Response:
        """Answers a question about one ranking, from the cache if it is there."""
        name, (make_query, names) = request.match_info["ranking"], _ENDPOINTS[endpoint]
        if not (status := self._replica.status_of(name)):
            return refusal(404, f"there is no ranking {name!r}{nearest(name, self._replica.names())}")
        query = make_query(Parameters(request.query.items(), names, status, self._clock()), status)
        found = self._queries.ask(status, query)
        answer: Answer = found.result.result() if found.hit else await asyncio.wrap_future(found.result)
        # The panes are at least as new as the status from before, and lack no more than the one from after says.
        after = self._replica.status_of(name)
        if not after or after.definition.fingerprint != status.definition.fingerprint:
            raise UnavailableError(f"{name} is being reset")
        lacked, lacks = _lacking(status, query, answer), _lacking(after, query, answer)
        incomplete = [then or now for then, now in zip(lacked, lacks, strict=True)]
        body = _body(status, query, answer, incomplete, self._clock())
        return _json(body, {"X-Cache": "hit" if found.hit else "miss"})


def _body(status: RankingStatus, query: Query, answer: Answer, incomplete: list[bool], now_ms: int) -> bytes:
    """One JSON object: the fields that change with every request, then the cached fields of the answer."""
    definition = status.definition
    asked, *baseline = (
        _edges(definition.windows, panes)
        | {"status": "closed" if status.is_closed(panes) else "open", "total": total, "incomplete": lacks}
        for panes, total, lacks in zip(query.ranges, answer.totals, incomplete, strict=True)
    )
    head = {"version": VERSION, "ranking": definition.name, "group": group_fields(definition, answer.group or NO_GROUP)}
    head |= asked | {"published_at": iso_time(now_ms), "revision": status.revision} | _freshness(status)
    head |= {"baseline": baseline[0]} if baseline else {}
    cached = _with_true_certainty(answer.json, status, query, any(incomplete)) if baseline else answer.json
    return b"%b,%b" % (msgspec.json.encode(head)[:-1], cached[1:])


def _lacking(status: RankingStatus, query: Query, answer: Answer) -> Iterator[bool]:
    """For each range, whether events may be missing from it.

    Time before the source's first event is unknown, unless events of that time have come since. The pane of the first
    event holds all that the source ever had for it, but as a baseline it would make every steady item rise.
    """
    for panes, turned_away, begins_empty in zip(query.ranges, answer.turned_away, answer.begins_empty, strict=True):
        if isinstance(query.question, Movers):
            too_early = status.begins_before_first_event(panes)
        else:
            too_early = begins_empty and status.has_a_pane_before_first_event(panes)
        yield turned_away or too_early or status.lacks_some_of(panes)


def _with_true_certainty(movers: bytes, status: RankingStatus, query: Query, incomplete: bool) -> bytes:
    """Takes `certain` away from the movers whose change could be undone by events that are missing or yet to come."""
    panes, baseline = query.ranges
    lower_sides = {"rising": baseline, "falling": panes}
    unsettled = [side for side, lower in lower_sides.items() if incomplete or not status.has_passed(lower)]
    if not unsettled:
        return movers
    lists = msgspec.json.decode(movers, type=dict[str, list[dict[str, msgspec.Raw]]])
    doubted = {side: [mover | {"certain": False} for mover in lists[side]] for side in unsettled}
    return msgspec.json.encode(lists | doubted)


def _json(body: bytes, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers=headers)


def _edges(windows: Windows, panes: range | None) -> dict[str, Any]:
    if windows.endless or panes is None:
        return {"start": None, "end": None}
    return {"start": iso_time(windows.pane_start_ms(panes.start)), "end": iso_time(windows.pane_start_ms(panes.stop))}


def _freshness(status: RankingStatus) -> dict[str, Any]:
    times_ms = {"watermark": status.watermark_ms, "as_of": status.as_of_ms}
    return {name: None if time_ms is None else iso_time(time_ms) for name, time_ms in times_ms.items()}


def _ranking_fields(status: RankingStatus) -> dict[str, Any]:
    definition, windows = status.definition, status.definition.windows
    return {
        "name": definition.name,
        "source": definition.source,
        "group_by": definition.group_names,
        "k": definition.k,
        "capacity": definition.capacity,
        "window": None if windows.endless else msgspec.structs.asdict(windows) | {"pane_ms": windows.pane_ms},
        "history_ms": definition.history_ms,
        **_edges(windows, status.stored_panes or None),
        **_freshness(status),
    }
