"""This turns parsed Protobuf messages into the plain values that JSON would give, one wanted field at a time."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from ....sketches.items.codec import packable
from ..paths import Wanted, below_any_key, branches
from ..reject_reasons import MAX_DECIMAL_BYTES, MAX_SCALE

_WRAPPERS = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto")


def plain_values(messages: Sequence[Any], descriptor: Any, wanted: Wanted) -> list[Any]:
    """A dict for each message, or the one value that a well-known type stands for."""
    if not messages:  # a type may hold itself
        return []
    file = descriptor.file.name
    if file == "google/protobuf/timestamp.proto":
        return [_time_ms(message.seconds * 1000 + message.nanos // 1_000_000) for message in messages]
    if file == "confluent/type/decimal.proto":
        return [_decimal_text(message.value, message.scale) for message in messages]
    if file in _WRAPPERS:
        # Only Value has several fields, of which one is set. Its enum is the null.
        choices = [_field(messages, field, wanted) for field in descriptor.fields if field.enum_type is None]
        if len(choices) == 1:
            return choices[0]
        return [next((value for value in row if value is not None), None) for row in zip(*choices, strict=True)]
    objects: list[dict[str, Any]] = [{} for _ in messages]
    for name, below in branches(wanted).items():
        if name in descriptor.fields_by_name:
            for parent, value in zip(objects, _field(messages, descriptor.fields_by_name[name], below), strict=True):
                parent[name] = value
    return objects


def _field(messages: Sequence[Any], field: Any, wanted: Wanted) -> list[Any]:
    """The plain value of one field in each message: None if it is unset, a dict for a map, a list if it repeats."""
    name, entry = field.name, field.message_type
    if field.has_presence and not field.has_default_value:
        has_field = type(messages[0]).HasField  # on a message, a field of that name would hide the method
        present = [has_field(message, name) for message in messages]
        held = [getattr(message, name) for message, is_set in zip(messages, present, strict=True) if is_set]
        values = iter(_converted(held, field, wanted))
        return [next(values) if is_set else None for is_set in present]
    held = list(map(attrgetter(name), messages))
    if not field.is_repeated:
        return _converted(held, field, wanted)
    if entry and entry.GetOptions().map_entry:
        keys = [list(mapping) for mapping in held]
        elements = [mapping[key] for mapping, own_keys in zip(held, keys, strict=True) for key in own_keys]
        values = iter(_converted(elements, entry.fields_by_name["value"], below_any_key(wanted)))
        return [{str(key): next(values) for key in own_keys} for own_keys in keys]
    lists = [elements[:] for elements in held]
    if entry is None and field.enum_type is None:
        return lists
    values = iter(_converted(list(chain.from_iterable(lists)), field, wanted))
    return [list(islice(values, len(elements))) for elements in lists]


def _converted(values: list[Any], field: Any, wanted: Wanted) -> list[Any]:
    """The plain forms of a field's single values: messages are opened, and the numbers of an enum become names."""
    if field.message_type:
        return plain_values(values, field.message_type, wanted)
    if field.enum_type:  # the first of several names for a number goes first, and a number with none stays a number
        names = {value.number: value.name for value in reversed(list(field.enum_type.values))}
        return list(map(names.get, values, values))
    return values


def _time_ms(time_ms: int) -> Any:
    return time_ms if abs(time_ms) < 2**63 else packable(time_ms)


def _decimal_text(unscaled: bytes, scale: int) -> str | None:
    if len(unscaled) > MAX_DECIMAL_BYTES or abs(scale) > MAX_SCALE:
        return None
    return format(Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}"), "f")
