"""`topstream tail`."""

import logging
import sys
from contextlib import closing
from typing import Annotated

import typer

from ..exits import exit_statuses, until_signalled
from ..logs import start_logging
from .options import ConfigFile

_RECENT_OFFSETS = 2000


def tail(
    config: ConfigFile,
    ranking: Annotated[str | None, typer.Argument(help="Only this ranking.", show_default=False)] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="One snapshot a line: all that are kept, then new ones.")
    ] = False,
    new: Annotated[bool, typer.Option("--new", help="Skip the snapshots that were published before now.")] = False,
) -> None:
    """Follow the snapshot topic, as live tables or as JSON lines, until Ctrl-C.

    \b
    Examples:
      topstream tail shop.yaml
      topstream tail shop.yaml top-urls --json --new | jq .items[0]
    """
    start_logging(logging.WARNING)
    with until_signalled(), exit_statuses():
        from ....agents.kafka.cluster import KafkaCluster
        from ....config.loading import load_settings
        from ...render.live import LiveTables
        from ...render.subscription import follow_snapshots

        settings = load_settings(config)
        if ranking is not None and ranking not in settings.rankings:
            raise typer.BadParameter(f"the rankings are {', '.join(settings.rankings)}", param_hint="RANKING")
        cluster, look_back = KafkaCluster(settings), 0 if new else None if as_json else _RECENT_OFFSETS
        with closing(follow_snapshots(cluster, cluster.names, ranking, look_back)) as polls:
            if as_json:
                for snapshots in polls:
                    sys.stdout.buffer.writelines(snapshot + b"\n" for snapshot in snapshots)
                    sys.stdout.buffer.flush()
            with LiveTables(f"{cluster.names.snapshots}  ·  Ctrl-C ends") as tables:
                for snapshots in polls:
                    tables.show(snapshots)
