"""Writes the HEIC files beside it."""

from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

HERE = Path(__file__).parent
pillow_heif.register_heif_opener()

quarters = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8)
upright = quarters.repeat(48, axis=0).repeat(32, axis=1)
Image.fromarray(upright).save(HERE / "plain.heic")

exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 6  # As from a phone that is held upright.
Image.fromarray(np.rot90(upright)).save(HERE / "turned.heic", exif=exif.tobytes())

deep = upright.astype("<u2") * 257
pillow_heif.from_bytes("RGB;16", (64, 96), deep.tobytes()).save(HERE / "ten-bits.heic")
