"""Every layout and compression of a TIFF gives the same pixels."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from bingped import BingpedError
from bingped.frames.headers import read_image_size
from bingped.frames.images import read_image

ENCODINGS = {
    "8 bits": lambda samples: samples,
    "12 of 16 bits": lambda samples: samples.astype(np.uint16) * 16 + 5,
    "16 bits": lambda samples: samples.astype(np.uint16) * 257,
    "big-endian": lambda samples: (samples.astype(np.uint16) * 256 + 77).astype(">u2"),
    "float": lambda samples: np.float32(samples / 255),
}


@pytest.fixture(scope="module")
def bgr(scene):
    return scene.image[100:340:3, 40:360:3].copy()


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "lzma", "packbits"])
@pytest.mark.parametrize("planar", [False, True])
def test_color_layouts_and_compressions(bgr, tmp_path, compression, planar):
    rgb = bgr[..., ::-1].transpose(2, 0, 1) if planar else bgr[..., ::-1]
    options = {"compression": compression, "planarconfig": "separate" if planar else "contig"}
    for encode in ENCODINGS.values():
        tifffile.imwrite(tmp_path / "a.tif", encode(rgb), photometric="rgb", **options)
        assert np.array_equal(read_image(tmp_path / "a.tif"), bgr)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_min_is_white_is_inverted(bgr, tmp_path, encoding):
    tifffile.imwrite(tmp_path / "a.tif", ENCODINGS[encoding](~bgr[..., 1]), photometric="miniswhite")
    assert np.array_equal(read_image(tmp_path / "a.tif"), bgr[..., [1, 1, 1]])


def test_tiled_bigtiff_with_alpha_and_orientation(bgr, tmp_path):
    rgba, path = ENCODINGS["16 bits"](bgr[..., [2, 1, 0, 0]]), tmp_path / "a.tif"
    tifffile.imwrite(path, rgba, photometric="rgb", bigtiff=True, tile=(32, 32), extratags=[(274, "H", 1, 6)])
    assert np.array_equal(read_image(path), np.rot90(bgr, -1))
    assert read_image_size(path) == bgr.shape[:2]


@pytest.mark.parametrize("compression", [None, "lzw", "zstd"])
def test_truncated_16_bit_file_is_an_error(bgr, tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", ENCODINGS["16 bits"](bgr), compression=compression)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(BingpedError, match=r"a\.tif: cut short or damaged"):
        read_image(path)


def test_missing_codec_package_is_named(bgr, tmp_path):
    for compression in "zstd", "lzma", "zlib", "lzw":
        tifffile.imwrite(tmp_path / f"{compression}.tif", ENCODINGS["16 bits"](bgr), compression=compression)
    heic = Path(__file__).with_name("photos") / "plain.heic"
    program = """
import sys
sys.modules["imagecodecs"] = sys.modules["pillow_heif"] = None
from bingped import BingpedError
from bingped.frames.images import read_image
for name in sys.argv[1:]:
    try:
        print(read_image(name).shape)
    except BingpedError as error:
        print(error)
"""
    paths = [*(tmp_path / f"{name}.tif" for name in ("zstd", "lzma", "zlib", "lzw")), heic]
    lines = subprocess.check_output([sys.executable, "-c", program, *paths], text=True).splitlines()
    assert lines[:3] == [str(bgr.shape)] * 3
    assert ["pip install '.[codecs]'" in line for line in lines[3:]] == [True, True]
