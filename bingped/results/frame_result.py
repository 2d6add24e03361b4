"""What a job produces for one frame, and what every writer takes."""

from dataclasses import dataclass

from bingped.boxes import Boxes


@dataclass(frozen=True)
class FrameResult:
    """The boxes of one frame of the image or video file `source`.

    `frame` counts from 0, and `time` is in seconds. An image has frame 0 and no time. `video` is True for a
    frame of a video, which may lack a time too. `image_id` and `category_id` are those of the data set that
    the frame came from, if any.
    """

    source: str
    frame: int
    time: float | None
    width: int
    height: int
    boxes: Boxes
    image_id: int | str | None = None
    category_id: int | str = 1
    video: bool = False
