"""A cache on disk for the boxes of slow baselines, so that each frame is searched only once."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.runtime.files import write_atomically


def get_cache_directory() -> Path:
    """bingped's directory in the user's cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "bingped")  # noqa: PTH111


class CachedPredictor:
    """`method`, with its boxes cached on disk. `identity` must change whenever the method's boxes would.

    The key is the frame's pixels. So a renamed file is not searched again, and an edited one is.
    """

    def __init__(self, method: Callable[[np.ndarray], Boxes], identity: str) -> None:
        self._method, self._identity = method, identity
        self.directory = get_cache_directory() / "boxes"

    def __call__(self, bgr: np.ndarray) -> Boxes:
        path = self._get_path(bgr)
        with suppress(OSError, EOFError, ValueError, IndexError):  # Not cached yet, or corrupt.
            rows = np.load(path, allow_pickle=False)
            return Boxes(rows[:, :4], rows[:, 4])
        boxes = self._method(bgr)
        # A cache that cannot be written costs only time.
        with suppress(OSError, BingpedError), write_atomically(path) as temporary_path:
            np.save(temporary_path, np.column_stack([boxes.xyxy, boxes.scores]))
        return boxes

    def is_cached(self, bgr: np.ndarray) -> bool:
        """Whether the boxes of this frame are in the cache."""
        return os.access(self._get_path(bgr), os.R_OK)

    def _get_path(self, bgr: np.ndarray) -> Path:
        digest = hashlib.sha256(f"{self._identity} {bgr.shape}".encode())
        digest.update(np.ascontiguousarray(bgr).data)
        return self.directory / f"{digest.hexdigest()[:32]}.npy"
