"""Validation of boxes, for both labels and results."""

from collections.abc import Iterable

import numpy as np

from bingped.boxes.geometry import convert_xyxy_to_xywh
from bingped.errors import BingpedError

CORNERS_MESSAGE = "its boxes seem to be corners (x1, y1, x2, y2) where x, y, width and height belong"


def check_boxes(xyxy: np.ndarray, source: object) -> None:
    """Reject (N, 4) corners that are not finite or give a negative size. The error names `source`."""
    is_valid = (np.abs(xyxy) < 1e9).reshape(-1, 2, 2).all(axis=1) & (xyxy[:, 2:] >= xyxy[:, :2])
    if not is_valid.all():
        box = xyxy[~is_valid.all(axis=1)][0]
        corners = ", ".join(f"{value:g}" for value in box)
        hint = "; are these x, y, width and height?" if (box > 0).all() and np.isfinite(box).all() else ""
        raise BingpedError(
            f"{source}: the box with corners {corners} has a negative size or is not finite{hint}"
        )


def check_rows(frames: Iterable[np.ndarray], source: object) -> None:
    """Reject a file whose boxes all lie in 0..1, or are all duplicated.

    `frames` gives an (N, 4 + K) array for each frame: the corners, and any other columns that distinguish
    boxes.
    """
    is_normalized = is_duplicated = is_empty = True
    for rows in filter(len, frames):
        is_empty = False
        is_normalized = (
            is_normalized and float(np.abs(rows[:, :4]).max()) <= 2
        )  # Readers may have shifted them by 1.
        is_duplicated = is_duplicated and int(np.unique(rows, axis=0, return_counts=True)[1].min()) > 1
        if not is_normalized and not is_duplicated:
            return
    if not is_empty:
        raise BingpedError(
            f"{source}: all its coordinates lie in 0..1, but this format needs pixels"
            if is_normalized
            else f"{source}: every box occurs twice or more; was the file appended to itself?"
        )


def could_be_corners(frames: Iterable[np.ndarray]) -> bool:
    """Whether, in each frame's (N, 4) boxes, every width and height could be a right and a bottom edge."""
    return all((convert_xyxy_to_xywh(xyxy)[:, 2:] >= xyxy[:, :2]).all() for xyxy in frames)
