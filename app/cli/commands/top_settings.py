"""From the options of `topstream top` to the settings that they stand for."""

import codecs
import re
from typing import Any

from ....agents.offline.files.options import FileOptions
from ....config.conditions import number_in
from ....config.loading import SettingsError, parse_job
from ....config.settings import Ranking, Source

_COMPARISON = re.compile(r"(.+?)(==|!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_LIMITS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_OPTION_OF_SETTING = {
    "time.field": "time",
    "time.format": "time-format",
    "time.timezone": "timezone",
    "window.size": "window",
    "window.step": "step",
    "window.timezone": "timezone",
}
_NEEDS = {"window": "time", "time_format": "time", "timezone": "time", "step": "window"}


def job_settings(given: dict[str, Any]) -> tuple[Source, Ranking, FileOptions]:
    """Builds and validates settings from the options, given by their Python names. Raises SettingsError."""
    options = _file_options(given)
    given = {name: value for name, value in given.items() if value is not None and (name, value) != ("window", "all")}
    for name, needed in _NEEDS.items():
        if name in given and needed not in given:
            raise _usage(name, f"needs --{needed}")
    time = {"field": given.get("time"), "format": given.get("time_format"), "timezone": given.get("timezone")}
    window = {"size": given.get("window"), "step": given.get("step"), "timezone": given.get("timezone")}
    ranking = {name: given.get(name) for name in ("k", "capacity", "nulls", "max_groups", "max_item_size")}
    ranking |= {name: _terms(name, given.get(name, [])) for name in ("item", "weight", "group_by")}
    ranking |= {"where": _where(given.get("where", [])), "window": window if "window" in given else None}
    source = {"pattern": given.get("pattern"), "time": time if "time" in given else None}
    try:
        return *parse_job(source, ranking), options
    except SettingsError as error:
        raise SettingsError(list(dict.fromkeys(map(_as_option, error.problems)))) from None


def _file_options(given: dict[str, Any]) -> FileOptions:
    """The options that say how files are read. Those that contradict each other are refused."""
    format, encoding = given["format"], given["encoding"]
    delimiter = "\t" if given["delimiter"] in ("\\t", "tab") else given["delimiter"]
    if format == "text" and not given["pattern"]:
        raise _usage("format", "text needs --pattern, such as combined")
    if given["pattern"] is not None and (given["records"] or format not in (None, "text")):
        raise _usage("pattern", "is only for text")
    if given["records"] and format not in (None, "json"):
        raise _usage("records", "is only for a JSON document")
    if delimiter is not None and not re.fullmatch(r"[\x01-\x09!#-&(-/:-@^`|~]", delimiter):
        raise _usage("delimiter", "should be one character, such as ; or | or tab")
    try:
        "a".encode(encoding or "utf-8").decode(encoding or "utf-8", "backslashreplace")
    except (LookupError, ValueError):
        raise _usage("encoding", "not an encoding such as windows-1252 or utf-16-le") from None
    records = (given["records"] or "").removeprefix(".").removesuffix("[]")  # as jq writes it
    return FileOptions(format, records or None, encoding and codecs.lookup(encoding).name, delimiter, given["decimal"])


def _terms(name: str, texts: list[str]) -> list[Any]:
    return [_yaml(name, text) if text.startswith("{") else text for text in texts]


def _where(texts: list[str]) -> dict[str, Any]:
    """Joins all `--where` options into one `where` setting. All must hold, even two on the same field."""
    where: dict[str, dict[str, Any]] = {}
    for text in texts:
        for path, condition in (_yaml("where", text) if text.lstrip().startswith("{") else _comparison(text)).items():
            before = where.setdefault(path, {})
            condition = dict(condition) if isinstance(condition, dict) else {"in": condition}
            if isinstance(before.get("not"), list) and isinstance(condition.get("not"), list):
                before["not"] += condition.pop("not")
            if before.keys() & condition.keys():
                raise _usage("where", f"{path} has two conditions of one kind; for either value, write {path}=[a, b]")
            before |= condition
    return where


def _comparison(text: str) -> dict[str, Any]:
    """The `where` setting for one condition such as `status>=500`."""
    if not (match := _COMPARISON.fullmatch(text)):
        raise _usage("where", "should be as status=200, 'status>=500' (in quotes) or '{status: {lt: 500}}'")
    path, operator, written = (part.strip() for part in match.groups())
    if written.startswith(("[", "{", '"', "'")):
        value = _yaml("where", written)
    elif (number := number_in(written)) is not None and str(number) == written:
        value = number
    else:
        value = {"null": None, "": [None, ""]}.get(written, written)
    if operator in _LIMITS:
        return {path: {_LIMITS[operator]: value}}
    return {path: {"not": value if isinstance(value, list | dict) else [value]} if operator == "!=" else value}


def _yaml(name: str, text: str) -> Any:
    import yaml  # most jobs need none

    from ....config.yaml_file import Loader

    try:
        return yaml.load(text.encode(errors="surrogateescape"), Loader)
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", "not YAML")
        raise _usage(name, f"{problem}; inside {{}} or [], quote values with [], commas or colons") from None


def _as_option(problem: str) -> str:
    """Rewrites a problem with a setting so that it names the option that the user typed."""
    setting = re.match(r"(time|window)\.\w+|\w*", problem)
    assert setting
    option = _OPTION_OF_SETTING.get(setting[0], setting[0].replace("_", "-"))
    rest = re.sub(r"^(\[\d+\])?\.?", " ", problem[setting.end() :]).replace(" :", ":", 1)
    return f"{'-' if option == 'k' else '--'}{option}{rest}" if option else problem


def _usage(name: str, problem: str) -> SettingsError:
    return SettingsError([f"--{name.replace('_', '-')}: {problem}"])
