"""How a command ends: by a failure, a closed pipe or a signal."""

import os
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import typer

from ...agents.failures import FatalError, UnavailableError
from ...config.printable import printable


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Turns the failures that users can act on into a message and a status: 2 for settings, 1 for the rest."""
    from ...config.loading import SettingsError

    try:
        yield
    except BrokenPipeError:  # the reader has all it wants, as `head` does
        abandon_stdout()
    except (SettingsError, FatalError, UnavailableError) as error:
        print("topstream:", printable(str(error), keep="\n"), file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, SettingsError) else 1) from None


def abandon_stdout() -> None:
    """Points stdout at the null device after a failed write, so that Python's flush on exit doesn't fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def until_signalled() -> Iterator[None]:
    """Makes SIGTERM and Ctrl-C a normal end, for a command that runs until it is told to stop."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def run_until_signalled(coroutine: Coroutine[Any, Any, None]) -> None:
    """Runs it on a new event loop. The first SIGTERM or Ctrl-C cancels it, and it then stops in its own time."""
    import asyncio

    async def main() -> None:
        task = asyncio.create_task(coroutine)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(main())
