"""The routes that every worker has, whatever its roles: metrics and probes."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ...agents.metrics.catalogue import Metrics
from ..health import Health


def add_operations(application: web.Application, metrics: Metrics, health: Health) -> None:
    async def scrape(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    def add_probe(path: str, problems: Callable[[], list[str]]) -> None:
        async def probe(_: web.Request) -> web.Response:
            found = problems()
            return web.Response(text="\n".join(found or ["ok"]) + "\n", status=503 if found else 200)

        application.router.add_get(path, probe)

    application.router.add_get("/metrics", scrape)
    add_probe("/healthz", health.faults)
    add_probe("/readyz", health.reasons_not_ready)
