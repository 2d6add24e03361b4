"""Image sizes, and the check that two sources agree on one."""

from pathlib import Path

from bingped.errors import BingpedError

Size = tuple[int, int]
"""Width and height."""


def check_size(
    image: Path, label_size: Size | None, actual_size: Size | None, description: str = "the image is"
) -> None:
    """Reject two sizes of `image` that are both known and differ. `description` introduces the second one."""
    if label_size and actual_size and tuple(label_size) != tuple(actual_size):
        is_transposed = tuple(label_size) == actual_size[::-1]
        cause = "one of them ignores the photo's rotation tag" if is_transposed else "one of them was resized"
        raise BingpedError(
            f"{image}: the labels state {label_size[0]}x{label_size[1]}, "
            f"but {description} {actual_size[0]}x{actual_size[1]}, "
            f"so the boxes do not fit; perhaps {cause}"
        )
