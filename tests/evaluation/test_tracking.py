"""Tracking metrics against TrackEval's recorded figures, motmetrics, and cases computed by hand."""

import shutil
from pathlib import Path

import motmetrics
import numpy as np
import pytest
from pycocotools import mask

from bingped import Boxes, load_dataset
from bingped.evaluation import compute_tracking_metrics, load_results
from bingped.results import FrameResult
from bingped.writers import write_results

METRIC_KEYS = ("idf1", "mota", "hota", "deta", "assa", "id_switches", "false_positives", "false_negatives")
# From TrackEval 1.3.0's MotChallenge2DBox, for `perturb_tracks` of each sequence's labels.
TRACKEVAL_METRICS = {
    "MOT16-09": (23.8404, -4.3371, 24.1634, 34.3132, 17.0572, 625, 3037, 1823),
    "TUD-Stadtmitte": (30.9009, 28.8927, 29.0171, 43.4819, 19.5897, 96, 317, 409),
    "combined": (24.9642, 1.6529, 24.9441, 35.6634, 17.5637, 721, 3354, 2232),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_rows(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.10g", ",")
    return path


def perturb_tracks(gt_rows):
    """Return MOT results for objects of every class, with gaps, jitter, id changes and duplicates.

    Sines stand in for random numbers, so that the recorded figures do not depend on NumPy's generator.
    """
    rows = np.vstack([gt_rows, gt_rows[::9] + np.eye(gt_rows.shape[1])[1] * 5000])[:, :7]
    noise = np.sin(np.arange(len(rows))[:, None] ** 2 * np.sqrt([2, 3, 5, 7, 11]))
    rows[:, 2:6] = (rows[:, 2:6] + 0.2 * noise[:, :4] * rows[:, [4, 5, 4, 5]]).round(2)
    rows[:, 1] += 100 * ((rows[:, 0] + 7 * rows[:, 1]) // 60 % 3)
    rows[:, 6] = 0.9
    return rows[(noise[:, 4] < 0.9) & (rows[:, 0] % 37 > 0)]


def test_directory_of_sequences_agrees_with_trackeval(data, summaries):
    labels = data / "label-samples/mot"
    for gt_file in labels.glob("*/gt/gt.txt"):
        save_rows(f"tracks/{gt_file.parents[1].name}.txt", perturb_tracks(np.loadtxt(gt_file, delimiter=",")))
    tracking = summaries(labels, "tracks")[0]["tracking"]
    for name, metrics in (tracking["sequences"] | {"combined": tracking}).items():
        assert [metrics[key] for key in METRIC_KEYS] == pytest.approx(TRACKEVAL_METRICS[name], abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_idf1_agrees_with_motmetrics(seed):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(100, 200, (6, 2)) + rng.normal(0, 4, (80, 6, 2)).cumsum(axis=0)
    gt_rows = np.array([[t + 1, id + 1, *positions[t, id], 40, 100, 1] for t, id in np.ndindex(80, 6)])
    rows = perturb_tracks(gt_rows)
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for frame in range(1, 81):
        gt, tracks = gt_rows[gt_rows[:, 0] == frame], rows[rows[:, 0] == frame]
        ious = np.reshape(mask.iou(gt[:, 2:6], tracks[:, 2:6], [0] * len(tracks)), (6, -1))
        accumulator.update(gt[:, 1], tracks[:, 1], np.where(ious >= 0.5, 1 - ious, np.nan))
    expected = motmetrics.metrics.create().compute(accumulator, ["idf1"], return_dataframe=False)
    dataset = load_dataset(save_rows("walk/gt/gt.txt", gt_rows))
    metrics = compute_tracking_metrics(dataset, load_results(save_rows("walk.txt", rows), dataset))["walk"]
    assert metrics.idf1 == pytest.approx(100 * expected["idf1"])


@pytest.fixture
def sequence():
    """One person in four frames, beside a static person (a distractor) and a car."""
    objects = [[1, 11, 21, 30, 80, 1, 1, 1], [2, 111, 21, 30, 80, 0, 7, 1], [3, 211, 21, 30, 80, 0, 3, 1]]
    save_rows("walk/gt/gt.txt", [[frame, *row] for frame in range(1, 5) for row in objects])
    return "walk"


def write_tracks(path, format, frames=range(4)):
    """Track the person with an id switch after two frames, and also the distractor."""
    xyxy = [[10, 20, 40, 100], [110, 20, 140, 100]]
    boxes = {frame: Boxes(xyxy, [0.9, 0.8], [5 + frame // 2, 9]) for frame in frames}
    write_results([FrameResult("walk.mp4", n, n, 400, 200, boxes[n]) for n in frames], path, format)
    return path


@pytest.mark.parametrize("format", ["jsonl", "csv", "coco", "mot", "mot-directory", "yolo-conf"])
def test_id_switch_in_each_result_format(summaries, sequence, format):
    [summary] = summaries(sequence, write_tracks("out.x", format), "--image-size=400x200")
    expected = [50, 75, 100 * 0.5**0.5, 100, 50, 1, 0, 0]
    assert [summary["tracking"][key] for key in METRIC_KEYS] == pytest.approx(expected)


def test_track_on_a_car_is_a_false_positive(summaries, sequence):
    Path("out.csv").write_text("frame,identity,x,y,w,h\n1,a,11,21,30,80\n1,b,211,21,30,80\n")
    tracking = summaries(sequence, "out.csv")[0]["tracking"]
    assert (tracking["false_positives"], tracking["false_negatives"], tracking["mota"]) == (1, 3, 0)


def test_text_output_and_table_have_the_metrics(run, sequence):
    lines = run(sequence, write_tracks("out.txt", "mot"), "--table=table.md").stdout.splitlines()
    assert " ".join(lines[5].split()) == "out.txt walk 50.00 75.00 70.71 100.00 50.00 1 0 0 2 1"
    assert "IDF1" in Path("table.md").read_text()


def test_every_selects_frames_of_each_sequence(summaries, sequence):
    shutil.copytree(sequence, "labels/a")
    shutil.copytree(sequence, "labels/b")
    for name in "ab":
        write_tracks(f"tracks/{name}.txt", "mot", frames=[0, 3])
    tracking = summaries("labels", "tracks", "--every=3")[0]["tracking"]
    assert (tracking["false_negatives"], tracking["id_switches"]) == (0, 2)


@pytest.mark.parametrize("id", [-1, 0])
def test_placeholder_ids_are_not_tracks(summaries, sequence, id):
    rows = [[1, id, x, 21, 30, 80, 0.9] for x in (11, 111)]
    assert "tracking" not in summaries(sequence, save_rows("det.txt", rows))[0]


def test_duplicate_id_in_a_frame_is_an_error(run, sequence):
    rows = [[1, id, x, 21, 30, 80, 0.9] for id, x in ((4, 11), (4, 111), (5, 211))]
    assert "id 4 twice in frame walk/000001" in run(sequence, save_rows("out.txt", rows)).stderr


def test_ids_without_track_labels_get_a_note(summaries, sequence):
    save_rows("walk/gt/gt.txt", [[frame, -1, 11, 21, 30, 80] for frame in range(1, 5)])
    assert "track ids are not scored" in summaries(sequence, write_tracks("out.txt", "mot"))[0]["notes"][-1]
