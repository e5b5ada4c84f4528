"""`topstream check`."""

import logging

import typer

from ..terminal import ConfigFile, exit_statuses, start_logging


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
