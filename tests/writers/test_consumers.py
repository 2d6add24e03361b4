"""Perfect results, written by us and read by the real consumer, must match the labels exactly."""

import sys
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from unittest.mock import MagicMock

import numpy as np
import pytest

from bingped import Boxes, load_dataset
from bingped.results import FrameResult
from bingped.writers import write_results


@pytest.fixture(scope="module")
def exact_results(scene_dataset):
    return [
        FrameResult(str(s.path), 0, None, 640, 480, Boxes(s.xyxy, [0.9, 0.8, 0.7, 0.6]), s.id)
        for s in load_dataset(scene_dataset).samples
    ]


def test_pycocotools(exact_results, scene_dataset, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    write_results(exact_results, tmp_path / "results.json")
    truth = COCO(scene_dataset)
    evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), "bbox")
    evaluation.params.iouThrs = np.array([0.9999])
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval["recall"][0, 0, 0, -1] == 1


def test_supervision_reads_yolo_labels(exact_results, scene_dataset, tmp_path):
    from supervision import DetectionDataset

    write_results(exact_results, tmp_path / "labels", "yolo")
    (tmp_path / "data.yaml").write_text("names: [person]")
    paths = scene_dataset.parent / "images", tmp_path / "labels", tmp_path / "data.yaml"
    labels = DetectionDataset.from_yolo(*map(str, paths)).annotations
    for result in exact_results:
        np.testing.assert_allclose(labels[result.source].xyxy, result.boxes.xyxy, atol=0.01)


def test_motmetrics(exact_results, tmp_path):
    from motmetrics.io import loadtxt

    write_results(exact_results, tmp_path / "det.txt", "mot")
    table = loadtxt(tmp_path / "det.txt", fmt="mot15-2D")
    assert table.index.get_level_values("FrameId").tolist() == np.repeat(range(1, 21), 4).tolist()
    xyxy = np.vstack([result.boxes.xyxy for result in exact_results])
    np.testing.assert_array_equal(table[["X", "Y"]], xyxy[:, :2])  # It takes the 1 off again.
    np.testing.assert_array_equal(table[["Width", "Height"]], xyxy[:, 2:] - xyxy[:, :2])
    assert table["Confidence"].tolist() == [0.9, 0.8, 0.7, 0.6] * 20


@pytest.fixture
def edge_case_results(exact_results):
    """With an empty image and tied scores, which is where proposal loaders stumble."""
    tied = [replace(result, boxes=Boxes(result.boxes.xyxy, np.ones(4))) for result in exact_results]
    return [replace(tied[0], boxes=Boxes.empty()), *tied[1:]]


def test_detectron2(edge_case_results, scene_dataset, tmp_path):
    data = pytest.importorskip("detectron2.data", reason="Detectron2 is not installed")
    write_results(edge_case_results, tmp_path / "proposals.pkl", "detectron2")
    records = data.datasets.load_coco_json(str(scene_dataset), "images")
    records = data.load_proposals_into_dataset(records, str(tmp_path / "proposals.pkl"))
    for record, result in zip(records, edge_case_results, strict=True):
        unchanged = data.transforms.TransformList([])
        data.detection_utils.transform_proposals(record, (480, 640), unchanged, proposal_topk=1000)
        np.testing.assert_array_equal(record["proposals"].proposal_boxes.tensor, result.boxes.xyxy)


def test_mmdetection(edge_case_results, scene_dataset, tmp_path, monkeypatch):
    pytest.importorskip("mmdet", reason="MMDetection is not installed")
    if not find_spec("mmcv._ext"):  # mmcv-lite lacks the compiled operators, which loading never calls.
        monkeypatch.setitem(sys.modules, "mmcv._ext", MagicMock(__spec__=ModuleSpec("mmcv._ext", None)))
    from mmdet.datasets import CocoDataset
    from mmdet.datasets.transforms import LoadProposals

    write_results(edge_case_results, tmp_path / "proposals.pkl", "mmdetection")
    dataset = CocoDataset(
        data_root=str(scene_dataset.parent),
        ann_file=scene_dataset.name,
        data_prefix={"img": "images/"},
        proposal_file=str(tmp_path / "proposals.pkl"),
        pipeline=[LoadProposals()],
        test_mode=True,
    )
    for index, result in enumerate(edge_case_results):
        np.testing.assert_array_equal(dataset[index]["proposals"], result.boxes.xyxy)
