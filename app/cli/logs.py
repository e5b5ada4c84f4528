"""Logs on stderr, as text or as JSON, with repeated warnings thinned out."""

import logging
import time

import msgspec

from ...config.printable import printable

_REPEAT_AFTER_S = 60
_REMEMBERED_LINES = 1000


def start_logging(level: int = logging.INFO, *, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_RepeatFilter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("topstream").setLevel(level)
    for library in ("aiokafka", "faust", "mode", "topstream.services"):  # they repeat what we report ourselves
        logging.getLogger(library).setLevel(logging.CRITICAL)


class _TextFormatter(logging.Formatter):
    """Writes plain lines, with whatever could act on a terminal escaped."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), keep="\n")


class _JsonFormatter(logging.Formatter):
    """Writes one JSON object a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record).encode(errors="backslashreplace").decode(),
        }
        return msgspec.json.encode(line).decode()


class _RepeatFilter(logging.Filter):
    """Lets each of our warnings and errors through once a minute, however its numbers change, unless marked `once`."""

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
