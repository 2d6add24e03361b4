"""Decoding a JPEG, and refusing one that has lost pixels.

libjpeg fills in missing data and only warns. simplejpeg turns that into an error; OpenCV and Pillow do not.
"""

import re

import cv2
import numpy as np
import simplejpeg

from bingped.errors import BingpedError

_END_MARKER = b"\xff\xd9"
# From libjpeg's jerror.h. Its other warnings are about the header, and lose nothing.
_DATA_LOSS_WARNING = re.compile("Corrupt JPEG data|Premature end|Inconsistent progression")
_EXTRA_BYTES_WARNING = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
# Cameras leave a few bytes before a marker. More indicate that the decoder lost synchronization.
_MAX_PADDING_BYTES = 16


def decode_jpeg(data: bytes, name: str) -> np.ndarray | None:
    """(H, W, 3) uint8 BGR, not yet upright, or None if undecodable. Missing data is a BingpedError."""
    terminated = data
    if not data.endswith(_END_MARKER):
        # Append the end marker. A partial download ends in zeros, which would hide the loss from libjpeg.
        terminated = data[: len(data.rstrip(b"\0")) + 2] + _END_MARKER
    try:
        return simplejpeg.decode_jpeg(terminated, "BGR")
    except ValueError as error:
        if _DATA_LOSS_WARNING.search(str(error)) and not _is_padding(terminated, str(error)):
            raise BingpedError(f"{name}: cut short or damaged ({error})") from error
    try:
        return simplejpeg.decode_jpeg(terminated, "BGR", strict=False)
    except ValueError:  # A nonconforming header, or an unusual chroma subsampling.
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)


def _is_padding(data: bytes, warning: str) -> bool:
    """Return whether `warning` reports extra bytes that are few, all zero, or in the header."""
    if not (match := _EXTRA_BYTES_WARNING.search(warning)):
        return False
    count, marker = int(match[1]), bytes.fromhex(f"ff{match[2]}")
    if count <= _MAX_PADDING_BYTES or (marker == _END_MARKER and bytes(count) + marker in data):
        return True
    try:
        simplejpeg.decode_jpeg_header(data)
    except ValueError:
        return True
    return False
