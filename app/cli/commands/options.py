"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="The settings file, in YAML.", show_default=False)]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="Where HTTP is served.", show_default="127.0.0.1:6066")]
