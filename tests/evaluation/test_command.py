"""The options and the output of `bingped evaluate`."""

import json
from pathlib import Path

import pytest
from PIL import Image

CSV = "source,frame,x1,y1,x2,y2,score\na/x.jpg,0,10,20,40.0,100,0.9\nb/x.jpg,0,110,20,140,100,0.8\n"
pytestmark = pytest.mark.usefixtures("three_images")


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


def make_json_line(source, **fields):
    return json.dumps({"source": source, "frame": 0, "boxes": [], "scores": [], **fields}) + "\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--subset=huge", "Scale=large"),
        ("--protocol=waymo", "citypersons"),
        ("--budgets=0", "--budgets"),
        ("--plot=curves.txt", ".png"),
    ],
)
def test_bad_options_name_the_choices(run, option, message):
    result = run("labels.json", write_file("r.csv", CSV), option)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_category_can_be_named(summaries):
    [summary] = summaries(
        "labels.json", write_file("r.json", [make_box(1, category_id=1), make_box(2)]), "--category", 1
    )
    assert summary["miss_rate"] == 50


def test_yolo_labels_need_no_images(summaries):
    write_file("labels/x.txt", "0 0.125 0.3 0.15 0.4")
    write_file(
        "r.jsonl", make_json_line("x.jpg", width=200, height=200, boxes=[[10, 20, 40, 100]], scores=[1])
    )
    assert summaries("labels", "r.jsonl")[0]["miss_rate"] == 0
    assert (
        summaries(
            "labels", write_file("r.json", [make_box(1, image_id="x", category_id=0)]), "--image-size=200x200"
        )[0]["recall"]
        == 100
    )


def test_comparison_names_what_it_measured_and_what_it_could_not(run):
    full = [make_box(1), *[make_box(3)] * 12]
    result = run(
        "labels.json",
        write_file("short.json", [make_box(1)]),
        write_file("$full$.json", full),
        "--budgets=10",
        "--plot=p.png",
    )
    lines = [" ".join(row.split()) for row in result.stdout.splitlines()]
    assert lines[:3] == [
        "Labels: labels.json (COCO)",
        "Protocol: caltech, no border rule",
        "Subset: Reasonable: 3 images, 2 people, 0 ignored",
    ]
    assert lines[5:7] == [
        "short.json 50.00 50.00 100.00 50.00 0.00 1",
        "$full$.json 50.00 50.00 7.69 50.00 4.00 13",
    ]
    assert "short.json: the curve ends early" in result.stdout
    assert "short.json: holds at most 1 boxes per image" in result.stdout
    assert "$full$.json: the curve" not in result.stdout and "$full$.json: holds" not in result.stdout
    assert Image.open("p.png").width > 1000


def test_empty_results_are_scored_and_plotted(summaries):
    rows = summaries(
        "labels.json", write_file("r.json", []), "--subset=All", "--subset=near", "--interval", "--plot=p.svg"
    )
    assert [(summary["subset"], summary["miss_rate_interval"]) for summary in rows] == [
        ("All", [100, 100]),
        ("Scale=near", [100, 100]),
    ]
    assert Path("p.svg").stat().st_size


def test_results_that_do_not_fit_end_the_command(run):
    result = run("labels.json", write_file("r.json", [make_box(1), make_box(4)]))
    assert (result.exit_code, result.stdout, "no image id 4" in result.stderr) == (1, "", True)


def test_the_person_option_and_the_size_check(run, summaries):
    arguments = "labels.json", write_file("r.json", [make_box(1), make_box(2)]), "--person=0"
    write_file("labels.json", Path("labels.json").read_text().replace('"person"', '"0"'))
    assert summaries(*arguments)[0]["recall"] == 100
    Image.new("L", (100, 100)).save("c.jpg")
    assert "200x200, but the image is 100x100" in run(*arguments).stderr
