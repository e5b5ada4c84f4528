"""`topstream top`."""

import signal
import sys
import time as clock
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal

import typer

from ....agents.failures import FatalError
from ....config.printable import printable
from ..exits import abandon_stdout, exit_statuses
from ..process import quick_start, reuse_freed_memory

if TYPE_CHECKING:
    from ....agents.offline.job import OfflineJob
    from ....agents.offline.source import EventBlock
    from ....agents.wire.snapshots import Encoded

Format = Literal["json", "jsonl", "csv", "tsv", "parquet", "text"]
Texts = list[str] | None

_WAKE_UP_S = 0.25


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def top(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Plain or compressed; - is standard input.")],
    item: Annotated[list[str], _option("FIELD", "What to rank. Repeat it to rank combinations.")],
    weight: Annotated[Texts, _option("FIELD", "Add up this field instead of counting. Repeat it to multiply.")] = None,
    group_by: Annotated[Texts, _option("FIELD", "Rank apart for each value of this field. Repeatable.")] = None,
    where: Annotated[Texts, _option("CONDITION", "Count only the records that meet it. Repeatable.")] = None,
    nulls: Annotated[Literal["count", "skip"], typer.Option(help="Whether a missing item is counted.")] = "count",
    k: Annotated[int, _option("N", "How many items to list. Default: 10.", "-k")] = 10,
    capacity: Annotated[int | None, _option("N", "Counters in a sketch. Default: max(1000, 20 k).")] = None,
    max_groups: Annotated[int | None, _option("N", "Further groups are counted as one. Default: 100000.")] = None,
    max_item_size: Annotated[str | None, _option("SIZE", "A larger item is a reject. Default: 8KiB.")] = None,
    time: Annotated[str | None, _option("FIELD", "The field that holds a record's time.", "--time")] = None,
    time_format: Annotated[str | None, _option("FORMAT", "As %d/%m/%Y or epoch_s, where a time is unclear.")] = None,
    timezone: Annotated[str | None, _option("ZONE", "Of windows, and of times that name none. Default: UTC.")] = None,
    window: Annotated[str | None, _option("DURATION", "As 5m, 1h or 1d. Default: one window over everything.")] = None,
    step: Annotated[str | None, _option("DURATION", "Start a window this often, so that they overlap.")] = None,
    format: Annotated[Format | None, typer.Option(help="Default: by the file's name and first bytes.")] = None,
    pattern: Annotated[str | None, _option("REGEX", "For text: combined, or an expression with named groups.")] = None,
    records: Annotated[str | None, _option("PATH", "The array of records inside a JSON document.")] = None,
    encoding: Annotated[str | None, _option("NAME", "As windows-1252, for text that is not Unicode.")] = None,
    delimiter: Annotated[str | None, _option("CHARACTER", "For CSV, if it is none of , ; | and tab.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="For CSV, where 1,234 could be either.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one snapshot a line.")] = False,
) -> None:
    """Rank the records of JSON, CSV, Parquet or text files, with no broker.

    \b
    Examples:
      topstream top edits.json.gz --item user --time time --window 1h
      topstream top orders.csv --item product --weight price --weight quantity --group-by country
      topstream top access.log --pattern combined --item url --where 'status>=500' --where method!=GET
      topstream top access.log --pattern combined --item '{field: client, ip_prefix: [24, 64]}'
      topstream top export.json --records data.posts --item 'tags[]' --where '{lang: [de, fr]}'
      zcat *.gz | topstream top - --item tenant -k 100 --json
    """
    reuse_freed_memory()
    with quick_start():
        from ....agents.offline.files.formats import file_blocks
        from ....agents.offline.job import OfflineJob
        from .top_settings import job_settings

    is_complete = False  # it stays so if the pipe closes
    with exit_statuses():
        source, ranking, options = job_settings(context.params)
        job = OfflineJob(source, ranking)
        _read(job, files, lambda name, file: file_blocks(name, file, source, ranking, options))
        _print(job.snapshots(clock.time_ns() // 10**6), as_json)
        is_complete = True
    if is_complete or job.tally.rejected:
        for line in *job.notes, job.tally.summary().replace("the time's format", "--time-format"):
            print(printable(line), file=sys.stderr)
    if job.tally.rejected == job.tally.read > 0:
        raise typer.Exit(1)


def _read(job: "OfflineJob", names: list[str], blocks_of: Callable[[str, BinaryIO], Iterator["EventBlock"]]) -> None:
    """Feeds the files to the job, in order, and shows the progress."""
    name = ""
    try:
        sizes = [0 if (name := it) == "-" else Path(name).stat().st_size for it in names]
        with _waking_up(), _progress(sum(sizes) if all(sizes) else None) as show:
            done_bytes = 0
            for name, size in zip(names, sizes, strict=True):
                with _opened(name) as file:
                    for count in job.read("standard input" if name == "-" else name, blocks_of(name, file)):
                        show(done_bytes + (file.tell() if size and file.seekable() else 0), count)
                done_bytes += size
    except OSError as error:
        raise FatalError(f"{name}: {error.strerror or error}") from None


def _opened(name: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")


@contextmanager
def _waking_up() -> Iterator[None]:
    """Interrupts a blocked read now and then, or Python would overlook a Ctrl-C that came just before it blocked."""
    handler = signal.signal(signal.SIGALRM, lambda *_: None)
    timer = signal.setitimer(signal.ITIMER_REAL, _WAKE_UP_S, _WAKE_UP_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def _progress(total_bytes: int | None) -> Iterator[Callable[[int, int], None]]:
    """A progress bar on a terminal, as a function to call with the bytes and the records read so far."""
    if not sys.stderr.isatty():
        yield lambda _, __: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), "{task.fields[records]:,} records", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task("", total=total_bytes, records=0)
        yield lambda done_bytes, records: progress.update(task, completed=done_bytes, records=records)


def _print(snapshots: Iterator["Encoded"], as_json: bool) -> None:
    try:
        if as_json:
            sys.stdout.buffer.writelines(snapshot.json + b"\n" for snapshot in snapshots)
        else:
            from ....agents.wire.snapshots import read_snapshot
            from ...render.tables import SnapshotTable, stdout_console

            console = stdout_console()
            for index, snapshot in enumerate(snapshots):
                with console.capture() as table:  # rich itself would exit on a closed pipe
                    console.print(SnapshotTable(read_snapshot(snapshot.json)))
                sys.stdout.write("\n" * (index > 0) + table.get())
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        abandon_stdout()
        raise FatalError(f"standard output: {error.strerror}") from None
