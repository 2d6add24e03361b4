"""Histograms of oriented gradients for windows of any position and size.

The features follow Felzenszwalb et al. (2010). Each cell has a histogram of signed and of unsigned
orientations. It is normalised by each of the four 2x2 blocks that hold the cell and clipped, and the four
results are summed. Gradients come from the grey image, or from the steepest colour channel at each pixel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba.extending import register_jitable

from bingped.frames.pyramid import CropShape, Pyramid, convert_to_gray
from bingped.runtime.kernel import kernel
from bingped.runtime.settings import Settings, read_setting
from bingped.svm.colors import COLOR_PLANE_COUNT, compute_color_features

SIGNED_BINS = 12
UNSIGNED_BINS = SIGNED_BINS // 2
PLANE_COUNT = SIGNED_BINS + UNSIGNED_BINS
CLIP_VALUE = 0.3
MAX_FEATURE_VALUE = 4 * CLIP_VALUE  # A HOG feature is the sum of four clipped values.
NOISE_FLOOR = 2.0  # Grey levels. Keeps normalization from amplifying noise and JPEG artifacts.


class Pyramids:
    """A frame's pyramids in colour and in grey. The proposer and all SVMs share them."""

    def __init__(self, bgr: np.ndarray) -> None:
        self.height, self.width = bgr.shape[:2]
        self.color, self.gray = Pyramid(bgr), Pyramid(convert_to_gray(bgr))


@dataclass(frozen=True)
class Window:
    """A HOG window of `rows` x `columns` cells, around a box that is `box_height` pixels tall.

    `extra_cell_sizes` lists larger cell sizes in which the same pixels are described again. They depend less
    on the pose. `color_gradients` takes the gradients from all three channels, and `color_features` appends
    planes that describe the mean color of each cell.
    """

    rows: int
    columns: int
    pixels_per_cell: int
    box_height: float
    color_gradients: bool = False
    extra_cell_sizes: Sequence[int] = ()
    color_features: bool = False

    def __post_init__(self) -> None:
        height, width = self.rows * self.pixels_per_cell, self.columns * self.pixels_per_cell
        if min(height, width, *self.cell_sizes) < 1 or any(
            height % side or width % side for side in self.cell_sizes
        ):
            raise ValueError(f"cell sizes {self.cell_sizes} do not divide the {width}x{height} window")
        if self.size % PLANE_COUNT:
            raise ValueError(f"color_features needs an even number of cells, got {self.rows * self.columns}")

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """The inverse of `to_settings`."""
        return cls(
            rows=read_setting(settings, "rows", int),
            columns=read_setting(settings, "columns", int),
            pixels_per_cell=read_setting(settings, "pixels_per_cell", int),
            box_height=read_setting(settings, "box_height", float),
            color_gradients=read_setting(settings, "color_gradients", bool),
            extra_cell_sizes=read_setting(settings, "extra_cell_sizes", tuple[int, ...]),
            color_features=read_setting(settings, "color_features", bool),
        )

    def to_settings(self) -> Settings:
        """Its part of a model file's header."""
        return {
            "rows": self.rows,
            "columns": self.columns,
            "pixels_per_cell": self.pixels_per_cell,
            "box_height": self.box_height,
            "color_gradients": self.color_gradients,
            "extra_cell_sizes": self.extra_cell_sizes,
            "color_features": self.color_features,
        }

    @property
    def cell_sizes(self) -> tuple[int, ...]:
        """All cell sizes in pixels, finest first."""
        return self.pixels_per_cell, *self.extra_cell_sizes

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """The (planes, rows, columns) of the features at each cell size, and then of the colors."""
        hog_shapes = [
            (
                PLANE_COUNT,
                self.rows * self.pixels_per_cell // side,
                self.columns * self.pixels_per_cell // side,
            )
            for side in self.cell_sizes
        ]
        return hog_shapes + [(COLOR_PLANE_COUNT, self.rows, self.columns)] * self.color_features

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(map(math.prod, self.shapes))

    @property
    def mirror(self) -> np.ndarray:
        """(size,) indices that turn the features of a window into those of its mirror image."""
        mirrored_bins = UNSIGNED_BINS - np.arange(SIGNED_BINS)
        planes = np.append(
            mirrored_bins % SIGNED_BINS, SIGNED_BINS + mirrored_bins[:UNSIGNED_BINS] % UNSIGNED_BINS
        )
        parts, start = [], 0
        for part_index, shape in enumerate(self.shapes):
            indices = start + np.arange(math.prod(shape)).reshape(shape)
            parts.append(
                (indices[planes] if part_index < len(self.cell_sizes) else indices)[..., ::-1].ravel()
            )
            start += indices.size
        return np.concatenate(parts)

    def compute_features(self, frame: Pyramids, xyxy: np.ndarray) -> np.ndarray:
        """(N, size) float32 features of the (N, 4) boxes. Only the centre and height of a box matter."""
        crop = CropShape(
            self.columns * self.pixels_per_cell + 2, self.rows * self.pixels_per_cell + 2, self.box_height
        )
        features = compute_hog(
            (frame.color if self.color_gradients else frame.gray).extract_crops(xyxy, crop), self.cell_sizes
        )
        if not self.color_features:
            return features
        # A crop with one pixel per cell comes from a coarse octave, and so approximates the cells' means.
        cell_colors = frame.color.extract_crops(
            xyxy, CropShape(self.columns, self.rows, self.box_height / self.pixels_per_cell)
        )
        return np.hstack([features, compute_color_features(cell_colors, MAX_FEATURE_VALUE)])


def compute_hog(crops: np.ndarray, cells: Sequence[int]) -> np.ndarray:
    """(N, features) float32 for (N, 1 or 3, H, W) crops of bytes.

    A crop is a whole number of cells, plus a border of one pixel. For each cell size in `cells` in turn, a
    row holds the flattened (PLANE_COUNT, rows, columns).
    """
    count, _, height, width = crops.shape
    size = sum(PLANE_COUNT * ((height - 2) // side) * ((width - 2) // side) for side in cells)
    features = np.empty((count, size), np.float32)
    _compute_hog(crops, np.array(cells), features)
    return features


@kernel
def _compute_hog(crops: np.ndarray, cells: np.ndarray, features: np.ndarray) -> None:
    _, channels, height, width = crops.shape
    for n in range(len(crops)):
        magnitude, angle = (
            _compute_gray_gradients(crops[n, 0]) if channels == 1 else _compute_color_gradients(crops[n])
        )
        start = 0
        for cell in cells:
            planes = _accumulate_histograms(magnitude, angle, (height - 2) // cell, (width - 2) // cell, cell)
            _normalize_blocks(planes, cell, features[n, start:])
            start += planes.size


@kernel
def _compute_gray_gradients(crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inner pixels' magnitudes and angles (in bins, 0 to SIGNED), in rows as long as the crop's."""
    north, west, east, south = _get_neighbors(crop)
    magnitude, angle = np.empty(len(south), np.float32), np.empty(len(south), np.float32)
    for i in range(len(south)):
        gx, gy = np.float32(east[i]) - np.float32(west[i]), np.float32(south[i]) - np.float32(north[i])
        magnitude[i], angle[i] = _to_polar(gx, gy)
    return magnitude, angle


@kernel
def _compute_color_gradients(crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_compute_gray_gradients` of whichever channel is the steepest at each pixel."""
    length = crop[0].size - 2 * crop.shape[2] - 1
    best_gx, best_gy = np.zeros(length, np.float32), np.zeros(length, np.float32)
    for channel in range(len(crop)):
        north, west, east, south = _get_neighbors(crop[channel])
        for i in range(length):
            gx, gy = np.float32(east[i]) - np.float32(west[i]), np.float32(south[i]) - np.float32(north[i])
            x, y = best_gx[i], best_gy[i]
            is_steeper = np.float32(gx * gx + gy * gy > x * x + y * y)
            best_gx[i], best_gy[i] = x + is_steeper * (gx - x), y + is_steeper * (gy - y)
    for i in range(length):
        best_gx[i], best_gy[i] = _to_polar(best_gx[i], best_gy[i])
    return best_gx, best_gy


@register_jitable
def _get_neighbors(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    stride, flat = plane.shape[1], plane.reshape(-1)
    return flat[1:], flat[stride:], flat[stride + 2 :], flat[2 * stride + 1 :]


@kernel
def _to_polar(gx: np.float32, gy: np.float32) -> tuple[np.float32, np.float32]:
    # arctan2 does not vectorise. This parabola is within a quarter of a degree of it.
    ratio = min(abs(gx), abs(gy)) / max(abs(gx), abs(gy), np.float32(1e-6))
    turn = ratio * (np.float32(0.16845) - np.float32(0.04345) * ratio)
    turn = np.float32(0.25) - turn if abs(gy) > abs(gx) else turn
    turn = np.float32(0.5) - turn if gx < 0 else turn
    return np.sqrt(gx * gx + gy * gy), np.float32(SIGNED_BINS) * (np.float32(1) - turn if gy < 0 else turn)


@kernel
def _accumulate_histograms(
    magnitude: np.ndarray, angle: np.ndarray, rows: int, columns: int, cell: int
) -> np.ndarray:
    """(PLANE_COUNT, rows, columns): each pixel votes bilinearly for two orientations in four cells."""
    width, slot_count = columns * cell, SIGNED_BINS + 2  # Two spare slots take the votes that wrap around.
    # Votes go to whole pixel columns first: neighboring pixels then have no store dependency.
    votes = np.zeros((rows + 2, width, slot_count), np.float32)
    for y in range(rows * cell):
        position = (y + 0.5) / cell + 0.5
        row, y_weight = int(position), np.float32(position - int(position))
        for x in range(width):
            # Numba drops its test for a negative index where the index is unsigned.
            i = np.uint64(y * (width + 2) + x)
            first = np.uint32(np.int32(angle[i]))
            upper_vote = magnitude[i] * (angle[i] - np.float32(first))
            lower_vote = magnitude[i] - upper_vote
            votes[row, x, first] += lower_vote - lower_vote * y_weight
            votes[row, x, first + np.uint32(1)] += upper_vote - upper_vote * y_weight
            votes[row + 1, x, first] += lower_vote * y_weight
            votes[row + 1, x, first + np.uint32(1)] += upper_vote * y_weight
    planes = np.empty((PLANE_COUNT, rows, columns), np.float32)
    total = np.empty(slot_count, np.float32)
    for row in range(rows):
        for column in range(columns):
            total[:] = 0
            center = np.float32((column + 0.5) * cell - 0.5)
            for x in range(max(column * cell - cell // 2, 0), min((column + 1) * cell + cell // 2, width)):
                x_weight = np.float32(1) - abs(np.float32(x) - center) / np.float32(cell)
                for slot in range(slot_count):
                    total[slot] += x_weight * votes[row + 1, np.uint64(x), slot]
            total[0] += total[SIGNED_BINS]
            for slot in range(SIGNED_BINS):
                planes[slot, row, column] = total[slot]
            for slot in range(UNSIGNED_BINS):
                planes[SIGNED_BINS + slot, row, column] = total[slot] + total[slot + UNSIGNED_BINS]
    return planes


@kernel
def _normalize_blocks(planes: np.ndarray, cell: int, features: np.ndarray) -> None:
    """Write the planes to `features`, each cell normalised by its four blocks, clipped and summed."""
    _, rows, columns = planes.shape
    cells = rows * columns
    flat = planes.reshape(PLANE_COUNT, cells)
    energy = np.zeros(cells, np.float32)
    for plane in range(SIGNED_BINS, PLANE_COUNT):
        for i in range(cells):
            energy[i] += flat[plane, i] * flat[plane, i]
    block = np.empty((rows + 1, columns + 1), np.float32)
    energy_floor = np.float32((NOISE_FLOOR * cell * cell) ** 2)
    for y in range(rows + 1):
        above, below = max(y - 1, 0) * columns, min(y, rows - 1) * columns
        for x in range(columns + 1):
            left, right = max(x - 1, 0), min(x, columns - 1)
            total = (
                energy[above + left] + energy[above + right] + energy[below + left] + energy[below + right]
            )
            block[y, x] = np.float32(1) / np.sqrt(total + energy_floor)
    scale = np.empty((4, cells), np.float32)
    for corner in range(4):
        for y in range(rows):
            for x in range(columns):
                scale[corner, y * columns + x] = block[y + corner // 2, x + corner % 2]
    for plane in range(PLANE_COUNT):
        out = features[plane * cells :]
        for i in range(cells):
            total = np.float32(0)
            for corner in range(4):
                total += min(flat[plane, i] * scale[corner, i], np.float32(CLIP_VALUE))
            out[i] = total
