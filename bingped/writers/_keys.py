"""The names and numbers by which a consumer finds a frame's boxes."""

import os
from collections.abc import Hashable
from pathlib import Path

from bingped.datasets.parsing.directories import iter_files
from bingped.datasets.parsing.videos import number_frames
from bingped.errors import BingpedError
from bingped.frames.suffixes import IMAGE_SUFFIXES
from bingped.results import FrameResult
from bingped.writers._text import escape_path


def is_video_frame(result: FrameResult) -> bool:
    """Whether the result is from a video, even if the caller did not set `video`."""
    return result.video or result.time is not None or result.frame > 0


def format_frame_suffix(result: FrameResult) -> str:
    """`#12` for frame 12 of a video, or an empty string for an image."""
    return f"#{result.frame}" if is_video_frame(result) else ""


def format_frame_name(result: FrameResult) -> str:
    """`photo.jpg`, or `clip.mp4#12` for a frame of a video."""
    return escape_path(result.source) + format_frame_suffix(result)


def get_image_id(result: FrameResult) -> int | str:
    """The data set's id, or else the frame's name. A counter could be mistaken for a data set's ids."""
    return format_frame_name(result) if result.image_id is None else result.image_id


def get_absolute_path(result: FrameResult) -> Path:
    """The source's absolute path. Links are not followed, since other programs use the name as given."""
    return Path(os.path.abspath(result.source))  # noqa: PTH100


class KeyRegistry:
    """The keys in use. Another program would silently confuse two frames that share one."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._frames_by_key: dict[Hashable, str] = {}

    def register(self, key: Hashable, result: FrameResult) -> None:
        """Give `key` to `result`. Raises BingpedError if another frame has it."""
        if key in self._frames_by_key:
            raise BingpedError(
                f"{self._frames_by_key[key]} and {format_frame_name(result)} "
                f"would share the {self._kind} '{key}'; "
                "write them to separate outputs"
            )
        self._frames_by_key[key] = format_frame_name(result)


class FrameNumberer:
    """Puts frames in sequences, which are videos or directories of images, and numbers them from 1.

    An image's number follows from its directory, not from the job, so skipping frames does not shift the
    rest.
    """

    def __init__(self) -> None:
        self._directories: dict[Path, dict[str, int]] = {}
        self._keys = KeyRegistry("frame")

    def locate(self, result: FrameResult) -> tuple[Path, int]:
        """The frame's video or directory, and its number there, from 1."""
        path = get_absolute_path(result)
        if is_video_frame(result):
            return path, result.frame + 1
        directory = path.parent
        if directory not in self._directories:
            self._directories[directory] = number_frames(
                [file.stem for file in iter_files(directory, 0, IMAGE_SUFFIXES)]
            )
        numbers = self._directories[directory]
        number = numbers.setdefault(path.stem, len(numbers) + 1)
        self._keys.register(f"{number} of {directory}", result)
        return directory, number
