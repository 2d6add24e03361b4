import json
import os
import pickle
import subprocess
import sys
from functools import partial

import cv2
import numpy as np
import pytest

from bingped import BingpedError, Proposer
from bingped.boxes import geometry
from bingped.evaluation import proposal_overlaps
from bingped.frames.pyramid import Pyramid
from bingped.proposals.levels import PyramidConfig
from bingped.runtime.model_file import locate_model
from bingped.runtime.parallel import map_in_threads

SIZES = [
    (1, 1),
    (13, 40),
    (20, 39),
    (15, 40),
    (20, 40),
    (21, 41),
    (4000, 40),
    (40, 4000),
    (333, 77),
    (67, 131),
]


@pytest.fixture(scope="module", params=["paper", "upright", "default"])
def proposer(request):
    return Proposer.load(request.param)


def compute_recall(proposer, image, gt_boxes, top=100):
    return (
        geometry.compute_pairwise_iou(gt_boxes, proposer(image, top).xyxy).max(axis=1, initial=0) >= 0.5
    ).mean()


def test_a_smaller_top_is_a_prefix_and_calls_repeat(proposer, scene):
    all_boxes = proposer(scene.image, top=10_000)
    assert (np.diff(all_boxes.scores) <= 0).all() and len(np.unique(all_boxes.xyxy[:1000], axis=0)) > 990
    for top in (0, 1, 100, 300, 360, 370, 1000, None):
        boxes = pickle.loads(pickle.dumps(proposer))(scene.image, top=top)
        assert len(boxes) == top if top is not None else len(boxes) > 100
        top = len(boxes)
        np.testing.assert_array_equal(boxes.xyxy, all_boxes.xyxy[:top])
        np.testing.assert_array_equal(boxes.scores, all_boxes.scores[:top])


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_boxes_lie_inside_any_frame(proposer, width, height):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    boxes, (windows, _) = proposer(noise, top=None), proposer.scan_windows(noise)
    assert (len(windows) > 0) == (height >= 40 and width >= 20)
    assert (boxes.xyxy >= 0).all() and (boxes.xyxy <= [width, height] * 2).all()
    assert (geometry.compute_sizes(boxes.xyxy) > 0).all()


def test_the_papers_sizes_are_eight_of_one_to_two(scene):
    proposer = Proposer.load("paper", threshold=-100)
    features = proposer.compute_features(Pyramid(scene.image))
    sizes = geometry.compute_sizes(features.compute_boxes(proposer.bing.scan(features).cells))
    assert set(map(tuple, np.rint(sizes / 20).astype(int))) == {(n, 2 * n) for n in range(1, 9)}


def test_the_threshold_acts_on_the_first_level(proposer, scene):
    boxes, raw_scores = proposer.scan_windows(scene.image)
    threshold = float(np.median(raw_scores)) + 1e-6
    filtered, _ = proposer.with_options(threshold=threshold).scan_windows(scene.image)
    np.testing.assert_array_equal(filtered.xyxy, boxes.xyxy[raw_scores > threshold])
    # The frame network has no template, so its boxes remain.
    has_frame_network = bool(proposer.frame_network)
    assert bool(len(proposer.with_options(threshold=1e9)(scene.image))) == has_frame_network


def test_a_strict_threshold_keeps_each_person_whose_window_passes(scene):
    proposer = Proposer.load("upright")
    windows, raw_scores = proposer.scan_windows(scene.image)
    min_gt_score = (
        np.where(geometry.compute_pairwise_iou(scene.xyxy, windows.xyxy) >= 0.5, raw_scores, -np.inf)
        .max(axis=1)
        .min()
    )
    assert (
        compute_recall(proposer.with_options(threshold=float(min_gt_score) - 0.01), scene.image, scene.xyxy)
        == 1
    )


def test_min_and_max_height_limit_the_box_heights(proposer, scene):
    heights = geometry.compute_heights(
        proposer.with_options(min_height=160, max_height=240)(scene.image, None).xyxy
    )
    assert np.quantile(heights, 0.02) > 110 and np.quantile(heights, 0.98) < 330
    assert geometry.compute_heights(proposer.with_options(min_height=20)(scene.image, None).xyxy).min() < 30


def test_the_sizes_cover_the_range_with_no_more_than_needed():
    assert PyramidConfig("oriented", (5, 14), min_height=100, max_height=190).compute_heights(
        480
    ) == pytest.approx([119, 168], abs=1)
    assert PyramidConfig("normed", (8, 16), (40, 80, 120, 160), 90, 120).compute_heights(480) == [80, 120]
    assert PyramidConfig("normed", (8, 16), (160, 320), 500).compute_heights(900) == pytest.approx(
        [453, 640], abs=1
    )
    assert PyramidConfig("normed", (8, 16), (40, 80), 20, 150).compute_heights(480) == pytest.approx(
        [20, 28, 40, 80, 113, 160], abs=1
    )


@pytest.mark.parametrize(
    "options", [{"min_height": 19}, {"min_height": np.nan}, {"max_height": 30}, {"threshold": np.nan}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(BingpedError):
        Proposer.load("paper", **options)


def test_default_finds_a_person_who_fills_the_frame_or_is_truncated(scene):
    proposer = Proposer.load()
    x1, y1, x2, y2 = scene.xyxy[geometry.compute_heights(scene.xyxy).argmax()].astype(int)
    left = max(x1 - 60, 0)
    tight_crop = scene.image[y1:y2, left : x2 + 60]
    assert compute_recall(proposer, tight_crop, np.array([[x1 - left, 0, x2 - left, y2 - y1]]), top=10) == 1
    crop_x = x1 + (x2 - x1) // 6
    assert compute_recall(proposer, scene.image[:, crop_x:], np.array([[0, y1, x2 - crop_x, y2]])) == 1


@pytest.mark.parametrize("scale", [1, 4])
def test_default_finds_a_person_of_any_height_in_a_large_frame(scene, scale):
    x1, y1, x2, y2 = scene.xyxy[geometry.compute_heights(scene.xyxy).argmax()].astype(int)
    enlarged = cv2.resize(scene.image[y1 - 10 : y2 + 10, x1 - 30 : x2 + 30], None, fx=2 * scale, fy=2 * scale)
    frame = np.pad(enlarged, ((0, 0), (600, 600), (0, 0)), mode="edge")
    gt_box = np.array([[30, 10, 30 + x2 - x1, 10 + y2 - y1]]) * 2 * scale + [600, 0, 600, 0]
    assert compute_recall(Proposer.load(), frame, gt_box, top=5) == 1


def test_upright_is_invariant_to_channel_order(scene):
    proposer = Proposer.load("upright")
    np.testing.assert_array_equal(proposer(scene.image).xyxy, proposer(scene.image[..., ::-1]).xyxy)


def test_kernels_stay_in_bounds_and_agree_on_a_generic_cpu(scene, tmp_path):
    cv2.imwrite(str(tmp_path / "scene.png"), scene.image)
    script = f"""
import json, numpy as np, bingped, frp
boxes, classifier = {{}}, frp.Classifier.load()
for name in ("paper", "default"):
    proposer = bingped.Proposer.load(name)
    for width, height in {SIZES}:
        for low in (20, 40):
            image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
            classifier(image, proposer.with_options(min_height=low)(image, None).xyxy[:20])  # Colour crops.
    boxes[name] = proposer("scene.png", 20).xyxy.tolist()
print(json.dumps(boxes))
"""
    numba = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | numba, cwd=tmp_path)
    for name, xyxy in json.loads(output).items():
        np.testing.assert_allclose(xyxy, Proposer.load(name)(scene.image, 20).xyxy, atol=0.5)


# Recall@100 at IoU 0.5 and at 0.7, and recall@1000 at 0.5.
EXPECTED_RECALLS = {
    "inria-test": {
        "default": (100.0, 95.8, 100.0),
        "upright": (99.7, 94.7, 100.0),
        "paper": (82.0, 29.7, 93.2),
    },
    "street": {"default": (98.4, 87.2, 99.6), "upright": (96.7, 83.9, 98.8), "paper": (63.7, 12.8, 85.5)},
    "drive": {"default": (80.8, 56.2, 96.8), "upright": (73.9, 51.6, 90.4), "paper": (20.9, 6.3, 60.8)},
    "photos": {"default": (90.4, 69.9, 99.2), "upright": (72.4, 44.2, 87.0), "paper": (45.5, 13.0, 83.3)},
    "night": {"default": (88.7, 67.1, 99.5), "upright": (80.6, 61.3, 92.8), "paper": (40.5, 14.4, 86.5)},
}


@pytest.mark.parametrize("name", EXPECTED_RECALLS)
def test_recall_of_the_shipped_models(test_set, name):
    dataset = test_set(name)
    images = [sample.image() for sample in dataset.samples]
    for model, expected in EXPECTED_RECALLS[name].items():
        proposals = map_in_threads(partial(Proposer.load(model), top=1000), images)
        overlaps = proposal_overlaps(dataset, list(proposals))
        recalls = overlaps.recall(100), overlaps.recall(100, 0.7), overlaps.recall(1000)
        assert recalls == pytest.approx(expected, abs=1), model


def test_shipped_models_are_small():
    assert locate_model("default", "proposer").stat().st_size < 1.5e6
    assert sum(path.stat().st_size for path in locate_model("default", "proposer").parent.glob("*.npz")) < 1e7
