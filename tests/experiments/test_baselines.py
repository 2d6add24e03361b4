import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest

from bingped import BingpedError, load_dataset
from bingped.boxes import geometry
from bingped.experiments.baselines.networks import IntelPersonDetector, Yolo11
from bingped.experiments.baselines.opencv import HogSlidingWindow, SelectiveSearch
from bingped.experiments.baselines.openvino import CompiledModel, import_openvino, read_model

PEERS = {
    "YOLO11n": (Yolo11, "yolo11n_int8_openvino_model"),
    "Intel 0201": (IntelPersonDetector, "person-detection-0201.xml"),
    "Intel 0202": (IntelPersonDetector, "person-detection-0202/FP16-INT8"),
}


@pytest.fixture
def weights():
    directory = os.environ.get("BINGPED_PEERS")
    if not directory:
        pytest.skip("set BINGPED_PEERS to a directory of the peers' weights")
    return Path(directory)


@pytest.fixture(scope="module")
def crossing(data):
    """A 640x480 street frame with several large people."""
    return next(s for s in load_dataset(data / "street").samples if s.size == (640, 480))


def compute_recall(sample, boxes):
    return (geometry.compute_pairwise_iou(sample.people, boxes.xyxy).max(axis=1) >= 0.5).mean()


def test_selective_search_finds_a_plain_rectangle():
    image = np.zeros((90, 120, 3), np.uint8)
    image[20:70, 40:65] = 40, 200, 90
    boxes = SelectiveSearch()(image)
    assert geometry.compute_pairwise_iou(np.array([[40, 20, 65, 70]]), boxes.xyxy).max() > 0.8
    assert (np.diff(boxes.scores) < 0).all()


def test_hog_boxes_fit_the_person_and_not_the_window(crossing):
    boxes = HogSlidingWindow()(crossing.image())[:3]
    assert (
        geometry.compute_pairwise_iou(geometry.apply_aspect_ratio(crossing.people, 0.41), boxes.xyxy).max()
        > 0.75
    )


@pytest.mark.parametrize("shape", [(1, 1), (95, 640), (96, 32), (100, 20), (127, 63), (480, 31)])
def test_hog_on_a_frame_smaller_than_its_window(shape):
    assert len(HogSlidingWindow()(np.zeros((*shape, 3), np.uint8))) == 0


@pytest.mark.parametrize("name", PEERS)
def test_a_network_finds_large_people_and_threads_may_share_it(weights, crossing, name):
    network_class, path = PEERS[name]
    network, image = network_class(weights / path), crossing.image()
    boxes = network(image)
    assert network.name == name and (np.diff(boxes.scores) <= 0).all()
    assert compute_recall(crossing, boxes[boxes.scores >= network.min_score]) > 0.8
    with ThreadPoolExecutor(2) as threads:
        thread_results = list(threads.map(network, [image, image[:9, :1], image, image[::-1].copy()]))
    assert all(np.array_equal(other.xyxy, boxes.xyxy) for other in thread_results[::2])


def test_yolo_decoding_matches_the_full_graph(weights, crossing):
    square = cv2.resize(crossing.image(), (640, 640))
    full_model = read_model(weights / PEERS["YOLO11n"][1] / "yolo11n.xml")
    cells = CompiledModel(full_model, 255)(square[..., ::-1].copy())[0][0].T
    expected = cells[cells[:, 4].argmax()]
    best = Yolo11(weights / PEERS["YOLO11n"][1])(square)[0]
    assert [*geometry.compute_centers(best.xyxy)[0], *geometry.compute_sizes(best.xyxy)[0]] == pytest.approx(
        expected[:4], abs=2
    )
    assert best.scores[0] == pytest.approx(expected[4], abs=0.02)


@pytest.fixture
def other_model(tmp_path):
    """It gives its input back, as planes."""
    if not find_spec("openvino"):
        pytest.skip("needs OpenVINO")
    opset = import_openvino("openvino.opset13")
    planes = opset.parameter([1, 3, 2, 4], np.float32)
    import_openvino().save_model(
        import_openvino().Model([opset.relu(planes)], [planes]), tmp_path / "other.xml"
    )
    return tmp_path / "other.xml"


def test_bytes_reach_a_network_as_planes(other_model):
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    (planes,) = CompiledModel(read_model(other_model), 255)(image)
    assert planes[0] == pytest.approx(image.transpose(2, 0, 1) / 255, rel=0.01)


@pytest.mark.parametrize("network_class", [Yolo11, IntelPersonDetector])
def test_wrong_weights_are_named(network_class, other_model):
    with pytest.raises(BingpedError, match=r"other\.xml: is not"):
        network_class(other_model.parent)
    other_model.write_text("<net")
    with pytest.raises(BingpedError, match=r"other\.xml: damaged"):
        network_class(other_model)
    other_model.with_suffix(".bin").unlink()
    with pytest.raises(BingpedError, match=r"other\.bin: no such file"):
        network_class(other_model)


@pytest.mark.skipif(not find_spec("openvino"), reason="needs OpenVINO")
def test_openvino_never_loads_its_telemetry(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit(7)")

    def run_program(program):
        return subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode

    assert run_program("import openvino") == 7
    assert (
        run_program(
            "from bingped.experiments.baselines.openvino import import_openvino; import_openvino().Core()"
        )
        == 0
    )


def test_without_openvino_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(BingpedError, match=r"bingped\[peers\]"):
        import_openvino()


def test_without_contrib_the_package_is_named(monkeypatch):
    monkeypatch.delattr(cv2, "ximgproc")
    with pytest.raises(BingpedError, match="opencv-contrib-python-headless"):
        SelectiveSearch()
