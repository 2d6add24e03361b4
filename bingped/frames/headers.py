"""An image's size and orientation, read without decoding its pixels.

The decoder and the label readers both use this module, so they agree. Orientation comes from EXIF alone, as
in browsers and OpenCV. Editors often leave a stale value in XMP after they rotate the pixels.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from bingped.errors import BingpedError
from bingped.runtime.extras import check_installed

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "JPEG2000", "AVIF")
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


def read_image_size(path: Path) -> tuple[int, int] | None:
    """Return the width and height that `read_image(path)` gives, or None for a missing or corrupt file."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            (width, height), orientation = _read_size_and_orientation(file)
    except BingpedError:
        raise
    except Exception:  # The parsers raise many types for a corrupt header. Decoding reports the cause.
        return None
    return (height, width) if orientation in TRANSPOSING_ORIENTATIONS else (width, height)


def parse_orientation(exif: bytes | None) -> int:
    """Return the orientation in an EXIF block, or 1 (upright) if the block is absent or corrupt."""
    tags = Image.Exif()
    with suppress(SyntaxError, struct.error):
        tags.load(exif or b"")
        return tags.get(ExifTags.Base.Orientation, 1)
    return 1


def read_png_orientation(file: BinaryIO) -> int:
    """Return the orientation in the `eXIf` chunk of a PNG file, which may come after the pixel data."""
    for chunk_type, start, end in iter_png_chunks(file):
        if chunk_type == b"eXIf":
            return parse_orientation(file.read(end - start - 12))
    return 1


def iter_png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's type, start offset and end offset, with `file` positioned at the chunk's data."""
    start, chunk_type = len(PNG_SIGNATURE), b""
    while chunk_type != b"IEND":
        file.seek(start)
        length, chunk_type = int.from_bytes(file.read(4)), file.read(4)
        if not chunk_type.isalpha():
            return
        yield chunk_type, start, start + 12 + length
        start += 12 + length


def _read_size_and_orientation(file: BinaryIO) -> tuple[tuple[int, int], int]:
    prefix = file.read(24)
    if prefix.startswith(PNG_SIGNATURE):  # IHDR is always the first chunk.
        return struct.unpack(">II", prefix[16:]), read_png_orientation(file)
    if prefix.startswith(TIFF_SIGNATURES):
        from bingped.frames.tiff import get_tiff_orientation, open_first_page

        with open_first_page(file) as page:
            return (page.imagewidth, page.imagelength), get_tiff_orientation(page)
    try:
        header = Image.open(file, formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if prefix[4:8] != b"ftyp":
            raise
        check_installed("pillow_heif", f"{file.name}: ")
        from pillow_heif import open_heif  # It is slow to import. libheif gives the upright size.

        return open_heif(file).size, 1
    return header.size, parse_orientation(header.info.get("exif"))
