"""Faust as our runtime: agents, channels, services and the web server, with its own Kafka I/O off.

In Faust 0.15 a commit can land in the middle of an event, output can go outside the transaction, and an event
whose agent raised is acknowledged. So groups and transactions are confluent-kafka's job.
"""

import logging
import os
from typing import Any

import faust
import mode
from faust.web.base import BlueprintManager

from ...agents.failures import FatalError
from ...config.settings import Http

SERVICE_LOGGER = logging.getLogger("topstream.services")  # else a service logs each step as its own module


class App(faust.App):
    """A Faust app that starts no Kafka client and no sensors."""

    class BootStrategy(faust.App.BootStrategy):  # pyright: ignore[reportIncompatibleVariableOverride, reportGeneralTypeIssues]
        enable_kafka = False
        enable_sensors = False

    logger = SERVICE_LOGGER

    def _create_directories(self) -> None:
        """There are no Faust tables to keep."""


def make_app(name: str, http: Http) -> App:
    app = App(
        name,
        broker="kafka://unused",
        agent_supervisor=mode.CrashingSupervisor,  # the stock one restarts a failed agent, and loses its block
        web_bind=http.host,
        web_port=http.port,
        web_in_thread=False,
        web_application_options={"handler_args": {"max_line_size": 65_536}},  # a long item, percent-encoded
    )
    app.web.blueprints = BlueprintManager()  # none of Faust's own pages
    return app


async def start(app: App) -> str:
    """Starts agents and the web server. Returns the address that it listens on."""
    try:
        await app.start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise FatalError(
            f"can't listen on {app.conf.web_bind}:{app.conf.web_port}: {cause}. Choose another address with --listen"
        ) from None
    app.flow_control.resume()  # else channels block until a rebalance, which never comes
    web: Any = app.web
    host, port, *_ = web._runner.addresses[0]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
