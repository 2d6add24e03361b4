"""Standard input and other pipes, which can be read only once."""

import os
import select
import sys
from contextlib import suppress
from typing import IO, Self

from bingped.errors import BingpedError

_JPEG_SIGNATURE = b"\xff\xd8"
_IMAGE_SIGNATURES = (
    _JPEG_SIGNATURE,
    b"\x89PNG",
    b"BM",
    b"GIF8",
    b"II*\0",
    b"MM\0*",
    b"\0\0\0\x0cjP",
    b"P4",
    b"P5",
    b"P6",
)
_IMAGE_BRANDS = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")
# A phone's photo can be a few concatenated JPEG files. More than that is Motion JPEG.
_JPEG_BOUNDARY, _MAX_JPEG_BOUNDARIES = b"\xff\xd9" + _JPEG_SIGNATURE, 4
_MAX_IMAGE_BYTES = 1 << 30
_WRITER_TIMEOUT_S = 2


class Pipe:
    """A pipe that holds one image or a video. `prefix` is any bytes that were already read from `file`.

    `image` has the bytes of the image file. For a video it is None, and `read` gives the bytes.
    """

    def __init__(self, file: IO[bytes], name: str, prefix: bytes = b"") -> None:
        self._file, data, boundary_count, is_image = file, bytearray(prefix), 0, True
        while is_image and (chunk := file.read(1 << 16)):
            boundary_count += (data[-3:] + chunk).count(_JPEG_BOUNDARY)
            data += chunk
            if data.startswith(_JPEG_SIGNATURE):
                is_image = boundary_count <= _MAX_JPEG_BOUNDARIES
            else:
                is_image = len(data) < 12 or data.startswith(_IMAGE_SIGNATURES) or data[8:12] in _IMAGE_BRANDS
            if len(data) > _MAX_IMAGE_BYTES:
                raise BingpedError(f"{name}: an image from a pipe may have 1 GB at most")
        self.image = bytes(data) if is_image else None
        self._prefix = bytearray() if is_image else data

    @classmethod
    def open(cls, name: str) -> Self | None:
        """Open a named pipe, or standard input for `-`. Returns None if no program writes to the pipe."""
        # Unbuffered: Python aborts at exit if a thread is still waiting inside a buffered file.
        if name == "-":
            return cls(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), name)
        file, prefix = os.fdopen(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb", 0), b""
        select.select([file], [], [], _WRITER_TIMEOUT_S)
        with suppress(BlockingIOError):  # There is a writer, but a slow one.
            if not (prefix := os.read(file.fileno(), 1)):
                file.close()
                return None
        os.set_blocking(file.fileno(), True)
        return cls(file, name, prefix)

    def read(self, size: int) -> bytes:
        """The video's next bytes, `size` at most, or none at its end. PyAV calls this."""
        prefix = bytes(self._prefix[:size])
        del self._prefix[:size]
        return prefix or self._file.read(size)
