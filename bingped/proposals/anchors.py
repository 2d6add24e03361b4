"""The frame network's anchors, and the decoding of its outputs into boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.nms import argsort_scores
from bingped.runtime.kernel import kernel

# An anchor's outputs are a logit, the center's offset in CENTER_STD anchor heights, and the logarithms of the
# width and height in units of SIZE_STD. With zero outputs, a box is ASPECT times as wide as tall.
OUTPUT_COUNT, CENTER_STD, SIZE_STD, ASPECT, MAX_LOG_SIZE = 5, 0.2, 0.4, 0.45, 3


@dataclass(frozen=True, eq=False)
class AnchorLayout:
    """`cells` gives, for each stride, the anchors of one cell: x and y from its corner, and height.

    The sides of the network's input must be multiples of `size_multiple`.
    """

    cells: Mapping[int, Sequence[Sequence[float]]]
    size_multiple: int

    def __post_init__(self) -> None:
        if not all(1 <= value <= 256 for value in (self.size_multiple, *self.cells)):
            raise ValueError("anchor strides and size_multiple must be from 1 to 256")

    def build_grid(self, width: int, height: int) -> np.ndarray:
        """(A, 3) centers and heights, in the order of the network's outputs for an input of this size."""
        grids = []
        for stride, anchors in self.cells.items():
            y, x = np.mgrid[0:height:stride, 0:width:stride]
            grids.append((np.stack([x, y, 0 * x], axis=-1)[:, :, None] + np.array(anchors)).reshape(-1, 3))
        return np.concatenate(grids).astype(np.float32)


@lru_cache(maxsize=64)
def build_frame_anchors(
    layout: AnchorLayout, width: int, height: int, scale_x: float, scale_y: float
) -> np.ndarray:
    """(A, 4) anchors in frame pixels: the center, and the height as measured along x and along y."""
    scales = np.array([scale_x, scale_y] * 2, np.float32)
    return np.ascontiguousarray(layout.build_grid(width, height)[:, [0, 1, 2, 2]] * scales)


@dataclass(frozen=True, eq=False)
class AnchorOutputs:
    """The frame network's (A, 5) `outputs` for the (A, 4) `anchors` of a frame of `width` by `height`."""

    outputs: np.ndarray
    anchors: np.ndarray
    width: int
    height: int

    def decode_top(self, top_k: int) -> Boxes:
        """The `top_k` boxes with their logits, clipped to the frame and sorted by score."""
        order = argsort_scores(np.ascontiguousarray(self.outputs[:, 0]), top_k)
        xyxy = np.empty((len(order), 4), np.float32)
        _decode_boxes(self.outputs, self.anchors, order, float(self.width), float(self.height), xyxy)
        return Boxes(xyxy, self.outputs[order, 0])


@kernel
def _decode_boxes(
    outputs: np.ndarray, anchors: np.ndarray, order: np.ndarray, width: float, height: float, xyxy: np.ndarray
) -> None:
    for row, index in enumerate(order):
        for axis, (extent, aspect) in enumerate(((width, ASPECT), (height, 1.0))):
            size = anchors[index, 2 + axis]
            center = anchors[index, axis] + outputs[index, 1 + axis] * CENTER_STD * size
            log_size = min(max(SIZE_STD * outputs[index, 3 + axis], -MAX_LOG_SIZE), MAX_LOG_SIZE)
            half_size = aspect * size / 2 * np.exp(np.float32(log_size))
            xyxy[row, axis] = min(max(center - half_size, 0.0), extent - 1)
            xyxy[row, 2 + axis] = min(max(center + half_size, 1.0), extent)
