"""Validating the boxes that a user passes in."""

import reprlib
from typing import Any

import numpy as np

from bingped.errors import BingpedError
from bingped.runtime.tensors import convert_tensor


def parse_xyxy(name: str, boxes: Any) -> np.ndarray:
    """Convert `Boxes`, or a list, array or tensor of x1, y1, x2, y2, to (N, 4) float32.

    Errors call the argument `name`.
    """
    try:
        xyxy = np.array(convert_tensor(getattr(boxes, "xyxy", boxes)), np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise BingpedError(f"{name} must be Boxes or an (N, 4) array, got {reprlib.repr(boxes)}") from error
    if xyxy.size and xyxy.shape[-1:] != (4,):
        raise BingpedError(f"{name} must have the shape (N, 4), got {xyxy.shape}")
    xyxy = xyxy.reshape(-1, 4)
    if not np.isfinite(xyxy).all():
        raise BingpedError(f"{name} holds NaN or infinite values")
    if len(inverted := np.flatnonzero((xyxy[:, 2:] < xyxy[:, :2]).any(axis=1))):
        raise BingpedError(
            f"{name}[{inverted[0]}] is {xyxy[inverted[0]].tolist()}, expected x1, y1, x2, y2 "
            "with x1 <= x2 and y1 <= y2"
        )
    return xyxy
