"""What all commands share: logs on stderr, and exit statuses."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ...agents.failures import FatalError, UnavailableError

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file, in YAML.", show_default=False)]
Listen = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where HTTP is served.", show_default="127.0.0.1:6066")
]

_REPEAT_AFTER_S = 60
_REMEMBERED_LINES = 1000
_CONTROLS = {code: repr(chr(code))[1:-1] for code in [*range(0x20), *range(0x7F, 0xA0)] if code != ord("\n")}


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Turns the failures that users can act on into a message and a status: 2 for settings, 1 for the rest."""
    from ...config.loading import SettingsError

    try:
        yield
    except BrokenPipeError:  # the reader has all it wants, as `head` does
        abandon_stdout()
    except (SettingsError, FatalError, UnavailableError) as error:
        print(f"topstream: {str(error).translate(_CONTROLS)}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, SettingsError) else 1) from None


def abandon_stdout() -> None:
    """After a write has failed, or the flush on exit fails again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def until_signalled() -> Iterator[None]:
    """For a command that runs until it is told to stop: SIGTERM and Ctrl-C are how it ends, and no failure."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def start_logging(level: int = logging.INFO, *, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("topstream").setLevel(level)
    for library in ("aiokafka", "faust", "mode", "topstream.services"):  # they repeat what we report ourselves
        logging.getLogger(library).setLevel(logging.CRITICAL)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return super().format(record).translate(_CONTROLS)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record).encode(errors="backslashreplace").decode(),
        }
        return msgspec.json.encode(line).decode()


class _Repeats(logging.Filter):
    """Lets a warning or an error through once a minute, however its numbers change. Metrics count every one."""

    def __init__(self) -> None:
        super().__init__()
        self._last_s: dict[tuple[object, ...], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or not record.name.startswith("topstream") or hasattr(record, "once"):
            return True
        line = (record.msg, *(str(value) for value in record.args or () if not isinstance(value, int | float)))
        if record.created < self._last_s.get(line, 0) + _REPEAT_AFTER_S:
            return False
        if len(self._last_s) >= _REMEMBERED_LINES:
            self._last_s.clear()
        self._last_s[line] = record.created
        return True
