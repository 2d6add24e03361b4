"""Checks of the public API's arguments. Each error names the parameter and the value that it got."""

import os
import reprlib
from types import UnionType
from typing import Any

from bingped.errors import BingpedError


def check_type(name: str, value: object, expected: type | UnionType, description: str) -> None:
    """Raise BingpedError unless `value` is an `expected`, which the message calls `description`."""
    if not isinstance(value, expected):
        raise BingpedError(f"{name} must be {description}, got {reprlib.repr(value)}")


def check_model_name(name: str, value: object) -> None:
    """Raise BingpedError unless `value` is a string or a path."""
    check_type(name, value, str | os.PathLike, "the name of a shipped model or the path of a model file")


def check_numbers(**values: Any) -> None:
    """Raise BingpedError unless each value is None or a real scalar of Python, NumPy or torch."""
    for name, value in values.items():
        if value is not None and not _is_real_scalar(value):
            raise BingpedError(f"{name} must be a number, got {reprlib.repr(value)}")


def check_score(name: str, value: Any) -> None:
    """Raise BingpedError unless `value` is None or a number from 0 to 1."""
    check_numbers(**{name: value})
    if value is not None and not 0 <= value <= 1:
        raise BingpedError(f"{name} must be from 0 to 1, got {value:g}")


def check_count(name: str, value: Any, minimum: int = 0) -> None:
    """Raise BingpedError unless `value` is an integer of at least `minimum`."""
    is_integer = hasattr(value, "__index__") and _is_real_scalar(value)
    if not is_integer or value < minimum:
        raise BingpedError(f"{name} must be a whole number, {minimum} or more, got {reprlib.repr(value)}")


def _is_real_scalar(value: Any) -> bool:
    return (
        hasattr(value, "__float__") and getattr(value, "ndim", 0) == 0 and not isinstance(value, bool | str)
    )
