import json
import os
import shutil
import stat
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import pytest

import frp
from bingped.frames.drawing import draw_boxes
from bingped.frames.frame_range import ALL_FRAMES
from bingped.frames.seq import SeqVideo
from bingped.frames.source import Source
from bingped.jobs.tasks import FrameWorker, create_tasks


def has_same_boxes(line, boxes):
    return np.allclose(line["boxes"], boxes.xyxy, atol=0.006) and np.allclose(line["scores"], boxes.scores)


def test_a_photo_gives_the_python_calls_boxes(bingped, parse_jsonl, scene_photo, paper):
    result = bingped("extract", scene_photo, "--model", "paper", "--top", 7, "--min-height", 100)
    (line,) = parse_jsonl(result)
    assert has_same_boxes(line, paper.with_options(min_height=100)(scene_photo, top=7))
    assert (line["source"], line["frame"], line["width"], line["height"]) == (str(scene_photo), 0, 640, 480)
    assert "time" not in line
    assert "frames/s" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--end", 3], range(3)),
        (["--start", 2390], range(2390, 2400)),
        (["--every", 97, "--start", 5, "--end", 1945], range(5, 1945, 97)),
    ],
)
def test_chosen_video_frames_carry_their_number_and_time(
    bingped, parse_jsonl, video, paper, options, expected
):
    actual = parse_jsonl(bingped("extract", video, "--model", "paper", *options))
    capture = cv2.VideoCapture(str(video))
    frames = [capture.read()[1] for _ in range(expected[-1] + 1)]
    assert [line["frame"] for line in actual] == list(expected)
    assert [line["time"] for line in actual] == pytest.approx([n / 25 for n in expected])
    assert all(has_same_boxes(line, paper(frames[line["frame"]])) for line in actual)


def test_every_counts_images_only_where_there_is_no_video(bingped, parse_jsonl, photos, video):
    actual = parse_jsonl(bingped("extract", photos, "--every", 60, "--start", 1))
    assert [Path(line["source"]).stem for line in actual] == ["001", "061", "121"]
    assert len(parse_jsonl(bingped("extract", photos, video, "--every", 1200))) == 150 + 2


def test_a_real_seq_file(bingped, parse_jsonl, data, paper):
    path = data / "seq" / "peds30.seq"
    actual = parse_jsonl(bingped("extract", path, "--model", "paper", "--every", 29))
    assert [line["frame"] for line in actual] == [0, 29]
    assert has_same_boxes(actual[1], paper(SeqVideo(path)[29]))


def test_a_data_sets_results_carry_its_ids(bingped, photos):
    images = [{"id": id, "file_name": f"00{n}.jpg"} for n, id in enumerate(["a-7", "b-3"])]
    labels = {"images": images, "annotations": [], "categories": [{"id": 5, "name": "person"}]}
    Path("labels.json").write_text(json.dumps(labels))
    bingped("extract", "labels.json", "--images", photos, "--top", 1, "-o", "out.json")
    results = json.loads(Path("out.json").read_text())
    assert [(entry["image_id"], entry["category_id"]) for entry in results] == [("a-7", 5), ("b-3", 5)]


@pytest.mark.parametrize("size", [(1, 1), (39, 19), (40, 4000), (4000, 40)])
def test_frames_of_any_size_get_a_line(bingped, parse_jsonl, size):
    cv2.imwrite("odd.png", np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    (line,) = parse_jsonl(bingped("extract", "odd.png", "--model", "paper", "--draw", "drawn.png"))
    boxes = np.reshape(line["boxes"], (-1, 4))
    assert bool(len(boxes)) == (min(size) >= 40)
    assert ((boxes >= 0) & (boxes <= size[::-1] * 2)).all()


def test_unreadable_files_are_named_and_the_others_processed(bingped, photos):
    Path("in").mkdir()
    shutil.copy(photos / "000.jpg", "in/a ü.JPG")
    shutil.copy(photos / "000.jpg", os.fsdecode(b"in/z\xe9.jpg"))
    Path("in/cut.jpg").write_bytes((photos / "000.jpg").read_bytes()[:-300])
    Path("in/empty.mp4").touch()
    Path("in/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    result = bingped("extract", "in", "missing.png", "-o", "out.jsonl", status=1)
    assert len(Path("out.jsonl").read_text().splitlines()) == 2
    for name in ("in/cut.jpg", "in/empty.mp4", "in/phone.HEIC", "missing.png", "4 inputs"):
        assert result.stderr.count(name) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["empty"], "no images or videos in empty"),
        (["missing.jpg"], "no input could be read"),
        (["a.jpg", "--start", 1], "not enough images"),
        (["a.jpg", "--start", 5, "--end", 5], "must be greater"),
        (["a.jpg", "--model", "nope.npz"], "nope.npz: no such model"),
        (["a.jpg", "--model", "a.jpg"], "not a bingped model"),
        (["a.jpg", "--min-height", 3], "minimum height"),
        (["a.jpg", "--format", "xml"], "unknown format"),
        (["a.jpg", "-o", "a.jpg/out.csv"], "cannot be written"),
        (["a.jpg", "--draw", "a.jpg/drawn"], "cannot be written"),
        (["a.jpg", "--draw", "drawn.mp4"], "name a directory or a file of type"),
        (["a.jpg", "a.jpg", "--draw", "drawn.jpg"], "name a directory"),
        (["a.jpg", "-o", "-", "--resume"], "--resume needs"),
    ],
)
def test_a_job_that_cannot_run_says_why_and_keeps_the_old_output(bingped, scene_photo, arguments, cause):
    Path("empty").mkdir()
    shutil.copy(scene_photo, "a.jpg")
    Path("out.csv").write_text("precious")
    assert cause in bingped("extract", "-o", "out.csv", *arguments, status=1).stderr
    assert Path("out.csv").read_text() == "precious"
    assert sorted(path.name for path in Path().iterdir()) == ["a.jpg", "empty", "out.csv"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["set/annotations.json", "-o", "set/annotations.json"],
        ["set/annotations.json", "-o", "link.json"],
        ["set", "-o", "set/annotations.json"],
        ["set", "-o", "set", "--format", "yolo"],
        ["set/images", "-o", "set/images/scene_001.jpg", "--format", "csv"],
        ["set/images", "--draw", "set/images"],
        ["set", "--draw", "set/../set/images"],
        ["set/images/scene_001.jpg", "--draw", "set/images/scene_001.jpg"],
        ["set/images/scene_001.jpg", "--draw", "set/images"],
    ],
)
def test_an_input_is_never_written_over(bingped, scene_dataset, arguments):
    shutil.copytree(scene_dataset.parent, "set")
    Path("link.json").symlink_to("set/annotations.json")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert "input" in bingped("extract", *arguments, status=1).stderr
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_results_may_be_rewritten_inside_their_data_set(bingped, scene_dataset):
    shutil.copytree(scene_dataset.parent, "set")
    for top in (2, 1):
        bingped("extract", "set", "--end", 1, "--top", top, "-o", "set/results.json")
    assert len(json.loads(Path("set/results.json").read_text())) == 1


def test_a_private_output_stays_private(bingped, scene_photo):
    Path("out.csv").touch(0o600)
    bingped("extract", scene_photo, "-o", "out.csv")
    assert stat.S_IMODE(Path("out.csv").stat().st_mode) == 0o600


def test_a_named_pipe_is_written_to_not_replaced(bingped, scene_photo):
    os.mkfifo("pipe.jsonl")
    reader = os.open("pipe.jsonl", os.O_RDONLY | os.O_NONBLOCK)
    bingped("extract", scene_photo, "-o", "pipe.jsonl")
    assert json.loads(os.read(reader, 1 << 16))["width"] == 640
    os.close(reader)


def test_piping_into_head_ends_quietly(start, video):
    process = start("bingped", "extract", video, "--jobs", 2)
    assert json.loads(process.stdout.readline())["frame"] == 0
    process.stdout.close()
    assert process.wait(60) == 0
    assert [line for line in process.stderr if "Compiling" not in line] == []


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        ("'--help'", "numba torch cv2 numpy"),
        ("'detect', '--help'", "numba torch cv2 numpy"),
        ("'extract', sys.argv[1]", "torch sklearn matplotlib joblib scipy.linalg"),
        ("'detect', sys.argv[1]", "torch sklearn matplotlib joblib scipy.linalg"),
    ],
)
def test_a_command_imports_only_what_it_needs(bingped, scene_photo, arguments, forbidden_modules):
    for command in ("extract", "detect"):  # Compiling a kernel imports more than loading it does.
        bingped(command, scene_photo)
    code = "import sys; from bingped.cli.main import app\n"
    code += f"app([{arguments}], standalone_mode=False); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code, scene_photo], capture_output=True, text=True, check=True
    )
    assert set(run.stdout.splitlines()[-1].split()) & {"typer", *forbidden_modules.split()} == {"typer"}


def test_the_demo_says_that_its_scene_is_drawn_and_shows_proposals_and_detections(bingped, scene):
    assert "drawn" in bingped("demo").stderr
    proposals, detections = np.hsplit(cv2.imread("bingped-demo.png"), 2)
    assert (proposals != scene.image).any(axis=2).mean() > 0.002 and (proposals != detections).any()
    expected = draw_boxes(scene.image, frp.Detector.load()(scene.image), caption="detect: 4 people")
    assert np.array_equal(detections, expected)


def test_a_data_sets_frame_of_a_video_is_read_by_number(data, paper):
    path = data / "seq" / "peds30.seq"
    (task,) = create_tasks(
        [(0, Source(str(path), frame=frame, image_id=frame + 1), ALL_FRAMES) for frame in (29, 30)]
    )
    actual, error_message = (
        outcome.result for outcome in FrameWorker(lambda frame: paper(frame.image))([task])
    )
    assert (actual.frame, actual.image_id) == (29, 30)
    assert np.array_equal(actual.boxes.xyxy, paper(SeqVideo(path)[29]).xyxy)
    assert "no frame 30" in error_message


@pytest.mark.parametrize(("format", "cause"), [("yolo", "would share"), ("mot", "one sequence")])
def test_frames_that_a_format_would_mix_up_are_refused_before_any_is_read(bingped, format, cause):
    for directory in ("day", "night"):
        Path(directory).mkdir()
        Path(directory, "a.jpg").touch()
    message = bingped("extract", "day", "night", "--format", format, "-o", "out.txt", status=1).stderr
    assert cause in message and "empty" not in message


def test_the_version_is_the_packages(bingped):
    assert bingped("--version").stdout == f"bingped {version('bingped')}\n"


def test_evaluate_says_that_it_reads_no_pickle(bingped, scene_dataset):
    bingped("extract", scene_dataset, "--end", 1, "--format", "detectron2", "-o", "p.pkl")
    assert "not read back" in bingped("evaluate", scene_dataset, "p.pkl", status=1).stderr
