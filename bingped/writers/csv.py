"""CSV: one row for each box."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from bingped.errors import BingpedError
from bingped.results import FrameResult
from bingped.writers._text import escape_path, format_rows, round_pixels

SUFFIX = ".csv"


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield the header and each frame's rows. There is an `id` column if the first frame has ids."""
    results = iter(results)
    first = list(islice(results, 1))
    tracked = any(result.boxes.ids is not None for result in first)
    yield b"source,frame,x1,y1,x2,y2,score" + b",id" * tracked + b"\n"
    for result in chain(first, results):
        boxes, prefix = result.boxes, f"{format_path_cell(result.source)},{result.frame},".encode()
        if len(boxes) and tracked != (boxes.ids is not None):
            raise BingpedError("a CSV file takes boxes with ids or boxes without, but not both")
        table = np.column_stack([round_pixels(boxes.xyxy), boxes.scores])
        yield format_rows(prefix, b"%b,%b,%b,%b,%b" + b",%b" * tracked + b"\n", table, boxes.ids, id_column=5)


def format_path_cell(source: str) -> str:
    """A path as a CSV cell that any spreadsheet reads as text.

    Unlike the csv module it also quotes `;` and tabs, on which many spreadsheets split.
    """
    text = escape_path(source)
    # A spreadsheet would run these as formulas. With ./ in front they are text, and still the same file.
    if re.match(r"[=+\-@\s]", text):
        text = "./" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', text) else text
