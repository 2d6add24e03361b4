"""Reducing 16 bits a channel to 8. Files do not state the range in use, so it is read from the values."""

import math

import cv2
import numpy as np

_SAMPLE_COUNT = 3000  # The number of pixels from which the range is estimated.
_SENSOR_BITS = (8, 10, 12, 14, 16)


def rescale_samples(samples: np.ndarray) -> np.ndarray:
    """Map signed counts or temperatures to uint16. uint8, uint16 and floats in 0..1 are kept."""
    if samples.dtype in (np.uint8, np.uint16):
        return samples
    is_finite = np.isfinite(samples)
    low, high = (float(reduce(samples[is_finite])) if is_finite.any() else 0.0 for reduce in (np.min, np.max))
    values = np.where(is_finite, samples, low)
    if samples.dtype.kind == "f" and low >= 0 and high <= 1:
        return values
    return (1 + (values.astype(np.float64) - low) * (0xFFFD / (high - low or 1))).astype(np.uint16)


def convert_16_to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Convert (H, W, C) uint16 to uint8. All channels get the same linear mapping, which preserves colors."""
    pixels = np.ascontiguousarray(pixels, np.uint16)
    stride = max(math.isqrt(pixels.shape[0] * pixels.shape[1] // _SAMPLE_COUNT), 1)
    black_level, step = _estimate_mapping(pixels[::stride, ::stride, :3].ravel())
    if (black_level, step) == (0, 256):
        return np.right_shift(pixels, 8, out=np.empty(pixels.shape, np.uint8), casting="unsafe")
    rows = pixels.reshape(len(pixels), -1)
    if black_level:  # Darker pixels would come back as bright ones, since OpenCV takes the absolute value.
        rows = np.maximum(rows, np.uint16(black_level))
    # OpenCV rounds to the nearest. The offset makes it round down, as dropping bits does.
    return cv2.convertScaleAbs(rows, alpha=1 / step, beta=-black_level / step - 0.499).reshape(pixels.shape)


def _estimate_mapping(values: np.ndarray) -> tuple[int, float]:
    """Return the value that maps to 0, and the number of 16-bit values in one 8-bit level."""
    # 0 and 0xFFFF are dead pixels, saturated pixels and borders without data.
    values = np.sort(values[(values > 0) & (values < 0xFFFF)])
    low_bytes = values & 0xFF
    if not low_bytes.any() or (low_bytes == values >> 8).all():  # 8-bit values that were scaled to 16 bits.
        return 0, 256
    # Keep the middle 96% of the values and those within `margin` of them. Hot outliers then saturate.
    tail_count = len(values) // 50
    low, high = int(values[tail_count]), int(values[-1 - tail_count])
    margin = max(high - low, 256)
    first, end = np.searchsorted(values, [low - margin, high + margin + 1])
    low, high = int(values[first]), int(values[end - 1])
    bits = next(bits for bits in _SENSOR_BITS if high < 1 << bits)
    if bits == 8 or high - low >= 1 << bits - 2:  # The values span a quarter of a sensor's range.
        return 0, 1 << bits - 8
    # A narrow band, as from a thermal camera. Stretching fewer than 256 values would only magnify noise.
    span = max(high - low + 1, 256)
    return max((low + high + 1 - span) // 2, 0), span / 256
