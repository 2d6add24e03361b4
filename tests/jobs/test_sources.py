import os
from pathlib import Path

import pytest

from bingped import BingpedError
from bingped.frames.source import Source
from bingped.jobs.inputs import find_sources


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    return make


def test_a_folder_gives_its_media_by_name_and_nothing_else(make):
    media = ["in/B.JPG", "in/a/x.png", "in/b c/x.png", "in/clip.MOV", "in/é.webp"]
    make(*media, "in/.hidden.jpg", "in/._B.JPG", "in/Thumbs.db", "in/notes.txt", "in/.cache/x.jpg")
    make("in/__MACOSX/x.jpg", "in/drawn/x.jpg", "in/drawn/.bingped-drawn")
    Path("in/a/loop").symlink_to("..")
    sources = find_sources(["in/"])
    assert [source.path for source in sources] == media
    assert [source.path for source in sources if source.kind == "video"] == ["in/clip.MOV"]


def test_each_folder_is_read_once_for_a_job_and_again_for_the_next(make, monkeypatch):
    make("in/a/x.jpg", "in/b/c/y.jpg", "in/notes.txt")
    read, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda directory: read.append(Path(directory)) or scandir(directory))
    assert len(find_sources(["in"])) == 2
    assert sorted(read) == list(map(Path, ["in", "in/a", "in/b", "in/b/c"]))
    make("in/a/z.jpg")
    assert len(find_sources(["in"])) == 3


def test_linked_folders_are_followed(make):
    make("in/a.jpg", "elsewhere/b.jpg")
    Path("in/link").symlink_to("../elsewhere")
    assert [source.path for source in find_sources(["in"])] == ["in/a.jpg", "in/link/b.jpg"]


def test_digits_name_a_camera_unless_such_a_folder_exists(make):
    make("2024/a.jpg")
    assert find_sources(["0"]) == [Source("0", "stream")]
    assert find_sources(["2024"]) == [Source("2024/a.jpg")]


@pytest.mark.parametrize(
    ("inputs", "images", "cause"),
    [
        (["empty"], None, "no images or videos"),
        (["0", "a.jpg"], None, "only input"),
        (["a.jpg"], "empty", "--images"),
    ],
)
def test_inputs_that_make_no_job_are_refused(make, inputs, images, cause):
    make("empty/notes.md", "a.jpg")
    with pytest.raises(BingpedError, match=cause):
        find_sources(inputs, images)
