import json
import os
from pathlib import Path

import pytest

from bingped.datasets import load_dataset, scenes


@pytest.fixture(scope="session")
def data():
    """The directory of third-party data, which is not part of the project."""
    directory = os.environ.get("BINGPED_DATA")
    if not directory:
        pytest.skip("set BINGPED_DATA to the directory of third-party data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def test_set(data):
    """Load one of the five test sets by name, with its completed labels where it has them."""

    def load(name):
        completed = data / "completed" / f"{name}.json"
        return load_dataset(completed if completed.exists() else data / name, data / name / "images")

    return load


@pytest.fixture(scope="session")
def scene():
    """One drawn 640x480 street: `.image` (BGR, read-only) and `.xyxy` of its four people."""
    drawn_scene = scenes.draw_scene(seed=0)
    drawn_scene.image.flags.writeable = False
    return drawn_scene


@pytest.fixture(scope="session")
def scene_dataset(tmp_path_factory):
    """The `annotations.json` of 20 drawn scenes, with `images/` beside it. Shared: copy it to change it."""
    return scenes.write_dataset(tmp_path_factory.mktemp("scenes"), count=20)


@pytest.fixture(scope="session")
def scene_photo(scene_dataset):
    """`scene` as a JPEG file."""
    return scene_dataset.parent / "images" / "scene_000.jpg"


@pytest.fixture
def three_images(tmp_path, monkeypatch):
    """Work beside a labels.json with two images of one name, each with a person, and an empty image."""
    monkeypatch.chdir(tmp_path)
    names = enumerate(["a/x.jpg", "b/x.jpg", "c.jpg"], 1)
    document = {
        "images": [{"id": id, "file_name": name, "width": 200, "height": 200} for id, name in names],
        "annotations": [
            {"image_id": id, "category_id": 3, "bbox": [x, 20, 30, 80], "score": 1}
            for id, x in ((1, 10), (2, 110))
        ],
        "categories": [{"id": 1, "name": "car"}, {"id": 3, "name": "person"}],
    }
    Path("labels.json").write_text(json.dumps(document))


@pytest.fixture(scope="session")
def write_video():
    """Encode BGR `frames` with PyAV. `prepare` may change the stream first. It returns the path."""
    import av

    def write(path, frames, codec="libx264", fps=10, format=None, prepare=None, **options):
        with av.open(str(path), "w", format) as container:
            stream = container.add_stream(codec, fps, options)
            stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
            stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            stream.cctx.thread_count = 1
            if prepare:
                prepare(stream)
            for image in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            container.mux(stream.encode(None))
        return Path(path)

    return write
