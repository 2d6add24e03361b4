"""No output replaces a file of labels, unless `overwrite` is set."""

import json
from pathlib import Path

import pytest

from bingped import BingpedError, Boxes
from bingped.results import FrameResult
from bingped.writers import FORMATS, check_not_label_file, write_results, writes_directory

LABEL_FILES = {
    "gt/gt.txt": "1,1,11,21,30,80,1,-1,-1,-1\n",
    "MOT16-02.txt": "1,1,11,21,30,80,1,1,0.5\n",
    "tracks.csv": "frame,id,x,y,w,h,flag\n1,1,11,21,30,80,1\n",
    "labels.csv": "filename,class,xmin,ymin,xmax,ymax\na.jpg,person,1,2,30,80\n",
    "annotations.json": json.dumps({"images": [], "annotations": []}),
    "bdd.json": json.dumps([{"labels": [{"box2d": {}}]}]),
    "labelme.json": json.dumps({"shapes": []}),
    "a.txt": "0 0.5 0.5 0.1 0.3\n",
    "a.xml": "<annotation></annotation>",
    "anno_val.mat": "MATLAB 5.0 MAT-file, Platform: GLNXA64",
    "data.yaml": "names: [person]\n",
    "classes.txt": "person\n",
}


def make_results(track_ids=None):
    return [FrameResult("0", 3, 0.1, 200, 100, Boxes([[10, 20, 40, 100]], [0.75], track_ids))]


@pytest.mark.parametrize("name", LABEL_FILES)
def test_label_file_is_replaced_only_with_overwrite(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(LABEL_FILES[name])
    (link := tmp_path / "link.out").symlink_to(path)
    for output in (path, link):
        with pytest.raises(BingpedError, match=r"holds labels.*--overwrite"):
            write_results(make_results(), output, "mot")
    assert path.read_text() == LABEL_FILES[name]
    write_results(make_results(), path, "mot", overwrite=True)
    assert path.read_text().startswith("4,-1,")


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".json", ".mat"])
@pytest.mark.parametrize("track_ids", [None, [1]])
@pytest.mark.parametrize("format", [name for name in FORMATS if not writes_directory(name)])
def test_earlier_results_are_replaced(tmp_path, format, track_ids, suffix):
    path = tmp_path / f"out{suffix}"
    write_results(make_results(track_ids), path, format)
    write_results([], path, "coco")
    assert json.loads(path.read_text()) == []


@pytest.mark.parametrize(
    "contents",
    [
        b"source,frame,x1,y1,x2,y2,score,id\n",
        b"source,frame,x1,y1,x2,y2,score,id\nclip.mp4,0,1,2,30,80,1.0,1\n",
        b"id,first_frame,last_frame,first_time,last_time,seconds,frames\n1,0,30,0,1,1,31\n",
    ],
)
def test_empty_tracks_and_reports_are_not_labels(tmp_path, contents):
    (path := tmp_path / "out.csv").write_bytes(contents)
    write_results(make_results(), path)
    assert path.read_bytes() != contents


def test_images_and_videos_are_not_labels(scene_dataset):
    for path in [
        *scene_dataset.parent.glob("images/*"),
        *Path(__file__).parents[1].glob("frames/videos/*.mp4"),
    ]:
        check_not_label_file(path)
    with pytest.raises(BingpedError):
        check_not_label_file(scene_dataset)
