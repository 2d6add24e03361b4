"""What the author of a paper asks of `evaluate`."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bingped import Boxes, load_dataset
from bingped.datasets import Dataset, Sample, VideoFrame
from bingped.evaluation import miss_rate_curve, miss_rate_interval
from bingped.evaluation.error_analysis import find_worst_errors
from bingped.results import FrameResult
from bingped.writers import write_results


@pytest.fixture
def files(scene_dataset, tmp_path, monkeypatch):
    """Both find every person at 0.9 and a corner at 0.2, but b.csv misses the first of each image."""
    monkeypatch.chdir(tmp_path)
    for name, start in (("a.csv", 0), ("b.csv", 1)):
        detections = {
            s: np.vstack([s.people[start:], [0, 0, 20, 60]]) for s in load_dataset(scene_dataset).samples
        }
        boxes = {s: Boxes(item, [0.9] * (len(item) - 1) + [0.2]) for s, item in detections.items()}
        write_results([FrameResult(str(s.path), 0, None, 640, 480, item) for s, item in boxes.items()], name)
    return scene_dataset, "a.csv", "b.csv", "--subset=Labelled"


def test_score_and_paired_difference(summaries, files):
    a, b = summaries(*files, "--score=0.5", "--interval")
    assert (a["precision"], a["recall"], a["fppi"], "difference" in a) == (100, 100, 0, False)
    assert b["difference"] == pytest.approx(100 * b["images"] / b["people"])
    assert 0 < b["difference_interval"][0] <= b["difference"] <= b["difference_interval"][1] < 50
    assert summaries(*files, "--score=0.2")[0]["fppi"] == 1


def test_names_and_title_reach_every_output(run, files):
    options = (
        "--name==A_1",
        "--name=B & C",
        "--title=My title",
        "--table=t.csv",
        "--table=t.tex",
        "--table=t.md",
    )
    result = run(*files, *options, "--plot=p.svg", "--curves=recall", "--mistakes=m.png")
    with Path("t.csv").open() as file:
        assert next((row["method"], row["recall"]) for row in csv.DictReader(file)) == ("'=A_1", "100.0000")
    assert r"B \& C" in Path("t.tex").read_text() and Path("t.md").read_text().startswith("# My title")
    plot = Path("p.svg").read_text()
    assert "B & C" in result.stdout and "My title" in plot and "=A_1" in plot
    assert "boxes per image" in plot and "precision" not in plot and "a.csv" not in plot + result.stdout
    assert (np.array(Image.open("m.png"))[..., :3] == (255, 40, 40)).all(axis=2).sum() > 10_000


@pytest.mark.parametrize(
    ("option", "message"),
    [("--table=a.csv", "also an input"), ("--name=b.csv", "unique name"), ("--curves=recall", "--plot")],
)
def test_options_that_cannot_be_met(run, files, option, message):
    before, result = Path("a.csv").read_text(), run(*files, option)
    assert (result.exit_code, message in result.stderr, Path("a.csv").read_text()) == (1, True, before)


def make_sample(heights, video_frame=None):
    xyxy = np.array([[200 * i, 0, 200 * i + 0.41 * h, h] for i, h in enumerate(heights)])
    return Sample(
        0, Path("a.jpg"), None, xyxy, np.zeros(len(xyxy), bool), np.ones(len(xyxy)), video_frame=video_frame
    )


def test_errors_are_sorted_worst_first():
    dataset = Dataset("", [item := make_sample([60, 100, 200, 90])])
    far = [[0, 500, 41, 600], [300, 500, 341, 600]]
    results = [Boxes(np.vstack([item.xyxy[2:], far]), [0.1, 0.9, 0.3, 0.8])]
    curve = miss_rate_curve(dataset, results)
    misses, false = find_worst_errors(dataset, results, curve, 5)
    assert [(m.xyxy[3], m.score) for m in misses] == [(100, -np.inf), (60, -np.inf), (200, np.float32(0.1))]
    assert [m.xyxy[0] for m in false] == [300, 0]
    assert list(map(len, find_worst_errors(dataset, results, curve, 5, min_score=0.5))) == [3, 1]


def test_repeating_a_videos_frames_does_not_narrow_the_interval():
    photo, hits = make_sample([100]), np.random.default_rng(0).random(20) < 0.6

    def compute_interval_width(repeats, video):
        frames = [VideoFrame("v", frame) if video else None for frame in range(20 * repeats)]
        dataset = Dataset("", [replace(photo, video_frame=frame) for frame in frames])
        results = [Boxes(photo.xyxy, [1])[: int(hit)] for hit in hits.repeat(repeats)]
        return np.ptp(miss_rate_interval(miss_rate_curve(dataset, results), rounds=200))

    assert compute_interval_width(10, video=True) == pytest.approx(compute_interval_width(1, video=False))
    assert compute_interval_width(10, video=False) < compute_interval_width(1, video=False) / 2


def test_plot_has_each_subset(run, files):
    run(*files, "--subset=All", "--plot=p.svg", "--curves=miss-rate", r"--title=$\x$")
    assert all(f"{name}, 80 people" in Path("p.svg").read_text() for name in ("Labelled", "All"))


def test_table_does_not_replace_labels(run, files):
    Path("labels.csv").write_text("frame,id,x,y,w,h\n1,1,5,5,30,80\n")
    assert "holds labels" in run(*files, "--table=labels.csv").stderr


@pytest.mark.parametrize(
    ("pattern", "clip_count"), [("frame_{}.jpg", 20), ("walk_mp4-{}_jpg.rf.0f.jpg", 20), ("IMG_{}.jpg", 60)]
)
def test_exported_video_frames_are_grouped_into_clips(pattern, clip_count):
    dataset = Dataset("", [replace(make_sample([100]), path=Path(pattern.format(n))) for n in range(60)])
    assert len(set(miss_rate_curve(dataset, [Boxes.empty()] * 60).clips)) == clip_count
