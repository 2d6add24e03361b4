"""Converting arrays of any layout and pixel type to 8-bit BGR."""

from typing import Literal

import cv2
import numpy as np

from bingped.errors import BingpedError
from bingped.frames.depth import convert_16_to_8_bits

Channels = Literal["bgr", "rgb"]

MAX_PIXELS = 150_000_000
_BGR_CONVERSIONS = {
    (1, "bgr"): cv2.COLOR_GRAY2BGR,
    (1, "rgb"): cv2.COLOR_GRAY2BGR,
    (3, "rgb"): cv2.COLOR_RGB2BGR,
    (4, "bgr"): cv2.COLOR_BGRA2BGR,
    (4, "rgb"): cv2.COLOR_RGBA2BGR,
}


def check_pixel_count(width: int, height: int, name: str) -> None:
    """Refuse an image of more than `MAX_PIXELS`. `name` is for the message."""
    if width * height > MAX_PIXELS:
        raise BingpedError(f"{name}: {width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels")


def convert_array(array: np.ndarray, channels: Channels) -> np.ndarray:
    """Convert an (H, W) or (H, W, 1 | 3 | 4) array to (H, W, 3) uint8 BGR, as `convert_to_bgr` does."""
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        channels_first = len(shape) == 3 and shape[0] in (1, 3, 4)
        hint = "; this looks channels-first, so pass image.transpose(1, 2, 0)" if channels_first else ""
        raise BingpedError(f"an image needs the shape (H, W) or (H, W, 1 | 3 | 4), got {shape}{hint}")
    check_pixel_count(shape[1], shape[0], "the image")
    # OpenCV swaps and interleaves channels far faster than NumPy copies them.
    if array.shape[2] == 3 and array.strides[2] < 0:
        array, channels = array[..., ::-1], "rgb" if channels == "bgr" else "bgr"
    _check_values(array)
    if array.dtype.kind == "u" and array.itemsize == 2:
        pixels = convert_16_to_8_bits(array)
    elif array[0].flags.c_contiguous:
        pixels = _convert_to_uint8(array)
    else:
        pixels = cv2.merge(
            [_convert_to_uint8(np.ascontiguousarray(plane)) for plane in array.transpose(2, 0, 1)]
        )
    conversion = _BGR_CONVERSIONS.get((array.shape[2], channels))
    if conversion is None:
        return np.require(pixels, requirements=["C", "W"])
    return cv2.cvtColor(np.ascontiguousarray(pixels), conversion)


def _check_values(array: np.ndarray) -> None:
    kind = array.dtype.kind
    if kind == "u" and array.itemsize <= 2:
        return
    if kind not in "iuf":
        raise BingpedError(f"an image needs integer or float pixels, got {array.dtype}")
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise BingpedError("the image holds NaN or infinite values")
    scale = 255 if kind == "f" else 1
    if round(low * scale) < 0 or round(high * scale) > 255:
        raise BingpedError(
            f"{array.dtype} pixels must lie in 0..{255 // scale}, got {low:g}..{high:g}; "
            "rescale them, or convert them to uint8"
        )


def _convert_to_uint8(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f":
        return cv2.convertScaleAbs(array.astype(np.float32, copy=False), alpha=255)
    return array.astype(np.uint8, copy=False)
