"""The models as a user of torch calls them: batches, tensors, other detectors' boxes and wrong arguments."""

import pickle
import pydoc
import subprocess
import sys
import threading

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor, to_dtype, to_image

import bingped
import frp
from bingped import BingpedError, Boxes, Proposer
from bingped.boxes import geometry
from bingped.frames.batches import map_images


@pytest.fixture(scope="module")
def detector():
    return frp.Detector.load()


@pytest.fixture(params=["proposer", "detector"])
def model(request, detector):
    return detector.proposer if request.param == "proposer" else detector


def assert_same_boxes(actual, expected):
    assert len(expected)
    np.testing.assert_array_equal(actual.xyxy, expected.xyxy)
    np.testing.assert_array_equal(actual.scores, expected.scores)


def test_a_torchvision_tensor_gives_the_boxes_of_its_file(model, scene, tmp_path):
    cv2.imwrite(tmp_path / "scene.png", scene.image)
    tensor, expected = pil_to_tensor(Image.open(tmp_path / "scene.png")), model(scene.image)
    floats = to_dtype(tensor, torch.float32, scale=True)
    for image in (tensor, to_image(tensor), floats, floats.half(), floats.clone().requires_grad_()):
        assert_same_boxes(model(image), expected)
    assert len(model(floats.bfloat16()))
    assert_same_boxes(model(tensor.flip(0), channels="bgr"), expected)
    assert_same_boxes(model(torch.tensor(scene.image)), expected)  # (H, W, C) is read as an array is.


def test_trackers_and_views_take_tensors(detector, scene):
    tensor = torch.tensor(scene.image).permute(2, 0, 1).flip(0)
    assert_same_boxes(frp.Tracker(detector)(tensor), frp.Tracker(detector)(scene.image))
    assert_same_boxes(bingped.View(detector)(tensor), detector(scene.image))


@pytest.mark.parametrize("jobs", [1, 3, None])
def test_a_batch_gives_each_images_result_in_order(model, scene, jobs):
    images = np.stack([scene.image, scene.image[:, ::-1], np.roll(scene.image, 50, axis=1)])
    expected = [model(image) for image in images]
    for batch in (list(images), iter(images), images, torch.tensor(images).permute(0, 3, 1, 2).flip(1)):
        for actual, boxes in zip(model(batch, jobs=jobs), expected, strict=True):
            assert_same_boxes(actual, boxes)
    assert model([], jobs=jobs) == []


def test_jobs_run_concurrently():
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(map_images(lambda _: barrier.wait(), np.zeros((3, 8, 8, 3)), None, jobs=3)) == [0, 1, 2]


def test_a_bad_image_is_named_by_its_index(detector, scene):
    with pytest.raises(BingpedError, match=r"image 1 of the batch: missing\.jpg"):
        detector([scene.image, "missing.jpg"], jobs=2)


@pytest.mark.parametrize("mode", ["plain", "full"])
def test_the_detector_refines_given_proposals_and_finds_no_others(detector, scene, mode):
    detector = detector.with_options(mode=mode)
    gt_boxes = scene.xyxy[np.argsort(-geometry.compute_heights(scene.xyxy))[:2]]
    shifted = gt_boxes + 0.08 * geometry.compute_heights(gt_boxes)[:, None] * [1, 0, 1, 0]
    proposals = np.vstack([shifted, [[0, 0, 40, 100], [300, 300, 300, 300]]])
    people = detector(scene.image, proposals=proposals)
    assert len(people) == 2
    assert (
        geometry.compute_pairwise_iou(gt_boxes, people.xyxy).max(axis=1)
        > geometry.compute_pairwise_iou(gt_boxes, shifted).max(axis=1)
    ).all()
    for other_form in (torch.tensor(proposals), proposals.tolist(), Boxes(proposals, [-5, 9, 30, 0])):
        assert_same_boxes(detector(scene.image, proposals=other_form), people)
    assert [len(boxes) for boxes in detector([scene.image] * 2, proposals=[[], proposals])] == [0, 2]
    assert len(detector(scene.image, top=1, proposals=proposals)) == 1


def test_the_classifier_takes_boxes_tensors_and_batches(detector, scene):
    expected = detector.classifier(scene.image, scene.xyxy)
    np.testing.assert_array_equal(detector.classifier(scene.image, Boxes(scene.xyxy, expected)), expected)
    first, second = detector.classifier([scene.image] * 2, [torch.tensor(scene.xyxy), Boxes.empty()])
    assert first.tolist() == expected.tolist() and second.shape == (0,)


def test_a_torch_device_reaches_every_network(scene):
    assert len(frp.Detector.load(device=torch.device("cpu"))(scene.image))
    detector = frp.Detector.load(device=torch.device("cuda", 1))
    state = pickle.dumps(detector)
    assert b"cuda:1" in state and b"\x8c\x03cpu" not in state  # The second is "cpu" as pickle writes it.
    with pytest.raises(BingpedError, match="device 'cuda:1'"):
        detector.proposer(scene.image)


@pytest.mark.parametrize(
    ("load", "options"),
    [
        (Proposer.load, {"model": None}),
        (Proposer.load, {"min_height": "40"}),
        (Proposer.load, {"max_height": (40, 80)}),
        (Proposer.load, {"threshold": np.zeros(2)}),
        (Proposer.load, {"device": 0}),
        (frp.Detector.load, {"path": 3}),
        (frp.Detector.load, {"proposer": 100}),
        (frp.Detector.load, {"mode": 1}),
        (frp.Detector.load, {"cfrp_threshold": "0.5"}),
        (frp.Detector.load, {"sfrp_threshold": True}),
        (frp.Detector.load, {"device": "gpu"}),
        (frp.Classifier.load, {"path": 0}),
        (frp.Tracker.load, {"min_score": "high"}),
    ],
)
def test_a_wrong_option_fails_on_loading_and_is_named(load, options):
    with pytest.raises(BingpedError, match=next(iter(options))):
        load(**options)


@pytest.mark.parametrize(
    "arguments",
    [
        {"top": "5"},
        {"min_score": "0.5"},
        {"channels": "RGB "},
        {"jobs": 0},
        {"proposals": "boxes.json"},
        {"proposals": [[10, 10, 5, 40]]},
        {"proposals": np.zeros((2, 5))},
    ],
)
def test_a_wrong_argument_of_a_call_is_named(detector, scene, arguments):
    with pytest.raises(BingpedError, match=next(iter(arguments))):
        detector(scene.image, **arguments)


def test_a_batch_needs_proposals_for_each_image(detector, scene):
    for proposals in (scene.xyxy, [scene.xyxy]):
        with pytest.raises(BingpedError, match="proposals must be a list with one item for each of 4 images"):
            detector([scene.image] * 4, proposals=proposals)


def test_repr_is_one_line(detector, scene):
    for value in (detector, detector.proposer, detector.classifier, detector.proposer(scene.image)):
        assert "\n" not in repr(value) and len(repr(value)) < 140


@pytest.mark.parametrize("model_class", [Proposer, frp.Detector, frp.Classifier])
def test_help_opens_with_an_example_and_hides_internals(model_class):
    text = pydoc.render_doc(model_class, renderer=pydoc.plaintext)
    assert f"{model_class.__name__}.load(" in "".join(text.splitlines()[:7]) and "__call__(" in text
    assert not any(name in text for name in ("from_file", "Pyramid", "__dataclass", "Network"))


def test_bingped_leads_to_frp_and_to_its_subpackages():
    assert "frp.Detector.load()" in bingped.__doc__
    with pytest.raises(AttributeError, match=r"use frp\.Detector"):
        bingped.Detector  # noqa: B018
    subprocess.run([sys.executable, "-c", "import bingped; bingped.svm.SvmDetector"], check=True)
