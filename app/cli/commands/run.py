"""`topstream run`."""

import faulthandler
import logging
import signal
from enum import StrEnum
from typing import Annotated

import typer

from ..process import quick_start, reuse_freed_memory
from ..terminal import ConfigFile, Listen, exit_statuses, start_logging, until_signalled

ROLES = ("count", "merge", "serve")


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def run(
    config: ConfigFile,
    role: Annotated[str, typer.Option(help="Which agents to run, separated by commas.")] = ",".join(ROLES),
    listen: Listen = None,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="TOPSTREAM_LOG_FORMAT", help="How logs are written.")
    ] = LogFormat.TEXT,
    debug: Annotated[bool, typer.Option("--debug", help="Also log retries and the Kafka client's own lines.")] = False,
) -> None:
    """Run a worker until SIGTERM or Ctrl-C. Start more of them to share the work.

    \b
    Examples:
      topstream run shop.yaml
      topstream run shop.yaml --role count --listen 127.0.0.1:6067
    """
    chosen = {name.strip() for name in role.split(",")}
    if not chosen <= set(ROLES):
        raise typer.BadParameter(f"choose from {', '.join(ROLES)}", param_hint="--role")
    faulthandler.register(signal.SIGUSR1)  # prints where each thread is
    reuse_freed_memory()
    start_logging(logging.DEBUG if debug else logging.INFO, as_json=log_format == LogFormat.JSON)
    with until_signalled(), exit_statuses():
        with quick_start():
            from ....config.loading import load_settings

        settings = load_settings(config, listen=listen)

        with quick_start():
            from ...worker.faust_app import run_until_signalled
            from ...worker.service import Worker

        async def work() -> None:
            await Worker(settings, [name for name in ROLES if name in chosen]).run()

        run_until_signalled(work())
