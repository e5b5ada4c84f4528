"""`topstream run`."""

import faulthandler
import logging
import signal
from typing import Annotated, Literal

import typer

from ...worker.roles import ROLES
from ..exits import exit_statuses, run_until_signalled, until_signalled
from ..logs import start_logging
from ..process import give_back_freed_memory, quick_start, reuse_freed_memory
from .options import ConfigFile, Listen


def run(
    config: ConfigFile,
    role: Annotated[str, typer.Option(help="Which agents to run, separated by commas.")] = ",".join(ROLES),
    listen: Listen = None,
    log_format: Annotated[
        Literal["text", "json"], typer.Option(envvar="TOPSTREAM_LOG_FORMAT", help="How logs are written.")
    ] = "text",
    debug: Annotated[bool, typer.Option("--debug", help="Also log retries and the Kafka client's own lines.")] = False,
) -> None:
    """Run a worker until SIGTERM or Ctrl-C. Start more of them to share the work.

    \b
    Examples:
      topstream run shop.yaml
      topstream run shop.yaml --role count --listen 127.0.0.1:6067
    """
    chosen = {name.strip() for name in role.split(",")}
    if not chosen <= ROLES.keys():
        raise typer.BadParameter(f"choose from {', '.join(ROLES)}", param_hint="--role")
    faulthandler.register(signal.SIGUSR1)  # prints where each thread is
    reuse_freed_memory()
    give_back_freed_memory()
    start_logging(logging.DEBUG if debug else logging.INFO, as_json=log_format == "json")
    with until_signalled(), exit_statuses():
        with quick_start():
            from ....config.loading import load_settings

        settings = load_settings(config, listen=listen)

        with quick_start():
            from ...worker.service import Worker

        async def run_worker() -> None:  # Faust must be set up inside the event loop
            await Worker(settings, chosen).run()

        run_until_signalled(run_worker())
