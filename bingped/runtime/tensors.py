"""Accepting torch tensors without depending on torch."""

import sys
from typing import Any


def is_tensor(value: object) -> bool:
    """Whether `value` is a torch tensor. A program that has not imported torch cannot hold one."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def convert_tensor(value: Any) -> Any:
    """Convert a tensor on any device to a NumPy array. Return any other `value` unchanged."""
    if not is_tensor(value):
        return value
    # NumPy has no bfloat16.
    return (value.float() if value.is_floating_point() and value.itemsize < 4 else value).numpy(force=True)


def is_channels_first(value: Any) -> bool:
    """Whether `value` is a (C, H, W) tensor, as torchvision makes it, and not an (H, W, C) image."""
    return is_tensor(value) and value.ndim == 3 and value.shape[0] <= 4 < value.shape[2]
