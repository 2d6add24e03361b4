"""Gamma correction of dark frames, which would otherwise use few of a network's 256 input levels."""

import math

import cv2
import numpy as np

# A frame whose mean is below DARK_MEAN is raised to about that, by a gamma of at least MIN_GAMMA.
DARK_MEAN, MIN_GAMMA = 80, 0.5


def adjust_gamma(bgr: np.ndarray, frame: np.ndarray | None = None) -> np.ndarray:
    """The uint8 pixels `bgr`, of any shape, brightened if the (H, W, 3) `frame` is dark. That defaults to
    `bgr`.
    """
    frame = bgr if frame is None else frame
    mean = frame[:: len(frame) // 16 + 1, :: frame.shape[1] // 16 + 1].mean()
    if mean >= DARK_MEAN or not bgr.size:
        return bgr
    gamma = max(math.log(DARK_MEAN / 255) / math.log(max(mean, 1) / 255), MIN_GAMMA)
    lookup_table = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    return cv2.LUT(bgr.reshape(len(bgr), -1), lookup_table).reshape(bgr.shape)
