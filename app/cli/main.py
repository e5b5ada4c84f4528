"""The `topstream` command."""

from importlib.metadata import version
from typing import Annotated

import typer

from .commands.check import check
from .commands.demo import demo, traffic
from .commands.query import query
from .commands.reset import reset
from .commands.run import run
from .commands.tail import tail
from .commands.top import top

cli = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in demo, top, check, run, tail, query, reset, traffic:
    cli.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"topstream {version('topstream')}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """The top K items of Kafka event streams, per time window, in bounded memory, with error bounds.

    \b
    Examples:
      topstream demo
      topstream top access.log.gz --pattern combined --item client
      topstream check shop.yaml && topstream run shop.yaml
    """


def main() -> None:
    cli()
