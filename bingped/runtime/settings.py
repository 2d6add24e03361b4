"""Reading the values of a model file's JSON header, with type checks."""

from collections.abc import Mapping
from types import UnionType
from typing import Any, get_args, get_origin

type Settings = dict[str, Any]


def read_setting(settings: Mapping[str, Any], key: str, expected: Any) -> Any:
    """`settings[key]`, which must have the type `expected`, such as `float | None` or `tuple[int, ...]`.

    JSON arrays become tuples. Raises ValueError, naming `key`, for a missing value or one of another type.
    """
    if key not in settings:
        raise ValueError(f"the setting '{key}' is missing")
    if not _has_type(settings[key], expected):
        name = expected.__name__ if isinstance(expected, type) else expected
        raise ValueError(f"the setting '{key}' is {settings[key]!r:.80}, expected {name}")
    return tuple(settings[key]) if isinstance(settings[key], list) else settings[key]


def _has_type(value: Any, expected: Any) -> bool:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin is UnionType:
        return any(_has_type(value, option) for option in arguments)
    if origin is dict:
        return isinstance(value, dict) and all(_has_type(item, arguments[1]) for item in value.values())
    if origin is tuple:
        if not isinstance(value, list | tuple):
            return False
        types = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(value) == len(types) and all(map(_has_type, value, types, strict=True))
    if isinstance(value, bool):
        return expected is bool
    return isinstance(value, int | float if expected is float else expected)
