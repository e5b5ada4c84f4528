"""This turns pydantic's errors into lines for people: the setting as written, the cause, the nearest valid name."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from .printable import printable
from .values import nearest

SettingPath = tuple[str | int, ...]  # the keys and indexes that lead to a setting: ("rankings", "urls", "item", 0)

_MESSAGES = {
    "missing": "is required",
    "model_type": "should be a mapping of settings",
    "dict_type": "should be a mapping",
    "string_type": "should be text",
    "too_short": "should not be empty",
    "string_pattern_mismatch": "should not be empty or start with $",
}


class Problem(NamedTuple):
    """A problem is one thing that is wrong with one setting."""

    setting: SettingPath
    message: str


def problems_of(error: ValidationError, model: type[BaseModel], written: Any) -> Iterator[Problem]:
    errors = error.errors()
    for details in errors:
        setting, kind = details["loc"], details["type"]
        if kind == "too_short" and any(other["loc"][: len(setting)] == setting != other["loc"] for other in errors):
            continue  # pydantic counts only the valid elements
        if kind == "extra_forbidden":
            message = "unknown setting" + nearest(str(setting[-1]), _names_at(model, setting[:-1]))
        elif kind == "literal_error":
            choices = re.findall(r"'(\w+)'", details["msg"])
            message = "not a valid choice" + nearest(str(details["input"]), choices)
        else:
            message = _MESSAGES.get(kind) or re.sub("^(Value error, |Input )", "", details["msg"])
        yield Problem(setting if kind == "missing" else _as_written(setting, written), message)


def line_of(setting: SettingPath, message: str) -> str:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{_shown(key)}" for key in setting).removeprefix(".")
    return printable(f"{path}: {message}" if path else message)


def _shown(key: str) -> str:
    """Hides a secret in a key: `{token:secret}`, with no space after the colon, is one key to YAML."""
    return re.sub(r"(?s)((?:token|password|secret|info|config|pem)\s*[:=]).+", r"\1…", str(key))


def _as_written(setting: SettingPath, written: Any) -> SettingPath:
    """Leaves out the keys that a short form stands for: `item: url` is `item: [{field: url}]`."""
    keys = []
    for key in setting:
        is_index = isinstance(written, list) and isinstance(key, int)
        if is_index or (isinstance(written, dict) and key in written):
            keys.append(key)
            written = written[key]  # pyright: ignore[reportArgumentType, reportCallIssue]
    return tuple(keys)


def _names_at(model: type[BaseModel], setting: SettingPath) -> list[str]:
    """The names that the section at this path may have, read from the model's JSON schema."""
    schema = root = model.model_json_schema()
    for key in (*setting, None):
        while "$ref" in schema or "anyOf" in schema:
            schema = schema["anyOf"][0] if "anyOf" in schema else root["$defs"][schema["$ref"].rpartition("/")[2]]
        if key is not None:
            schema = schema.get("items") or schema.get("additionalProperties") or schema["properties"][key]
    names = list(schema["properties"])
    return [*names, "eq"] if "in" in names else names
