"""Drawing a counter's lines, zones and running totals on a frame."""

from collections.abc import Callable

import cv2
import numpy as np

from bingped.jobs.counting import PeopleCounter

_LINE_COLOR, _ZONE_COLOR, _TEXT_COLOR = (0, 255, 255), (255, 255, 0), (0, 0, 0)  # BGR
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.5
_ARROW_LENGTH, _LABEL_PADDING = 24, 3


def draw_counts(
    canvas: np.ndarray, counter: PeopleCounter, transform: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Draw on `canvas` in place. `transform` maps (N, 2) points from the counter's pixels to the canvas's.

    A line has an arrow in its `in` direction.
    """
    assert counter.size is not None
    zoom = max(1.0, min(canvas.shape[:2]) / 640)
    thickness, labels = round(2 * zoom), []
    for name, zone in counter.zones.items():
        mask = zone.region.rasterize(*counter.size).mask
        contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        outlines = [transform(contour[:, 0] + 0.5).astype(np.int32) for contour in contours]
        cv2.polylines(canvas, outlines, True, _ZONE_COLOR, thickness, cv2.LINE_AA)
        x, y, _, height = cv2.boundingRect(np.concatenate(outlines))
        labels.append((name, (x, y + height), _ZONE_COLOR))
    for name, line in counter.lines.items():
        points = transform(line.points).round().astype(int).tolist()
        _, start, end = cv2.clipLine((0, 0, canvas.shape[1], canvas.shape[0]), *points)
        direction = np.subtract(points[1], points[0])
        normal = direction[::-1] * [1, -1] * _ARROW_LENGTH * zoom / max(np.hypot(*direction), 1)
        midpoint = np.add(start, end) // 2
        arrow = midpoint.tolist(), (midpoint + normal).astype(int).tolist()
        cv2.line(canvas, start, end, _LINE_COLOR, thickness, cv2.LINE_AA)
        cv2.arrowedLine(canvas, arrow[0], arrow[1], _LINE_COLOR, thickness, cv2.LINE_AA, tipLength=0.4)
        x, y = max(start, end, key=lambda point: point[1])
        labels.append((name, (x, y), _LINE_COLOR))
    for name, (x, y), color in labels:
        totals = counter.totals[name]
        _draw_label(canvas, f"{name}: {totals.in_count} in, {totals.out_count} out", x, y, color, zoom)


def _draw_label(
    canvas: np.ndarray, text: str, left: int, bottom: int, color: tuple[int, ...], zoom: float
) -> None:
    padding, scale, thickness = round(_LABEL_PADDING * zoom), _FONT_SCALE * zoom, round(zoom)
    width, height = (side + 2 * padding for side in cv2.getTextSize(text, _FONT, scale, thickness)[0])
    left, bottom = max(0, min(left, canvas.shape[1] - width)), min(max(bottom, height), len(canvas))
    cv2.rectangle(canvas, (left, bottom - height), (left + width, bottom), color, cv2.FILLED)
    cv2.putText(
        canvas, text, (left + padding, bottom - padding), _FONT, scale, _TEXT_COLOR, thickness, cv2.LINE_AA
    )
