"""A directory of YOLO label files: rows of class 0, centre and size as fractions of the image, best first."""

from collections.abc import Iterable, Iterator

import numpy as np

from bingped.boxes.geometry import compute_centers, compute_sizes
from bingped.results import FrameResult
from bingped.writers._keys import KeyRegistry, get_absolute_path, is_video_frame
from bingped.writers._text import format_rows

SUFFIX = None


def encode_files(results: Iterable[FrameResult], scores: bool = False) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the rows of each frame's file. `scores` adds the score, then any track id."""
    keys = KeyRegistry("YOLO label file")
    for result in results:
        # Ultralytics names the frames of a video so, counting from 1.
        name = get_absolute_path(result).stem + (
            f"_{result.frame + 1}.txt" if is_video_frame(result) else ".txt"
        )
        keys.register(name.casefold(), result)  # Many file systems ignore letter case.
        xyxy = result.boxes.xyxy / np.array([result.width, result.height] * 2, np.float32)
        table = np.hstack([compute_centers(xyxy), compute_sizes(xyxy)]).round(6)
        if scores:
            table = np.column_stack([table, result.boxes.scores])
        ids = result.boxes.ids if scores else None
        yield (
            name,
            format_rows(b"0", b" %b" * (table.shape[1] + (ids is not None)) + b"\n", table, ids, id_column=5),
        )
