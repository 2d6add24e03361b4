"""Selecting proposals by height, and padding a list that is shorter than the requested `top`."""

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.boxes.nms import compute_nms_indices
from bingped.proposals.anchors import AnchorOutputs
from bingped.proposals.bing import Features

# Boxes are kept from this fraction of `min_height` up to `max_height` divided by it.
HEIGHT_TOLERANCE = 0.7
# The number of the frame network's boxes that are fused with BING's in a 640x480 frame.
FRAME_NETWORK_TOP_K = 300
# Padding takes up to this many of the frame network's boxes, after NMS at this IoU.
_PADDING_TOP_K, _PADDING_NMS_IOU = 4000, 0.7


def select_anchor_boxes(outputs: AnchorOutputs, features: Features, top_k: int | None = None) -> Boxes:
    """The frame network's `top_k` boxes, without those far above the search's `max_height`."""
    boxes = outputs.decode_top(top_k or features.scale_count(FRAME_NETWORK_TOP_K))
    max_height = features.search.max_height
    return (
        boxes[geometry.compute_heights(boxes.xyxy) * HEIGHT_TOLERANCE <= max_height] if max_height else boxes
    )


def drop_short_boxes(boxes: Boxes, features: Features) -> Boxes:
    """`boxes` without those far below the search's `min_height`."""
    return boxes[geometry.compute_heights(boxes.xyxy) >= HEIGHT_TOLERANCE * features.search.min_height]


def pad_boxes(boxes: Boxes, xyxy: np.ndarray, top: int) -> Boxes:
    """Append rows of `xyxy` to `boxes`, with a score of 0, up to `top` in all."""
    xyxy = xyxy[: top - len(boxes)]
    return Boxes.concatenate([boxes, Boxes(xyxy, np.zeros(len(xyxy)))])


def pad_with_anchor_boxes(boxes: Boxes, outputs: AnchorOutputs, features: Features, top: int) -> Boxes:
    """Pad `boxes` up to `top` with those of the frame network's boxes that NMS keeps after them."""
    if len(boxes) >= top:
        return boxes
    extra_boxes = drop_short_boxes(select_anchor_boxes(outputs, features, _PADDING_TOP_K), features)
    xyxy = Boxes.concatenate([boxes, extra_boxes]).xyxy
    keep_indices, _ = compute_nms_indices(xyxy, _PADDING_NMS_IOU, top + len(boxes))
    return pad_boxes(boxes, xyxy[keep_indices[keep_indices >= len(boxes)]], top)
