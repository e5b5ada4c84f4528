"""Access control for a worker's HTTP server: the bearer token, or else loopback only."""

import hmac
import logging
import re

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from ...config.settings import Http, is_loopback

_PROBES = ("/healthz", "/readyz")


def refusal(status: int, cause: str, headers: dict[str, str] | None = None, **fields: str) -> web.Response:
    return web.json_response({"error": cause} | fields, status=status, headers=headers)


def add_guard(application: web.Application, http: Http) -> None:
    """Guards every route of the application, even those that are added later."""
    token = http.token.get_secret_value().encode() if http.token else None
    local_only = not token and is_loopback(http.host)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if path in _PROBES:
            return await handler(request)
        if local_only and not _names_loopback(request.headers.get("Host", "localhost")):
            # A web page can point a name of its own at 127.0.0.1, and its scripts could then read the answers.
            return refusal(403, "without http.token, the Host header must be localhost or a loopback address")
        if token and not (path == "/" or path.startswith("/page/") or _carries(request, token)):
            challenge = {"WWW-Authenticate": "Bearer"}
            return refusal(401, "this needs the header Authorization: Bearer with http.token", challenge)
        return await handler(request)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.setdefault("Cache-Control", "no-store")

    application.middlewares.append(guard)
    application.on_response_prepare.append(add_headers)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Drops aiohttp's log of a malformed request, since the line that it quotes may hold the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _names_loopback(host: str) -> bool:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::[0-9]*)?", host)
    return bool(match and is_loopback(match[1] or match[2]))


def _carries(request: web.Request, token: bytes) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return hmac.compare_digest(given.strip().encode(errors="surrogateescape"), token) and scheme.lower() == "bearer"
