"""`read_image_size` and the decoder agree on orientation, wherever a file stores it."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from bingped.frames.headers import read_image_size
from bingped.frames.images import convert_to_bgr, read_image

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
GRAY = np.add.outer(np.arange(32), 4 * np.arange(48)).astype(np.uint8)


def make_exif(**tags):
    exif = Image.Exif()
    exif.update({{"orientation": 0x0112, "software": 0x0131}[name]: value for name, value in tags.items()})
    return exif


def assert_decodes_to(path, expected):
    assert read_image_size(path) == expected.shape[::-1]
    np.testing.assert_allclose(read_image(path)[..., 1], expected, atol=8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    Image.fromarray(GRAY).save(path := tmp_path / f"a{suffix}", exif=make_exif(orientation=6))
    assert_decodes_to(path, np.rot90(GRAY, -1))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
def test_xmp_orientation_is_ignored(tmp_path, suffix):
    text, exif = PngImagePlugin.PngInfo(), make_exif(software="editor")
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    if suffix == ".tif":
        exif[700] = XMP
    Image.fromarray(GRAY).save(path := tmp_path / f"a{suffix}", exif=exif, xmp=XMP, pnginfo=text)
    assert XMP in path.read_bytes()
    assert_decodes_to(path, GRAY)


def test_png_exif_chunk_after_the_pixel_data_is_applied(tmp_path):
    Image.fromarray(GRAY).save(file := io.BytesIO(), "PNG")
    png, body = file.getvalue(), b"eXIf" + make_exif(orientation=8).tobytes()[6:]
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    (path := tmp_path / "a.png").write_bytes(png[:-12] + chunk + png[-12:])
    assert_decodes_to(path, np.rot90(GRAY))
    with Image.open(path) as image:
        assert np.array_equal(convert_to_bgr(image), read_image(path))


def test_heif_size_is_upright():
    assert read_image_size(Path(__file__).with_name("photos") / "turned.heic") == (64, 96)


@pytest.mark.parametrize("content", [None, b"", b"text", b"II*\0", b"\x89PNG\r\n\x1a\n"])
def test_missing_or_corrupt_file_has_no_size(tmp_path, content):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    assert read_image_size(tmp_path / "a.png") is None
