"""Caltech's frames with converted labels, results for only some of them, and directories of methods."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bingped import BingpedError, Boxes, load_dataset
from bingped.evaluation import load_results
from bingped.results import FrameResult
from bingped.writers import write_results

FRAME_COUNT = 100
SPLITS = {"train": ["set00", "set05"], "test": ["set06", "set07"]}
PERSON = [300, 192, 340, 288]


def get_stems(split):
    return [
        f"{name}_V000_I{30 * index + 29:05}" for name in SPLITS[split] for index in range(FRAME_COUNT // 2)
    ]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """COCO and YOLO labels with one person in each frame."""
    root = tmp_path_factory.mktemp("caltech")
    Image.new("1", (640, 480)).save(image := tmp_path_factory.mktemp("image") / "image.png")
    for split in SPLITS:
        stems = get_stems(split)
        for directory in ("images", "labels"):
            (root / directory / split).mkdir(parents=True)
        for stem in stems:
            shutil.copy(image, root / "images" / split / f"{stem}.png")
            (root / "labels" / split / f"{stem}.txt").write_text("0 0.5 0.5 0.0625 0.2")
        document = {
            "images": [{"id": id, "file_name": f"{stem}.png"} for id, stem in enumerate(stems)],
            "annotations": [
                {"image_id": id, "category_id": 1, "bbox": [300, 192, 40, 96]} for id in range(len(stems))
            ],
            "categories": [{"id": 1, "name": "pedestrain"}],
        }
        for name in (split, f"{split}_seg"):
            (root / f"{name}.json").write_text(json.dumps(document))
    return root


def write_detections(path, indices=range(FRAME_COUNT), format="caltech", false_positive_count=0):
    xyxy = [PERSON, *([10 * n, 10, 10 * n + 40, 110] for n in range(false_positive_count))]
    boxes, stems = Boxes(xyxy, np.linspace(0.9, 0.1, len(xyxy))), get_stems("test")
    write_results([FrameResult(f"{stems[i]}.png", 0, None, 640, 480, boxes) for i in indices], path, format)
    return path


@pytest.mark.parametrize(
    "labels", [".", "test.json", "labels", "labels/test", "labels:set07", "test.json:set06"]
)
def test_converted_labels_take_caltech_results_but_are_not_the_benchmark(root, tmp_path, summaries, labels):
    [summary] = summaries(root / labels, write_detections(tmp_path / "results"))
    assert (summary["recall"], summary["images"]) == (100, FRAME_COUNT // (1 + (":" in labels)))
    assert summary["protocol"] == "custom" and "not comparable" in summary["notes"][0]


@pytest.mark.parametrize("labels", ["", "/train.json", "/labels", "/labels/train"])
def test_set_is_a_split_of_converted_labels(root, labels):
    dataset = load_dataset(f"{root}{labels}:set05", training=True)
    assert [sample.path.stem for sample in dataset] == get_stems("train")[FRAME_COUNT // 2 :]
    with pytest.raises(BingpedError, match="no split 'set03'; it has set00, set05"):
        load_dataset(f"{root}{labels}:set03")


def test_training_on_converted_test_labels_needs_the_split_name(root):
    with pytest.raises(BingpedError, match="test data and no training data"):
        load_dataset(root / "test.json", training=True)
    assert len(load_dataset(f"{root}/test.json:test", training=True)) == FRAME_COUNT


@pytest.mark.parametrize("format", ["caltech", "csv", "coco", "jsonl"])
def test_results_for_every_tenth_frame_need_the_every_option(root, tmp_path, run, summaries, format):
    sparse = write_detections(tmp_path / "sparse", range(0, FRAME_COUNT, 10), format)
    result = run(root, sparse)
    assert result.exit_code == 1 and "--every N" in result.stderr
    for summary in summaries(root, sparse, write_detections(tmp_path / "all", format=format), "--every=10"):
        assert (summary["images"], summary["recall"]) == (10, 100)


def test_partial_run_is_rejected_but_a_high_threshold_is_not(root, tmp_path):
    dataset = load_dataset(root)
    scattered = sorted(np.random.default_rng(0).choice(FRAME_COUNT, 30, replace=False))
    for indices, false_positive_count in ((range(30), 0), (scattered, 5)):
        with pytest.raises(BingpedError, match="boxes for only 30 of the 100 labelled frames"):
            load_results(write_detections(tmp_path / "r.csv", indices, "csv", false_positive_count), dataset)
    assert sum(map(len, load_results(write_detections(tmp_path / "r.csv", scattered, "csv"), dataset))) == 30


@pytest.mark.parametrize("format", ["caltech", "yolo-conf"])
def test_directory_of_methods_gives_a_row_for_each(root, tmp_path, summaries, format):
    for name, false_positive_count in (("a", 0), ("b", 1)):
        write_detections(tmp_path / name, format=format, false_positive_count=false_positive_count)
    rows = summaries(root, tmp_path, "--name=First")
    assert [(row["name"], Path(row["results"]).name, row["fppi"]) for row in rows] == [
        ("First", "a", 0),
        ("b", "b", 1),
    ]
