"""Fixed-size crops of boxes, for the user's own classifier."""

from typing import Any

import cv2
import numpy as np
from PIL import Image

from bingped.errors import BingpedError
from bingped.frames.images import convert_to_bgr
from bingped.runtime.arguments import check_count
from bingped.runtime.tensors import convert_tensor, is_channels_first


def crop_boxes(image: Any, xyxy: np.ndarray, height: int, width: int) -> Any:
    """Resize the pixels in each of the (N, 4) boxes to `height` by `width`, as `Boxes.crop` describes."""
    check_count("height", height, minimum=1)
    check_count("width", width, minimum=1)
    if is_channels_first(image):
        return _crop_tensor(image, xyxy, height, width)
    pixels = _load_pixels(convert_tensor(image))
    crops = np.empty((len(xyxy), height, width, *pixels.shape[2:]), pixels.dtype)
    for crop, (x1, y1, x2, y2) in zip(crops, _round_boxes(xyxy, *pixels.shape[:2]), strict=True):
        # INTER_AREA avoids aliasing, but enlarges like nearest-neighbor interpolation.
        interpolation = cv2.INTER_AREA if y2 - y1 >= height and x2 - x1 >= width else cv2.INTER_LINEAR
        resized = cv2.resize(pixels[y1:y2, x1:x2], (width, height), interpolation=interpolation)
        crop[:] = resized.reshape(crop.shape)
    return crops


def _load_pixels(image: Any) -> np.ndarray:
    """An array keeps its values and channel order, so that a normalized image can be cropped too."""
    if isinstance(image, Image.Image):
        return cv2.cvtColor(convert_to_bgr(image), cv2.COLOR_BGR2RGB)
    if not isinstance(image, np.ndarray) or image.ndim == 1:
        return convert_to_bgr(image)
    is_image_shape = image.size and (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4))
    if not is_image_shape or image.dtype not in (np.uint8, np.uint16, np.float32, np.float64):
        raise BingpedError(
            "image must be a (C, H, W) tensor, or an (H, W) or (H, W, C) array of uint8, uint16, float32 or "
            f"float64, got {image.dtype} of shape {image.shape}"
        )
    return image


def _crop_tensor(image: Any, xyxy: np.ndarray, height: int, width: int) -> Any:
    from torch.nn.functional import interpolate

    crops = image.new_empty((len(xyxy), len(image), height, width))
    for index, (x1, y1, x2, y2) in enumerate(_round_boxes(xyxy, *image.shape[1:])):
        resized = interpolate(
            image[None, :, y1:y2, x1:x2].float(), (height, width), mode="bilinear", antialias=True
        )
        crops[index] = resized[0] if image.is_floating_point() else resized[0].round()
    return crops


def _round_boxes(xyxy: np.ndarray, height: int, width: int) -> list[list[int]]:
    """Round each box to at least one whole pixel inside an image of this size."""
    size = np.array([width, height])
    start = xyxy[:, :2].round().clip(0, size - 1)
    return np.hstack([start, xyxy[:, 2:].round().clip(start + 1, size)]).astype(int).tolist()
