"""Where frames come from: one image, video or stream."""

from typing import Literal, NamedTuple

from bingped.frames.pipes import Pipe
from bingped.frames.urls import is_url, redact_url


class Source(NamedTuple):
    """One image, video or stream to read.

    A `still` is an image file or, if `frame` is set, that frame of a data set's .seq video.
    `image_id` and `category_id` are the data set's own. `fps` replaces a video's own frame times.
    `files` are the images of a video that is a directory. `piped` is the open pipe, if `path` names one.
    """

    path: str
    kind: Literal["still", "video", "stream"] = "still"
    frame: int | None = None
    image_id: int | str | None = None
    category_id: int | str = 1
    fps: float | None = None
    files: tuple[str, ...] = ()
    piped: Pipe | None = None

    @property
    def name(self) -> str:
        """The path as results and messages show it. A URL has its passwords hidden."""
        return redact_url(self.path) if self.kind == "stream" and is_url(self.path) else self.path
