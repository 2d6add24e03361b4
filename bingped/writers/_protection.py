"""Protection of label files against being replaced by an output."""

import re
from pathlib import Path

import numpy as np

from bingped.datasets import is_dataset
from bingped.datasets.parsing.table import Table
from bingped.datasets.parsing.text import read_text
from bingped.datasets.parsing.yolo import CLASS_LISTS
from bingped.errors import BingpedError

MAT_DESCRIPTION = "MATLAB 5.0 MAT-file, written by bingped"
_HEAD_LENGTH = 1 << 16
_LABEL_FILE_NAMES = {"gt.txt", "seqinfo.ini", *CLASS_LISTS}
# Keys of boxes in COCO, BDD100K, Label Studio and CreateML JSON.
_JSON_BOX_KEY = re.compile(r'"(bbox|box2d|rectanglelabels|coordinates)"\s*:')


def is_label_file(path: Path) -> bool:
    """Decide by name and contents. Where labels and results share a format, only results have scores."""
    path = path.resolve()
    if path.name.lower() in _LABEL_FILE_NAMES or (path.parent.name, path.suffix) == ("gt", ".txt"):
        return True
    head = read_text(path, _HEAD_LENGTH)
    if path.suffix.lower() == ".mat" or head.startswith(MAT_DESCRIPTION):
        return head.startswith("MATLAB") and not head.startswith(MAT_DESCRIPTION)
    try:
        if "\0" in head:
            return is_dataset(path)
        if head.lstrip().startswith(("{", "[")):
            return is_dataset(path) or bool(_JSON_BOX_KEY.search(head) and '"score"' not in head)
        table = Table(path, "labels", _HEAD_LENGTH)
        if table.named_columns:
            return "score" not in table.named_columns or (
                "track" in table.named_columns and _has_mot_flags(table)
            )
        if table.header and path.suffix.lower() in (".csv", ".tsv"):  # A report, such as `--people`.
            return False
        return is_dataset(path) and not _is_result_table(table)
    except BingpedError:  # Damaged settings of a data set, for example.
        return True


def _has_mot_flags(table: Table) -> bool:
    """Whether the table of one sequence has only 0 and 1 in its score column."""
    if not table or "image" in table.named_columns:
        return False
    return bool(np.isin(table.read_named_columns(text_columns=("class", "frame"))["score"], (0, 1)).all())


def _is_result_table(table: Table) -> bool:
    """Whether the rows are MOTChallenge or Caltech results: labels have a 0 or 1 flag, and an id."""
    try:
        rows = table.read_numbers(6)
    except BingpedError:
        return False
    scores = rows[:, min(6, rows.shape[1] - 1)]
    return bool((scores % 1).any() or (rows[:, 1] == -1).all())
