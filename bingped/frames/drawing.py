"""Drawing boxes and labels on an image."""

from typing import Any

import cv2
import numpy as np

from bingped.boxes import Boxes
from bingped.frames.images import convert_to_bgr

# BGR, all light enough for black text. The first is for boxes without ids.
_COLORS = (
    *((80, 235, 80), (0, 215, 255), (255, 210, 60), (220, 130, 255), (60, 150, 255), (255, 160, 150)),
    *((200, 255, 130), (130, 130, 255), (140, 255, 235), (255, 120, 220), (200, 215, 255)),
)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)


def draw_boxes(image: Any, boxes: Boxes, top: int | None = None, caption: str = "") -> np.ndarray:
    """Draw the first `top` of `boxes`, or all, on a copy of `image`, with `caption` in the top left corner.

    Boxes with ids show them, in one color for each id. Other boxes are green and show their scores.
    Where two labels would overlap, the higher-scoring box keeps its label. Returns (H, W, 3) uint8 BGR.
    """
    canvas = np.array(convert_to_bgr(image), order="C")
    selected = boxes[:top]
    line_scale = max(1.0, min(canvas.shape[:2]) / 640)
    corners = selected.xyxy.round().astype(int).tolist()
    if selected.ids is None:
        labels, colors, scale = (
            [f"{score:.2f}" for score in selected.scores],
            [_COLORS[0]] * len(selected),
            0.42,
        )
    else:
        ids = selected.ids.tolist()
        labels, colors, scale = list(map(str, ids)), [_COLORS[id % len(_COLORS)] for id in ids], 0.55
    for (x1, y1, x2, y2), color in zip(corners[::-1], colors[::-1], strict=True):
        cv2.rectangle(canvas, (x1, y1), (x2 - 1, y2 - 1), color, round(2 * line_scale))

    label_boxes: list[tuple[int, int, int, int]] = []

    def draw_label(text: str, left: int, bottom: int, color: tuple[int, int, int], scale: float) -> None:
        thickness, margin = round(line_scale), round(3 * line_scale)
        width, height = (
            side + 2 * margin for side in cv2.getTextSize(text, _FONT, scale * line_scale, thickness)[0]
        )
        x, y = max(0, min(left, canvas.shape[1] - width)), max(0, bottom - height)
        for _ in range(
            1 if selected.ids is None else 4
        ):  # An id label is moved down until it overlaps no other.
            if not any(a < x + width and x < c and b < y + height and y < d for a, b, c, d in label_boxes):
                label_boxes.append((x, y, x + width, y + height))
                cv2.rectangle(canvas, (x, y), (x + width, y + height), color, cv2.FILLED)
                start = x + margin, y + height - margin
                cv2.putText(canvas, text, start, _FONT, scale * line_scale, _BLACK, thickness, cv2.LINE_AA)
                return
            y += height

    if caption:
        draw_label(caption, 0, 0, _WHITE, 0.55)
    for (x1, y1, _, _), text, color in zip(corners, labels, colors, strict=True):
        draw_label(text, x1, y1, color, scale)
    return canvas


def format_time(seconds: float) -> str:
    """Format `seconds` as `1:30.0` or `1:02:03.5`."""
    minutes, tenths = divmod(int(seconds * 10 + 1e-3), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"
