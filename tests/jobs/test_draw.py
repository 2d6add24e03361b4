import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from bingped.cli.extract import BOXES_DRAWN

from bingped import Boxes
from bingped.frames.drawing import draw_boxes
from bingped.frames.frame_range import FrameRange
from bingped.frames.video import read_header, read_video


def test_a_drawn_image_shows_the_best_few_boxes(bingped, scene_photo, paper):
    bingped("extract", scene_photo, "--model", "paper", "--top", 1000, "--draw", "drawn.png")
    image = cv2.imread(str(scene_photo))
    assert np.array_equal(cv2.imread("drawn.png"), draw_boxes(image, paper(image, top=BOXES_DRAWN)))


def test_files_of_the_same_name_stay_apart_and_a_second_run_skips_the_drawings(bingped, photos, video):
    for name in ("day/a.jpg", "night/a.jpg", "night/a.jfif"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(photos / "000.jpg", name)
    shutil.copy(video, "clip.m4v")
    first, second = (bingped("extract", ".", "--end", 3, "--draw", "drawn").stdout for _ in range(2))
    assert first == second
    drawn = {path.as_posix() for path in Path("drawn").rglob("[!.]*.*")}
    assert drawn == {
        f"drawn/{name}" for name in ("clip.m4v.mp4", "day/a.jpg", "night/a.jpg", "night/a.jfif.jpg")
    }


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_drawn_video_shows_each_frames_own_boxes_at_the_true_speed(bingped, video, paper, jobs):
    frames = "--every", 5, "--start", 1000, "--end", 1500
    bingped("extract", video, "--model", "paper", *frames, "--jobs", jobs, "--draw", "out.avi")
    assert read_header(Path("out.avi"))[:2] == (100, 5)
    expected = np.array(
        [
            draw_boxes(f.image, paper(f.image, top=BOXES_DRAWN))
            for f in read_video(video, FrameRange(1000, 1500, 5))
        ]
    )
    for frame in read_video(Path("out.avi"), FrameRange(every=9)):
        below_caption = np.abs(expected.astype(int) - frame.image)[:, 24:]
        assert below_caption.mean(axis=(1, 2, 3)).argmin() == frame.number


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_a_drawn_video_is_what_browsers_play_and_keeps_its_times_and_size(bingped, write_video, scene, name):
    source = write_video("in.mp4", [np.roll(scene.image[::2, ::2], 2 * n, 1) for n in range(60)])
    bingped("detect", source, "--every", 2, "--draw", name)
    with av.open(name) as container:
        codec = container.streams.video[0].cctx
        assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "High", "yuv420p")
    data = Path(name).read_bytes()
    assert name.endswith("mkv") or data.index(b"moov") < data.index(b"mdat")  # It plays while it loads.
    assert len(data) < 1.3 * source.stat().st_size
    assert [frame.time for frame in read_video(Path(name))] == pytest.approx([n / 5 for n in range(30)])


def test_frames_of_odd_and_changing_size_can_be_drawn(bingped, small_frame):
    Path("in").mkdir()
    cv2.imwrite("in/1.png", small_frame(0)[:63, :95])
    cv2.imwrite("in/2.png", small_frame(1)[:, :40])
    bingped("track", "in", "--draw", "out.mp4")
    assert [frame.image.shape for frame in read_video(Path("out.mp4"))] == [(64, 96, 3)] * 2


def test_color_follows_the_id_and_never_the_rank():
    def get_box_colors(ids):
        boxes = Boxes([[10, 40, 40, 90], [60, 40, 90, 90]], [0.9, 0.8], ids)
        return draw_boxes(np.zeros((100, 100, 3), np.uint8), boxes)[70, [10, 60]].tolist()

    assert get_box_colors(None)[0] == get_box_colors(None)[1] != [0, 0, 0]
    assert get_box_colors([3, 4]) == get_box_colors([4, 3])[::-1] != get_box_colors([4, 3])
