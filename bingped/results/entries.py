"""The format-independent contents of a result file."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import blake2b
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from bingped.boxes import Boxes
from bingped.datasets.parsing.box_checks import check_boxes
from bingped.datasets.parsing.text import normalize_id, wrap_field_errors
from bingped.datasets.parsing.videos import VideoFrame, get_video_name, parse_video_frame
from bingped.errors import BingpedError
from bingped.frames.suffixes import VIDEO_SUFFIXES, has_suffix


class MismatchError(Exception):
    """The results do not belong to the labels. `load_results` adds the names of both."""


@dataclass(frozen=True)
class Entry:
    """The boxes of one class in one frame, and whatever the file says about which frame that is.

    `size` is the image size that the file states. `relative` boxes are fractions of the image's size, not
    pixels. `named` is True if the file gives the image's name as well as its `id`.
    """

    boxes: Boxes
    id: object = None
    image: PurePosixPath | None = None
    video_frame: VideoFrame | None = None
    category: str | None = None
    size: tuple[int, int] | None = None
    relative: bool = False
    named: bool = False

    @property
    def description(self) -> str:
        """The image or video, for messages."""
        return (
            f"video {self.video_frame.video}"
            if self.video_frame and not self.image
            else f"image {self.image}"
        )


@dataclass(frozen=True)
class ResultFile:
    """The entries of a result file or directory, and what its format says about them.

    - `lists_empty_frames`: the format has an entry for every frame, even one without boxes.
    - `videos`: the videos that have a file of their own.
    - `classes`: the names that the file gives its categories.
    - `first_class`: the number of a YOLO model's first class, if the format tells.
    """

    path: Path
    entries: list[Entry]
    lists_empty_frames: bool = False
    videos: list[str] = field(default_factory=list)
    classes: Mapping[str, str] = field(default_factory=dict)
    first_class: int | None = None

    @property
    def has_track_ids(self) -> bool:
        """Whether these are a tracker's results."""
        return any(entry.boxes.ids is not None for entry in self.entries)


def make_boxes(xyxy: np.ndarray, scores: np.ndarray, source: object, ids: Iterable | None = None) -> Boxes:
    """Validate (N, 4) corners, (N,) scores and N track ids, and return `Boxes`. Errors name `source`."""
    check_boxes(xyxy, source)
    if scores.shape != (len(xyxy),) or not (np.abs(scores) < 1e38).all():
        raise BingpedError(f"{source}: each box needs one finite score")
    return Boxes(xyxy, scores, None if ids is None else _parse_track_ids(ids, len(xyxy), source))


def _parse_track_ids(values: Iterable, box_count: int, source: object) -> np.ndarray | None:
    """Return (N,) int64 ids with -1 for an untracked box, or None if no box is tracked.

    An id that is not an integer, such as a UUID, is replaced by its hash.
    """

    @cache
    def parse_id(value: object) -> int:
        text = normalize_id(value)
        if text in ("", "None", "nan") or text.startswith("-"):
            return -1
        if text.isdecimal() and len(text) < 19:
            return int(text)
        return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())

    with wrap_field_errors(source, "results"):
        ids = np.fromiter(map(parse_id, values), np.int64)
    if len(ids) != box_count:
        raise BingpedError(f"{source}: has {len(ids)} track ids for {box_count} boxes")
    return ids if (ids >= 0).any() else None


def make_entry(boxes: Boxes, source: str, frame: int, **fields: Any) -> Entry:
    """The entry for the image `source`, or for frame number `frame` of the video `source`."""
    path = PurePosixPath(source.replace("\\", "/"))
    if frame or has_suffix(source, VIDEO_SUFFIXES):
        return Entry(boxes, video_frame=VideoFrame(get_video_name(path), frame), **fields)
    return Entry(boxes, image=path, video_frame=parse_video_frame(path), **fields)


def normalize_category(value: object) -> str | None:
    """A class as plain text. None for placeholders such as -1."""
    return None if value is None or normalize_id(value) in ("", "-1") else normalize_id(value)


def group_indices[Key: Hashable](keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The indices at which each key occurs."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return groups


def split_by_category(boxes: Boxes, classes: Sequence[object]) -> list[tuple[str | None, Boxes]]:
    """Split boxes by their classes. No boxes still give one pair, to say that the frame was searched."""
    if len(set(classes)) < 2:
        return [(normalize_category(classes[0]) if classes else None, boxes)]
    return [(normalize_category(key), boxes[rows]) for key, rows in group_indices(classes).items()]
