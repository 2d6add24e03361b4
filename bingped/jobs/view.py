"""Preparing frames for a proposer, detector or tracker: rotation, square pixels and the region."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.counts import check_top
from bingped.frames.frame import Frame
from bingped.frames.images import Channels, convert_to_bgr
from bingped.frames.regions import Region, RegionMask
from bingped.jobs.rotation import (
    Size,
    check_rotation,
    get_size,
    rotate_boxes,
    rotate_image,
    rotate_pixel_aspect,
)

# Search margins around a region, as fractions of the maximum person height in it. Without a bottom margin,
# the box of a person just outside would be clipped, and its foot point would be inside.
_SIDE_MARGIN, _BOTTOM_MARGIN, _TOP_MARGIN = 0.25, 0.15, 1.15
_PIXEL_ASPECT_TOLERANCE = 0.03
# If fewer than `top` proposals are in the region, `top` is multiplied by this factor.
_PROPOSAL_RETRY_FACTOR = 10


class View:
    """Wraps a proposer, detector or tracker, and keeps only the people whose feet are in a region.

    `region` and `exclude` are shapes, as `Region` takes them. Only a crop around the region is searched.
    The frame is first rotated clockwise by `rotate` degrees, and a `Frame` with non-square pixels is
    stretched. Shapes and the returned boxes are in the pixels of the frame as it was given.

    `heights` repeats the `min_height` and `max_height` that `finder` was loaded with, if any. Stretching
    then preserves heights, and the crop has a smaller top margin.
    """

    def __init__(
        self,
        finder: Callable[..., Boxes],
        region: Any = (),
        exclude: Any = (),
        heights: tuple[float | None, float | None] = (None, None),
        rotate: int = 0,
    ) -> None:
        check_rotation(rotate)
        self.finder, self._heights, self._rotate = finder, heights, rotate
        self._region = region if isinstance(region, Region) else Region(region, exclude)
        self._cached_area: tuple[Size, RegionMask] | None = None

    def __call__(self, frame: Any, *, channels: Channels | None = None, **arguments: Any) -> Boxes:
        """`frame` is a `Frame` or any image. `arguments`, such as `top` or `time`, go to `finder`."""
        image, pixel_aspect = (
            (frame.image, frame.pixel_aspect)
            if isinstance(frame, Frame)
            else (convert_to_bgr(frame, channels), 1)
        )
        upright = rotate_image(image, self._rotate)
        pixel_aspect = rotate_pixel_aspect(pixel_aspect, self._rotate)
        if self._region:
            boxes = self._predict_in_area(upright, pixel_aspect, self._get_area(get_size(image)), arguments)
        else:
            boxes = self._predict(upright, pixel_aspect, arguments)
        if not self._rotate:
            return boxes
        return replace(boxes, xyxy=rotate_boxes(boxes.xyxy, get_size(upright), -self._rotate))

    def filter_boxes(self, boxes: Boxes, size: Size) -> Boxes:
        """Those of `boxes` whose feet are in the region. `size` is the stored frame's width and height."""
        if not self._region:
            return boxes
        return boxes[self._get_area(size).contains_foot_points(rotate_boxes(boxes.xyxy, size, self._rotate))]

    def _get_area(self, size: Size) -> RegionMask:
        """The region of a stored frame of `size`, in upright coordinates."""
        cached = self._cached_area  # Read once, since threads share a view.
        if cached is None or cached[0] != size:
            mask, bounds = self._region.rasterize(*size)
            x1, y1, x2, y2 = rotate_boxes(np.array([bounds]), size, self._rotate)[0].tolist()
            cached = self._cached_area = size, RegionMask(rotate_image(mask, self._rotate), (x1, y1, x2, y2))
        return cached[1]

    def _predict_in_area(
        self, image: np.ndarray, pixel_aspect: float, area: RegionMask, arguments: dict[str, Any]
    ) -> Boxes:
        from bingped.proposals.proposer import Proposer

        x1, y1, x2, y2 = area.bounds
        max_height = min(y2, self._heights[1] or y2)
        side_margin = round(_SIDE_MARGIN * max_height / pixel_aspect)
        left, upper = max(0, x1 - side_margin), max(0, y1 - round(_TOP_MARGIN * max_height))
        lower = y2 + round(_BOTTOM_MARGIN * max_height)
        crop = np.ascontiguousarray(image[upper:lower, left : x2 + side_margin])

        def predict_inside(**overrides: Any) -> Boxes:
            boxes = self._predict(crop, pixel_aspect, arguments | overrides).shifted(left, upper)
            return boxes[area.contains_foot_points(boxes.xyxy)]

        if not isinstance(self.finder, Proposer):
            return predict_inside()
        # `top` counts only boxes in the region. A long list is slow, so the default length is tried first.
        check_top(top := arguments.get("top", 100))
        boxes = predict_inside(top=None)
        if top is not None and len(boxes) < top and self.finder.reranker:
            boxes = predict_inside(top=max(_PROPOSAL_RETRY_FACTOR * top, 2000))
        return boxes[:top]

    def _predict(self, image: np.ndarray, pixel_aspect: float, arguments: dict[str, Any]) -> Boxes:
        stretched = stretch_to_square_pixels(image, pixel_aspect, keep_height=any(self._heights))
        return rescale_boxes(self.finder(stretched, **arguments), stretched, image)


def stretch_to_square_pixels(image: np.ndarray, pixel_aspect: float, keep_height: bool = False) -> np.ndarray:
    """Resize `image` to square pixels, by enlarging one side. With `keep_height`, only the width changes."""
    if abs(pixel_aspect - 1) < _PIXEL_ASPECT_TOLERANCE:
        return image
    height, width = image.shape[:2]
    if pixel_aspect > 1 or keep_height:
        return cv2.resize(image, (max(1, round(width * pixel_aspect)), height))
    return cv2.resize(image, (width, round(height / pixel_aspect)))


def rescale_boxes(boxes: Boxes, image: np.ndarray, resized: np.ndarray) -> Boxes:
    """Scale `boxes` from the pixels of `image` to those of its `resized` copy."""
    if image is resized:
        return boxes
    old_size, new_size = (np.array(get_size(array) * 2, float) for array in (image, resized))
    return replace(boxes, xyxy=boxes.xyxy * new_size / old_size)
