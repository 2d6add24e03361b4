"""Decoding the first page of a TIFF file.

OpenCV misreads planar and MinIsWhite pages of 16 bits and lacks Zstandard and LZMA. Pillow cuts 16-bit color
to 8 bits. tifffile returns the stored samples for every layout and compression.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from bingped.errors import BingpedError
from bingped.frames.arrays import convert_array
from bingped.frames.depth import rescale_samples

_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


@contextmanager
def open_first_page(file: BinaryIO) -> Iterator[TiffPage]:
    """Parse the tags of the first page of `file`."""
    file.seek(0)
    with TiffFile(file, name="image.tif") as tiff:
        yield tiff.pages.first


def get_tiff_orientation(page: TiffPage) -> int:
    """Return the value of the page's Orientation tag, which has the same meaning as in EXIF."""
    return int(page.tags.valueof("Orientation", 1))


def needs_raw_samples(page: TiffPage) -> bool:
    """Return whether the page is gray or RGB with samples that are wider than 8 bits or signed."""
    is_byte = page.dtype is not None and page.dtype.kind in "ub" and page.dtype.itemsize == 1
    return not is_byte and page.photometric in (*_GRAY, PHOTOMETRIC.RGB)


def decode_raw_samples(page: TiffPage, name: str) -> np.ndarray:
    """Decode a page that `needs_raw_samples` to (H, W, 3) uint8 BGR. `name` is for error messages."""
    if page.imagedepth * page.samplesperpixel > 16:
        raise BingpedError(
            f"{name}: has {page.imagedepth * page.samplesperpixel} bands, expected 16 or fewer"
        )
    if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise BingpedError(f"{name}: cut short or damaged (pixel data extends past the end of the file)")
    # The axes are (planar samples, depth, height, width, interleaved samples).
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = planes.transpose(1, 2, 0, 3).reshape(*planes.shape[1:3], -1)
    image = convert_array(rescale_samples(samples[..., : 1 if page.photometric in _GRAY else 3]), "rgb")
    return ~image if page.photometric == PHOTOMETRIC.MINISWHITE else image
