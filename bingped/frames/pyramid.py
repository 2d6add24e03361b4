"""One frame at any smaller size, and fixed-size crops of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numba.extending import register_jitable

from bingped.boxes.box_regression import ASPECT, compute_units
from bingped.errors import BingpedError
from bingped.frames.exposure import adjust_gamma
from bingped.runtime.kernel import kernel
from bingped.runtime.settings import Settings, read_setting

_MAX_CROP_SIDE = 1024
# A crop samples its octave at one to two times this step in pixels, which keeps detail with little aliasing.
MIN_SAMPLING_STEP = 0.75
# Standardization maps a mean absolute deviation d to 56 d / (d + 12), which leaves a typical crop unchanged
# and does not amplify noise.
TARGET_DEVIATION, NOISE_FLOOR = 56, 12


@dataclass(frozen=True)
class CropShape:
    """A crop of `width` by `height` pixels, centered on a box whose height fills `box_height` of them.

    `stretch` and `aspect` set how the box's width is scaled, as in `compute_units`. A `planar` crop is (C, H,
    W), and any other (H, W, C). `adjust_gamma` brightens the crops of a dark frame. `standardize` gives each
    crop a fixed mean and a nearly fixed contrast. Each column is repeated `repeat` times.
    """

    width: int
    height: int
    box_height: float
    stretch: float = 0
    aspect: float = ASPECT
    planar: bool = True
    adjust_gamma: bool = False
    standardize: bool = False
    repeat: int = 1

    def __post_init__(self) -> None:
        sides = self.width, self.height, self.width * self.repeat
        if not (
            all(isinstance(side, int) and 0 < side <= _MAX_CROP_SIDE for side in sides)
            and self.box_height >= 1
        ):
            raise ValueError(
                f"crop sides {sides} must be from 1 to {_MAX_CROP_SIDE}, and box_height at least 1"
            )
        if not (0 <= self.stretch <= 1 and self.aspect > 0):
            raise ValueError(
                f"expected 0 <= stretch <= 1 and aspect > 0, got {self.stretch} and {self.aspect}"
            )

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """The inverse of `to_settings`."""
        return cls(
            width=read_setting(settings, "width", int),
            height=read_setting(settings, "height", int),
            box_height=read_setting(settings, "box_height", float),
            stretch=read_setting(settings, "stretch", float),
            aspect=read_setting(settings, "aspect", float),
            planar=read_setting(settings, "planar", bool),
            adjust_gamma=read_setting(settings, "adjust_gamma", bool),
            standardize=read_setting(settings, "standardize", bool),
            repeat=read_setting(settings, "repeat", int),
        )

    def to_settings(self) -> Settings:
        """Its part of a model file's header."""
        return {
            "width": self.width,
            "height": self.height,
            "box_height": self.box_height,
            "stretch": self.stretch,
            "aspect": self.aspect,
            "planar": self.planar,
            "adjust_gamma": self.adjust_gamma,
            "standardize": self.standardize,
            "repeat": self.repeat,
        }


class Pyramid:
    """An (H, W, C) image and its octaves, computed on demand.

    Halving by area and then interpolating once is many times faster than area-resizing to each size.
    """

    def __init__(self, image: np.ndarray) -> None:
        self.height, self.width, self.channels = image.shape
        pixels = image.view()
        pixels.flags.writeable = False  # Kernels then compile for one array type, whatever the caller holds.
        self._octaves = [pixels]

    def get_octave(self, index: int) -> np.ndarray:
        """The image at 1 / 2**index of its size, less any odd last row or column."""
        while len(self._octaves) <= index:
            half = _halve_image(self._octaves[-1])
            half.flags.writeable = False
            self._octaves.append(half)
        return self._octaves[index]

    @cached_property
    def gray(self) -> Pyramid:
        """The pyramid of this color image in gray, as `convert_to_gray` makes it."""
        return Pyramid(convert_to_gray(self._octaves[0]))

    def resize_octave(self, octave: int, width: int, height: int) -> np.ndarray:
        """(height, width, C) bytes, interpolated from that octave."""
        return cv2.resize(self.get_octave(octave), (width, height)).reshape(height, width, self.channels)

    def extract_crops(self, xyxy: np.ndarray, shape: CropShape, mirrored: bool = False) -> np.ndarray:
        """One crop of bytes for each of the (N, 4) boxes. Beyond the image, its edge is repeated."""
        if not np.isfinite(xyxy).all():
            raise BingpedError("a box holds NaN or infinite values")
        crops = np.empty((len(xyxy), shape.height, shape.width, self.channels), np.uint8)
        steps = compute_units(xyxy, shape.stretch, shape.aspect) / np.float32(shape.box_height)
        if mirrored:
            steps[:, 0] *= -1
        max_octave = min(self.height, self.width).bit_length() - 1
        octaves = np.minimum(np.frexp(np.maximum(steps[:, 1] / MIN_SAMPLING_STEP, 1))[1] - 1, max_octave)
        for index in set(octaves.tolist()):
            _sample_crops(self.get_octave(index), index, octaves, xyxy, steps, crops)
        if shape.adjust_gamma:
            crops = adjust_gamma(crops, self.get_octave(0))
        if shape.standardize:
            _standardize_crops(crops.reshape(len(crops), shape.height * shape.width * self.channels))
        crops = crops.repeat(shape.repeat, axis=2) if shape.repeat > 1 else crops
        return np.ascontiguousarray(crops.transpose(0, 3, 1, 2)) if shape.planar else crops


def convert_to_gray(bgr: np.ndarray) -> np.ndarray:
    """(H, W, 1) of (B + 2G + R) / 4, which does not change when red and blue are swapped."""
    gray = np.empty((*bgr.shape[:2], 1), np.uint8)
    _fill_gray(Pyramid(bgr).get_octave(0).reshape(-1), gray.reshape(-1))
    return gray


def _halve_image(image: np.ndarray) -> np.ndarray:
    height, width, channels = image.shape[0] // 2, image.shape[1] // 2, image.shape[2]
    if channels == 1:
        even = image[: 2 * height, : 2 * width]
        return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)[..., None]
    half = np.empty((height, width, 3), np.uint8)
    _halve_color_image(image.reshape(len(image), -1), half.reshape(height, -1))
    return half


@kernel
def _halve_color_image(rows: np.ndarray, half: np.ndarray) -> None:
    """What OpenCV's INTER_AREA gives, in half its time for three channels."""
    means = np.empty(rows.shape[1] - 3, np.uint8)
    for y in range(len(half)):
        upper, lower = rows[2 * y], rows[2 * y + 1]
        for i in range(len(means)):
            left, right = np.uint16(upper[i]) + lower[i], np.uint16(upper[i + 3]) + lower[i + 3]
            means[i] = np.uint16(left + right + 2) >> 2
        for x in range(half.shape[1] // 3):
            for c in range(3):
                half[y, 3 * x + c] = means[6 * x + c]


@kernel
def _fill_gray(bgr: np.ndarray, gray: np.ndarray) -> None:
    for i in range(len(gray)):
        gray[i] = (np.uint16(bgr[3 * i]) + 2 * np.uint16(bgr[3 * i + 1]) + np.uint16(bgr[3 * i + 2]) + 2) >> 2


@kernel
def _sample_crops(
    image: np.ndarray,
    octave: int,
    octaves: np.ndarray,
    xyxy: np.ndarray,
    steps: np.ndarray,
    crops: np.ndarray,
) -> None:
    """Bilinear crops, in 8-bit fixed point, of the boxes that belong to this octave.

    Two rows are blended first, which vectorises, and then neighbours in that blend.
    """
    rows, columns, channels = image.shape
    height, width = crops.shape[1:3]
    pixels = image.reshape(rows, columns * channels)
    blend = np.zeros((columns + 2) * channels + 1, np.uint16)  # The last pixel's neighbour is read too.
    lefts, weights = np.empty(width, np.uint32), np.empty(width, np.uint32)
    scale = 1 / (1 << octave)
    for n in range(len(crops)):
        if octaves[n] != octave:
            continue
        step_x, step_y = steps[n, 0] * scale, steps[n, 1] * scale
        x0 = (xyxy[n, 0] + xyxy[n, 2]) / 2 * scale - (width - 1) / 2 * step_x - 0.5
        y0 = (xyxy[n, 1] + xyxy[n, 3]) / 2 * scale - (height - 1) / 2 * step_y - 0.5
        for x in range(width):
            column, fraction = _split_position(x0 + x * step_x, columns)
            lefts[x], weights[x] = column * channels, fraction | (256 - fraction) << 16
        # An array's own min and max would make Numba import scipy.linalg at every start.
        first, last = np.uint64(min(lefts[0], lefts[-1])), max(lefts[0], lefts[-1])
        end = np.uint64(min(last + 2 * channels, columns * channels))
        for y in range(height):
            row, fraction = _split_position(y0 + y * step_y, rows)
            upper, lower = np.uint64(row), np.uint64(min(row + 1, rows - 1))
            upper_weight, lower_weight = np.uint16(256 - fraction), np.uint16(fraction)
            for i in range(first, end):
                blend[i] = (
                    np.uint16(pixels[upper, i] * upper_weight + pixels[lower, i] * lower_weight + 128) >> 8
                )
            line = crops[n, y].reshape(-1)
            if channels == 1:
                for x in range(width):  # One product of two packed pairs gives the weighted sum.
                    offset = np.uint64(lefts[x])
                    pair = np.uint32(blend[offset] | np.uint32(blend[offset + np.uint64(1)]) << 16)
                    line[x] = np.uint32(pair * weights[x] + (128 << 16)) >> 24
            else:
                for x in range(width):  # The three channels share one 64-bit word.
                    offset, left, right = np.uint64(lefts[x]), np.uint64(0), np.uint64(0)
                    for c in range(4):
                        left |= np.uint64(blend[offset + np.uint64(c)]) << np.uint64(16 * c)
                        right |= np.uint64(blend[offset + np.uint64(c + 3)]) << np.uint64(16 * c)
                    sums = left * np.uint64(weights[x] >> 16) + right * np.uint64(weights[x] & 255)
                    for c in range(3):
                        line[np.uint64(3 * x + c)] = (sums + np.uint64(0x0080_0080_0080)) >> np.uint64(
                            16 * c + 8
                        )


@kernel
def _standardize_crops(crops: np.ndarray) -> None:
    for crop in crops:
        total = deviations = np.int32(0)
        for i in range(len(crop)):
            total = np.int32(total + crop[i])
        mean = np.int16(total // len(crop))
        for i in range(len(crop)):
            deviations = np.int32(deviations + np.int16(abs(np.int16(crop[i] - mean))))
        # The gain is in 16ths, so that the products fit 16 bits.
        gain = np.int16(16 * TARGET_DEVIATION / (deviations / len(crop) + NOISE_FLOOR) + 0.5)
        for i in range(len(crop)):
            level = np.int16(np.int16(np.int16(crop[i] - mean) * gain + 16 * 128 + 8) >> 4)
            crop[i] = min(max(level, np.int16(0)), np.int16(255))


@register_jitable
def _split_position(position: float, length: int) -> tuple[int, int]:
    """The pixel at or before `position`, and the weight of the next one in 256ths."""
    return divmod(int(min(max(position, 0.0), length - 1.0) * 256 + 0.5), 256)
