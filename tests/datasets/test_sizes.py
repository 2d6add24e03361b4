import shutil
from pathlib import Path

import pytest
from PIL import Image

from bingped.frames.headers import read_image_size
from bingped.frames.images import read_image


@pytest.mark.parametrize("name", ["a.heic", "a.HIF", "a.jpg"])
def test_a_heif_photo_has_its_upright_size_under_any_suffix(tmp_path, monkeypatch, name):
    Image.init()
    monkeypatch.setattr(
        Image, "ID", [format for format in Image.ID if format != "HEIF"]
    )  # As in a new process.
    path = shutil.copy(Path(__file__).parents[1] / "frames/photos/turned.heic", tmp_path / name)
    assert read_image_size(path) == read_image(path).shape[1::-1]
