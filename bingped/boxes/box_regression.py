"""Box regression: the networks' deltas are relative to a window's center and height."""

import numpy as np

from bingped.boxes.geometry import compute_heights
from bingped.runtime.kernel import kernel

# Width over height of a typical walking person's box.
ASPECT = 0.38
# The standard deviations that normalize the deltas of x, y, log width and log height.
DELTA_STD = np.array([0.1, 0.1, 0.2, 0.2], np.float32)
# Normalized deltas are clipped to this, so that the exponential stays finite.
MAX_DELTA = 5.0
# The size prior is the logarithm of a height in this range, relative to this height, in pixels.
PRIOR_HEIGHT_RANGE, PRIOR_HEIGHT = (40, 320), 100


def compute_units(xyxy: np.ndarray, stretch: float = 0, aspect: float = ASPECT) -> np.ndarray:
    """(N, 2) lengths in pixels, along x and y, that a network's crop maps to each box's height.

    With a `stretch` of 0 both are that height. With 1, every box is seen as if it had the shape `aspect`.
    """
    result = np.empty((len(xyxy), 2), np.float32)
    _fill_units(xyxy, np.float32(stretch), np.float32(aspect), result)
    return result


def apply_deltas(
    xyxy: np.ndarray, outputs: np.ndarray, width: int, height: int, stretch: float = 0
) -> np.ndarray:
    """Apply the deltas in columns 1 to 4 of `outputs`. The boxes are clipped to the frame, and not empty."""
    result = np.empty_like(xyxy)
    _fill_regressed_boxes(xyxy, compute_units(xyxy, stretch), outputs, float(width), float(height), result)
    return result


def compute_size_prior(xyxy: np.ndarray) -> np.ndarray:
    """The log of each box's clipped, relative height, which a fixed-size crop does not show."""
    low, high = PRIOR_HEIGHT_RANGE
    return np.log(np.minimum(np.maximum(compute_heights(xyxy), low), high) / PRIOR_HEIGHT)


@kernel
def _fill_units(xyxy: np.ndarray, stretch: np.float32, aspect: np.float32, result: np.ndarray) -> None:
    for n in range(len(xyxy)):
        result[n] = height = xyxy[n, 3] - xyxy[n, 1]
        if stretch and height > 0:
            result[n, 0] *= (max(xyxy[n, 2] - xyxy[n, 0], 0) / (aspect * height)) ** stretch


@kernel
def _fill_regressed_boxes(
    xyxy: np.ndarray, units: np.ndarray, outputs: np.ndarray, width: float, height: float, result: np.ndarray
) -> None:
    for n in range(len(xyxy)):
        for axis in range(2):
            size = units[n, axis]
            frame_size, extent = (width, size * ASPECT) if axis == 0 else (height, size * 1.0)
            offset = min(max(outputs[n, 1 + axis], -MAX_DELTA), MAX_DELTA) * DELTA_STD[axis]
            log_scale = min(max(outputs[n, 3 + axis], -MAX_DELTA), MAX_DELTA) * DELTA_STD[2 + axis]
            center = (xyxy[n, axis] + xyxy[n, 2 + axis]) / 2 + offset * size
            half_size = extent * np.exp(np.float32(log_scale)) / 2
            result[n, axis] = min(max(center - half_size, 0.0), frame_size - 1)
            result[n, 2 + axis] = min(max(center + half_size, 1.0), frame_size)
