import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bingped import BingpedError
from bingped.frames.seq import SeqVideo

MAX_CHECKED_FRAMES = np.random.default_rng(0).integers(256, size=(4, 6, 8, 3), dtype=np.uint8)
fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("seq")


def test_real_file_has_its_frames_at_the_known_offsets(data):
    path = data / "seq" / "peds30.seq"
    video, raw = SeqVideo(path), np.fromfile(path, np.uint8)
    assert (len(video), video.width, video.height) == (30, 640, 480)
    for frame, offset in {0: 1024, 1: 37963, 29: 1051667}.items():
        assert np.array_equal(video[frame], cv2.imdecode(raw[offset + 4 :], cv2.IMREAD_COLOR))


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"code": 2},
        {"code": 2, "trailer": 8},
        {"code": 2, "count": 0},
        {"code": 200},
        {"code": 200, "version": 5},
    ],
)
def test_lossless_frames_round_trip(tmp_path, write_seq, options, frames):
    video = SeqVideo(write_seq(tmp_path / "v.seq", MAX_CHECKED_FRAMES[:frames], **options))
    assert np.array_equal(list(pickle.loads(pickle.dumps(video))), MAX_CHECKED_FRAMES[:frames])


@pytest.mark.parametrize("code", [1, 100])
def test_grey_frames_become_bgr(tmp_path, write_seq, code):
    video = SeqVideo(write_seq(tmp_path / "v.seq", MAX_CHECKED_FRAMES[..., 0], code))
    assert np.array_equal(video[3], MAX_CHECKED_FRAMES[3][..., [0, 0, 0]])


def test_bayer_mosaic_starts_with_blue(tmp_path, write_seq):
    mosaic = np.tile(np.array([[200, 100], [100, 10]], np.uint8), (4, 4))
    assert SeqVideo(write_seq(tmp_path / "v.seq", [mosaic], 101))[0][4, 4].tolist() == [200, 100, 10]


def test_padding_or_a_low_count_loses_no_frame(tmp_path, write_seq):
    path = write_seq(tmp_path / "v.seq", MAX_CHECKED_FRAMES)
    path.write_bytes(path.read_bytes() + bytes(100))
    assert len(SeqVideo(path)) == len(SeqVideo(write_seq(path, MAX_CHECKED_FRAMES, count=2))) == 4


def test_frame_past_the_end_is_named(tmp_path, write_seq):
    with pytest.raises(BingpedError, match=r"v\.seq: has 4 frames"):
        SeqVideo(write_seq(tmp_path / "v.seq", MAX_CHECKED_FRAMES))[4]


@fuzz
@given(code=st.sampled_from([2, 201]), trailer=st.sampled_from([8, 16]), draw=st.data())
def test_file_truncated_anywhere_is_rejected(directory, write_seq, code, trailer, draw):
    contents = write_seq(path := directory / "cut.seq", MAX_CHECKED_FRAMES, code, trailer).read_bytes()
    path.write_bytes(contents[: draw.draw(st.integers(0, len(contents) - 1))])
    with pytest.raises(BingpedError, match=r"cut\.seq"):
        SeqVideo(path)


@fuzz
@given(code=st.sampled_from([2, 200, 201]), draw=st.data())
def test_damage_gives_a_named_error_or_every_frame(directory, write_seq, code, draw):
    contents = bytearray(write_seq(path := directory / "bad.seq", MAX_CHECKED_FRAMES, code).read_bytes())
    offsets = st.integers(548, 591) | st.integers(1024, 1030) | st.integers(0, len(contents) - 1)
    for offset, value in draw.draw(st.lists(st.tuples(offsets, st.integers(0, 255)), min_size=1, max_size=3)):
        contents[offset] = value
    path.write_bytes(contents[: draw.draw(st.none() | st.integers(1024, len(contents)))])
    try:
        frames = list(SeqVideo(path))
    except BingpedError as error:
        assert "bad.seq" in str(error)
    else:
        assert len(frames) >= 4 or contents[572] < 4
