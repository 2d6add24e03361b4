import ctypes
import platform

import cv2
import numpy as np
import pytest

from bingped import BingpedError
from bingped.frames.encoding import Encoder
from bingped.frames.frame import Header
from bingped.frames.video import read_header, read_video

M_PERTURB = -6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc to fill fresh memory")
def test_same_frames_give_the_same_bytes_regardless_of_uninitialized_memory(scene, tmp_path, request):
    mallopt, path, videos = ctypes.CDLL(None).mallopt, tmp_path / "x.mp4", set()
    request.addfinalizer(lambda: mallopt(M_PERTURB, 0))
    frames = [scene.image[200:440, n : n + 330].copy() for n in range(18)]
    for fill_byte in (255, 254, 128, 77, 1):
        mallopt(M_PERTURB, fill_byte)
        with Encoder(path, frames[0], Header(fps=10, frames=len(frames))) as encoder:
            for frame in frames:
                encoder.write(frame, None)
        videos.add(path.read_bytes())
    assert len(videos) == 1


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize(("gap_hours", "expected_hours"), [(8, 8), (5000, 18)])
def test_frames_after_a_long_gap_keep_their_times_and_quality(
    scene, tmp_path, suffix, gap_hours, expected_hours
):
    images = [scene.image[200:320, n : n + 160].copy() for n in range(60)]
    with Encoder(path := tmp_path / f"x{suffix}", images[0], Header(fps=10, frames=60)) as encoder:
        for n, image in enumerate(images):
            encoder.write(image, n / 10 + (n >= 30) * (3600 * gap_hours - 0.1))
    frames = list(read_video(path))
    expected = [n / 10 + (n >= 30) * (3600 * expected_hours - 0.1) for n in range(60)]
    assert [frame.time for frame in frames] == pytest.approx(expected, abs=1e-3)
    assert min(cv2.PSNR(frame.image, image) for frame, image in zip(frames, images, strict=True)) > 25
    assert read_header(path).fps == pytest.approx(10)


@pytest.mark.parametrize(("suffix", "max_side"), [(".mp4", 16_384), (".avi", 65_500)])
def test_frames_too_wide_for_the_codec_are_an_error(tmp_path, suffix, max_side):
    image = np.zeros((16, max_side + 2, 3), np.uint8)
    with Encoder(tmp_path / f"x{suffix}", image[:, 2:], Header(1, 10)) as encoder:
        encoder.write(image[:, 2:].copy(), 0)
    with pytest.raises(BingpedError, match=f"limit is {max_side} px"):
        Encoder(tmp_path / f"y{suffix}", image, Header(1, 10))
