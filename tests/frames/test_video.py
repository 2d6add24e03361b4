import os
import select
import shutil
import socket
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bingped import BingpedError, read_frames
from bingped.frames.frame_range import ALL_FRAMES, FrameRange, parse_position, select_frames
from bingped.frames.segments import split_video
from bingped.frames.video import read_header, read_video

VIDEOS = Path(__file__).parent / "videos"


def decode_with_opencv(path):
    capture = cv2.VideoCapture(str(path))
    return [capture.retrieve()[1] for _ in iter(capture.grab, False)]


def summarize_frames(frames):
    return [(frame.number, frame.time, frame.image.tobytes()) for frame in frames]


@pytest.fixture(scope="module")
def variable_rate():
    return summarize_frames(read_video(VIDEOS / "variable-rate.mp4"))


def test_frames_carry_their_true_times(variable_rate):
    source_indices = [n for n in range(1601) if n < 400 or n % 3 == 0]
    numbers, times, images = zip(*variable_rate, strict=True)
    assert numbers == tuple(range(len(source_indices)))
    assert times == pytest.approx([n / 30 for n in source_indices])
    assert list(images) == [image.tobytes() for image in decode_with_opencv(VIDEOS / "variable-rate.mp4")]


def test_segments_equal_a_single_pass(variable_rate):
    segments = split_video(VIDEOS / "variable-rate.mp4", ALL_FRAMES)
    assert len(segments) == 3
    assert summarize_frames(chain(*segments)) == variable_rate


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 850), st.integers(1, 400), st.integers(1, 300))
def test_any_choice_of_frames_is_exact_where_the_rate_varies(variable_rate, start, length, every):
    segments = split_video(VIDEOS / "variable-rate.mp4", FrameRange(start, start + length, every))
    assert summarize_frames(chain(*segments)) == variable_rate[start : start + length : every]


@given(*[st.integers(0, 30)] * 4, st.integers(1, 7))
def test_within_is_an_intersection(first, last, start, stop, step):
    numbers = range(first, last, step)
    assert list(select_frames(numbers, start, stop)) == [n for n in numbers if start <= n < stop]


def test_video_without_display_times_is_not_split():
    assert split_video(VIDEOS / "b-frames.avi", ALL_FRAMES) is None
    times = [frame.time for frame in read_video(VIDEOS / "b-frames.avi")]
    assert times == pytest.approx([n / 30 for n in range(420)])


def test_rotation_tag_is_applied():
    plain, rotated = (next(read_video(VIDEOS / name)).image for name in ("plain.mp4", "rotated.mp4"))
    assert np.array_equal(rotated, np.rot90(plain))


@pytest.mark.parametrize(("name", "count"), [("trimmed.mp4", 45), ("long-sound.mkv", 60)])
def test_complete_file_whose_header_counts_more_frames_is_no_error(name, count):
    assert cv2.VideoCapture(str(VIDEOS / name)).get(cv2.CAP_PROP_FRAME_COUNT) > count
    assert len(list(read_video(VIDEOS / name))) == count


@pytest.mark.parametrize("name", ["plain.mp4", "long-sound.mkv", "b-frames.avi"])
def test_truncated_video_gives_its_frames_and_then_an_error(tmp_path, name):
    data = (VIDEOS / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 7 // 10])
    frames = []
    with pytest.raises(BingpedError, match=f"{name}: cut short"):
        frames.extend(read_video(tmp_path / name))
    assert 0 < len(frames) < len(decode_with_opencv(VIDEOS / name))
    assert split_video(tmp_path / name, ALL_FRAMES) is None


def test_corrupt_range_in_a_video_is_reported_and_the_rest_is_read(tmp_path):
    data = bytearray((VIDEOS / "variable-rate.mp4").read_bytes())
    data[len(data) // 3 : len(data) // 3 + 500] = bytes(500)
    (tmp_path / "hole.mp4").write_bytes(data)
    frames = []
    with pytest.raises(BingpedError, match=r"hole\.mp4: damaged"):
        frames.extend(read_video(tmp_path / "hole.mp4"))
    assert frames[-1].time > 50
    segments = split_video(VIDEOS / "variable-rate.mp4", ALL_FRAMES)
    with pytest.raises(BingpedError, match=r"hole\.mp4: damaged"):
        list(chain(*(replace(segment, path=tmp_path / "hole.mp4") for segment in segments)))


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"text", "not a video"), (None, "No such")])
def test_invalid_video_error_names_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(BingpedError, match=f"clip.mp4: .*{cause}"):
        list(read_video(tmp_path / "clip.mp4"))


@pytest.mark.parametrize("name", ["Straße 街.mp4", "12:30 100%d.mp4", os.fsdecode(b"caf\xe9.mp4")])
def test_unusual_file_names_open(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(VIDEOS / "plain.mp4", name)
    assert len(list(read_video(Path(name)))) == 60


@pytest.fixture(scope="module")
def moving_frames(scene):
    small = cv2.resize(scene.image, (64, 48), interpolation=cv2.INTER_AREA)
    return [np.roll(small, n, 1) for n in range(420)]


@pytest.mark.parametrize(
    ("name", "codec", "options", "is_splittable"),
    [
        ("a.ts", "libx264", {}, True),
        ("a.flv", "libx264", {}, True),
        ("a.avi", "mpeg4", {"bf": "2"}, True),
        ("open-gop.mkv", "libx264", {"x264-params": "open-gop=1"}, True),
        ("no-true-key-frames.mp4", "libx264", {"x264-params": "intra-refresh=1"}, None),
        ("a.vob", "mpeg2video", {"bf": "2"}, False),
        ("a.264", "libx264", {}, False),
    ],
)
def test_each_container_gives_opencvs_frames_at_their_true_times(
    tmp_path, write_video, moving_frames, name, codec, options, is_splittable
):
    path = write_video(tmp_path / name, moving_frames, codec, 30, g="30", **options)
    frames = summarize_frames(read_video(path))
    assert [image for *_, image in frames] == [image.tobytes() for image in decode_with_opencv(path)]
    assert [time for _, time, _ in frames] == pytest.approx([n / 30 for n in range(420)], abs=6e-4)
    segments = split_video(path, FrameRange(start=95))
    assert is_splittable in (None, bool(segments))
    assert not segments or summarize_frames(chain(*segments)) == frames[95:]


@pytest.mark.parametrize("format", ["mjpeg", "mpjpeg"])
def test_no_rate_is_assumed_for_motion_jpeg(tmp_path, write_video, moving_frames, format):
    path = write_video(tmp_path / "a.mjpg", moving_frames[:3], "mjpeg", format=format)
    assert [frame.time for frame in read_frames(path)] == [None] * 3
    assert [frame.time for frame in read_frames(path, fps=4, start="0.25s")] == [0.25, 0.5]
    with pytest.raises(BingpedError, match="give --fps"):
        list(read_frames(path, start="0:01"))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_display_matrix_rotates_and_flips(tmp_path, write_video, moving_frames, degrees, mirrored):
    plain = next(read_video(write_video(tmp_path / "plain.mp4", moving_frames[:1]))).image
    path = write_video(
        tmp_path / "a.mp4", moving_frames[:1], prepare=lambda s: s.set_display_rotation(degrees, mirrored)
    )
    rotated = np.rot90(plain, degrees // 90)
    assert np.array_equal(next(read_video(path)).image, rotated[:, ::-1] if mirrored else rotated)


def test_rotation_inverts_the_pixel_aspect(tmp_path, write_video, moving_frames):
    def prepare(stream):
        stream.cctx.sample_aspect_ratio = 2
        stream.set_display_rotation(90)

    assert (
        next(read_video(write_video(tmp_path / "a.mp4", moving_frames[:1], prepare=prepare))).pixel_aspect
        == 0.5
    )


def test_recordings_of_two_sizes_are_concatenated(tmp_path, write_video, moving_frames):
    wide = [cv2.resize(image, (32, 48)) for image in moving_frames[:5]]
    first = write_video(tmp_path / "1.ts", moving_frames[:5])
    second = write_video(tmp_path / "2.ts", wide, prepare=lambda s: setattr(s.cctx, "sample_aspect_ratio", 2))
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = list(read_frames(tmp_path / "both.ts"))
    assert [(f.image.shape[1], f.pixel_aspect) for f in frames] == [(64, 1)] * 5 + [(32, 2)] * 5
    assert [frame.time for frame in frames] == pytest.approx([n / 10 for n in range(10)])
    assert np.array_equal(frames[5].image, next(read_video(second)).image)


@pytest.mark.parametrize("name", ["variable-rate.mp4", "b-frames.avi"])
def test_times_choose_the_same_frames_with_and_without_seeking(name):
    all_frames = summarize_frames(read_video(VIDEOS / name))
    expected = [frame for frame in all_frames if 9.5 - 1e-9 <= frame[1] < 20][::7]
    assert summarize_frames(read_frames(VIDEOS / name, start="9.5s", end="0:20", every=7)) == expected != []


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1:30", 90), ("1:02:03.5", 3723.5), ("90:00", 5400), ("2.5S", 2.5), ("1h30m", 5400)],
)
def test_time_formats_are_parsed(text, seconds):
    assert parse_position(text).total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "1.5", "-3", "1:75", "1:5", "1:99:00", "soon"])
def test_ambiguous_or_malformed_position_is_rejected(text):
    with pytest.raises(BingpedError, match="neither"):
        parse_position(text)


def test_local_playlist_opens_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        )
        with pytest.raises(BingpedError):
            list(read_frames(tmp_path / "a.m3u8"))
        assert select.select([server], [], [], 0)[0] == []


@pytest.mark.parametrize("ticks_per_second", [50, 600])
def test_remuxed_avi_is_complete_and_has_its_frame_rate(
    tmp_path, write_video, moving_frames, ticks_per_second
):
    source, path = write_video(tmp_path / "a.mp4", moving_frames[:60], "mpeg4", 25), tmp_path / "a.avi"
    with av.open(source) as demuxer, av.open(path, "w") as muxer:
        stream = muxer.add_stream_from_template(demuxer.streams.video[0])
        stream.time_base = Fraction(1, ticks_per_second)
        for packet in filter(lambda packet: packet.size, demuxer.demux()):
            packet.stream = stream
            muxer.mux(packet)
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT) == 60 * ticks_per_second / 25
    assert summarize_frames(read_video(path)) == summarize_frames(read_video(source))
    assert read_header(path)[:2] == (60, pytest.approx(25))

    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"\0\0\1\xb6") - 8])  # Remove the last frame and the index.
    with pytest.raises(BingpedError, match="cut short: it ends after 59 frames"):
        list(read_video(path))
