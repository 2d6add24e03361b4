"""The window sizes at which a frame is searched, and the memory layout of each size's cells."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

import numpy as np

from bingped.proposals.template import HEIGHT, WIDTH
from bingped.runtime.settings import Settings, read_setting

# Cells by which a window may overhang the frame, so that people at the border are found.
OVERHANG = 3
# Cells around a window that the re-ranker also reads.
CONTEXT = 2
MARGIN = OVERHANG + CONTEXT
_SCALE_STEP = math.sqrt(2)
# The columns of `Levels.grid`: a level's first cell (margin included), the cells from one row to the next,
# its size in cells without the margin, and the octave of the pyramid that it is resized from.
FIRST, STRIDE, COLUMNS, ROWS, OCTAVE = range(5)


@dataclass(frozen=True)
class PyramidConfig:
    """The pyramid levels and features of BING, which differ between `paper` and `default`.

    `box` is the proposal inside the 8x16 window, in cells. `sizes` lists box heights in pixels; without
    it there are two sizes an octave, from the smallest person up to the whole frame. Only the first
    `max_levels` of those are searched, where a frame network finds the taller people. The boxes of the
    first of `sizes` are enlarged by `smallest_box_scale`, which does not change the scanned windows.
    """

    features: Literal["normed", "oriented"]
    box: tuple[float, float]
    sizes: tuple[float, ...] = ()
    min_height: float = 40
    max_height: float | None = None
    max_levels: int | None = None
    smallest_box_scale: float = 1

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """The inverse of `to_settings`."""
        return cls(
            features=read_setting(settings, "features", str),
            box=read_setting(settings, "box", tuple[float, float]),
            sizes=read_setting(settings, "sizes", tuple[float, ...]),
            min_height=read_setting(settings, "min_height", float),
            max_height=read_setting(settings, "max_height", float | None),
            max_levels=read_setting(settings, "max_levels", int | None),
            smallest_box_scale=read_setting(settings, "smallest_box_scale", float),
        )

    def to_settings(self) -> Settings:
        """Its part of a model file's header."""
        return {
            "features": self.features,
            "box": self.box,
            "sizes": self.sizes,
            "min_height": self.min_height,
            "max_height": self.max_height,
            "max_levels": self.max_levels,
            "smallest_box_scale": self.smallest_box_scale,
        }

    @property
    def pixels_per_cell(self) -> int:
        """How many pixels of a resized level make one gradient cell, along x and y."""
        return 2 if self.features == "oriented" else 1

    def compute_heights(self, frame_height: int) -> list[float]:
        """The box heights to search a frame at, in pixels, from the smallest up."""
        low, high = self.min_height, min(self.max_height or math.inf, 1.25 * frame_height)
        if not self.sizes:
            # A size covers the heights within half a step of it.
            count = max(1, math.ceil(math.log(high / low, _SCALE_STEP)))
            return [low * _SCALE_STEP ** (index + 0.5) for index in range(count)][: self.max_levels]
        heights = list(self.sizes)
        while heights[0] > low:
            heights.insert(0, heights[0] / _SCALE_STEP)
        while heights[-1] < (high if self.max_height else low):
            heights.append(heights[-1] * _SCALE_STEP)
        # Keep the sizes in the range, and the nearest one outside where an end falls between two.
        first = max(index for index, height in enumerate(heights) if height <= low)
        last = next((index for index, height in enumerate(heights) if height >= max(low, high)), len(heights))
        return heights[first : last + 1]


@dataclass(frozen=True, eq=False)
class Levels:
    """One row for each window size. All levels share one buffer of `cell_count` cells, each inside a margin.

    `heights` is (L,) box heights in pixels. `grid` is (L, 5), with the columns FIRST to OCTAVE.
    `cell_sizes` is (L, 2): a cell's width and height in pixels of the frame. `box_scales` is (L,) factors for
    the boxes.
    """

    heights: np.ndarray
    grid: np.ndarray
    cell_sizes: np.ndarray
    cell_count: int
    box_scales: np.ndarray


@lru_cache(maxsize=64)
def plan_levels(search: PyramidConfig, width: int, height: int) -> Levels:
    """The levels for a frame of this many pixels. A frame too small for any window has none."""
    heights, grid, cell_sizes, cell_count = [], [], [], 0
    is_large_enough = (
        height >= search.min_height and width >= search.min_height * search.box[0] / search.box[1]
    )
    for box_height in search.compute_heights(height) if is_large_enough else []:
        cell_size = box_height / search.box[1]
        columns, rows = round(width / cell_size), round(height / cell_size)
        if columns + 2 * OVERHANG <= WIDTH or rows + 2 * OVERHANG < HEIGHT:
            break
        octave = max(0, math.floor(math.log2(cell_size / search.pixels_per_cell)))
        stride = columns + 2 * MARGIN
        heights.append(box_height)
        grid.append((cell_count, stride, columns, rows, octave))
        cell_sizes.append(((width >> octave << octave) / columns, (height >> octave << octave) / rows))
        cell_count += stride * (rows + 2 * MARGIN)
    box_scales = np.where(np.isin(heights, search.sizes[:1]), float(search.smallest_box_scale), 1.0)
    return Levels(
        np.array(heights),
        np.array(grid, np.int64).reshape(-1, 5),
        np.array(cell_sizes).reshape(-1, 2),
        cell_count,
        box_scales,
    )
