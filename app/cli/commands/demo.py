"""`topstream demo`, and `topstream traffic`, which sends the demo's events to a real broker."""

import logging
from typing import Annotated

import typer

from ..exits import exit_statuses, run_until_signalled, until_signalled
from ..logs import start_logging
from .options import Listen


def demo(listen: Listen = None) -> None:
    """Watch live rankings of made-up web traffic with a flood. Needs no broker.

    \b
    Examples:
      topstream demo
      topstream demo --listen 127.0.0.1:7000
    """
    start_logging(logging.WARNING)
    with until_signalled(), exit_statuses():
        from ...demo.run import run_demo

        run_until_signalled(run_demo(listen))


def traffic(
    brokers: Annotated[str, typer.Argument(metavar="HOST:PORT", help="A broker of a cluster for trying things out.")],
    topic: Annotated[str, typer.Option(help="Where the events go.")] = "http.requests",
) -> None:
    """Send the demo's made-up web traffic to a topic, until Ctrl-C.

    \b
    Example:
      topstream traffic localhost:9092
    """
    start_logging()
    with until_signalled():
        from ...demo.traffic import send_traffic

        run_until_signalled(send_traffic({"bootstrap.servers": brokers}, topic))
