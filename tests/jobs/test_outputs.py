"""Nothing that a user has is replaced by something worth less."""

import shutil
from pathlib import Path

import pytest

LABELS = "0 0.5 0.5 0.1 0.3\n"


@pytest.fixture
def images(photos):
    Path("images").mkdir()
    for name in ("000.jpg", "001.jpg"):
        shutil.copy(photos / name, "images")
    return "images"


def read_contents(path):
    return {file.name: file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


@pytest.mark.parametrize("edited", [False, True])
def test_a_directory_format_replaces_only_what_bingped_wrote(bingped, images, edited):
    arguments = "extract", images, "--format", "yolo", "-o", "labels"
    Path("labels").mkdir()
    if edited:
        for top in (3, 2):
            bingped(*arguments, "--top", top)
        assert Path("labels/001.txt").read_text().count("\n") == 2
    Path("labels/001.txt").write_text(LABELS)
    before = read_contents(Path("labels"))
    assert "labels/001.txt: was not written by bingped" in bingped(*arguments, status=1).stderr
    assert read_contents(Path("labels")) == before
    bingped(*arguments, "--overwrite")
    assert Path("labels/001.txt").read_text() != LABELS


def test_a_conflict_that_shows_only_at_the_end_loses_neither_side(bingped, video):
    Path("labels").mkdir()
    Path("labels/long_3.txt").write_text(LABELS)
    stderr = bingped("extract", video, "--end", 4, "--format", "yolo", "-o", "labels", status=1).stderr
    assert read_contents(Path("labels")) == {"long_3.txt": LABELS.encode()}
    assert "labels.new" in stderr and len(read_contents(Path("labels.new"))) == 4


def test_drawing_replaces_only_images_that_bingped_drew(bingped, images):
    shutil.copytree(images, "originals")
    assert "--overwrite" in bingped("extract", images, "--draw", "originals", status=1).stderr
    assert read_contents(Path("originals")) == read_contents(Path(images))
    Path("originals/000.jpg").rename("originals/other.jpg")
    for _ in range(2):
        bingped("extract", "images/000.jpg", "--draw", "originals")


@pytest.mark.parametrize(
    ("format", "name", "fallback_name"),
    [("csv", "out.csv", "out.partial.csv"), ("yolo", "out", "out.partial")],
)
def test_a_run_with_failures_keeps_the_earlier_output(bingped, images, format, name, fallback_name):
    arguments = "extract", images, "--format", format, "-o", name
    bingped(*arguments)
    complete = read_contents(Path(name))
    Path("images/001.jpg").write_text("gone")
    assert fallback_name in bingped(*arguments, "--top", 1, status=1).stderr
    assert read_contents(Path(name)) == complete and read_contents(Path(fallback_name))
    assert "partial-2" in bingped(*arguments, "--top", 1, status=1).stderr
    bingped(*arguments, "--top", 1, "--overwrite", status=1)
    assert read_contents(Path(name)) != complete


def test_a_damaged_video_keeps_its_earlier_drawing(bingped):
    data = (Path(__file__).parents[1] / "frames" / "videos" / "plain.mp4").read_bytes()
    Path("a.mp4").write_bytes(data[: len(data) * 7 // 10])
    Path("drawn.mp4").write_text("whole")
    assert "drawn.partial.mp4" in bingped("extract", "a.mp4", "--draw", "drawn.mp4", status=1).stderr
    assert Path("drawn.mp4").read_text() == "whole"


@pytest.mark.parametrize("failure", [["missing.jpg"], ["images", "--model", "missing.npz"]])
@pytest.mark.parametrize("format", ["csv", "yolo"])
def test_a_failed_job_leaves_no_directories(bingped, images, failure, format):
    bingped("extract", *failure, "--format", format, "-o", "new/er/out", "--draw", "new/drawn", status=1)
    assert [path.name for path in Path().iterdir()] == [images]


@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("gt/gt.txt", "1,1,11,21,30,80,1,1,1\n", ["track", "--fps=10", "--format=mot", "-o"]),
        ("annotations.json", '{"images": [], "annotations": []}', ["extract", "-o"]),
        ("labels.csv", "file,x1,y1,x2,y2\na.jpg,1,2,30,80\n", ["track", "--fps=10", "--people"]),
    ],
)
def test_job_replaces_labels_only_with_overwrite(bingped, images, name, content, arguments):
    Path("gt").mkdir()
    Path(name).write_text(content)
    assert "holds labels" in bingped(*arguments, name, images, status=1).stderr
    assert Path(name).read_text() == content
    if arguments[0] == "extract":
        bingped(*arguments, name, images, "--overwrite")
        assert Path(name).read_text().startswith("[")
