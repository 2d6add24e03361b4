"""Numbers and names as text."""

import os

import numpy as np
import orjson

from bingped.boxes import Boxes
from bingped.boxes.geometry import convert_xyxy_to_xywh


def round_pixels(pixels: np.ndarray) -> np.ndarray:
    """Round to a hundredth of a pixel, which halves the text and changes no overlap that matters."""
    return pixels.round(2)


def to_xywh_scores(boxes: Boxes, origin: int = 0) -> np.ndarray:
    """(N, 5) rows of x, y, width, height, score, where the first pixel is number `origin`."""
    return np.column_stack(
        [round_pixels(convert_xyxy_to_xywh(round_pixels(boxes.xyxy) + origin)), boxes.scores]
    )


def format_rows(
    prefix: bytes, template: bytes, table: np.ndarray, ids: np.ndarray | None = None, id_column: int = 0
) -> bytes:
    """Format each row of the (N, K) `table` as `prefix` and then `template`, with its `%b` fields filled in.

    The (N,) integers `ids` are inserted as column `id_column`. orjson prints the shortest digits
    that read back the same. That takes 38 us for 100 boxes, where the csv module takes 246.
    """
    if not len(table):
        return b""
    if ids is not None:
        table = np.insert(table, id_column, 0, axis=1)
    numbers = orjson.dumps(table.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    if ids is not None:
        numbers[id_column :: table.shape[1]] = [b"%d" % id for id in ids.tolist()]
    return (prefix.replace(b"%", b"%%") + template) * len(table) % tuple(numbers)


def escape_path(path: str) -> str:
    """A path as valid Unicode: bytes of a file name that are not UTF-8 are escaped as `\\xe9`."""
    return os.fsencode(path).decode(errors="backslashreplace")
