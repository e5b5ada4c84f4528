"""`topstream reset`."""

import logging
from typing import Annotated

import typer

from ..exits import exit_statuses
from ..logs import start_logging
from .options import ConfigFile


def reset(
    config: ConfigFile,
    ranking: Annotated[str, typer.Argument(help="The ranking whose history goes.", show_default=False)],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
) -> None:
    """Delete a ranking's panes and snapshots, so that its name can take a new definition. Stop the workers first.

    \b
    Example:
      topstream reset shop.yaml top-urls
    """
    start_logging(logging.WARNING)
    with exit_statuses():
        from ....agents.kafka.cluster import KafkaCluster
        from ....agents.kafka.reset import refuse_while_counting, send_reset
        from ....agents.kafka.topics import missing_topics
        from ....agents.panes.lookup import look_up_ledger
        from ....config.loading import load_settings

        settings = load_settings(config)
        cluster = KafkaCluster(settings)
        stored = {} if missing_topics(cluster) else look_up_ledger(cluster, cluster.names).rankings
        if ranking not in stored:
            known = f"there is history for {', '.join(stored)}" if stored else "none has any"
            raise typer.BadParameter(f"no ranking of this name has history under the id {settings.id}; {known}")
        source = stored[ranking].definition.source
        refuse_while_counting(cluster, source)
        if not yes:
            question = f"Delete all history and snapshots of {ranking} under the id {settings.id}?"
            typer.confirm(question, abort=True, err=True)
            refuse_while_counting(cluster, source)  # a worker may have started meanwhile
        send_reset(cluster, ranking)
        outcome = f"{ranking} is reset. Merge deletes it when it next runs; counting goes on with unread events."
        typer.echo(outcome, err=True)
