"""Every augmentation must transform the labels as it transforms the pixels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from bingped.boxes import geometry
from bingped.datasets.dataset import Dataset, Sample
from bingped.frames.pyramid import Pyramid
from bingped.proposals.window_cnn import CROP
from bingped.training.proposer import augmentation
from bingped.training.proposer.examples import sample_windows
from bingped.training.samples import AugmentedSampler, TrainingSample

GT_BOX = np.float32([[100, 60, 140, 180]])


def draw_white_box():
    image = np.zeros((240, 320, 3), np.uint8)
    image[60:180, 100:140] = 255
    return image


def find_bright_box(gray):
    rows, columns = ndimage.find_objects((gray > (int(gray.min()) + int(gray.max())) / 2).astype(int))[0]
    return np.float32([[columns.start, rows.start, columns.stop, rows.stop]])


def test_views_move_the_labels_with_the_pixels(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), draw_white_box())
    sample = Sample(1, tmp_path / "a.png", None, GT_BOX.astype(float), np.array([False]), np.ones(1))
    views = list(
        AugmentedSampler([Dataset("one", [sample])]).map(lambda view, _: view, 100, np.random.default_rng(0))
    )
    assert len({view.image.shape for view in views}) > 50
    for view in views:
        labelled = np.concatenate([view.gt_boxes, view.ignore_boxes])
        np.testing.assert_allclose(labelled, find_bright_box(view.image[..., 1]), atol=2)


def test_augmented_crops_move_the_labels_with_the_pixels(monkeypatch):
    monkeypatch.setattr(augmentation, "_occlude_crops", lambda *arguments: None)
    window = np.float32([[90, 50, 130, 190]])
    patches = Pyramid(draw_white_box()).gray.extract_crops(
        window.repeat(50, 0), augmentation.compute_patch_shape(CROP)
    )
    relative = (GT_BOX - [110, 120, 110, 120]) / 140
    crops, gt_boxes = augmentation.augment_patches(
        patches, relative.repeat(50, 0), CROP, np.random.default_rng(0)
    )
    in_pixels = gt_boxes * CROP.box_height + [CROP.width / 2, CROP.height / 2] * 2
    assert (gt_boxes[:, 0] + gt_boxes[:, 2] < 0).any() and (gt_boxes[:, 0] + gt_boxes[:, 2] > 0).any()
    for crop, box in zip(crops, in_pixels, strict=True):
        gray = crop.sum(axis=2)
        assert ndimage.center_of_mass(gray)[::-1] == pytest.approx(
            geometry.compute_centers(box[None])[0] - 0.5, abs=0.3
        )
        assert gray.sum() / gray.max() == pytest.approx(geometry.compute_areas(box[None])[0], rel=0.08)


def test_no_negative_comes_from_an_ignore_region_or_an_unlabelled_area():
    view = TrainingSample(draw_white_box(), GT_BOX, np.float32([[200, 0, 320, 240]]), exhaustive=True)
    on_person, on_legs, in_region, elsewhere = range(4)
    xyxy = np.float32([GT_BOX[0], [110, 130, 130, 180], [220, 50, 260, 150], [0, 0, 40, 100]])

    def sample_indices(view):
        return set(sample_windows(view, xyxy, np.random.default_rng(0), 9, 9, 9)[0])

    assert sample_indices(view) == {on_person, on_legs, elsewhere}
    assert sample_indices(replace(view, exhaustive=False)) == {on_person, on_legs}
    assert in_region in sample_indices(replace(view, ignore_boxes=np.empty((0, 4), np.float32)))
