"""This reads a settings file, with none of YAML's guesses: NO, on, 12:30, 010, 1.10 and 2024-01-02 stay text."""

import re
from pathlib import Path
from typing import Any

import yaml

from .conditions import number_in

MAX_FILE_BYTES = 2**20
MAX_VALUES = 50_000
MAX_DEPTH = 32
_TAG = "tag:yaml.org,2002:"
_WORDS = {"": "null", "~": "null", "null": "null", "<<": "merge"}


def read_yaml(path: Path) -> Any:
    """Parses a file, or raises a ValueError that names the line and repeats no value, which may be a secret."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError("a settings file has at most 1 MiB")
        return yaml.load(content, Loader)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except yaml.MarkedYAMLError as error:
        problem = re.sub(r"(undefined (alias|tag handle)) .*", r"\1: the value may need quotes", error.problem or "")
        hint = "; inside {} or [], quote values with ${VAR} or []" if "parsing a flow" in (error.context or "") else ""
        raise ValueError(f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {problem}{hint}") from None
    except yaml.YAMLError:
        raise ValueError("not text in UTF-8 or UTF-16: save it as UTF-8") from None


class Loader(yaml.SafeLoader):
    """This YAML loader guesses no types, refuses duplicate keys, and bounds the depth and size of what it builds."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = 0
        self._values = 0
        self._expansions: dict[yaml.Node, int] = {}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """A plain scalar is a number only if it prints as it was written."""
        if kind is not yaml.ScalarNode:
            return _TAG + ("seq" if kind is yaml.SequenceNode else "map")
        if not implicit[0]:
            return _TAG + "str"
        if (number := number_in(value)) is not None and str(number) == value:
            return _TAG + type(number).__name__
        return _TAG + ("bool" if value.lower() in ("true", "false") else _WORDS.get(value, "str"))

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts an alias as all that it stands for, so that a small file can't expand into a huge one."""
        event, before = self.peek_event(), self._values
        if self._depth == MAX_DEPTH:
            raise _problem(event, f"nested more than {MAX_DEPTH} deep")
        if getattr(event, "tag", None) not in (None, _TAG + "str"):
            raise _problem(event, "a value that starts with ! needs quotes")
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._values += self._expansions.get(node, MAX_VALUES + 1)  # absent: it is inside its own anchor
        else:
            self._values += 1 + len(getattr(event, "value", "")) // 100
            self._expansions[node] = self._values - before
        if self._values > MAX_VALUES:
            raise _problem(event, f"more than {MAX_VALUES:,} values, with aliases expanded")
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem(key, "a key should be a plain name")
            if key.value in seen:
                raise _problem(key, f"{key.value} is set twice")
            seen.add(key.value)
            key.tag = key.tag if key.value == "<<" else _TAG + "str"
        return node


def _problem(node: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
