"""Nothing that a user has goes missing without a word."""

import os
import shutil
import threading
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from bingped.boxes.geometry import compute_pairwise_iou
from bingped.frames import pipes


@pytest.fixture
def frames(small_frame):
    return [small_frame(n) for n in range(8)]


@pytest.mark.parametrize(
    ("name", "format", "codec"),
    [
        ("a.264", "h264", "libx264"),
        ("a.VOB", "vob", "mpeg2video"),
        ("a.f4v", "f4v", "libx264"),
        ("a.LRV", "mp4", "libx264"),
    ],
)
def test_recorders_files_are_found_in_a_directory(
    bingped, parse_jsonl, write_video, frames, name, format, codec
):
    write_video(name, frames, codec, 25, format)
    assert [line["frame"] for line in parse_jsonl(bingped("extract", "."))] == list(range(8))


def test_a_named_file_is_tried_whatever_its_suffix(bingped, parse_jsonl, write_video, frames, photos):
    write_video("clip.bin", frames, format="mpegts")
    shutil.copy(photos / "000.jpg", "photo")
    Path("notes.txt").write_text("FFmpeg would show this as a film of text.\n" * 100)
    result = bingped("extract", "clip.bin", "photo", "notes.txt", status=1)
    assert [(line["source"], "time" in line) for line in parse_jsonl(result)] == [("clip.bin", True)] * 8 + [
        ("photo", False)
    ]
    assert "notes.txt: is no image, video or data set" in result.stderr


def test_a_directory_is_in_natural_order_and_says_what_it_skipped(bingped, parse_jsonl, photos):
    for name in ("f10.jpg", "f2.jpg", "a.bin", "b.bin"):
        shutil.copy(photos / "000.jpg", name)
    Path("loop").symlink_to("loop")
    os.mkfifo("b.jpg")
    result = bingped("extract", ".")
    assert [line["source"] for line in parse_jsonl(result)] == ["f2.jpg", "f10.jpg"]
    assert all(words in result.stderr for words in ("Skipped 4 files", ".bin and 1 more", "b.jpg", "loop"))


def test_a_directory_that_is_read_as_a_data_set_says_so(bingped, parse_jsonl, photos):
    for name in ("train/a", "train/b", "val/c"):
        for directory in ("images", "labels"):
            Path("set", directory, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photos / "000.jpg", f"set/images/{name}.jpg")
        Path(f"set/labels/{name}.txt").write_text("0 0.5 0.5 0.1 0.3\n")
    Path("set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [person]\n")
    result = bingped("extract", "set")
    assert len(parse_jsonl(result)) == 1
    assert all(words in result.stderr for words in ("data set", "split val", "Omitted: 2"))


@pytest.mark.parametrize("kind", ["image", "mpegts", "mjpeg"])
def test_a_pipe_gives_what_the_file_gives(bingped, parse_jsonl, write_video, frames, photos, kind):
    path = photos / "000.jpg"
    if kind != "image":
        path = write_video("clip", frames, "mjpeg" if kind == "mjpeg" else "libx264", format=kind)
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[path.read_bytes()], daemon=True).start()
    expected = [line | {"source": "pipe"} for line in parse_jsonl(bingped("extract", path))]
    assert parse_jsonl(bingped("extract", "pipe")) == expected
    assert len(expected) == (1 if kind == "image" else 8)


def test_an_image_on_standard_input(start, photos):
    process = start("bingped", "extract", "-", stdin=-1, text=False)
    assert (
        b'"source":"-","frame":0,"width":96' in process.communicate((photos / "000.jpg").read_bytes(), 120)[0]
    )


def test_a_pipe_without_a_writer_fails_alone(bingped, parse_jsonl, photos, monkeypatch):
    monkeypatch.setattr(pipes, "_WRITER_TIMEOUT_S", 0)
    os.mkfifo("b.jpg")
    result = bingped("extract", "b.jpg", photos / "000.jpg", status=1)
    assert len(parse_jsonl(result)) == 1 and "b.jpg: is a pipe" in result.stderr


def test_a_video_without_a_rate_is_still_a_video(bingped, write_video, frames):
    write_video("a.mjpeg", frames[:2], "mjpeg")
    assert "give --fps" in bingped("extract", "a.mjpeg", "--format", "yolo", "-o", "out").stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["a_1.txt", "a_2.txt"]


def test_damage_that_the_decoder_hides_is_mentioned(bingped, write_video, scene):
    data = write_video("a.264", [scene.image]).read_bytes()
    Path("a.264").write_bytes(data[: len(data) // 2])
    assert "frame 0 is damaged" in bingped("extract", "a.264").stderr


@pytest.mark.parametrize(
    ("size", "options"), [((320, 480), []), ((640, 240), []), ((640, 240), ["--min-height", 40])]
)
def test_people_are_found_in_pixels_that_are_not_square(
    bingped, parse_jsonl, write_video, scene, size, options
):
    aspect = Fraction(640 * size[1], 480 * size[0])
    squeezed = cv2.resize(scene.image, size, interpolation=cv2.INTER_AREA)
    write_video(
        "a.mp4", [squeezed], crf="10", prepare=lambda s: setattr(s.cctx, "sample_aspect_ratio", aspect)
    )
    (line,) = parse_jsonl(bingped("extract", "a.mp4", "--top", 30, "--draw", "drawn.mp4", *options))
    people = scene.xyxy * np.tile(np.divide(size, (640, 480)), 2)
    assert (line["width"], line["height"]) == size
    assert (compute_pairwise_iou(people, np.array(line["boxes"])).max(axis=1) > 0.6).all()
    assert cv2.VideoCapture("drawn.mp4").read()[1].shape == (480, 640, 3)


def test_preview_image_of_a_mot15_sequence_is_not_a_frame(bingped, parse_jsonl, photos):
    for name in ("img1/000001.jpg", "det/000001-acf.jpg"):
        Path("sequence", name).parent.mkdir(parents=True)
        shutil.copy(photos / "000.jpg", Path("sequence", name))
    assert [line["source"] for line in parse_jsonl(bingped("extract", "sequence"))] == [
        "sequence/img1/000001.jpg"
    ]
