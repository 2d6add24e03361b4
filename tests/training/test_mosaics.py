"""Mosaics, and the crops and box deltas of training, must agree with their labels and with inference."""

import cv2
import numpy as np
import pytest
import torch

from bingped import load_dataset
from bingped.boxes.box_regression import apply_deltas
from bingped.datasets.dataset import Dataset, Sample
from bingped.frames.pyramid import Pyramid
from bingped.proposals.anchors import AnchorOutputs, build_frame_anchors
from bingped.training.acceleration import move_to_device
from bingped.training.mosaics import store
from bingped.training.mosaics.rendering import MosaicRenderer
from bingped.training.mosaics.sampling import IGNORE, MAX_BOX_COUNT, PERSON, MosaicConfig, sample_mosaics
from bingped.training.mosaics.store import ImageStore
from bingped.training.networks import losses
from bingped.training.networks.frame import ANCHOR_LAYOUT, decode_outputs
from frp.training import networks, rois


def build_store(directory, xyxy):
    """One black frame with a white rectangle for each box."""
    image = np.zeros((240, 320, 3), np.uint8)
    for x1, y1, x2, y2 in xyxy:
        image[y1:y2, x1:x2] = 255
    cv2.imwrite(str(directory / "a.png"), image)
    sample = Sample(
        1, directory / "a.png", None, np.array(xyxy, float), np.zeros(len(xyxy), bool), np.ones(len(xyxy))
    )
    return ImageStore([Dataset("one", [sample])])


def test_labels_follow_the_pixels(tmp_path):
    renderer = MosaicRenderer(build_store(tmp_path, [[100, 60, 140, 180]]), MosaicConfig(20, 320), "cpu")
    batch = renderer.draw_batch(np.random.default_rng(0))
    for canvas, boxes, states in zip(
        batch["canvas"], batch["boxes"].round().astype(int), batch["states"], strict=True
    ):
        is_bright, is_labelled = canvas[..., 0] > 200, np.zeros((320, 320), bool)
        for x1, y1, x2, y2 in boxes[states > 0]:
            is_labelled[y1:y2, x1:x2] = True
        assert (is_bright & ~is_labelled).sum() < 0.2 * is_bright.sum() + 200
        assert all(is_bright[y1:y2, x1:x2].mean() > 0.6 for x1, y1, x2, y2 in boxes[states == PERSON])
    assert (batch["states"] == PERSON).sum() > 40


def test_a_tile_that_loses_labels_gives_no_negatives(tmp_path):
    crowd = [[x, y, x + 12, y + 28] for x in range(0, 300, 15) for y in range(0, 210, 30)]
    config = MosaicConfig(8, 640, (1, 0, 0), native_probability=1)
    batch = sample_mosaics(build_store(tmp_path, crowd), config, np.random.default_rng(0))
    assert ((batch["states"] > 0).sum(axis=1) == MAX_BOX_COUNT).all()
    assert not batch["negative_weights"][:, 0].any()


def test_the_device_warp_matches_opencv(scene_dataset):
    renderer = MosaicRenderer(ImageStore([load_dataset(scene_dataset)]), MosaicConfig(4, 320), "cpu")

    def render_canvas():
        return renderer.render_batch(move_to_device(renderer.draw_batch(np.random.default_rng(0)), "cpu"))[
            0
        ].float()

    expected = render_canvas()
    renderer.upload_frames("cpu")
    assert 0 < (render_canvas() - expected).abs().mean() < 0.5


@pytest.mark.parametrize("crop", [networks.ROI_CROP, networks.CLASSIFIER_CROP])
def test_training_crops_match_those_of_inference(scene, crop):
    image = np.ascontiguousarray(scene.image[:448, :448])
    xyxy = np.float32([[10, 220, 40, 290], [100, 50, 300, 440], [380, 300, 448, 448], [0, 0, 200, 100]])
    atlas = rois.build_atlas(torch.tensor(image).permute(2, 0, 1)[None])
    errors = rois.extract_crops(atlas, torch.tensor(xyxy)[None], crop).numpy().astype(int) - Pyramid(
        image
    ).extract_crops(xyxy, crop)
    assert np.abs(errors).mean(axis=(1, 2, 3)).max() < 2


def test_training_applies_deltas_as_inference_does():
    rng = np.random.default_rng(0)
    xyxy, outputs = (
        np.float32([[200, 200, 280, 300], [300, 150, 330, 290]]),
        rng.normal(size=(2, 5)).astype(np.float32),
    )
    actual = rois.apply_deltas(torch.tensor(xyxy), torch.tensor(outputs[:, 1:]))
    np.testing.assert_allclose(
        actual, apply_deltas(xyxy, outputs, 640, 480, networks.ROI_CROP.stretch), atol=0.01
    )

    anchors = ANCHOR_LAYOUT.build_grid(96, 64)
    outputs = rng.normal(size=(len(anchors), 5)).astype(np.float32)
    logits, boxes = decode_outputs(torch.tensor(outputs).reshape(1, -1), torch.tensor(anchors))
    expected = AnchorOutputs(outputs, build_frame_anchors(ANCHOR_LAYOUT, 96, 64, 1, 1), 96, 64).decode_top(20)
    actual = boxes[0, logits[0].argsort(descending=True)[:20]].numpy().clip([0, 0, 1, 1], [95, 63, 96, 64])
    np.testing.assert_allclose(actual, expected.xyxy, atol=0.01)


def test_anchors_learn_people_and_leave_ignore_regions_alone():
    anchors = torch.tensor(2 * ANCHOR_LAYOUT.build_grid(160, 160))
    boxes = torch.tensor([[[40.0, 40, 70, 110], [160, 0, 320, 160]]])
    splits = torch.tensor([[[0.0, 320, 320, 320], [0, 200, 320, 320]]])
    tile_weights = torch.tensor([[1, 0, 0, 0.25, 0, 0, 0, 0, 0]])
    targets = losses.Targets(boxes, torch.tensor([[PERSON, IGNORE]]), splits, tile_weights)
    scores, gt_boxes, weights = (
        t[0] for t in losses.assign_anchors(torch.zeros(1, 5 * len(anchors)), anchors, targets)
    )
    assert 1 <= (scores > 0).sum() <= 9 and (gt_boxes[scores > 0] == boxes[0, 0]).all()
    assert ((anchors[scores > 0, :2] - torch.tensor([55, 75])).abs() < torch.tensor([15, 35])).all()
    for point, expected in (((248, 72), 0), ((104, 152), 1), ((104, 264), 0.25)):
        assert weights[(anchors[:, :2] == torch.tensor(point)).all(1)].tolist() == [expected]


@pytest.mark.parametrize(("text", "is_limited"), [("1048576\n", True), ("max\n", False)])
def test_a_containers_memory_limit_bounds_the_cache(scene_dataset, tmp_path, monkeypatch, text, is_limited):
    (tmp_path / "memory.max").write_text(text)
    monkeypatch.setattr(store, "_CGROUP_LIMIT_FILES", [tmp_path / "memory.max"])
    frames = ImageStore([load_dataset(scene_dataset)])
    is_cached = [frames.load_pyramid(index) is frames.load_pyramid(index) for index in range(3)]
    assert is_cached == [True, not is_limited, not is_limited]
