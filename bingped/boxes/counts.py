"""Scaling a stage's maximum box count, which is given for a 640x480 frame, with the frame's area.

A `power` below 1 suits the networks, since the number of people grows more slowly than the area. Each
stage passes the power that its model was measured with.
"""

from bingped.runtime.arguments import check_count

REFERENCE_PIXELS = 640 * 480


def scale_count(count: int, area: float, power: float = 1, min_area: float = 1) -> int:
    """Scale `count` by `area`, in 640x480 frames and at least `min_area`, to the `power`."""
    return round(count * max(area, min_area) ** power)


def scale_count_by_area(count: int, width: int, height: int, power: float = 1) -> int:
    """Scale `count` for a frame of `width` by `height`. Frames below 640x480 keep `count`."""
    return scale_count(count, width * height / REFERENCE_PIXELS, power)


def check_top(top: int | None) -> None:
    """Raise BingpedError unless `top` is None or a count."""
    if top is not None:
        check_count("top", top)
