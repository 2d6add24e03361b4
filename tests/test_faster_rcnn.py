"""The torchvision adapters."""

import pickle
import runpy
import sys
from functools import partial
from pathlib import Path

import bingped.models
import numpy as np
import pytest
import torch
from torchvision.models.detection import FasterRCNN, RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

from bingped import BingpedError, Boxes, Proposer
from bingped.faster_rcnn import use_proposer
from frp.faster_rcnn import add_frp

LEFT, RIGHT, FAR = [16, 16, 48, 112], [80, 16, 112, 112], [160, 16, 192, 112]


def build_model(class_count=2):
    """Features are the image's mean brightness in 8x8 cells, and the model doubles a 128x256 image."""
    torch.manual_seed(0)
    backbone = torch.nn.AvgPool2d(8)
    backbone.out_channels = 3
    return FasterRCNN(
        backbone,
        min_size=256,
        max_size=512,
        image_mean=[0] * 3,
        image_std=[1] * 3,
        rpn_anchor_generator=AnchorGenerator(((64,),), ((2.5,),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 2),
        box_head=TwoMLPHead(12, 8),
        box_predictor=FastRCNNPredictor(8, class_count),
    ).eval()


def build_brightness_detector(*boxes):
    """Proposes `boxes`, predicts zero deltas, and classifies a box as a person if over a quarter is white."""
    model = use_proposer(
        build_model(), lambda bgr, top: Boxes(np.reshape(boxes, (-1, 4)), np.ones(len(boxes)))
    )
    model.roi_heads.box_head = torch.nn.Flatten()
    predictor = model.roi_heads.box_predictor = FastRCNNPredictor(12, 2)
    for parameter in predictor.parameters():
        parameter.data.zero_()
    predictor.cls_score.weight.data[1], predictor.cls_score.bias.data[1] = 40 / 12, -10
    return model


class LeftSideClassifier:
    """Scores 1 for a box in the left half of the original image, and 0 otherwise."""

    tfrp_threshold = cfrp_threshold = 0.5

    def __call__(self, bgr, xyxy):
        return np.float32(xyxy[:, 0] < 128)


def draw_image(*white_boxes):
    image = torch.zeros(3, 128, 256)
    for x1, y1, x2, y2 in white_boxes:
        image[:, y1:y2, x1:x2] = 1
    return image


def detect_boxes(model, *images):
    return [sorted(result["boxes"].round().tolist()) for result in model(list(images))]


def test_heads_get_proposals_in_resized_coordinates(scene):
    images = [scene.image.copy(), scene.image[100:, :250].copy()]
    model, head_inputs = use_proposer(build_model(), "default", top=20), []
    model.roi_heads.register_forward_pre_hook(
        lambda _, inputs: head_inputs.extend(zip(*inputs[1:3], strict=True))
    )
    model([to_tensor(bgr).flip(0) for bgr in images])
    for bgr, (proposals, (height, width)) in zip(images, head_inputs, strict=True):
        box_scale = [width / bgr.shape[1], height / bgr.shape[0]] * 2
        np.testing.assert_allclose(proposals, Proposer.load()(bgr, 20).xyxy * box_scale, rtol=1e-5)


def test_sfrp_rejects_a_low_half_score_and_cfrp_a_low_classifier_score():
    image = draw_image(LEFT, [80, 16, 92, 112], FAR)

    def detect_in_mode(mode):
        model = build_brightness_detector(LEFT, RIGHT, FAR)
        return detect_boxes(
            add_frp(model, mode, classifier=LeftSideClassifier()) if mode else model, image, draw_image(RIGHT)
        )

    assert detect_in_mode(None) == [[LEFT, RIGHT, FAR], [RIGHT]]
    assert detect_in_mode("compact") == [[LEFT, FAR], [RIGHT]]
    assert detect_in_mode("full") == [[LEFT], [RIGHT]]


def test_tfrp_drops_negatives_with_a_high_classifier_score():
    model = add_frp(
        build_brightness_detector(LEFT, RIGHT, FAR), "full", classifier=LeftSideClassifier()
    ).train()
    pooled = []
    model.roi_heads.box_roi_pool.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[1][0] / 2))
    losses = model([draw_image(LEFT)], [{"boxes": torch.tensor([LEFT]).float(), "labels": torch.tensor([1])}])
    assert pooled[0].tolist() == [LEFT, FAR, LEFT]  # torchvision appends the ground-truth box.
    assert pooled[1].tolist() == [[16, 16, 32, 112], [16, 16, 32, 112], [176, 16, 192, 112]]
    assert losses["loss_classifier"] < 0.01 and losses["loss_halves"] < 0.01


def test_zero_thresholds_give_torchvisions_output(scene):
    images, model = [to_tensor(scene.image.copy())], build_model()
    (expected,), state_keys = model(images), list(model.state_dict())
    add_frp(model, "compact", classifier=LeftSideClassifier(), sfrp_threshold=0)
    assert len(expected["boxes"]) and list(model.state_dict()) == state_keys
    torch.testing.assert_close(model(images), [expected])


def test_frames_with_no_proposals_or_no_people():
    assert detect_boxes(
        add_frp(build_brightness_detector(), "full", classifier=LeftSideClassifier()), draw_image()
    ) == [[]]
    empty_targets = [{"boxes": torch.empty(0, 4), "labels": torch.empty(0, dtype=torch.long)}]
    for boxes in ([FAR], [LEFT], []):  # TFRP leaves no sample of the second.
        for model in (
            build_brightness_detector(*boxes),
            add_frp(build_brightness_detector(*boxes), "full", classifier=LeftSideClassifier()),
        ):
            loss = sum(model.train()([draw_image()], empty_targets).values())
            loss.backward()
            assert loss.isfinite() and all(weight.grad.isfinite().all() for weight in model.parameters())


def test_the_adapted_model_pickles(scene):
    model, images = add_frp(use_proposer(build_model()), "full"), [to_tensor(scene.image.copy()).flip(0)]
    (expected,) = model(images)
    assert len(expected["boxes"])
    torch.testing.assert_close(pickle.loads(pickle.dumps(model))(images), [expected])


@pytest.mark.parametrize("as_path", [False, True])
def test_use_proposer_loads_a_model_name_or_path(as_path):
    name = Path(bingped.models.__file__).with_name("paper.npz") if as_path else "paper"
    model = use_proposer(build_model(), name)
    np.testing.assert_array_equal(model.rpn.proposer.template, Proposer.load("paper").template)


@pytest.mark.parametrize("adapt", [use_proposer, partial(add_frp, mode="full")])
def test_a_model_without_an_rpn_is_rejected(adapt):
    for model in (RetinaNet(build_model().backbone, 2), torch.nn.Sequential(build_model()), None):
        with pytest.raises(BingpedError, match=f"model must be .* got {type(model).__name__}.*`rpn`"):
            adapt(model)


@pytest.mark.parametrize(
    ("adapt", "message"),
    [
        (partial(use_proposer, proposer=100), "proposer must be"),
        (partial(use_proposer, top=-1), "top must be .* got -1"),
        (partial(add_frp, mode="plain"), "mode must be .* got 'plain'"),
        (partial(add_frp, mode="full", classifier="detector"), "classifier must be .* got str"),
        (partial(add_frp, mode="full", sfrp_threshold=2), "sfrp_threshold must be .* got 2"),
    ],
)
def test_an_invalid_argument_is_named_and_leaves_the_model_unchanged(adapt, message):
    model = build_model()
    submodules = list(model.children())
    with pytest.raises(BingpedError, match=message):
        adapt(model)
    assert list(model.children()) == submodules


def test_add_frp_requires_a_mode_and_two_classes():
    with pytest.raises(TypeError, match="mode"):
        add_frp(build_model())
    with pytest.raises(BingpedError, match="num_classes=2"):
        add_frp(build_model(class_count=91), "full")


def test_images_outside_the_unit_range_are_rejected():
    with pytest.raises(BingpedError, match="from 0 to 255"):
        use_proposer(build_model())([255 * draw_image(LEFT)])


def test_the_example_runs(scene_dataset, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["faster_rcnn.py", str(scene_dataset)])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "faster_rcnn.py"))
    assert capsys.readouterr().out.count("detections") == 2
