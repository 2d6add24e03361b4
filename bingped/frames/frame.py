"""One frame of any input, and a video's header."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# Tracking and drawing assume this rate for a video that states none.
DEFAULT_FPS = 30.0


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of any input. It can be passed wherever an image array is expected.

    - `number`: the frame's position in its video, from 0.
    - `time`: seconds from the video's first frame. None for an image, or a video with no timestamps or rate.
    - `image`: (H, W, 3) uint8 BGR, turned upright.
    - `pixel_aspect`: a pixel's width over its height.
    - `patched`: whether the decoder had to fill in a damaged part.
    - `source`: the input's name.
    """

    number: int
    time: float | None
    image: np.ndarray
    pixel_aspect: float = 1.0
    patched: bool = False
    source: str = ""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.image, dtype) if copy else np.asarray(self.image, dtype)


class Header(NamedTuple):
    """A video's length and rate. `frames` may be an estimate, or 0. `frame_bits` is a frame's mean size."""

    frames: int
    fps: float | None
    frame_bits: float | None = None
