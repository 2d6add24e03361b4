"""`--rotate`: converting between a stored frame and its upright, clockwise rotation.

Every `size` is the width and height of the frame that the input coordinates belong to.
"""

import cv2
import numpy as np

from bingped.errors import BingpedError

Size = tuple[int, int]

_ROTATE_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def check_rotation(degrees: int) -> None:
    """Raise BingpedError unless `degrees` is 0, 90, 180 or 270."""
    if degrees not in (0, *_ROTATE_CODES):
        raise BingpedError(f"rotate must be 0, 90, 180 or 270 degrees clockwise, got {degrees!r}")


def get_size(image: np.ndarray) -> Size:
    """The width and height of `image`."""
    return image.shape[1], image.shape[0]


def rotate_image(image: np.ndarray, degrees: int) -> np.ndarray:
    """`image` rotated clockwise. For 0 degrees it is not copied."""
    return cv2.rotate(image, _ROTATE_CODES[degrees]) if degrees else image


def rotate_pixel_aspect(pixel_aspect: float, degrees: int) -> float:
    """A pixel's width over its height, after the rotation."""
    return 1 / pixel_aspect if degrees % 180 else pixel_aspect


def rotate_points(points: np.ndarray, size: Size, degrees: int) -> np.ndarray:
    """(N, 2) continuous coordinates after a clockwise rotation. Negative `degrees` invert one."""
    width, height = size
    x, y = points.T
    rotated = {0: (x, y), 90: (height - y, x), 180: (width - x, height - y), 270: (y, width - x)}
    return np.column_stack(rotated[degrees % 360])


def rotate_boxes(xyxy: np.ndarray, size: Size, degrees: int) -> np.ndarray:
    """(N, 4) corners after a clockwise rotation. Negative `degrees` invert one."""
    if not degrees:
        return xyxy
    corners = rotate_points(xyxy.reshape(-1, 2), size, degrees).reshape(-1, 2, 2)
    return np.sort(corners, axis=1).reshape(-1, 4)


def compute_foot_points(xyxy: np.ndarray, size: Size, degrees: int) -> np.ndarray:
    """(N, 2) midpoints of the box edges that are at the bottom after the rotation, in stored pixels."""
    x1, _, x2, y2 = rotate_boxes(xyxy, size, degrees).T
    return rotate_points(
        np.column_stack([(x1 + x2) / 2, y2]), size[::-1] if degrees % 180 else size, -degrees
    )
