"""Each compiled loop against a reference that shares no code with it."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

from bingped import Boxes, Proposer
from bingped.boxes import geometry
from bingped.boxes.nms import apply_nms, argsort_scores
from bingped.frames.pyramid import CropShape, Pyramid, convert_to_gray
from bingped.proposals import gradients, template
from bingped.proposals.fusion import compute_fusion_features
from bingped.proposals.levels import CONTEXT, MARGIN, OVERHANG

few_examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)


def make_noise(seed, *shape):
    rng = np.random.default_rng(seed)
    return rng.integers(0, rng.choice([8, 60, 256]), shape, np.uint8)


def compute_differences(image):
    padded = np.pad(image.astype(float), [(1, 1), (1, 1), (0, 0)], mode="edge")
    return padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]


@few_examples
@given(seeds, st.integers(3, 90), st.integers(3, 30))
def test_normed_gradients_match_numpy(seed, width, height):
    image = make_noise(seed, height, width, 3)
    planes = np.zeros((1, height * width), np.uint8)
    gradients.compute_normed_gradients(Pyramid(image).get_octave(0).copy(), planes, 0, width)
    gx, gy = (np.abs(d).max(axis=2) for d in compute_differences(image))
    np.testing.assert_array_equal(planes.reshape(height, width), np.minimum(gx + gy, 63) // 4)


@few_examples
@given(seeds, st.integers(3, 70), st.integers(3, 20))
def test_oriented_gradients_match_numpy(seed, width, height):
    image = make_noise(seed, 2 * height, 2 * width, 1)
    planes = np.zeros((4, height * width), np.uint8)
    gradients.compute_oriented_gradients(image, planes, 0, width)

    gx, gy = (d[..., 0] for d in compute_differences(image))
    smaller = np.minimum(abs(gx), abs(gy))
    diagonal = np.floor(1.5 * smaller)
    parts = np.stack(
        [abs(gx) - smaller, abs(gy) - smaller, diagonal * (gx * gy > 0), diagonal * (gx * gy < 0)]
    )
    parts[..., [0, -1]] = 0
    cells = parts.reshape(4, height, 2, width, 2).sum(axis=(2, 4))
    exact = np.minimum(
        13 * np.sqrt(cells / (ndimage.uniform_filter(cells.sum(0), 5, mode="nearest") + 16)), 15
    )
    error = exact - planes.reshape(exact.shape)
    assert error.min() > -1e-3 and error.max() < 1 + 1e-3


@pytest.mark.parametrize("model", ["paper", "default"])
def test_windows_are_the_local_maxima_of_scipys_correlation(model, scene):
    proposer = Proposer.load(model)
    features = proposer.compute_features(Pyramid(scene.image))  # Its first level has several blocks of rows.
    weights, scale = template.quantize_template(proposer.template)
    expected = {}
    for first, stride, _, rows, _ in features.levels.grid:
        level = features.planes[:, first : first + stride * (rows + 2 * MARGIN)].reshape(
            len(weights), -1, stride
        )
        searched = level[:, CONTEXT:-CONTEXT, CONTEXT:-CONTEXT].astype(np.int64)
        scores = sum(signal.correlate2d(p, w, "valid") for p, w in zip(searched, weights, strict=True))
        # The ramp breaks ties in favor of the earlier window.
        ranked = scores - np.linspace(0, 0.5, scores.size).reshape(scores.shape)
        is_peak = ranked == ndimage.maximum_filter(ranked, 3, mode="constant", cval=-np.inf)
        raw = scores * scale + proposer.bing.bias
        for y, x in np.argwhere(is_peak & (raw > proposer.bing.threshold)):
            expected[first + (y + CONTEXT) * stride + x + CONTEXT] = raw[y, x]

    windows = proposer.bing.scan(features)
    assert len(expected) > 100
    assert dict(zip(windows.cells, windows.raw_scores, strict=True)) == pytest.approx(expected, abs=1e-5)


@few_examples
@given(seeds, st.sampled_from([1, 4]), st.sampled_from([-1, 1]))
def test_the_highest_scoring_window_does_not_overflow(seed, channels, sign):
    floats = np.random.default_rng(seed).normal(0.3 * sign, 1, (channels, 16, 8))
    floats = floats + template.mirror_cells(floats)
    weights, scale = template.quantize_template(floats)
    extreme_cells = (15 * (sign * weights > 0)).astype(np.uint8)
    score = np.empty(1, np.int16)
    template.correlate(extreme_cells.reshape(channels, -1), 0, 8, weights, score)
    assert score[0] * scale == pytest.approx((floats * extreme_cells).sum(), rel=0.03)


def test_patches_and_boxes_belong_to_the_same_window():
    image = np.zeros((160, 200, 3), np.uint8)
    image[50:90, 100:120] = 255
    proposer = Proposer.load("paper", threshold=-100)
    features = proposer.compute_features(Pyramid(image))
    stride = features.levels.grid[0, 1]
    cell = np.array([(20 + MARGIN) * stride + 40 + MARGIN])  # A cell of the first size is 2.5 px.
    np.testing.assert_allclose(features.compute_boxes(cell), [[100, 50, 120, 90]])
    rows, columns = np.nonzero(features.extract_patches(cell)[0, 0] > 7)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (1, 18, 1, 10)
    assert features.compute_boxes(proposer.bing.scan(features).cells).min() >= -OVERHANG * 21


@few_examples
@given(seeds, st.floats(8, 45), st.sampled_from([1, 3]))
def test_crops_match_opencvs_warp(seed, height, channels):
    image = np.atleast_3d(cv2.GaussianBlur(make_noise(seed, 70, 50, channels), (3, 3), 1))
    x, y = np.random.default_rng(seed).uniform(0, [50, 70])
    box = np.float32([[x - 5, y - height / 2, x + 5, y + height / 2]])
    step = height / 32
    matrix = np.array([[step, 0, x - 0.5 - 11.5 * step], [0, step, y - 0.5 - 19.5 * step]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(image, matrix, (24, 40), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    crop = Pyramid(image).extract_crops(box, CropShape(24, 40, 32))[0].transpose(1, 2, 0)
    np.testing.assert_allclose(crop, np.atleast_3d(expected), atol=3)


@pytest.mark.parametrize("height", [20, 90, 200, 400])
def test_a_crop_is_centred_on_its_box_at_every_octave(height):
    image = np.zeros((601, 403, 1), np.uint8)
    box = np.array([200 - height // 4, 300 - height // 2, 200 + height // 4, 300 + height // 2])
    image[box[1] : box[3], box[0] : box[2]] = 200
    crop = Pyramid(image).extract_crops(np.float32([box]), CropShape(24, 40, 32))[0, 0]
    assert ndimage.center_of_mass(crop) == pytest.approx((19.5, 11.5), abs=0.05)
    assert crop.sum() / 200 == pytest.approx(32 * 16, rel=0.02)


@few_examples
@given(seeds, st.integers(2, 90), st.integers(2, 9))
def test_halving_matches_opencv(seed, width, height):
    image = make_noise(seed, height, width, 3)
    even = image[: height // 2 * 2, : width // 2 * 2]
    expected = cv2.resize(even, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(Pyramid(image).get_octave(1), expected)


def test_grey_weighs_green_twice():
    image = make_noise(2, 9, 70, 3)
    np.testing.assert_array_equal(convert_to_gray(image)[..., 0], np.floor(image @ [0.25, 0.5, 0.25] + 0.5))


@few_examples
@given(seeds, st.integers(0, 300), st.none() | st.integers(0, 400))
def test_argsort_scores_is_stable(seed, count, top):
    scores = (np.random.default_rng(seed).integers(-20, 20, count) / 7).astype(np.float32)
    np.testing.assert_array_equal(argsort_scores(scores, top), np.argsort(-scores, kind="stable")[:top])


@few_examples
@given(seeds, st.integers(1, 200), st.floats(0.1, 0.9))
def test_nms_keeps_what_opencv_keeps(seed, count, iou_threshold):
    xywh = np.random.default_rng(seed).uniform([0, 0, 10, 10], 60, (count, 4))
    boxes = Boxes(np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], np.arange(count, 0, -1))
    keep_indices = cv2.dnn.NMSBoxes(xywh.tolist(), boxes.scores.tolist(), 0, iou_threshold)
    np.testing.assert_array_equal(apply_nms(boxes, iou_threshold).scores, boxes.scores[keep_indices])
    np.testing.assert_array_equal(
        apply_nms(boxes, iou_threshold, top=3).scores, boxes.scores[keep_indices][:3]
    )


def test_nms_over_the_smaller_box_drops_a_nested_box():
    boxes = Boxes([[0, 0, 40, 100], [10, 10, 30, 40]], [2, 1])
    assert len(apply_nms(boxes, 0.5)) == 2
    assert len(apply_nms(boxes, 0.5, over_smaller=True)) == 1


@pytest.mark.parametrize("box", [(10, 20, 26, 84), (5, 8, 45, 72), (30, 0, 31, 64)])
def test_a_fully_stretched_crop_is_the_boxes_own_pixels(box):
    image, (x1, y1, x2, y2) = cv2.GaussianBlur(make_noise(0, 90, 50, 3), (5, 5), 2), box
    shape = CropShape(64, 64, 64, stretch=1, aspect=1, planar=False)
    [crop] = Pyramid(image).extract_crops(np.float32([box]), shape)
    assert np.abs(crop - cv2.resize(image[y1:y2, x1:x2], (64, 64)).astype(float)).mean() < 2
    np.testing.assert_allclose(
        Pyramid(image).extract_crops(np.float32([box]), shape, mirrored=True)[0], crop[:, ::-1], atol=1
    )


@few_examples
@given(seeds, st.floats(0, 1), st.floats(0, 1))
def test_standardising_follows_its_formula(seed, contrast, brightness):
    image = (make_noise(seed, 40, 24, 3) ** 2.0 / 255 * contrast + 255 * brightness * (1 - contrast)).astype(
        np.uint8
    )
    box, pixels = np.float32([[0, 0, 24, 40]]), image - np.floor(image.mean())
    [crop] = Pyramid(image).extract_crops(box, CropShape(24, 40, 40, planar=False, standardize=True))
    np.testing.assert_allclose(
        crop, np.clip(128 + pixels * 56 / (np.abs(pixels).mean() + 12), 0, 255), atol=6
    )


@few_examples
@given(seeds)
def test_fusion_support_is_the_best_overlapping_logit_of_the_other_source(seed):
    rng = np.random.default_rng(seed)
    boxes, other_boxes = (
        Boxes(geometry.convert_xywh_to_xyxy(rng.uniform(5, 60, (count, 4))), rng.normal(-1, 2, count))
        for count in (20, seed % 9)
    )
    ious = geometry.compute_pairwise_iou(boxes.xyxy, other_boxes.xyxy)
    expected = ((other_boxes.scores + 6 * ious) * np.minimum(ious / 0.4, 1)).max(axis=1, initial=0) - 6
    np.testing.assert_allclose(compute_fusion_features(boxes, other_boxes)[:, 2], expected, atol=0.01)
