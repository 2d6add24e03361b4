"""The rows of YOLO text: a class, then a box, a box with keypoints, or a polygon, as fractions of the image.

Ultralytics' results add a score, and then perhaps a track id. No row says which of these it holds, so that is
inferred from all rows together.
"""

import re
from collections.abc import Iterable
from math import hypot, isnan, nan
from pathlib import Path

import numpy as np

from bingped.boxes.geometry import build_boxes
from bingped.datasets.parsing.directories import filter_by_contents
from bingped.datasets.parsing.table import Table
from bingped.errors import BingpedError

Row = list[float]

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_NOT_LABELS = (*CLASS_LISTS, "train.txt", "val.txt", "valid.txt", "test.txt", "gt.txt", "det.txt")
_ROW = re.compile(
    r"^\W*\d+([.,]0*|\.?\d*e\+\d+)?([ \t]+\d+(?=([ \t]+[01]\.\d+){4}[ \t]*$))?"
    r"([\s,;|\"]+-?([01]|[01]?[.,]\d+|\d\.?\d*e[-+]\d+)(?![\d.])){4}",
    re.MULTILINE | re.I,
)
_COCO_KEYPOINTS = (17 * 3, 17 * 2)
_MIN_POSE_ROWS = 10  # This many polygons would not all have the same length by chance.


def find(files: list[Path]) -> list[Path]:
    """Those of `files` that hold YOLO rows."""
    return filter_by_contents([file for file in files if is_label(file)], ".txt", _ROW.search)


def is_label(file: Path) -> bool:
    """Whether a file may hold rows, judging by its name. Lists of classes or images do not."""
    name = file.name.lower()
    return name.endswith(".txt") and name not in _NOT_LABELS


def read_rows(file: Path) -> list[Row]:
    """One file's rows. Each has a class and at least four numbers."""
    table = Table(file, "YOLO text")
    rows = table.read_rows()
    if not rows and any(re.match(r"\W*\d", title) for title in table.titles):
        raise table.make_error("a row needs a class and four numbers")
    # JDE and FairMOT put an identity between the class and the box. No centre is an integer in every row.
    if all(len(row) == 6 and not row[1] % 1 and 0 < row[5] <= 1.5 for row in rows):
        rows = [[row[0], *row[2:]] for row in rows]
    for index, row in enumerate(rows):
        if len(row) < 5 or row[0] % 1 or not hypot(*row[1:5]) <= 3:
            raise table.make_error("needs a class and four fractions of the image's size, not pixels", index)
    return rows


def has_scores(files: list[Path]) -> bool:
    """Whether the first non-empty file has a score after each box, and so holds results."""
    rows = next(filter(None, map(read_rows, files)), [])
    return any(len(row) == 6 and row[5] % 1 for row in rows)


def parse_label_rows(files: list[list[Row]], keypoints: int) -> list[np.ndarray]:
    """For each file's rows, an (N, 5) array of class, x1, y1, x2, y2, as fractions of the image's size.

    `keypoints` is the number of cells that keypoints take in a row, or 0 if that is not known.
    """
    rows = [row for file in files for row in file]
    if not keypoints and _is_pose([row for row in rows if len(row) > 6], extra=0, declared_count=0):
        keypoints = len(max(rows, key=len)) - 5

    def has_box(cells: int) -> bool:
        # A polygon has an even count, or one more for CVAT's track id. Keypoints may come in threes.
        return cells < 6 or (keypoints > 0 and cells - 4 - keypoints in (0, 1)) or cells % 6 == 1

    return _split_by_file(files, ([row[0], *_compute_box(row[1:], has_box(len(row) - 1))] for row in rows), 5)


def parse_result_rows(files: list[list[Row]], keypoints: int, source: Path) -> list[np.ndarray]:
    """Like `parse_label_rows`, with columns for the score and the track id or -1. Errors name `source`."""
    rows = [row for file in files for row in file]
    if all(len(row) == 6 and row[5] <= 1 for row in rows):
        return _split_by_file(files, ([*row, -1] for row in rows), 7)
    track_ids = [-1.0] * len(rows)
    # Remove track ids, which are the only cells above 1.
    if any(row[-1] > 1 and not row[-1] % 1 for row in rows if len(row) > 6) or _is_single_track(
        rows, keypoints
    ):
        track_ids = [row[-1] if len(row) > 6 and row[-1] >= 1 and not row[-1] % 1 else -1 for row in rows]
        rows = [row[:-1] if id > 0 else row for row, id in zip(rows, track_ids, strict=True)]
    boxes = all(len(row) == 6 for row in rows)
    pose = not boxes and _is_pose(rows, extra=1, declared_count=keypoints)
    outlines = all(len(row) % 2 == 0 for row in rows) and not _is_pose(
        rows, extra=0, declared_count=keypoints
    )
    ids = boxes and all(not row[5] % 1 for row in rows) and any(row[5] > 1 for row in rows)
    if ids or not (boxes or pose or outlines):
        raise BingpedError(
            f"{source}: YOLO results need a score in each row, as Ultralytics' save_conf=True "
            "and --format yolo-conf write"
        )
    return _split_by_file(
        files,
        (
            [row[0], *_compute_box(row[1:-1], pose or len(row) == 6), row[-1], id]
            for row, id in zip(rows, track_ids, strict=True)
        ),
        7,
    )


def _is_single_track(rows: list[Row], keypoints: int) -> bool:
    """Whether the 1 that ends every row is the id of the only track, and not a score."""
    lengths = {len(row) for row in rows}
    has_keypoints = any(lengths == {7 + cells} for cells in (keypoints, *_COCO_KEYPOINTS))
    return all(row[-1] == 1 for row in rows) and (has_keypoints or all(n % 2 and n > 6 for n in lengths))


def _is_pose(rows: list[Row], extra: int, declared_count: int) -> bool:
    """Whether each row is a class, a box, keypoints and `extra` more cells. Polygons differ in length."""
    lengths = {len(row) - 5 - extra for row in rows}
    if len(lengths) != 1:
        return False
    [cells] = lengths
    if cells == declared_count:
        return bool(declared_count)
    # Without a kpt_shape, an odd count can only be keypoints in threes.
    if cells not in _COCO_KEYPOINTS and not (
        extra and cells > 5 and (len(rows) >= _MIN_POSE_ROWS or cells % 6 == 3)
    ):
        return False
    table = np.array(rows[:1000])
    return any(cells % step == 0 and _are_points_in_boxes(table[:, 1 : 5 + cells], step) for step in (3, 2))


def _are_points_in_boxes(table: np.ndarray, step: int) -> bool:
    centers, half_sizes = table[:, None, :2], table[:, None, 2:4] / 2
    points = table[:, 4:].reshape(len(table), -1, step)[..., :2]
    inside = (np.abs(points - centers) <= 1.2 * half_sizes).all(axis=2) | ~points.any(
        axis=2
    )  # Unlabelled is 0, 0.
    return bool(
        inside.mean() > 0.7 and (centers + half_sizes <= 1.05).all() and (centers - half_sizes >= -0.05).all()
    )


def _compute_box(cells: Row, is_box: bool) -> Row:
    """The centre and size of a box, or of the box around a polygon."""
    if is_box:
        return cells[:4]
    xs, ys = cells[0:-1:2], cells[1::2]
    if any(map(isnan, cells)):
        return [nan] * 4
    return [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]


def _split_by_file(files: list[list[Row]], rows: Iterable[Row], width: int) -> list[np.ndarray]:
    table = np.array(list(rows)).reshape(-1, width)
    table[:, 1:5] = build_boxes(table[:, 1:3], table[:, 3:5])
    return np.split(table, np.cumsum([len(file) for file in files]))[:-1]
