"""The part of a frame in which people count: `--region` and `--exclude`."""

import os
import re
import zlib
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from bingped.errors import BingpedError
from bingped.frames.images import read_image

_MAX_COORDINATE = 1e6
_SUBPIXEL_BITS = 8
_MAX_CACHED_SIZES = 4


class RegionError(BingpedError):
    """The region does not fit this frame, though it may fit those of other inputs."""


class RegionMask(NamedTuple):
    """A region at one frame size: its (H, W) `mask` of 0 and 1, and its `bounds`, x1, y1, x2, y2."""

    mask: np.ndarray
    bounds: tuple[int, int, int, int]

    def contains_foot_points(self, xyxy: np.ndarray) -> np.ndarray:
        """(N,) bool: whether the middle of the lower edge of each of the (N, 4) boxes is in the region."""
        height, width = self.mask.shape
        x = ((xyxy[:, 0] + xyxy[:, 2]) / 2).astype(int).clip(0, width - 1)
        y = (np.ceil(xyxy[:, 3]).astype(int) - 1).clip(0, height - 1)
        return self.mask[y, x].astype(bool)


class Region:
    """The union of the shapes `inside`, or the whole frame if there are none, minus the shapes `outside`.

    Each argument is one shape or a list of them. A shape is x1, y1, x2, y2 or a polygon's corners, in pixels,
    as numbers or text. It may also be a mask: an image file or (H, W) array that is bright where it applies.
    `files` lists the mask files.
    """

    def __init__(self, inside: Any = (), outside: Any = ()) -> None:
        self.files: list[Path] = []
        self._inside = [self._parse_shape(shape) for shape in _to_shape_list(inside)]
        self._outside = [self._parse_shape(shape) for shape in _to_shape_list(outside)]
        self._areas: dict[tuple[int, int], RegionMask] = {}

    def __bool__(self) -> bool:
        return bool(self._inside or self._outside)

    def __str__(self) -> str:
        """Checksums of the shapes, with which a resumed job detects that the region has changed."""
        return str(
            [[zlib.crc32(shape.tobytes()) for shape in shapes] for shapes in (self._inside, self._outside)]
        )

    def rasterize(self, width: int, height: int) -> RegionMask:
        """The region on a frame of this size. Raises RegionError if it is empty or does not fit."""
        if (area := self._areas.get((width, height))) is None:
            mask = np.full((height, width), not self._inside, np.uint8)
            for shapes, value in ((self._inside, 1), (self._outside, 0)):
                for shape in shapes:
                    _fill_shape(mask, shape, value)
            x, y, box_width, box_height = cv2.boundingRect(mask)
            if not box_width:
                raise RegionError(f"--region and --exclude leave nothing of a {width}x{height} frame")
            area = RegionMask(mask, (x, y, x + box_width, y + box_height))
            self._areas = {
                **(self._areas if len(self._areas) < _MAX_CACHED_SIZES else {}),
                (width, height): area,
            }
        return area

    def _parse_shape(self, shape: Any) -> np.ndarray:
        """A mask of bools, or (N, 2) corners: two for a rectangle."""
        if isinstance(shape, str) and re.fullmatch(r"[-+\d.,;\s()\[\]]+", shape):
            try:
                numbers = np.array(re.findall(r"[-+\d.]+", shape), float)
            except ValueError as error:
                raise BingpedError(f"the shape '{shape}' contains a value that is no number") from error
            return _parse_corners(numbers, shape)
        if isinstance(shape, str | os.PathLike):
            if not Path(shape).exists():
                raise BingpedError(
                    f"the shape '{shape}' is neither numbers, as in x1,y1,x2,y2, nor a mask file"
                )
            self.files.append(Path(shape))
            return _binarize_mask(read_image(shape).max(axis=2), shape)
        array = np.asarray(shape)
        if array.ndim == 2 and array.shape[1] > 2:
            return _binarize_mask(array, "the mask")
        return _parse_corners(array.astype(float).ravel(), array.ravel().tolist())


def _to_shape_list(shapes: Any) -> Iterable[Any]:
    if shapes is None or isinstance(shapes, str | os.PathLike | np.ndarray):
        return () if shapes is None else [shapes]
    points = (isinstance(item, Real) or (np.ndim(item[:1]) == 1 and len(item) == 2) for item in shapes)
    is_single_shape = all(not isinstance(item, str | os.PathLike) for item in shapes) and all(points)
    return [shapes] if len(shapes) and is_single_shape else shapes


def _binarize_mask(pixels: np.ndarray, name: object) -> np.ndarray:
    if not pixels.any():
        raise BingpedError(f"{name}: the mask is all black; paint its area white")
    return np.asarray(pixels > pixels.max() / 2)


def _parse_corners(numbers: np.ndarray, name: object) -> np.ndarray:
    if len(numbers) < 4 or len(numbers) % 2 or not (np.abs(numbers) <= _MAX_COORDINATE).all():
        raise BingpedError(f"the shape '{name}' must be x1,y1,x2,y2, or three or more corners x,y,x,y,x,y")
    corners = numbers.reshape(-1, 2)
    if numbers.max() <= 1:
        raise BingpedError(f"the shape '{name}' must be in pixels, not in fractions of the frame")
    if len(corners) == 2 and not (corners[0] < corners[1]).all():
        raise BingpedError(f"the shape '{name}' must be x1,y1,x2,y2: the top left, then the bottom right")
    return corners


def _fill_shape(canvas: np.ndarray, shape: np.ndarray, value: int) -> None:
    height, width = canvas.shape
    if shape.dtype == bool:
        if abs(np.log(shape.shape[1] / shape.shape[0] * height / width)) > 0.02:
            raise RegionError(
                f"a {shape.shape[1]}x{shape.shape[0]} mask does not fit a {width}x{height} frame"
            )
        scaled = cv2.resize(shape.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        canvas[scaled > 0] = value
    elif len(shape) == 2:
        (x1, y1), (x2, y2) = shape.round().clip(0).astype(int)
        canvas[y1:y2, x1:x2] = value
    else:  # OpenCV's coordinates refer to pixel centers.
        corners = ((shape - 0.5) * (1 << _SUBPIXEL_BITS)).round().astype(np.int32)
        cv2.fillPoly(canvas, [corners], (value,), shift=_SUBPIXEL_BITS)
