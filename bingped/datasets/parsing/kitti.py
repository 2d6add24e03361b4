"""The rows of KITTI's text files. Results are the same as labels, with a score at the end."""

import re
from pathlib import Path

import numpy as np

from bingped.datasets.parsing.directories import filter_by_contents
from bingped.datasets.parsing.table import Table

_ROW = re.compile(r'^[ \t"]*[^\W\d][\w-]*([ \t,;|"]+-?\d[\d.eE+-]*){14}', re.MULTILINE)


def find(files: list[Path]) -> list[Path]:
    """Those of `files` that hold KITTI rows."""
    return filter_by_contents(files, ".txt", _ROW.search)


def read_file(file: Path) -> tuple[list[str], np.ndarray]:
    """The class names, and (N, 8) truncation, occlusion, alpha, x1, y1, x2, y2, and the score or NaN."""
    names, rows = Table(file, "KITTI text").read_labelled_rows((14, 15))
    return names, np.array([[*row[:7], row[14] if len(row) > 14 else np.nan] for row in rows]).reshape(-1, 8)
