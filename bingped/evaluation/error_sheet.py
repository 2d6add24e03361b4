"""A sheet of the worst misses and false positives, as images."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import ceil
from pathlib import Path

import cv2
import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import compute_centers, compute_pairwise_iou, compute_sizes
from bingped.datasets import Dataset, Sample
from bingped.evaluation.error_analysis import FPPI, DetectionError, find_worst_errors
from bingped.evaluation.miss_rate import Curve
from bingped.evaluation.plots import Axes, open_figure

COLUMNS, ROWS = 10, 2
_TILE = np.array([150, 200])  # Width and height in pixels, of which the box takes up to `_FILL`.
_FILL = 0.65
_CELL = _TILE + np.array([8, 38])  # With the gap and the caption.
_HEADING, _DPI = 44, 100
_RED, _GREEN, _YELLOW, _BLUE = (255, 40, 40), (60, 255, 60), (255, 230, 0), (70, 200, 255)
_LEGEND = "Red: the error. Green: people to find. Yellow: ignored labels. Blue: the best-overlapping box."


def draw_sheet(
    path: Path,
    dataset: Dataset,
    methods: Mapping[str, tuple[Sequence[Boxes], Curve]],
    min_score: float | None = None,
    title: str = "",
) -> None:
    """Draw each method's worst misses and false positives. `methods` has results and curves by name."""
    point = f"{FPPI} false positives per image" if min_score is None else f"score {min_score:g}"
    blocks: list[tuple[str, list[DetectionError], Sequence[Boxes] | None]] = []
    for name, (results, curve) in methods.items():
        misses, false_positives = find_worst_errors(dataset, results, curve, COLUMNS * ROWS, min_score)
        blocks += [
            (f"{name}: worst misses at {point}", misses, results),
            (f"{name}: worst false positives", false_positives, None),
        ]
    subset = curve.subset
    tops = np.cumsum(
        [_HEADING, *(_HEADING + _CELL[1] * ceil(len(tiles) / COLUMNS) for _, tiles, _ in blocks)]
    )
    canvas = np.full((tops[-1], COLUMNS * _CELL[0], 3), 255, np.uint8)
    pixels = lru_cache(4)(lambda image: dataset.samples[image].image())
    with open_figure(path, canvas.shape[1] / _DPI, canvas.shape[0] / _DPI, _DPI) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        axes.text(4, 8, f"{title}\n{_LEGEND}".strip(), va="top")
        for (heading, errors, boxes), top in zip(blocks, tops, strict=False):
            axes.text(4, top + 14, heading if errors else f"{heading}: none", va="top", weight="bold")
            # In the order of the images, so that each is decoded once.
            for index, error in sorted(enumerate(errors), key=lambda pair: pair[1].image):
                x, y = _CELL * divmod(index, COLUMNS)[::-1] + (4, top + _HEADING)
                sample, detections = dataset.samples[error.image], boxes[error.image] if boxes else None
                counted = subset.get_counted_mask(sample)
                canvas[y : y + _TILE[1], x : x + _TILE[0]] = _draw_tile(
                    pixels(error.image), sample, counted, error, detections
                )
                _draw_caption(axes, x, y + _TILE[1] + 3, sample, error, missed=boxes is not None)
        axes.imshow(canvas, interpolation="none")


def _draw_tile(
    bgr: np.ndarray, sample: Sample, counted: np.ndarray, error: DetectionError, detections: Boxes | None
) -> np.ndarray:
    """Return a crop of `error` with its context, in RGB."""
    box = error.xyxy[None].astype(np.float64)
    zoom = min(8, _FILL * (_TILE / np.maximum(compute_sizes(box)[0], 1)).min())
    shift = _TILE / 2 - zoom * compute_centers(box)[0]
    step = min(max(int(1 / zoom), 1), *bgr.shape[:2])  # Warping alone would alias a large person.
    small = cv2.resize(bgr, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA) if step > 1 else bgr
    # Boxes are on a continuous plane, and OpenCV's coordinates are those of the pixels' centres.
    matrix = np.column_stack([np.eye(2) * zoom * step, shift + (zoom * step - 1) / 2])
    tile = cv2.cvtColor(
        cv2.warpAffine(small, matrix, _TILE.tolist(), borderValue=(128,) * 3), cv2.COLOR_BGR2RGB
    )
    overlaps = compute_pairwise_iou(box, detections.xyxy)[0] if detections else np.zeros(1)
    nearest = detections.xyxy[[overlaps.argmax()]] if detections and overlaps.any() else box[:0]
    layers = (sample.xyxy[~counted], _YELLOW), (sample.xyxy[counted], _GREEN), (nearest, _BLUE), (box, _RED)
    for xyxy, color in layers:
        for x1, y1, x2, y2 in (xyxy * zoom + np.tile(shift, 2)).clip(-9, 999).round().astype(int).tolist():
            cv2.rectangle(tile, (x1, y1), (x2, y2), color, 2 if color is _RED else 1)
    return tile


def _draw_caption(axes: Axes, x: int, y: int, sample: Sample, error: DetectionError, missed: bool) -> None:
    name = (
        f"{sample.video_frame.video} #{sample.video_frame.number}" if sample.video_frame else sample.path.name
    )
    name = name if len(name) <= 24 else f"{name[:9]}\N{HORIZONTAL ELLIPSIS}{name[-14:]}"
    score = (
        "never found" if np.isinf(error.score) else f"{'found at' if missed else 'score'} {error.score:.3g}"
    )
    axes.text(x, y, f"{name}\n{error.xyxy[3] - error.xyxy[1]:.0f} px, {score}", va="top", fontsize=7.5)
