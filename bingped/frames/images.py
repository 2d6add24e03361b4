"""Reading and writing images. Whatever comes in becomes an upright, 8-bit BGR array."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from bingped.errors import BingpedError
from bingped.frames import headers
from bingped.frames.arrays import MAX_PIXELS, Channels, check_pixel_count, convert_array
from bingped.frames.depth import rescale_samples
from bingped.frames.jpeg import decode_jpeg
from bingped.runtime.extras import check_installed
from bingped.runtime.tensors import convert_tensor, is_channels_first

WRITABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
# The longest side in pixels that libjpeg, libwebp and libpng encode.
_MAX_SIDES = {".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383, ".png": 1_000_000}
_PNG_METADATA_CHUNKS = (b"iCCP", b"tEXt", b"zTXt", b"iTXt")
# OpenCV's flip code for each EXIF orientation. The flip follows the transposition.
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}


def convert_to_bgr(image: Any, channels: Channels | None = None) -> np.ndarray:
    """Convert a path, a file's bytes, a PIL image, an array or a tensor to (H, W, 3) uint8 BGR.

    An array is (H, W) or (H, W, 1 | 3 | 4), of uint8, uint16 or floats in 0..1. `channels` gives its order,
    and a fourth channel is dropped. The result is C-contiguous and writable. It is not a copy if the array
    needed no change. By default an array is BGR, and a (C, H, W) tensor is RGB.
    """
    is_planar_tensor = is_channels_first(image)
    image = convert_tensor(image).transpose(1, 2, 0) if is_planar_tensor else convert_tensor(image)
    channels = channels or ("rgb" if is_planar_tensor else "bgr")
    if channels not in ("bgr", "rgb"):
        raise BingpedError(f"channels must be 'bgr' or 'rgb', got {channels!r}")
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return decode_image(bytes(image), "the encoded image")
    if isinstance(image, Image.Image):
        return _convert_pil_image(image, "the image")
    if not hasattr(image, "__array__"):
        raise BingpedError(
            f"an image must be an array, a PIL image, a path or bytes, got {type(image).__name__}"
        )
    array = np.asarray(image)
    if array.ndim == 1 and array.dtype == np.uint8:  # As cv2.imencode and np.fromfile give a file's bytes.
        return convert_to_bgr(array.tobytes())
    return convert_array(array, channels)


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Decode an image file to upright (H, W, 3) uint8 BGR. Raises BingpedError if it is damaged."""
    try:
        with Path(path).open("rb") as file:
            return _decode(file, os.fspath(path))
    except OSError as error:
        raise BingpedError(f"{os.fspath(path)}: {error.strerror}") from error


def decode_image(data: bytes, name: str) -> np.ndarray:
    """`read_image` for a file that is already in memory. `name` is for messages."""
    return _decode(io.BytesIO(data), name)


def write_image(path: Path, image: np.ndarray) -> None:
    """Save a BGR `image` in the format that the suffix of `path` names."""
    height, width = image.shape[:2]
    if max(width, height) > (max_side := _MAX_SIDES.get(path.suffix.lower(), MAX_PIXELS)):
        raise BingpedError(
            f"cannot write a {width}x{height} image as {path.suffix}, whose limit is {max_side} px a side; "
            "use .tif"
        )
    # imwrite would hide the cause of a failure, and cannot take every file name.
    path.write_bytes(cv2.imencode(path.suffix, image)[1].data)


def _decode(file: BinaryIO, name: str) -> np.ndarray:
    prefix = file.read(16)
    if not prefix:
        raise BingpedError(f"{name}: the file is empty")
    if prefix.startswith(headers.TIFF_SIGNATURES):
        return _decode_tiff(io.BytesIO(prefix + file.read()), name)
    if prefix.startswith(headers.PNG_SIGNATURE):
        file = io.BytesIO(_strip_png_metadata(prefix + file.read()))
    try:
        header = Image.open(file, formats=headers.PILLOW_FORMATS)
    except Image.DecompressionBombError as error:  # Pillow's own limit is slightly above MAX_PIXELS.
        raise BingpedError(f"{name}: is past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, RuntimeError) as error:
        if prefix[4:8] == b"ftyp":
            return _decode_heif(file, name)
        formats = ", ".join(headers.PILLOW_FORMATS)
        raise BingpedError(f"{name}: damaged, or not an image of type {formats}, HEIC") from error
    if header.format in ("WEBP", "AVIF"):
        return _convert_pil_image(header, name)
    check_pixel_count(*header.size, name)
    file.seek(0)
    is_jpeg = header.format in ("JPEG", "MPO")
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    flags |= cv2.IMREAD_ANYCOLOR if header.mode[0] in "IF" else cv2.IMREAD_COLOR
    try:
        data = file.read()
        image = decode_jpeg(data, name) if is_jpeg else cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise BingpedError(f"{name}: cannot be decoded ({error.err})") from error
    if image is None:
        raise BingpedError(f"{name}: cut short or damaged")
    if is_jpeg:
        return _apply_orientation(image, headers.parse_orientation(header.info.get("exif")))
    orientation = headers.read_png_orientation(file) if header.format == "PNG" else 1
    return _apply_orientation(convert_array(rescale_samples(image), "bgr"), orientation)


def _decode_tiff(file: BinaryIO, name: str) -> np.ndarray:
    from bingped.frames import tiff  # tifffile is slow to import.

    try:
        with tiff.open_first_page(file) as page:
            check_pixel_count(page.imagewidth, page.imagelength, name)
            if tiff.needs_raw_samples(page):
                return _apply_orientation(
                    tiff.decode_raw_samples(page, name), tiff.get_tiff_orientation(page)
                )
            has_orientation_tag = "Orientation" in page.tags
        image = Image.open(file, formats=["TIFF"])
        # Without the tag, Pillow applies the orientation in XMP. That is undone here.
        xmp_orientation = 1 if has_orientation_tag else image.getexif().get(ExifTags.Base.Orientation, 1)
        inverse_orientation = {6: 8, 8: 6}.get(xmp_orientation, xmp_orientation)
        return _apply_orientation(_convert_pil_image(image, name), inverse_orientation)
    except BingpedError:
        raise
    except Exception as error:  # The parser and each codec have exception types of their own.
        if "imagecodecs" in str(error):
            check_installed("imagecodecs", f"{name}: ")
        raise BingpedError(f"{name}: cut short or damaged ({error})") from error


def _strip_png_metadata(png: bytes) -> bytes:
    """Remove the color profile and text chunks. They change no pixel, and decoders refuse large ones."""
    pieces, offset = [], 0
    for chunk_type, start, end in headers.iter_png_chunks(io.BytesIO(png)):
        if chunk_type in _PNG_METADATA_CHUNKS:
            pieces.append(png[offset:start])
            offset = end
    return b"".join([*pieces, png[offset:]])


def _apply_orientation(image: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate and flip `image` as the EXIF `orientation` requires. It may be modified in place."""
    image = cv2.transpose(image) if orientation in headers.TRANSPOSING_ORIENTATIONS else image
    return cv2.flip(image, _FLIP_CODES[orientation], image) if orientation in _FLIP_CODES else image


def _decode_heif(file: BinaryIO, name: str) -> np.ndarray:
    """libheif turns the image upright itself."""
    check_installed("pillow_heif", f"{name}: ")
    import pillow_heif

    try:
        heif = pillow_heif.open_heif(file)
        check_pixel_count(heif.size[0], heif.size[1], name)
        return convert_array(np.asarray(heif), "rgb")
    except BingpedError:
        raise
    except (OSError, EOFError, SyntaxError, RuntimeError, ValueError) as error:
        raise BingpedError(f"{name}: damaged, or not an image ({str(error).strip()})") from error


def _convert_pil_image(image: Image.Image, name: str) -> np.ndarray:
    check_pixel_count(*image.size, name)
    try:
        image.load()  # This rotates a TIFF, and finds a PNG's late EXIF block.
    except (OSError, EOFError, RuntimeError, SyntaxError) as error:  # The last: a corrupt AVIF.
        raise BingpedError(f"{name}: cut short or damaged ({error})") from error
    # Pillow's own conversion clips 16-bit gray images to white.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        pixels = np.asarray(image).astype(np.uint16)
    else:
        pixels = np.asarray(image if image.mode in ("RGB", "L", "I", "F") else image.convert("RGB"))
    return _apply_orientation(convert_array(pixels, "rgb"), headers.parse_orientation(image.info.get("exif")))
