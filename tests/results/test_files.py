"""Result files of every kind, as people and bingped's writers save them."""

import json
import re
from pathlib import Path

import pytest

from bingped import BingpedError, Boxes, load_dataset
from bingped.evaluation import Report, load_results
from bingped.results import FrameResult
from bingped.writers import write_results

CSV = "source,frame,x1,y1,x2,y2,score\na/x.jpg,0,10,20,40.0,100,0.9\nb/x.jpg,0,110,20,140,100,0.8\n"
MOT = "1,-1,11,21,30,80,0.9,-1,-1,-1\n3,-1,111,21,30,80,0.8,-1,-1,-1\n"


@pytest.fixture(autouse=True)
def mot_sequence(three_images):
    """MOT16-99 has the same people as labels.json, as video."""
    write_file("MOT16-99/gt/gt.txt", "1,1,11,21,30,80,1,1,1\n3,1,111,21,30,80,1,1,1\n")


def make_box(image, **changes):
    return {
        "image_id": image,
        "category_id": 3,
        "bbox": [100 * image - 90, 20, 30, 80],
        "score": 1,
        **changes,
    }


def write_file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content)
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def summarize(truth, results):
    dataset = load_dataset(truth)
    return Report.from_results("", dataset, load_results(results, dataset)).summarize()


def make_json_line(source, **fields):
    return json.dumps({"source": source, "frame": 0, "boxes": [], "scores": [], **fields}) + "\n"


@pytest.mark.parametrize(
    ("truth", "name", "content"),
    [
        ("labels.json", "r.json", [make_box(1), make_box(2), make_box(2, category_id=1)]),
        ("labels.json", "r.json", [make_box(1, image_id="1"), make_box(2, image_id=2.0, score="0.5")]),
        (
            "labels.json",
            "r.json",
            {"annotations": [make_box(1, image_id="a/x.jpg"), make_box(2, image_id="b\\x.jpg")]},
        ),
        ("labels.json", "r.csv", CSV),
        ("labels.json", "r.csv", "\ufeff" + CSV.replace("\n", "\r\n\r\n") + ",,,,,,\r\n"),
        (
            "labels.json",
            "r.csv",
            "My run\n" + CSV.replace(",", ";").replace("0.", "0,").replace("source", "Source"),
        ),
        ("labels.json", "r.tsv", CSV.replace(",", "\t")),
        ("MOT16-99", "det.txt", MOT),
        ("MOT16-99", "out/MOT16-99.txt", MOT.replace(",", " ")),
        ("MOT16-99", "r.csv", CSV.replace("a/x.jpg,0", "clip.mp4,0").replace("b/x.jpg,0", "clip.mp4,2")),
    ],
)
def test_results_as_people_save_them(truth, name, content):
    summary = summarize(truth, write_file(name, content))
    assert (summary["miss_rate"], summary["boxes"], summary["proposals"][0]["mabo"]) == (0, 2, 100)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize(
    ("truth", "format"),
    [
        *((truth, format) for truth in ("scenes", "MOT16-99") for format in ("jsonl", "csv", "coco")),
        ("scenes", "yolo-conf"),
        ("MOT16-99", "mot"),
    ],
)
def test_what_the_writers_write_is_read_back(scene_dataset, truth, format, ids):
    truth = scene_dataset if truth == "scenes" else truth
    frames = [
        FrameResult(
            str(s.path), 0, None, 640, 480, Boxes(s.people, [1] * len(s.people)), s.id if ids else None
        )
        for s in load_dataset(truth).samples
    ]
    write_results(frames, "out", format)
    summary = summarize(truth, "out")
    assert (summary["miss_rate"], summary["proposals"][0]["mabo"]) == (0, pytest.approx(100, abs=0.1))


@pytest.mark.parametrize(
    ("truth", "name", "content", "message"),
    [
        ("labels.json", "r.json", [make_box(1), make_box(4)], "no image id 4"),
        ("labels.json", "r.json", [make_box(1, category_id=1)], "--category"),
        ("labels.json", "r.json", [make_box(1), make_box(2, category_id=0)], "--category"),
        ("labels.json", "r.json", [make_box(1, score=None)], "finite score"),
        ("labels.json", "r.json", [make_box(1, bbox=[9, 9, -1, 5])], "negative size"),
        ("labels.json", "r.json", [{"image_id": 1}], "'bbox' is missing"),
        ("labels.json", "r.json", "[{", "not valid JSON"),
        (
            "labels.json",
            "r.jsonl",
            make_json_line("a/x.jpg") + make_json_line("b/x.jpg"),
            "lacks 1 of the 3 labelled frames",
        ),
        ("labels.json", "r.jsonl", make_json_line("other.jpg", image_id=1), "no image other.jpg"),
        ("labels.json", "r.jsonl", make_json_line("c.jpg") + make_json_line("c.jpg")[:-9], "line 2"),
        (
            "labels.json",
            "r.jsonl",
            "".join(map(make_json_line, ["a/x.jpg", "b/x.jpg", "c.jpg", "d/c.jpg"])),
            "twice",
        ),
        ("labels.json", "r.csv", CSV.replace("a/", ""), "could be"),
        ("labels.json", "r.csv", CSV.replace("0.8", "0,8"), "line 3"),
        ("labels.json", "r.txt", MOT, "no video r"),
        ("MOT16-99", "MOT16-02/det/det.txt", MOT, "no video MOT16-02"),
        ("MOT16-99", "r.csv", CSV.replace("a/x", "MOT16-02/img1/000001"), "no image MOT16-02"),
        ("MOT16-99", "det.txt", MOT.replace("3,-1", "4,-1"), "only 3 frames"),
        ("MOT16-99", "det.txt", MOT.replace("1,-1,11", "0,-1,11"), "has frame 0"),
        ("MOT16-99", "det.txt", MOT[:-14], "line 2: not valid results: the row '3,-1,111,21,30,80' has 6"),
        ("MOT16-99", "det.txt", "1,-1,11\n" + MOT, "rows need 6 numbers"),
        ("MOT16-99", "det.txt", MOT.replace("3,-1", "#REF!,-1"), "#REF!"),
        ("MOT16-99", "det.txt", "some words", "det.txt"),
    ],
)
def test_results_that_do_not_fit_are_an_error(truth, name, content, message):
    with pytest.raises(BingpedError, match=re.escape(message)):
        load_results(write_file(name, content), load_dataset(truth))
