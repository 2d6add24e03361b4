"""The first stage: gradients, the template, NMS per size and calibration (Zeng et al. 2019)."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bingped.boxes.counts import scale_count
from bingped.boxes.nms import argsort_scores
from bingped.frames.pyramid import Pyramid
from bingped.proposals import gradients
from bingped.proposals.levels import (
    COLUMNS,
    CONTEXT,
    FIRST,
    MARGIN,
    OVERHANG,
    ROWS,
    STRIDE,
    Levels,
    PyramidConfig,
    plan_levels,
)
from bingped.proposals.template import (
    HEIGHT,
    MIN_SCORE,
    WIDTH,
    correlate,
    find_peaks,
    mirror_cells,
    quantize_template,
)
from bingped.runtime.kernel import kernel

PATCH_WIDTH, PATCH_HEIGHT = WIDTH + 2 * CONTEXT, HEIGHT + 2 * CONTEXT
# The number of cells in a 640x480 frame searched from 40 px up. Top-k counts are given for this.
_REFERENCE_CELL_COUNT = 65_000


@dataclass(frozen=True, eq=False)
class Features:
    """The gradient cells of one frame at every size. A window is named by the index of its top-left cell.

    `planes` is (channels, levels.total) bytes from 0 to 15. `pyramid` is the one that they were computed
    from.
    """

    search: PyramidConfig
    pyramid: Pyramid
    levels: Levels
    planes: np.ndarray

    def compute_boxes(self, cells: np.ndarray) -> np.ndarray:
        """(N, 4) boxes of the windows at `cells`, in pixels and not yet clipped to the frame."""
        xyxy = np.empty((len(cells), 4), np.float32)
        box_sizes = np.outer(self.levels.box_scales, self.search.box)
        _fill_window_boxes(cells, self.levels.grid, self.levels.cell_sizes, box_sizes, xyxy)
        return xyxy

    def scale_count(self, count: int) -> int:
        """Scale `count`, the windows or crops of a 640x480 frame, to the number of cells in this frame."""
        return scale_count(count, self.levels.cell_count / _REFERENCE_CELL_COUNT, power=0.75, min_area=0.25)

    def extract_patches(self, cells: np.ndarray) -> np.ndarray:
        """(N, channels, 20, 12) bytes: each window's cells, with those around it."""
        patches = np.empty((len(cells), len(self.planes), PATCH_HEIGHT, PATCH_WIDTH), np.uint8)
        _gather_patches(self.planes, cells, self.levels.grid, patches)
        return patches


def compute_features(search: PyramidConfig, frame: Pyramid) -> Features:
    """The gradient cells of a colour `frame`, at each size of the search."""
    levels = plan_levels(search, frame.width, frame.height)
    is_oriented = search.features == "oriented"
    pyramid = frame.gray if is_oriented else frame
    planes = np.zeros((gradients.ORIENTATION_COUNT if is_oriented else 1, levels.cell_count), np.uint8)
    compute_gradients, pixels = (
        gradients.compute_oriented_gradients if is_oriented else gradients.compute_normed_gradients,
        search.pixels_per_cell,
    )
    for first, stride, columns, rows, octave in levels.grid.tolist():
        level = pyramid.resize_octave(octave, columns * pixels, rows * pixels)
        compute_gradients(level, planes, first + MARGIN * (stride + 1), stride)
    return Features(search, pyramid, levels, planes)


@dataclass(frozen=True, eq=False)
class Windows:
    """(N,) arrays sorted by score: the windows' `cells`, `raw_scores` of the template, and calibrated
    `scores`.
    """

    cells: np.ndarray
    raw_scores: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Bing:
    """Both SVM levels: a symmetric (channels, 16, 8) template, then rows of box height, slope and offset.

    Sizes between the rows of `calibration` are interpolated, and sizes beyond them take the nearest.
    """

    template: np.ndarray = field(repr=False)
    bias: float
    calibration: np.ndarray = field(repr=False)
    threshold: float

    def __post_init__(self) -> None:
        if self.calibration.shape[1:] != (3,) or not len(self.calibration):
            raise ValueError(f"calibration.shape is {self.calibration.shape}, expected (N, 3) with N >= 1")
        if not (np.isfinite(self.template).all() and np.isfinite(self.calibration).all()):
            raise ValueError("the template or its calibration has NaN or infinite values")
        if np.abs(self.template - mirror_cells(self.template)).max() > 1e-3 * np.abs(self.template).max():
            raise ValueError("the template is not symmetric: it differs from its mirror image")

    @cached_property
    def _quantized_template(self) -> tuple[np.ndarray, float]:
        return quantize_template(self.template)

    def interpolate_calibration(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The second-level SVM's slope and offset for windows of these `heights`."""
        sizes, slopes, offsets = self.calibration.T
        return np.interp(heights, sizes, slopes), np.interp(heights, sizes, offsets)

    def scan(self, features: Features, top: int | None = None) -> Windows:
        """The `top` windows that exceed the threshold and are local maxima among those of their size."""
        weights, score_scale = self._quantized_template
        min_score = np.int16(
            min(max((self.threshold - self.bias) / score_scale, MIN_SCORE), -MIN_SCORE - 1) // 1
        )
        levels, calibration = features.levels, self.interpolate_calibration(features.levels.heights)
        # Of two neighbouring cells only one can be a peak, in each direction.
        capacity = levels.cell_count // 4 + 1
        cells, scores = np.empty(capacity, np.int64), np.empty((2, capacity), np.float32)
        total = _scan_levels(
            features.planes,
            levels.grid,
            weights,
            min_score,
            score_scale,
            float(self.bias),
            *calibration,
            cells,
            scores,
        )
        order = argsort_scores(scores[1, :total], top)
        return Windows(cells[order], *scores.take(order, axis=1))


@kernel
def _scan_levels(
    planes: np.ndarray,
    grid: np.ndarray,
    weights: np.ndarray,
    min_score: np.int16,
    score_scale: float,
    bias: float,
    slopes: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Fill `cells` with the peaks and `scores` with their raw and calibrated scores, and count them."""
    total = 0
    for level in range(len(grid)):
        stride = grid[level, STRIDE]
        start = grid[level, FIRST] + CONTEXT * (stride + 1)
        columns, rows = (
            grid[level, COLUMNS] + 2 * OVERHANG - WIDTH + 1,
            grid[level, ROWS] + 2 * OVERHANG - HEIGHT + 1,
        )
        padded = np.empty((rows + 2) * stride + 2, np.int16)
        padded[:] = MIN_SCORE
        sums = padded[stride + 1 : (rows + 1) * stride + 1]
        correlate(planes, start, stride, weights, sums)
        for y in range(rows):  # These windows wrap around into the next row.
            sums[y * stride + columns : (y + 1) * stride] = MIN_SCORE
        count = find_peaks(padded, stride, min_score, cells[total:])
        for i in range(total, total + count):
            scores[0, i] = sums[cells[i]] * score_scale + bias
            scores[1, i] = scores[0, i] * slopes[level] + offsets[level]
            cells[i] += start
        total += count
    return total


@kernel
def _find_level(grid: np.ndarray, cell: int) -> int:
    level = 0
    for index in range(1, len(grid)):
        level += cell >= grid[index, FIRST]
    return level


@kernel
def _fill_window_boxes(
    cells: np.ndarray, grid: np.ndarray, cell_sizes: np.ndarray, box_sizes: np.ndarray, xyxy: np.ndarray
) -> None:
    for n in range(len(cells)):
        level = _find_level(grid, cells[n])
        width, height = box_sizes[level, 0], box_sizes[level, 1]
        offset, stride = cells[n] - grid[level, FIRST], grid[level, STRIDE]
        x, y = (
            offset % stride - MARGIN + (WIDTH - width) / 2,
            offset // stride - MARGIN + (HEIGHT - height) / 2,
        )
        xyxy[n, 0], xyxy[n, 2] = x * cell_sizes[level, 0], (x + width) * cell_sizes[level, 0]
        xyxy[n, 1], xyxy[n, 3] = y * cell_sizes[level, 1], (y + height) * cell_sizes[level, 1]


@kernel
def _gather_patches(planes: np.ndarray, cells: np.ndarray, grid: np.ndarray, patches: np.ndarray) -> None:
    # Rows move as three 32-bit words; LLVM does not merge the twelve byte copies by itself.
    words = patches.reshape(-1).view(np.uint32)
    word_index = np.uint64(0)
    for n in range(len(cells)):
        stride = grid[_find_level(grid, cells[n]), STRIDE]
        for c in range(len(planes)):
            for y in range(PATCH_HEIGHT):
                first = cells[n] + (y - CONTEXT) * stride - CONTEXT
                for x in range(0, PATCH_WIDTH, 4):
                    word = np.uint64(0)
                    for byte in range(4):
                        word |= np.uint64(planes[c, np.uint64(first + x + byte)]) << np.uint64(8 * byte)
                    words[word_index] = word
                    word_index += np.uint64(1)
