"""Video names and frame numbers, by the file naming conventions of Caltech, KAIST and MOTChallenge."""

import re
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from bingped.datasets.parsing.text import read_text, wrap_read_errors
from bingped.errors import BingpedError
from bingped.frames.suffixes import make_natural_sort_key

MAX_SEQUENCE_LENGTH = 1_000_000
# On Caltech, only people inside these corners count.
CALTECH_BORDER = (5, 5, 635, 475)
_CALTECH = re.compile(
    r"(?<![a-z])set(\d\d)[/_]v(\d{3})(?:[/_](?:(?:images|visible|lwir)/)?i(\d{5})(?:_visible|_lwir)?)?(?:\.\w+)*$",
    re.IGNORECASE,
)
_MOT17_COPY = re.compile(r"(MOT17-\d\d)-(?:DPM|FRCNN|SDP)")


class VideoFrame(NamedTuple):
    """The name of a video, and the number of one of its frames, from 0."""

    video: str
    number: int


def get_video_name(path: PurePath) -> str:
    """`set06/V000` for a Caltech file, `NAME` for `NAME/det/det.txt` or `NAME/gt/gt.txt`, else the stem."""
    if match := _CALTECH.search(path.as_posix()):
        return f"set{match[1]}/V{match[2]}"
    if path.stem.lower() in ("det", "gt"):
        return (path.parent.parent if path.parent.name.lower() == path.stem.lower() else path.parent).name
    return path.stem


def parse_video_frame(path: PurePath) -> VideoFrame | None:
    """The frame that a name like `set06_V000_I00029.jpg` or `MOT16-09/img1/000030.jpg` stands for."""
    text = path.as_posix()
    if (match := _CALTECH.search(text)) and match[3]:
        return VideoFrame(f"set{match[1]}/V{match[2]}", int(match[3]))
    if "img1/" not in text and "MOT17" not in text:  # Parsing a path is slow.
        return None
    if path.parent.name == "img1" and path.parent.parent.name and path.stem.isdecimal():
        return VideoFrame(path.parent.parent.name, int(path.stem) - 1)
    if _MOT17_COPY.fullmatch(path.parent.name) and path.stem.isdecimal():
        return VideoFrame(path.parent.name, int(path.stem) - 1)
    return None


def strip_mot17_detector(video: str) -> str:
    """`MOT17-02` for `MOT17-02-DPM`, since MOT17 holds three copies of a sequence. Other names stay."""
    return match[1] if (match := _MOT17_COPY.fullmatch(video)) else video


def get_caltech_splits(video: str) -> list[str]:
    """The splits that a Caltech video belongs to: its set, and train (set00-05) or test (set06-10)."""
    directory, slash, _ = video.partition("/")
    return [directory, "train" if directory < "set06" else "test"] if slash else []


def number_frames(stems: Collection[str]) -> dict[str, int]:
    """Map the stem of each image in a sequence's directory to its frame number, from 1.

    Numeric stems are the frame numbers, plus 1 if one of them is 0. Other stems, and numbers above
    `MAX_SEQUENCE_LENGTH` such as timestamps, are numbered in natural order.
    """
    if all(stem.isdecimal() and int(stem) < MAX_SEQUENCE_LENGTH for stem in stems):
        offset = int(any(int(stem) == 0 for stem in stems))
        return {stem: int(stem) + offset for stem in stems}
    return {stem: number for number, stem in enumerate(sorted(set(stems), key=make_natural_sort_key), 1)}


def get_sequence_name(path: Path) -> str:
    """Return `NAME` for the video `NAME.mp4`, or for the image directory `NAME` or `NAME/img1`."""
    if path.name == "img1" or read_seqinfo(path.parent / "seqinfo.ini").get("imdir") == path.name:
        return path.parent.name
    return path.name if path.is_dir() else path.stem


def group_rows_by_frame(table: np.ndarray, source: PurePath) -> dict[int, np.ndarray]:
    """Split an (N, 1 + K) table by its first column, a frame number from 1.

    The keys count from 0. Each value is the (n, K) rest of that frame's rows, in their order.
    """
    table = table[np.argsort(table[:, 0], kind="stable")]
    numbers, starts = np.unique(table[:, 0], return_index=True)
    if (invalid := numbers[(numbers < 1) | (numbers % 1 != 0)]).size:
        raise BingpedError(
            f"{source}: has frame {invalid[0]:g}, but this format numbers its frames 1, 2, 3, ..."
        )
    return {int(n) - 1: rows for n, rows in zip(numbers, np.split(table[:, 1:], starts[1:]), strict=False)}


def read_seqinfo(path: Path) -> dict[str, str]:
    """The settings in MOTChallenge's `seqinfo.ini`, with keys in lower case. Empty if there is no file."""
    if not path.is_file():
        return {}
    from configparser import ConfigParser, Error

    parser = ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    with wrap_read_errors(path, "sequence information"):
        try:
            # The section header may be missing. An indented line would continue the value above it.
            parser.read_file(["[Sequence]", *map(str.strip, read_text(path).splitlines())], path.name)
        except Error as error:
            raise ValueError(" ".join(str(error).split())) from error
    return {key: (value or "").strip("\"'") for section in parser.values() for key, value in section.items()}
