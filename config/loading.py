"""This loads settings from a file or a mapping. If they are not valid, it reports all that is wrong at once."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from .kafka import kafka_problems
from .paths import HEADERS, KEY, parse_path
from .patterns import group_names
from .problems import Problem, SettingPath, line_of, problems_of
from .ranking import Ranking
from .settings import Settings
from .source import FileSource, Source
from .values import Model, nearest
from .yaml_file import MAX_DEPTH, read_yaml

Section = TypeVar("Section", bound=Model)

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*\})?")


class SettingsError(ValueError):
    """The settings are not valid. Each of `problems` is one line: the path of a setting, and what is wrong with it."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


def load_settings(path: str | Path, listen: str | None = None) -> Settings:
    """The settings in a YAML file. `listen` takes the place of `http.listen`."""
    try:
        written = read_yaml(Path(path))
    except ValueError as error:
        raise SettingsError([line_of((str(path),), str(error))]) from None
    if not isinstance(written, dict):
        raise SettingsError([f"{path}: should hold settings such as id, kafka, sources and rankings"])
    if listen is not None and isinstance(http := written.get("http") or {}, dict):
        written["http"] = http | {"listen": listen}
    no_rankings = Problem(("rankings",), "needs at least one ranking")
    return _settings(written, [] if written.get("rankings") else [no_rankings])


def parse_settings(mapping: Mapping[str, Any]) -> Settings:
    return _settings(mapping, [])


def parse_job(source: Mapping[str, Any], ranking: Mapping[str, Any]) -> tuple[Source, Ranking]:
    """The settings of `topstream top`. An option that is None is unset, and the window is `all` by default."""
    problems: list[Problem] = []
    source, ranking = _without_unset(source), {"source": "file", "window": "all"} | _without_unset(ranking)
    valid_source, valid_ranking = _validated(FileSource, source, problems), _validated(Ranking, ranking, problems)
    if valid_ranking and not valid_ranking.window.endless and "time" not in source:
        problems.append(Problem(("window",), "needs a time field, since the records of a file have no timestamp"))
    if valid_source:
        problems += _pattern_problems(valid_source, (), {(): valid_ranking} if valid_ranking else {})
    if problems or not valid_source or not valid_ranking:
        raise SettingsError([line_of(*problem) for problem in problems])
    return valid_source, valid_ranking


def _settings(mapping: Mapping[str, Any], problems: list[Problem]) -> Settings:
    unread: list[Problem] = []
    written = _without_unset(_expanded(mapping, (), unread))
    settings = _validated(Settings, written, problems)
    problems += _problems_between_sections(written)
    # A value that lacks its variable is wrong for that reason alone.
    unread_settings = {problem.setting for problem in unread}
    problems = unread + [problem for problem in problems if problem.setting not in unread_settings]
    if problems or not settings:
        raise SettingsError([line_of(*problem) for problem in dict.fromkeys(problems)])
    return settings


def _without_unset(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if value is not None}


def _validated(model: type[Section], written: Any, problems: list[Problem]) -> Section | None:
    try:
        return model.model_validate(written)
    except ValidationError as error:
        problems += problems_of(error, model, written)
        return None


def _expanded(value: Any, setting: SettingPath, problems: list[Problem]) -> Any:
    """The value with each `${VAR}` read from the environment. What a variable holds is never read as YAML."""

    def read(match: re.Match[str]) -> str:
        name = (match[2] or "")[:-1]
        if match[1]:
            return match[0][1:]
        if not name:
            problems.append(Problem(setting, "a variable is written ${NAME}; write $${ for the characters ${"))
        elif name not in os.environ:
            problems.append(Problem(setting, f"the environment variable {name} is not set"))
        return os.environ.get(name, match[0])

    if len(setting) > MAX_DEPTH:
        raise SettingsError([line_of(setting, f"nested more than {MAX_DEPTH} deep")])
    if isinstance(value, Mapping):
        return {name: _expanded(inner, (*setting, name), problems) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_expanded(inner, (*setting, at), problems) for at, inner in enumerate(value)]
    return _VARIABLE.sub(read, value) if isinstance(value, str) else value


def _problems_between_sections(written: dict[str, Any]) -> Iterator[Problem]:
    """Checks the sections against each other. It uses those that are valid, so it can run beside other problems."""
    if isinstance(written.get("kafka"), dict):
        yield from (Problem(("kafka", name), reason) for name, reason in kafka_problems(written["kafka"]))
    if isinstance(written.get("registry"), dict) and not written["registry"].get("url"):
        yield Problem(("registry", "url"), "is required")
    sources, rankings = (it if isinstance(it := written.get(name), dict) else {} for name in ("sources", "rankings"))
    for name, ranking in rankings.items():
        if isinstance(ranking, dict) and isinstance(wanted := ranking.get("source"), str) and wanted not in sources:
            yield Problem(("rankings", name, "source"), "no such source" + nearest(wanted, map(str, sources)))
    valid_rankings = _valid_ones(Ranking, rankings)
    for name, source in _valid_ones(Source, sources).items():
        at = ("sources", name)
        if any(topic.startswith(f"{written.get('id')}.") for topic in source.topics):
            yield Problem((*at, "topics"), "topics that start with the id and a dot are ours: choose another id")
        if source.format in ("avro", "protobuf") and "registry" not in written:
            yield Problem((*at, "format"), "needs registry.url, to look up schemas")
        readers = {("rankings", key): ranking for key, ranking in valid_rankings.items() if ranking.source == name}
        yield from _pattern_problems(source, at, readers)


def _valid_ones(model: type[Section], sections: dict[str, Any]) -> dict[str, Section]:
    valid = {}
    for name, written in sections.items():
        with suppress(ValidationError):
            valid[name] = model.model_validate(written)
    return valid


def _pattern_problems(source: Source, setting: SettingPath, rankings: Mapping[Any, Ranking]) -> Iterator[Problem]:
    """Finds the paths that name no group of a text source's pattern, which has no other fields."""
    if source.pattern is None:
        return
    names = group_names(source.pattern)
    uses = [((*setting, "time"), source.time.field)] if source.time else []
    for at, ranking in rankings.items():
        uses += [((*at, name), term.field) for name in ("item", "group_by") for term in getattr(ranking, name)]
        uses += [((*at, name), path) for name in ("weight", "where") for path in getattr(ranking, name)]
    for at, path in uses:
        if path not in names and parse_path(path)[0].name not in (KEY, HEADERS):
            yield Problem(at, f"{path} is not among the groups of the pattern{nearest(path, names)}")
