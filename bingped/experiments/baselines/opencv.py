"""The classic methods, as OpenCV implements them. Each takes a BGR array, on any thread."""

from typing import Any

import cv2
import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.boxes.nms import apply_nms
from bingped.errors import BingpedError

HOG_WINDOW = (64, 128)
HOG_PADDING = 16


class MissingContribError(BingpedError):
    """This build of OpenCV lacks a module that a baseline needs."""


def _get_contrib_module(name: str) -> Any:
    if not hasattr(cv2, name):
        raise MissingContribError(
            f"OpenCV {cv2.__version__} has no cv2.{name}; install opencv-contrib-python-headless in its place"
        )
    return getattr(cv2, name)


class SelectiveSearch:
    """Selective search in its fast mode. Boxes are ranked as OpenCV returns them, partly at random."""

    identity = f"selective search, fast mode, OpenCV {cv2.__version__}"

    def __init__(self) -> None:
        self._create = _get_contrib_module("ximgproc").segmentation.createSelectiveSearchSegmentation

    def __call__(self, bgr: np.ndarray) -> Boxes:
        search = self._create()  # It holds its image, so threads cannot share one.
        search.setBaseImage(bgr)
        search.switchToSelectiveSearchFast()
        xyxy = geometry.convert_xywh_to_xyxy(np.reshape(search.process(), (-1, 4)))
        return Boxes(xyxy, -np.arange(len(xyxy)))  # It ranks its boxes without scoring them.


class HogSlidingWindow:
    """Dalal and Triggs' detector with OpenCV's default weights, set up for a full miss-rate curve."""

    identity = f"HOG sliding window, OpenCV {cv2.__version__}"

    def __init__(self) -> None:
        self._hog = _get_contrib_module("HOGDescriptor")()
        self._hog.setSVMDetector(self._hog.getDefaultPeopleDetector())

    def __call__(self, bgr: np.ndarray) -> Boxes:
        # OpenCV reads past the end of an image that is smaller than its window.
        if np.any(np.add(bgr.shape[1::-1], 2 * HOG_PADDING) < HOG_WINDOW):
            return Boxes.empty()
        windows, scores = self._hog.detectMultiScale(
            bgr,
            hitThreshold=-0.5,
            winStride=(8, 8),
            padding=(HOG_PADDING, HOG_PADDING),
            scale=1.05,
            groupThreshold=0,
        )
        xyxy = geometry.convert_xywh_to_xyxy(np.reshape(windows, (-1, 4)).astype(np.float32))
        # A window has a margin around its person. The Caltech benchmark takes it off in the same way.
        sizes = geometry.compute_heights(xyxy)[:, None] * (100 / 128) * np.array([0.41, 1])
        people = Boxes(geometry.build_boxes(geometry.compute_centers(xyxy), sizes), np.ravel(scores))
        return apply_nms(people.sort_by_score(), 0.65, over_smaller=True)
