"""Making checked samples of the boxes that a format's reader found."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bingped.boxes.geometry import build_boxes, clip_boxes, compute_areas, compute_centers, compute_sizes
from bingped.datasets.dataset import Sample
from bingped.datasets.parsing.box_checks import check_boxes

# The visibility for no, partial and heavy occlusion. Partial is 50 to 100% visible, and heavy 0 to 50%.
_VISIBILITY_BY_GRADE = (1, 0.75, 0.25)


def convert_occlusion_grades(grades: np.ndarray) -> np.ndarray:
    """(N,) visibility for occlusion grades 0, 1 or 2. An unset grade (< 0) gives 1, and 3 (unknown) 0."""
    return np.interp(grades, (0, 1, 2, 3), (*_VISIBILITY_BY_GRADE, 0))


def make_image_ids(files: Sequence[Path]) -> list[str]:
    """Ids for images that have none: the names without suffix, with their directories if names repeat."""
    if len({file.stem for file in files}) == len(files):
        return [file.stem for file in files]
    root = os.path.commonpath([file.absolute().parent for file in files])
    return [file.absolute().relative_to(root).with_suffix("").as_posix() for file in files]


def compute_visibility(xywh: np.ndarray, visible_xywh: np.ndarray) -> np.ndarray:
    """(N,) visible area over full area, for (N, 4) boxes. An all-zero visible box is unset, and gives 1."""
    if not np.isfinite([xywh, visible_xywh]).all():
        raise ValueError("a box is not finite")
    fractions = visible_xywh[:, 2:].prod(axis=1) / np.maximum(xywh[:, 2:].prod(axis=1), 1e-12)
    if not (fractions >= 0).all():
        raise ValueError("a box has a negative size")
    return np.where(visible_xywh.any(axis=1), fractions, 1)


def enclose_rotated_box(xyxy: Sequence[float], degrees: float) -> list[float]:
    """Return the axis-aligned corners around a box that is rotated by `degrees` about its centre."""
    if not degrees:
        return list(xyxy)
    box = np.array([xyxy], np.float64)
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    return list(build_boxes(compute_centers(box), compute_sizes(box) @ [[cos, sin], [sin, cos]])[0].round(9))


def select_rows(
    table: np.ndarray, classes: Sequence[Any], flags: Mapping[Any, bool]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose class is in `flags`, and a mask of those among them that are ignore regions."""
    ignore = np.array([flags[name] for name in classes if name in flags], bool)
    return table[[name in flags for name in classes]], ignore


def make_sample(
    source: object,
    id: int | str,
    path: Path,
    xyxy: Any,
    ignore: Any = False,
    visibility: Any = 1.0,
    *,
    frame: int | None = None,
    size: tuple[int, int] | None = None,
    **fields: Any,
) -> Sample:
    """A checked sample, from the labels in `source`, which errors name.

    `xyxy` is (N, 4). `ignore` and `visibility` are (N,), or one value for all. A box becomes an ignore region
    if it has no area, or none inside an image of known `size`, because no detector could match it. Other
    boxes keep the part outside the frame, as in the benchmarks.
    """
    xyxy = np.asarray(xyxy, np.float64).reshape(-1, 4)
    check_boxes(xyxy, source)
    size = size if size and min(size) > 0 else None
    empty = compute_areas(clip_boxes(xyxy, *size) if size else xyxy) == 0
    visibility = np.full(len(xyxy), visibility, np.float64)
    return Sample(id, path, frame, xyxy, empty | np.asarray(ignore, bool), visibility, size=size, **fields)
