"""Each format against values worked out by hand from its consumer's conventions."""

import csv
import json
import os
import pickle
import pickletools
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

from bingped import BingpedError, Boxes
from bingped.results import FrameResult
from bingped.writers import FORMATS, choose_format, write_results, writes_directory

TWO_BOXES = Boxes([[10, 20, 40, 100], [0, 0.5, 200, 99.25]], [0.75, 0.25])


def make_image_result(source, boxes=TWO_BOXES, **ids):
    return FrameResult(source, 0, None, 200, 100, boxes, **ids)


def make_video_result(source, number, boxes=TWO_BOXES):
    return FrameResult(source, number, number / 25, 200, 100, boxes)


def read_contents(path):
    if path.is_file():
        return path.read_bytes()
    return {p.relative_to(path).as_posix(): p.read_text() for p in path.rglob("*") if p.is_file()}


@pytest.fixture
def write_and_read(tmp_path):
    def write(format, *results):
        write_results(results, tmp_path / "out.x", format)
        return read_contents(tmp_path / "out.x")

    return write


def test_jsonl_has_a_line_for_every_frame(write_and_read):
    results = (
        make_image_result("é.jpg", image_id="a", category_id=3),
        make_video_result("b.mp4", 0, Boxes.empty()),
    )
    size = {"frame": 0, "width": 200, "height": 100}
    boxes = {"boxes": TWO_BOXES.xyxy.tolist(), "scores": [0.75, 0.25]}
    assert [json.loads(line) for line in write_and_read("jsonl", *results).splitlines()] == [
        {"source": "é.jpg", "image_id": "a", "category_id": 3, **size, **boxes},
        {"source": "b.mp4", "time": 0.0, **size, "boxes": [], "scores": []},
    ]


def test_csv_has_a_row_for_every_box(write_and_read):
    assert write_and_read("csv", make_video_result("b.mp4", 7)).decode().splitlines() == [
        "source,frame,x1,y1,x2,y2,score",
        "b.mp4,7,10.0,20.0,40.0,100.0,0.75",
        "b.mp4,7,0.0,0.5,200.0,99.25,0.25",
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("=+-@ \t\r\n,;\"'%bé"), min_size=1, max_size=6))
def test_any_file_name_is_text_in_csv_and_still_the_same_path(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_results([make_image_result(name)], path)
    with path.open(newline="", encoding="utf-8") as file:
        _, row, _ = csv.reader(file)
    assert row[0][0] not in "=+-@ \t\r\n"
    assert Path(row[0]) == Path(name)
    assert row[1:] == ["0", "10.0", "20.0", "40.0", "100.0", "0.75"]


def test_coco_keeps_ids_and_their_type(write_and_read):
    results = (
        make_image_result("0.jpg", Boxes.empty(), image_id=0),
        make_image_result("a.jpg", TWO_BOXES[:1], image_id="7", category_id=4),
    )
    assert json.loads(
        write_and_read(
            "coco",
            *results,
            make_image_result("5%.jpg", TWO_BOXES[1:]),
            make_video_result("v.mp4", 3, TWO_BOXES[1:]),
        )
    ) == [
        {"image_id": "7", "category_id": 4, "bbox": [10, 20, 30, 80], "score": 0.75},
        {"image_id": "5%.jpg", "category_id": 1, "bbox": [0, 0.5, 200, 98.75], "score": 0.25},
        {"image_id": "v.mp4#3", "category_id": 1, "bbox": [0, 0.5, 200, 98.75], "score": 0.25},
    ]
    assert json.loads(write_and_read("coco", make_image_result("a.jpg", Boxes.empty()))) == []


def test_text_keeps_scores_exactly_and_corners_to_a_hundredth(write_and_read):
    rng = np.random.default_rng(0)
    boxes = Boxes(rng.uniform(0, 8000, (500, 4)), 10.0 ** rng.uniform(-12, 3, 500))
    line = json.loads(write_and_read("jsonl", make_image_result("a.jpg", boxes)))
    np.testing.assert_array_equal(np.float32(line["scores"]), boxes.scores)
    np.testing.assert_allclose(line["boxes"], boxes.xyxy, atol=0.006, rtol=0)


def test_detectron2_has_parallel_lists(write_and_read):
    results = make_image_result("a.jpg", image_id=9), make_image_result("b.jpg", Boxes.empty(), image_id="x")
    file = pickle.loads(write_and_read("detectron2", *results))
    assert (file["ids"], file["bbox_mode"]) == ([9, "x"], 0)
    assert [scores.tolist() for scores in file["objectness_logits"]] == [[0.75, 0.25], []]
    np.testing.assert_array_equal(file["boxes"][0], TWO_BOXES.xyxy, strict=True)
    assert file["boxes"][0].flags.writeable
    assert file["boxes"][1].shape == (0, 4)


def test_detectron2_sorting_keeps_our_order_among_ties(write_and_read):
    scores = np.repeat([1, np.nextafter(np.float32(1), np.float32(0)), 0, -2], 10)
    file = pickle.loads(
        write_and_read("detectron2", make_image_result("a.jpg", Boxes(np.zeros((40, 4)), scores)))
    )
    (logits,) = file["objectness_logits"]
    assert logits.argsort()[::-1].tolist() == list(range(40))
    np.testing.assert_allclose(logits, scores, atol=1e-5)


def test_mmdetection_keys_are_directory_and_name(write_and_read):
    file = pickle.loads(
        write_and_read(
            "mmdetection", make_image_result("data/val/a.jpg"), make_image_result("b.jpg", Boxes.empty())
        )
    )
    assert list(file) == [str(Path("val", "a.jpg")), str(Path(Path.cwd().name, "b.jpg"))]
    full, empty = file.values()
    assert (full["bboxes"].tolist(), full["scores"].tolist()) == (TWO_BOXES.xyxy.tolist(), [0.75, 0.25])
    assert empty["bboxes"].shape == (0, 4)


@pytest.mark.parametrize("format", ["detectron2", "mmdetection"])
def test_pickles_name_only_what_every_numpy_has(write_and_read, format):
    opcodes = pickletools.genops(write_and_read(format, make_image_result("a.jpg")))
    assert {name for op, name, _ in opcodes if "GLOBAL" in op.name} == {"numpy ndarray", "builtins bytearray"}


def test_fast_rcnn_cells_are_one_based_inclusive_and_y_first(tmp_path):
    sliver = Boxes([[199.7, 5.1, 200, 5.3], [0, 0, 1, 1]], [1, 0])
    write_results([make_image_result("a.jpg"), make_image_result("bé.jpg", sliver)], tmp_path / "equal.mat")
    file = loadmat(tmp_path / "equal.mat")
    assert [cell.tolist() for cell in file["boxes"].ravel()] == [
        [[21, 11, 100, 40], [1, 1, 99, 200]],
        [[6, 200, 6, 200], [1, 1, 1, 1]],
    ]
    assert [cell.item() for cell in file["images"].ravel()] == ["a.jpg", "bé.jpg"]
    write_results([make_image_result("a.jpg", Boxes.empty())], tmp_path / "empty.mat")
    assert loadmat(tmp_path / "empty.mat")["boxes"].item().shape == (0, 4)


def test_mot_directory_has_a_file_for_each_sequence(tmp_path):
    tracked = replace(TWO_BOXES[:1], ids=[7])
    results = (
        make_video_result("x/a.mp4", 1, tracked),
        make_image_result("MOT16-02/img1/000001.jpg", Boxes.empty()),
    )
    write_results(results, tmp_path / "tracks", "mot")
    expected = {"a.txt": "2,7,11.0,21.0,30.0,80.0,0.75,-1,-1,-1\n", "MOT16-02.txt": ""}
    assert read_contents(tmp_path / "tracks") == expected


def test_coco_keeps_track_ids(write_and_read):
    entries = json.loads(
        write_and_read("coco", make_video_result("v.mp4", 0, replace(TWO_BOXES, ids=[7, 2**40])))
    )
    assert [(entry["score"], entry["track_id"]) for entry in entries] == [(0.75, 7), (0.25, 2**40)]


def test_mot_counts_frames_and_pixels_from_one(write_and_read):
    assert (
        write_and_read("mot", make_video_result("v.mp4", 0, TWO_BOXES[:1]))
        == b"1,-1,11.0,21.0,30.0,80.0,0.75,-1,-1,-1\n"
    )


@pytest.mark.parametrize(
    "numbers",
    [
        {"000001": 1, "000031": 31},
        {"0": 1, "1": 2, "10": 11, "2": 3},
        {"frame_1": 1, "frame_10": 3, "frame_2": 2},
    ],
)
def test_mot_numbers_images_alike_when_the_job_skips_some(write_and_read, tmp_path, numbers):
    for name in numbers:
        (tmp_path / f"{name}.JPG").touch()
    results = [make_image_result(f"{tmp_path / name}.JPG", TWO_BOXES[:1]) for name in numbers]
    rows = write_and_read("mot", *results[1:]).splitlines()
    assert [int(row.split(b",")[0]) for row in rows] == list(numbers.values())[1:]


@pytest.mark.parametrize(
    "result",
    [
        make_video_result("caltech/set06/V002.seq", 29),
        make_image_result("images/set06_V002_I00029.jpg"),
        make_image_result("set06/V002/images/I00029.png"),
        make_image_result("set06/V002/I00029.jpg"),
    ],
)
def test_caltech_frame_29_is_number_30(write_and_read, result):
    assert write_and_read(
        "caltech", replace(result, boxes=TWO_BOXES[:1]), make_video_result("set07/V002.seq", 0, Boxes.empty())
    ) == {
        "set06/V002.txt": "30,10.0,20.0,30.0,80.0,0.75\n",
        "set07/V002.txt": "",
    }


@pytest.mark.parametrize(("format", "score"), [("yolo", ""), ("yolo-conf", " 0.75")])
def test_yolo_has_a_file_for_every_frame(write_and_read, format, score):
    assert write_and_read(
        format, make_image_result("x/a.b.jpg", TWO_BOXES[:1]), make_video_result("v.mp4", 0, Boxes.empty())
    ) == {
        "a.b.txt": f"0 0.125 0.6 0.15 0.8{score}\n",
        "v_1.txt": "",
    }


@pytest.mark.parametrize(
    ("format", "first", "second"),
    [
        ("coco", make_image_result("a.jpg", image_id=1), make_image_result("b.jpg", image_id=1)),
        ("detectron2", make_image_result("a.jpg", image_id=1), make_image_result("b.jpg", image_id="1")),
        ("mmdetection", make_image_result("set00/V000/a.jpg"), make_image_result("set01/V000/a.jpg")),
        ("yolo", make_image_result("x/a.jpg"), make_image_result("y/A.png")),
        ("caltech", make_video_result("x/set06/V000.seq", 0), make_video_result("y/set06/V000.seq", 0)),
        ("mot-directory", make_video_result("x/a.mp4", 0), make_video_result("y/A.avi", 0)),
        ("mot", make_video_result("a.mp4", 0), make_video_result("b.mp4", 1)),
        ("mot", make_image_result("x/1.jpg"), make_image_result("x/../x/1.jpg")),
    ],
)
def test_colliding_keys_are_an_error_and_nothing_is_written(write_and_read, tmp_path, format, first, second):
    with pytest.raises(BingpedError, match=second.source):
        write_and_read(format, first, second)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("format", FORMATS)
def test_a_failed_run_leaves_the_old_output(write_and_read, tmp_path, format):
    def iter_until_interrupt():
        yield make_image_result("x/a.jpg", TWO_BOXES[:1])
        raise KeyboardInterrupt

    before = write_and_read(format, make_image_result("x/a.jpg"))
    with pytest.raises(KeyboardInterrupt):
        write_results(iter_until_interrupt(), tmp_path / "out.x", format)
    assert read_contents(tmp_path / "out.x") == before
    assert [path.name for path in tmp_path.iterdir()] == ["out.x"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_second_run_gives_the_same_bytes_even_for_a_name_that_is_not_utf8(write_and_read, format):
    result = make_image_result(os.fsdecode(b"x/caf\xe9.jpg"))
    first = write_and_read(format, result)
    assert write_and_read(format, result) == first


def test_a_second_caltech_set_joins_the_first(write_and_read):
    write_and_read("caltech", make_video_result("set06/V000.seq", 0, Boxes.empty()))
    files = write_and_read(
        "caltech",
        make_video_result("set06/V001.seq", 0, Boxes.empty()),
        make_video_result("set07/V000.seq", 0),
    )
    assert sorted(files) == ["set06/V000.txt", "set06/V001.txt", "set07/V000.txt"]


def test_a_directory_keeps_the_users_other_files(write_and_read, tmp_path):
    (tmp_path / "out.x").mkdir()
    (tmp_path / "out.x" / "classes.txt").write_text("person")
    assert write_and_read("yolo", make_image_result("a.jpg", Boxes.empty())) == {
        "classes.txt": "person",
        "a.txt": "",
    }


@pytest.mark.parametrize("format", ["jsonl", "csv", "coco", "detectron2", "fast-rcnn", "mot", "caltech"])
def test_memory_is_flat(tmp_path, format):
    boxes = Boxes(np.ones((20, 4)), -np.arange(20))

    def measure_peak_bytes(frames):
        tracemalloc.start()
        write_results(
            (make_video_result("v.mp4", n, boxes) for n in range(frames)), tmp_path / "out.x", format
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(1000) < measure_peak_bytes(100) + 100_000


def test_standard_output_gets_each_frame_before_the_next_is_made(capfdbinary):
    def iter_results():
        yield make_video_result("0", 0)
        assert json.loads(capfdbinary.readouterr().out)["frame"] == 0
        yield make_video_result("0", 1)

    write_results(iter_results())
    assert json.loads(capfdbinary.readouterr().out)["frame"] == 1


def test_the_name_or_else_the_suffix_chooses_the_format(tmp_path):
    formats = [choose_format(tmp_path / name) for name in ("a.JSON", "a.jsonl", "a.csv", "a.mat")]
    assert formats == ["coco", "jsonl", "csv", "fast-rcnn"]
    assert choose_format(tmp_path / "a.json", "Fast_RCNN") == "fast-rcnn"
    assert [name for name in FORMATS if writes_directory(name)] == [
        "caltech",
        "mot-directory",
        "yolo",
        "yolo-conf",
    ]


@pytest.mark.parametrize(
    ("output", "format", "message"),
    [
        ("a.pkl", None, "give --format"),
        ("a.json", "voc", "unknown format 'voc'"),
        (None, "yolo", "name the directory"),
        ("file", "yolo", "needs a directory"),
        ("file/a.csv", None, "cannot be written"),
        (".", "csv", "is a directory"),
    ],
)
def test_a_bad_output_is_rejected_before_any_work(tmp_path, output, format, message):
    (tmp_path / "file").touch()
    with pytest.raises(BingpedError, match=message):
        choose_format(output and tmp_path / output, format)
