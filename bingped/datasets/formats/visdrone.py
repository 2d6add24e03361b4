"""VisDrone: rows of x, y, w, h, flag, class, truncation and occlusion, in `annotations/`.

The DET task has a file for each image. The VID and MOT tasks have one for each directory in `sequences/`,
and start each row with the frame number and the track id.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset, Sample, TrackLabels
from bingped.datasets.layouts import SPLIT_DIRECTORIES, has_adjacent_images
from bingped.datasets.parsing.directories import filter_by_contents, get_ancestor
from bingped.datasets.parsing.table import Table
from bingped.datasets.parsing.videos import (
    MAX_SEQUENCE_LENGTH,
    VideoFrame,
    group_rows_by_frame,
    number_frames,
)
from bingped.datasets.request import Request
from bingped.datasets.samples import convert_occlusion_grades, make_image_ids, make_sample, select_rows
from bingped.errors import BingpedError

RANK = 56
LAYOUT = rf"{SPLIT_DIRECTORIES}annotations?/[^/]+\.txt"
# "people" are those who neither stand nor walk.
_CLASSES = dict(enumerate(("ignored region", "pedestrian", "people", "bicycle", "car", "van", "truck")))
_CLASSES |= {7: "tricycle", 8: "awning-tricycle", 9: "bus", 10: "motor", 11: "others"}
_NUMBER = re.compile(r"-?\d[\d.]*(?:e[-+]?\d+)?", re.IGNORECASE)


def find(files: list[Path], root: Path) -> list[Path]:
    """Return the text files with VisDrone's rows."""
    # A video's rows resemble MOT15's, so the directory's name must identify them.
    video_files = [file for file in files if file.absolute().parent.name.lower() == "annotations"]
    image_files = [file for file in files if file.name.lower() != "gt.txt"]
    return filter_by_contents(image_files, ".txt", partial(_has_rows, column_count=8)) or filter_by_contents(
        video_files, ".txt", partial(_has_rows, column_count=10)
    )


def _has_rows(head: str, column_count: int) -> bool:
    """Whether the first row of numbers in `head` is integers that end in a flag, a class and two grades."""
    cells = next((row for row in map(_NUMBER.findall, head.splitlines()) if len(row) > 6), [])
    try:
        row = list(map(float, cells))
    except ValueError:
        return False
    if len(row) != column_count or any(value % 1 for value in row):
        return False
    return row[-4] in (0, 1) and row[-3] in _CLASSES and {*row[-2:]} <= {0, 1, 2}


def has_images(files: list[Path], root: Path) -> bool:
    """Whether `images/` or `sequences/` is beside the labels."""
    return has_adjacent_images(files, root) or (get_ancestor(files[0], 2) / "sequences").is_dir()


def read(files: list[Path], request: Request) -> Dataset:
    """Return a sample for each image or video frame. Pedestrians count, and "people" are ignore regions."""
    files = request.select_files(files)
    flags = request.get_flags_by_id(_CLASSES)
    samples: list[Sample] = []
    videos = {}
    for file, id in zip(files, make_image_ids(files), strict=True):
        table = Table(file, "VisDrone labels")
        rows = table.read_numbers(8)
        if rows.shape[1] == 8:
            samples.append(_make_sample(file, id, request.images.find_label_image(file), rows, flags))
        elif rows.shape[1] == 10:
            frames = list(_read_sequence(file, rows, flags, request))
            samples += frames
            videos[file.stem] = len(frames)
        else:
            raise table.make_error(f"it has {rows.shape[1]} columns, expected 8 or 10")
    return Dataset(request.name, samples, format="VisDrone", videos=videos)


def _read_sequence(
    file: Path, rows: np.ndarray, flags: Mapping[int, bool], request: Request
) -> Iterator[Sample]:
    directory = (request.images.directory or get_ancestor(file, 2) / "sequences") / file.stem
    paths = request.images.list_images(directory)
    images = {number - 1: paths[stem] for stem, number in number_frames(paths).items()}
    frames = group_rows_by_frame(rows, file)
    if (length := max([*images, *frames]) + 1) > MAX_SEQUENCE_LENGTH:
        raise BingpedError(f"{file}: has frame {length}, above the limit of {MAX_SEQUENCE_LENGTH:,}")
    for index in range(length):
        frame_rows = frames.get(index, rows[:0, 1:])
        ids, objects = frame_rows[:, 0].astype(int), frame_rows[:, 1:]
        is_target = np.isin(objects[:, 5], [id for id in flags if not flags[id]]) & (objects[:, 4] != 0)
        is_distractor = np.isin(objects[:, 5], list(flags)) & ~is_target
        yield _make_sample(
            file,
            f"{file.stem}/{index + 1:07}",
            images.get(index) or directory / f"{index + 1:07}.jpg",
            objects,
            flags,
            video_frame=VideoFrame(file.stem, index),
            tracks=TrackLabels(convert_xywh_to_xyxy(objects[:, :4]), ids, is_target, is_distractor),
        )


def _make_sample(
    file: Path, id: str, image: Path, rows: np.ndarray, flags: Mapping[int, bool], **fields: Any
) -> Sample:
    rows, ignore = select_rows(rows, rows[:, 5].tolist(), flags)
    ignore |= rows[:, 4] == 0
    return make_sample(
        file,
        id,
        image,
        convert_xywh_to_xyxy(rows[:, :4]),
        ignore,
        convert_occlusion_grades(rows[:, 7]),
        **fields,
    )
