"""Results as other tools write them: the person's boxes, or a refusal that names the cause."""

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

PERSON, DOG = [120, 50, 160, 150], [20, 100, 60, 180]
NORMALIZED_BOX = "0.7 0.5 0.2 0.5"
POLYGON = "0.6 0.25 0.8 0.25 0.8 0.75"


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    """Each data set has a person in image a, and b has nobody."""
    monkeypatch.chdir(tmp_path)
    write_files({"yolo/data.yaml": "names: [dog, person, cat]", "yolo/labels/a.txt": f"1 {NORMALIZED_BOX}"})
    Path("yolo/images").mkdir()
    for name in "ab":
        Image.new("L", (200, 200)).save(f"yolo/images/{name}.png")
    write_files({"coco.json": make_coco("ab", ["person", "dog"], [make_box(PERSON, 1, 0)])})
    write_files({"mot/gt/gt.txt": "1,1,121,51,40,100,1,1,1"})


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return Path(name).parts[0]


def make_box(xyxy, category, image="a", **fields):
    x1, y1, x2, y2 = xyxy
    return {
        "image_id": image,
        "category_id": category,
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "score": 0.5,
        **fields,
    }


def make_coco(images, classes, boxes, side=200):
    return {
        "images": [
            {"id": i, "file_name": f"{n}.png", "width": side, "height": side} for i, n in enumerate(images)
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(classes, 1)],
        "annotations": boxes,
    }


def make_json_line(source, **fields):
    return json.dumps({"source": source, "boxes": [], "scores": [], **fields}) + "\n"


@pytest.mark.parametrize(
    ("truth", "files"),
    [
        (
            "coco.json",
            {"r.json": make_coco("ba", ["dog", "person"], [make_box(DOG, 1, 1), make_box(PERSON, 2, 1)])},
        ),
        ("coco.json", {"r.json": [make_box(PERSON, 1, 1, file_name="a.png")]}),
        ("yolo", {"r.json": [make_box(DOG, 1, file_name="a.png"), make_box(PERSON, 2, file_name="a.png")]}),
        ("yolo", {"r.json": [make_box(DOG, 0), make_box(PERSON, 1), make_box(DOG, 2)]}),
        ("yolo", {"r.json": [make_box(DOG, 1), make_box(PERSON, 2), make_box(DOG, 3)]}),
        ("yolo", {"r/a.txt": f"0 0.2 0.2 0.1 0.1 0.9\n1 {NORMALIZED_BOX} 0.5"}),
        ("coco.json", {"r/a.txt": f"1 0.2 0.2 0.1 0.1 0.9\n0 {NORMALIZED_BOX} 0.5"}),
        *(
            ("yolo", {"r/a.txt": f"1 {cells} 0.5{id}"})
            for cells in (
                NORMALIZED_BOX,
                POLYGON,
                NORMALIZED_BOX + " 0.7 0.4 0.9" * 17,
                NORMALIZED_BOX + " 0.7 0.4" * 17,
            )
            for id in ("", " 1", " 12")
        ),
        (
            "yolo",
            {
                "r.csv": "Class,Confidence,xmin,ymin,xmax,ymax,Image\n"
                "dog,1,2,2,9,9,a.png\nperson,.5,120,50,160,150,a.png"
            },
        ),
        ("yolo", {"r.csv": "file;cx;cy;w;h;score;class_id\na.png;9;9;5;5;1;0\na.png;140;100;40;100;0,5;1"}),
        (
            "yolo",
            {
                "r.jsonl": make_json_line(
                    "a.png", boxes=[DOG, PERSON], scores=[1, 0.5], labels=["dog", "person"]
                )
                + make_json_line("b.png")
            },
        ),
        ("mot", {"r.txt": "1,4,121,51,40,100,0.5,0,-1\n1,5,9,9,40,100,0.9,2,-1"}),
        ("mot", {"r.csv": "source,frame,x1,y1,x2,y2,score,id\ndata/mot,0,120,50,160,150,0.5,7"}),
        ("mot", {"r.txt": "1,4,121,51,40,100,0.5,3.25,7.5,0"}),
        ("mot", {"r.csv": "id,frame,conf,x1,y1,x2,y2\n4,1,0.5,121,51,161,151"}),
    ],
)
def test_only_the_person_is_scored(truth, files):
    first, *others = load_results(write_files(files), load_dataset(truth))
    assert np.column_stack([first.xyxy, first.scores]).round(3).tolist() == [[*PERSON, 0.5]]
    assert not any(map(len, others))


@pytest.mark.parametrize(
    ("truth", "files", "message"),
    [
        ("coco.json", {"r.json": make_coco("xb", ["person"], [make_box(PERSON, 1, 0)])}, "no image x.png"),
        (
            "coco.json",
            {"r.json": make_coco("ab", ["dog"], [make_box(PERSON, 1, 0)])},
            r"1 \(dog\).*--category",
        ),
        (
            "coco.json",
            {"r.json": make_coco("ab", ["person"], [make_box(PERSON, 1, 0)], 640)},
            "200x200.*640x640",
        ),
        ("yolo", {"r.json": [make_box(DOG, 1), make_box(PERSON, 2)]}, "--category"),
        (
            "yolo",
            {"r/a.txt": f"0 {NORMALIZED_BOX} 0.5\n1 {NORMALIZED_BOX} 0.5\n16 {NORMALIZED_BOX} 0.5"},
            "--category",
        ),
        ("yolo", {"r/a.txt": f"0 {NORMALIZED_BOX} 0.5"}, "--category"),
        *(
            ("yolo", {"r/a.txt": f"1 {cells}"}, "need a score")
            for cells in (NORMALIZED_BOX, f"{NORMALIZED_BOX} 3", POLYGON)
        ),
        ("yolo", {"r/a.txt": f"1 {NORMALIZED_BOX}" + " 0.7 0.4 0.9" * 17}, "need a score"),
        ("yolo", {"r/a.txt": f"1 {NORMALIZED_BOX} 0.5\n" * 2}, "twice"),
        (
            "coco.json",
            {"r.json": [make_box(PERSON, 1, 0, bbox=PERSON)]},
            "r.json: its boxes seem to be corners",
        ),
        ("coco.json", {"r.json": [make_box([0.6, 0.25, 0.8, 0.75], 1, 0)]}, r"0\.\.1"),
        ("yolo", {"r.csv": "source,x1,y1,x2,score\na.png,120,50,40,1"}, "needs the columns"),
        ("mot", {"r.txt": "1,4,121,51,40,100"}, "could be frame,id,x,y,w,h or frame,x,y,w,h,score"),
        ("yolo", {"r/a.txt": f"1 1 {NORMALIZED_BOX}"}, "need a score"),
        ("mot", {"r.txt": '1,"1,121",51,40,100,1'}, "thousands or decimals"),
        ("yolo", {"r.csv": "source,x1,y1,x2,y2,score\na.png,120,50,40,100,1"}, "width and height"),
        ("yolo", {"r.csv": "source;x1;y1;x2;y2;score\na.png;120;50;1.160;150;0,5"}, "ambiguous"),
        ("mot", {"r.txt": "1,4,121,51,40,100,0.5,0,-1\n1,5,9,9,40,100,0.9,1,-1"}, "--category"),
    ],
)
def test_ambiguous_and_invalid_inputs_are_rejected(truth, files, message):
    with pytest.raises(BingpedError, match=message):
        load_results(write_files(files), load_dataset(truth))


def test_class_of_written_yolo_results_depends_only_on_their_contents():
    write_results([FrameResult("a.png", 0, None, 200, 200, Boxes([PERSON], [1]))], "r", "yolo-conf")
    for path in ("r", shutil.copytree("r", "copy", copy_function=shutil.copyfile)):
        with pytest.raises(BingpedError, match="--category"):
            load_results(path, load_dataset("yolo"))
        assert len(load_results(path, load_dataset("yolo"), category=0)[0]) == 1


def test_yolo_results_on_an_image_with_no_person_in_it():
    assert load_results(write_files({"r/b.txt": f"1 {NORMALIZED_BOX} 0.5"}), load_dataset("yolo"))[1].xyxy[
        0
    ] == pytest.approx(PERSON)


def test_the_boxes_themselves_show_a_wrong_class_or_centres():
    people = [[15 * i + 20, 50, 15 * i + 30, 150] for i in range(10)]
    dataset = load_dataset(
        write_files(
            {"ten.json": make_coco("a", ["person", "dog"], [make_box(item, 1, 0) for item in people])}
        )
    )
    swapped = [make_box(DOG, 1, 0), *(make_box(item, 2, 0) for item in people)]
    with pytest.raises(BingpedError, match="category 2 matches more people"):
        load_results(write_files({"r.json": swapped}), dataset)
    assert len(load_results("r.json", dataset, category=1)[0]) == 1
    with pytest.raises(BingpedError, match="centre"):
        load_results(
            write_files({"r.json": [make_box(np.add(item, [5, 50] * 2).tolist(), 1, 0) for item in people]}),
            dataset,
        )


def test_mot17s_results_count_once_if_they_agree():
    names, row = [f"MOT17-02-{name}" for name in ("DPM", "FRCNN", "SDP")], "1,1,121,51,40,100,1,1,1"
    dataset = load_dataset(write_files({f"MOT17/{name}/gt/gt.txt": row for name in names}))
    for item in (names[2:], names):
        assert load_results(write_files({f"r/{name}.txt": row for name in item}), dataset)[
            0
        ].xyxy.tolist() == [PERSON]
    write_files({f"r/{names[1]}.txt": row.replace("121", "5")})
    with pytest.raises(BingpedError, match="one sequence, with different results"):
        load_results("r", dataset)
    assert load_results("r", load_dataset(f"MOT17/{names[1]}"))[0].xyxy[0, 0] == 4


def test_frames_without_their_image_are_not_silently_dropped():
    rows = "1,1,121,51,40,100,1,1,1\n2,1,121,51,40,100,1,1,1"
    write_files({"mot/gt/gt.txt": rows, "mot/img1/000001.png": "", "r.txt": rows})
    with pytest.raises(BingpedError, match=r"no image for frame 2; name its gt\.txt"):
        load_results("r.txt", load_dataset("mot"))
    assert len(load_results("r.txt", load_dataset("mot/gt/gt.txt"))) == 2
