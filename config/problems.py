"""Turns pydantic's errors into lines for people: the path as it was written, the cause, the nearest valid name."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from .values import nearest

Place = tuple[str | int, ...]
Problem = tuple[Place, str]

_MESSAGES = {
    "missing": "is required",
    "model_type": "should be a mapping of settings",
    "dict_type": "should be a mapping",
    "string_type": "should be text",
    "too_short": "should not be empty",
    "string_pattern_mismatch": "should not be empty or start with $",
}


def problems_of(error: ValidationError, model: type[BaseModel], written: Any) -> Iterator[Problem]:
    errors = error.errors()
    for details in errors:
        place, kind = details["loc"], details["type"]
        if kind == "too_short" and any(other["loc"][: len(place)] == place != other["loc"] for other in errors):
            continue  # pydantic counts only the valid elements
        if kind == "extra_forbidden":
            message = "unknown setting" + nearest(str(place[-1]), _names_at(model, place[:-1]))
        elif kind == "literal_error":
            choices = re.findall(r"'(\w+)'", details["msg"])
            message = "not a valid choice" + nearest(str(details["input"]), choices)
        else:
            message = _MESSAGES.get(kind) or re.sub("^(Value error, |Input )", "", details["msg"])
        yield (place if kind == "missing" else _as_written(place, written)), message


def line_of(problem: Problem) -> str:
    place, message = problem
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{_shown(step)}" for step in place).removeprefix(".")
    line = f"{path}: {message}" if path else message
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def _shown(key: str) -> str:
    """`{token:secret}`, with no space after the colon, is one key to YAML."""
    return re.sub(r"(?s)((?:token|password|secret|info|config|pem)\s*[:=]).+", r"\1…", str(key))


def _as_written(place: Place, written: Any) -> Place:
    """Leaves out the steps that a short form stands for: `item: url` is `item: [{field: url}]`."""
    steps = []
    for step in place:
        is_index = isinstance(written, list) and isinstance(step, int)
        if is_index or (isinstance(written, dict) and step in written):
            steps.append(step)
            written = written[step]  # pyright: ignore[reportArgumentType, reportCallIssue]
    return tuple(steps)


def _names_at(model: type[BaseModel], place: Place) -> list[str]:
    """The settings that the section at a place may have, read from the model's JSON schema."""
    schema = root = model.model_json_schema()
    for step in (*place, None):
        while "$ref" in schema or "anyOf" in schema:
            schema = schema["anyOf"][0] if "anyOf" in schema else root["$defs"][schema["$ref"].rpartition("/")[2]]
        if step is not None:
            schema = schema.get("items") or schema.get("additionalProperties") or schema["properties"][step]
    names = list(schema["properties"])
    return [*names, "eq"] if "in" in names else names
