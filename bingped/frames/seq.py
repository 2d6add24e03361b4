"""Norpix .seq video, as the Caltech data set uses it."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bingped.errors import BingpedError

_HEADER = struct.Struct("<I24xiI512xIIIIIII4xId")
_HEADER_SIZE = 1024
_MAGIC = 0xFEED
_RAW_CHANNELS = {100: 1, 101: 1, 200: 3}
_COMPRESSED_CODES = {1, 2, 102, 103, 201}
_BAYER_CODES = {101, 103}
_SIGNATURES = (b"\xff\xd8", b"\x89P")
_TIMESTAMP_SIZE = 6


class SeqVideo:
    """The frames of a .seq file by number, from 0, as BGR arrays. It holds no file open, and it pickles.

    The format has no index, so opening scans the whole file, and refuses one that is truncated or damaged.
    `fps` is the header's frame rate, or None where that is unusable.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            header, size = file.read(_HEADER_SIZE), file.seek(0, 2)
            if len(header) < _HEADER_SIZE or _HEADER.unpack_from(header)[0] != _MAGIC:
                raise BingpedError(f"{path}: not a Norpix .seq file")
            _, version, _, width, height, bits, _, _, format_code, count, stride, fps = _HEADER.unpack_from(
                header
            )
            self.width: int = width
            self.height: int = height
            self.fps: float | None = fps if 1e-3 < fps < 1e6 else None
            self._format_code: int = format_code
            if format_code in _COMPRESSED_CODES:
                byte_ranges = self._scan_compressed_frames(file, size, count)
            elif bits == 8 * _RAW_CHANNELS.get(format_code, -1):
                byte_ranges = self._locate_raw_frames(8192 if version >= 5 else _HEADER_SIZE, stride, size)
            else:
                raise BingpedError(
                    f"{path}: .seq image format {format_code} with {bits} bits is not supported"
                )
        self._byte_ranges = np.array(byte_ranges, np.int64)  # A job pickles them for each task.
        if not byte_ranges or len(self) < count:
            raise self._make_damage_error(f"its header promises {count} frames, but it holds {len(self)}")

    def __len__(self) -> int:
        return len(self._byte_ranges)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[frame] for frame in range(len(self)))

    def __getitem__(self, frame: int) -> np.ndarray:
        import cv2  # Labels refer to this class, and reading them should not wait for OpenCV.

        from bingped.frames.images import decode_image

        if not 0 <= frame < len(self):
            raise BingpedError(f"{self.path}: has {len(self)} frames, so there is no frame {frame}")
        start, length = self._byte_ranges[frame].tolist()
        with self._open() as file:
            file.seek(start)
            data = file.read(length)
        if len(data) < length:
            raise self._make_damage_error(f"frame {frame} is incomplete")
        if self._format_code in _RAW_CHANNELS:
            image = np.frombuffer(bytearray(data), np.uint8).reshape(self.height, self.width, -1)
        else:
            image = decode_image(data, f"{self.path}, frame {frame}")
        if image.shape[:2] != (self.height, self.width):
            raise self._make_damage_error(f"frame {frame} is no {self.width}x{self.height} image")
        if self._format_code in _BAYER_CODES:
            return cv2.cvtColor(image[..., 0], cv2.COLOR_BayerBGGR2BGR)
        return image if image.shape[2] == 3 else image.repeat(3, axis=2)

    def _scan_compressed_frames(self, file: BinaryIO, size: int, count: int) -> list[tuple[int, int]]:
        """Each frame is a length that counts its own 4 bytes, a JPEG or PNG file, and a trailer."""
        byte_ranges: list[tuple[int, int]] = []
        start, trailer_size = _HEADER_SIZE, 0
        while start < size:
            file.seek(start)
            prefix = file.read(6)
            length = int.from_bytes(prefix[:4], "little")
            if length < 6 or prefix[4:] not in _SIGNATURES or start + length > size:
                if len(byte_ranges) == count > 0 and prefix[4:] not in _SIGNATURES:
                    break  # Padding after the last frame.
                raise self._make_damage_error(f"frame {len(byte_ranges)} is incomplete")
            if not trailer_size:  # After 8 bytes comes either the next length or, in a 16-byte trailer, zero.
                file.seek(start + length + 8)
                trailer_size = 16 if file.read(4) == bytes(4) else 8
            byte_ranges.append((start + 4, length - 4))
            start += length + trailer_size
        if start > size:
            raise self._make_damage_error("the last timestamp is incomplete")
        return byte_ranges

    def _locate_raw_frames(self, first: int, stride: int, size: int) -> list[tuple[int, int]]:
        length = self.width * self.height * _RAW_CHANNELS[self._format_code]
        if not 0 < length <= stride or 0 < (size - first) % stride < length + _TIMESTAMP_SIZE:
            raise self._make_damage_error("its length is no whole number of frames")
        return [(start, length) for start in range(first, size, stride)]

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise BingpedError(f"{self.path}: cannot be read ({error.strerror})") from error

    def _make_damage_error(self, reason: str) -> BingpedError:
        return BingpedError(f"{self.path}: is cut short or damaged: {reason}")


def open_seq(path: Path) -> SeqVideo:
    """A cached `SeqVideo`, for taking single frames. The file is scanned again only if it has changed."""
    return _open_cached(path, Path.cwd(), path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(256)
def _open_cached(path: Path, cwd: Path, mtime_ns: int) -> SeqVideo:
    return SeqVideo(path)
