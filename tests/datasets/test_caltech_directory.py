"""A Caltech-shaped directory whose box moves every frame, so that one frame's slip misses everyone."""

import json
import shutil

import cv2
import numpy as np
import pytest
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped import Proposer, load_dataset

LENGTH = 62
VIDEOS = {"set00/V000": 0, "set06/V000": 1, "set07/V001": 2}


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def compute_miss_rate(truth, results):
    run = run_command("evaluate", truth, results, "--subset=Labelled", "--json")
    assert run.exit_code == 0, run.stderr
    return json.loads(run.stdout)["miss_rate"]


@pytest.fixture(scope="module")
def positions():
    """Seven frames with a figure in seven places, each labelled with the proposer's own best box."""
    proposer, frames = Proposer.load("paper"), np.full((7, 480, 640, 3), 200, np.uint8)
    for index, frame in enumerate(frames):
        cv2.ellipse(frame, (80 + 80 * index, 240), (10, 30), 0, 0, 360, (20, 20, 20), -1)
    boxes = [proposer(frame, top=1).xyxy[0].tolist() for frame in frames]
    return [
        (frame, [x1, y1, x2 - x1, y2 - y1]) for frame, (x1, y1, x2, y2) in zip(frames, boxes, strict=True)
    ]


@pytest.fixture(scope="module")
def root(tmp_path_factory, positions, write_seq, write_vbb):
    root = tmp_path_factory.mktemp("caltech")
    for name, shift in VIDEOS.items():
        frames, boxes = zip(*(positions[(frame + shift) % 7] for frame in range(LENGTH)), strict=True)
        write_vbb(root / "annotations" / f"{name}.vbb", ["person"], [[(1, box, [0] * 4)] for box in boxes])
        (root / "videos" / name).parent.mkdir(parents=True)
        write_seq(root / "videos" / f"{name}.seq", frames, code=2)
    return root


def test_samples_show_the_labelled_frame(root, positions):
    images = [sample.image() for sample in load_dataset(root, training=True).samples]
    assert np.array_equal(images, [positions[29 % 7][0], positions[59 % 7][0]])


@pytest.mark.parametrize("format", ["caltech", "jsonl", "csv", "coco"])
@pytest.mark.parametrize("source", [".", "videos"])
def test_extract_and_evaluate_agree_on_the_frame(root, tmp_path, source, format):
    options = "--model=paper", "--top=1", "--jobs=1", f"--format={format}"
    assert run_command("extract", root / source, *options, "-o", tmp_path / "out").exit_code == 0
    assert compute_miss_rate(root, tmp_path / "out") == 0


@pytest.fixture
def write_result_directory(tmp_path, positions):
    """A result directory in Caltech's layout, with `frame_offset` added to the frame numbers."""

    def write(frames, frame_offset=0):
        for name, shift in VIDEOS.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            rows = [[frame + 1 + frame_offset, *positions[(frame + shift) % 7][1], 1] for frame in frames]
            np.savetxt(tmp_path / f"{name}.txt", rows, "%g", ",")
        return tmp_path

    return write


def test_an_offset_of_one_frame_shows(root, write_result_directory):
    assert [
        compute_miss_rate(root, write_result_directory(range(1, 61), frame_offset))
        for frame_offset in (-1, 0, 1)
    ] == [100, 0, 100]


def test_results_counted_from_zero_are_an_error(root, write_result_directory):
    assert (
        "none of its frames is evaluated"
        in run_command("evaluate", root, write_result_directory([29, 59], frame_offset=-1)).stderr
    )


def test_a_missing_video_is_an_error(root, write_result_directory):
    directory = write_result_directory([29, 59])
    shutil.rmtree(directory / "set07")
    assert "no results for set07/V001" in run_command("evaluate", root, directory).stderr


def test_older_layout_with_a_file_per_frame(root, tree, positions):
    files = {
        f"{name}/I{frame:05}.txt": "{} {} {} {} 1".format(*positions[(frame + shift) % 7][1])
        for name, shift in VIDEOS.items()
        for frame in (29, 59)
    }
    assert compute_miss_rate(root, tree(files)) == 0
