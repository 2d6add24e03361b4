"""Calling a model on one image or on each image of a batch."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from bingped.errors import BingpedError
from bingped.frames.images import Channels, convert_to_bgr
from bingped.runtime.arguments import check_count
from bingped.runtime.parallel import chain_in_threads, get_cpu_count


def is_batch(images: Any) -> bool:
    """Whether `images` is a list, tuple or iterator of images, or a 4-dimensional array or tensor."""
    is_file = hasattr(images, "read")  # An open file is an iterator too.
    return (isinstance(images, list | tuple | Iterator) and not is_file) or getattr(images, "ndim", 0) == 4


def map_images(
    function: Callable[..., Any], images: Any, channels: Channels | None, jobs: int | None, **per_image: Any
) -> Any:
    """Return `function(bgr, **per_image)` for one image, or a list of its results for a batch.

    For a batch, each value of `per_image` is None or has one item for each image. `jobs` is the number of
    threads, and None means one for each core.
    """
    if jobs is not None:
        check_count("jobs", jobs, minimum=1)
    if not is_batch(images):
        return function(convert_to_bgr(images, channels), **per_image)
    per_image = {name: values for name, values in per_image.items() if values is not None}
    if per_image:
        images = list(images)
    for name, values in per_image.items():
        is_sequence = isinstance(values, list | tuple) or getattr(values, "ndim", 0) == 3
        if not is_sequence or len(values) != len(images):
            got = f"{len(values)} items" if is_sequence else type(values).__name__
            raise BingpedError(
                f"{name} must be a list with one item for each of {len(images)} images, got {got}"
            )

    def process_image(item: tuple[int, Any]) -> list[Any]:
        index, image = item
        try:
            arguments = {name: values[index] for name, values in per_image.items()}
            return [function(convert_to_bgr(image, channels), **arguments)]
        except BingpedError as error:
            raise BingpedError(f"image {index} of the batch: {error}") from error

    with closing(chain_in_threads(process_image, enumerate(images), jobs or get_cpu_count())) as results:
        return list(results)
