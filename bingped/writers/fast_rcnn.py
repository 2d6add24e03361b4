"""A Fast R-CNN data set file: a MATLAB cell array `boxes`, matched to the image set by position.

Each cell holds rows of y1, x1, y2, x2: whole pixels, one-based and inclusive. `images` names the cells.
The level 5 MAT format is written here because SciPy's `savemat` holds the whole file in memory, twice, and
stamps it with the time.
"""

import struct
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from bingped.errors import BingpedError
from bingped.results import FrameResult
from bingped.writers._keys import format_frame_name
from bingped.writers._protection import MAT_DESCRIPTION
from bingped.writers._spool import read_spool

SUFFIX = ".mat"
_HEADER = MAT_DESCRIPTION.encode().ljust(124) + b"\x00\x01IM"
_INT8, _INT32, _UINT32, _MATRIX, _UTF8 = 1, 5, 6, 14, 16  # Types of data element.
_CELL_CLASS, _CHAR_CLASS, _INT32_CLASS = 1, 4, 12
_MAX_BYTES = (1 << 31) - 64  # What MATLAB allows one variable.


def encode(results: Iterable[FrameResult]) -> Iterator[bytes]:
    """Yield the file, once every frame has arrived. Raises BingpedError past 2 GB."""
    # A variable starts with its length, so its cells are buffered on disk.
    with tempfile.TemporaryFile() as boxes, tempfile.TemporaryFile() as images:
        count = 0
        for result in results:
            name, corners = format_frame_name(result), _convert_corners(result)
            boxes.write(
                _encode_array(_INT32_CLASS, corners.shape, _encode_element(_INT32, corners.tobytes("F")))
            )
            images.write(_encode_array(_CHAR_CLASS, (1, len(name)), _encode_element(_UTF8, name.encode())))
            count += 1
            if max(boxes.tell(), images.tell()) > _MAX_BYTES:
                raise BingpedError(f"a .mat file holds 2 GB of boxes, which {name} would pass; split the job")
        yield _HEADER
        for variable, cells in ((b"boxes", boxes), (b"images", images)):
            yield _encode_array(_CELL_CLASS, (1, count), name=variable, bytes_to_follow=cells.tell())
            yield from read_spool(cells)


def _convert_corners(result: FrameResult) -> np.ndarray:
    yxyx = result.boxes.xyxy[:, [1, 0, 3, 2]].round()
    top_left = np.minimum(yxyx[:, :2] + 1, (result.height, result.width))
    return np.hstack([top_left, np.maximum(yxyx[:, 2:], top_left)]).astype("<i4")


def _encode_array(
    type_code: int, shape: tuple[int, ...], data: bytes = b"", name: bytes = b"", bytes_to_follow: int = 0
) -> bytes:
    flags, dimensions = struct.pack("<II", type_code, 0), struct.pack("<ii", *shape)
    body = (
        _encode_element(_UINT32, flags)
        + _encode_element(_INT32, dimensions)
        + _encode_element(_INT8, name)
        + data
    )
    return struct.pack("<II", _MATRIX, len(body) + bytes_to_follow) + body


def _encode_element(type_code: int, data: bytes) -> bytes:
    return struct.pack("<II", type_code, len(data)) + data + bytes(-len(data) % 8)
