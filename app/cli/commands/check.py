"""`topstream check`."""

import logging

import typer

from ..exits import exit_statuses
from ..logs import start_logging
from .options import ConfigFile


def check(config: ConfigFile) -> None:
    """Validate settings, list the topics and ACLs they need, and show how the newest events would be counted.

    \b
    Example:
      topstream check shop.yaml
    """
    start_logging(logging.WARNING)
    with exit_statuses():
        from ....config.loading import load_settings

        settings = load_settings(config)

        from ..check_report import report

        for line in report(settings):
            typer.echo(line)
