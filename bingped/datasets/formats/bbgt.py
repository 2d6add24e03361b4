"""bbGt text, one file per image, as Piotr Dollar's toolbox exports Caltech frames."""

import re
from math import inf
from pathlib import Path

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset
from bingped.datasets.layouts import SPLIT_DIRECTORIES, SPLIT_DIRECTORY, has_adjacent_images
from bingped.datasets.parsing.directories import filter_by_contents
from bingped.datasets.parsing.table import Table
from bingped.datasets.parsing.text import wrap_read_errors
from bingped.datasets.parsing.videos import CALTECH_BORDER, get_caltech_splits, parse_video_frame
from bingped.datasets.request import Request
from bingped.datasets.samples import compute_visibility, make_image_ids, make_sample, select_rows

RANK = 30
LAYOUT = rf"{SPLIT_DIRECTORIES}(ann?otation|label|bbgt)[^/]*/.+\.txt|({SPLIT_DIRECTORY})+[^/]+\.txt"
# The first version has no header, only rows of a label and nine numbers.
_START = re.compile(r"\W*bbGt version|\s*[a-z][\w?-]*(\s+-?\d+){9}\s*$", re.IGNORECASE | re.MULTILINE)

has_images = has_adjacent_images


def find(files: list[Path], root: Path) -> list[Path]:
    """The text files that start with the bbGt header or with one of its rows."""
    return filter_by_contents(files, ".txt", _START.match)


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each file. Files named for Caltech's frames get that benchmark's splits and rules."""
    frames = {file: parse_video_frame(file.absolute()) for file in files}
    is_caltech = all(frames.values())
    videos = {frame.video: inf for frame in frames.values() if frame}
    splits = {file: get_caltech_splits(frame.video) for file, frame in frames.items() if frame}
    files = (
        request.select_split(files, splits.__getitem__, can_defer=False)
        if is_caltech
        else request.select_files(files)
    )
    tables = [read_file(file) for file in files]
    names = {label for labels, _ in tables for label in labels}
    flags = request.get_flags({*names, "person"} if is_caltech else names)
    # The new annotations of Zhang et al. call every region "ignore", and come with rules of their own.
    is_new_annotations = is_caltech and names == {"person", "ignore"}

    samples = []
    for file, id, (labels, table) in zip(files, make_image_ids(files), tables, strict=True):
        table, regions = select_rows(table, labels, flags)
        if is_new_annotations:  # Their script reads integers, and rounds halves away from zero.
            table = np.trunc(table + np.copysign(0.5, table))
        image = request.images.find_label_image(file)
        if request.images.directory and (frame := frames[file]) and not image.is_file():
            image = request.images.find_exported_frame(request.images.directory, frame) or image
        with wrap_read_errors(file, "bbGt labels"):
            visibility = compute_visibility(table[:, :4], table[:, 5:9])
        if is_new_annotations:  # To the toolbox, an occluded person with two equal boxes has visibility 0.
            is_fully_occluded = (table[:, :4] == table[:, 5:9]).all(axis=1)
            visibility = np.where(table[:, 4] == 0, 1, visibility * ~is_fully_occluded)
        samples.append(
            make_sample(
                file,
                id,
                image,
                convert_xywh_to_xyxy(table[:, :4]),
                regions | (table[:, 9] != 0),
                visibility,
                occluded=table[:, 5:9].any(axis=1),
                video_frame=frames[file],
            )
        )
    protocol, border = (
        "caltech-new" if is_new_annotations else "caltech",
        CALTECH_BORDER if is_caltech else None,
    )
    return Dataset(request.name, samples, format="bbGt", protocol=protocol, border=border, videos=videos)


def read_file(file: Path) -> tuple[list[str], np.ndarray]:
    """The class names, and (N, 10) x, y, w, h, occluded, the visible x, y, w, h, and ignore."""
    labels, rows = Table(file, "bbGt labels").read_labelled_rows((9, 10, 11))
    return labels, np.array([[*row, 0][:10] for row in rows]).reshape(-1, 10)
