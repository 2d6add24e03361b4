"""The reference for every rotation is NumPy's `rot90`, which rotates counterclockwise."""

import cv2
import numpy as np
import pytest

import frp
from bingped import BingpedError, Boxes, Frame, View
from bingped.jobs.rotation import compute_foot_points


def rotate_box_counterclockwise(xyxy, shape, degrees):
    mask = np.zeros(shape[:2], np.uint8)
    x1, y1, x2, y2 = np.round(xyxy).astype(int)
    mask[y1:y2, x1:x2] = 1
    x, y, width, height = cv2.boundingRect(np.rot90(mask, degrees // 90).copy())
    return [x, y, x + width, y + height]


@pytest.mark.parametrize(("name", "degrees"), [("extract", 180), ("detect", 90), ("track", 270)])
def test_rotated_input_gives_the_upright_result_in_stored_pixels(bingped, parse_jsonl, scene, name, degrees):
    cv2.imwrite("upright.png", scene.image)
    cv2.imwrite("stored.png", stored := np.rot90(scene.image, degrees // 90))
    (expected,) = parse_jsonl(bingped(name, "upright.png", "--top", 8))
    (actual,) = parse_jsonl(bingped(name, "stored.png", "--top", 8, "--rotate", degrees))
    assert actual["scores"] == expected["scores"] != []
    assert (actual["height"], actual["width"]) == stored.shape[:2]
    expected_xyxy = [
        rotate_box_counterclockwise(box, scene.image.shape, degrees) for box in expected["boxes"]
    ]
    np.testing.assert_allclose(actual["boxes"], expected_xyxy, atol=0.51)


def test_the_drawing_is_upright(bingped, scene):
    cv2.imwrite("upright.png", scene.image)
    cv2.imwrite("stored.png", np.rot90(scene.image))
    bingped("detect", "upright.png", "--draw", "expected.png")
    bingped("detect", "stored.png", "--rotate", 90, "--draw", "actual.png")
    assert np.array_equal(cv2.imread("actual.png"), cv2.imread("expected.png"))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_region_is_in_stored_pixels_and_tests_the_upright_foot_point(scene, degrees):
    x1, _, x2, y2 = scene.xyxy[0]
    around_feet, detector = [x1, y2 - 15, x2, y2 + 15], frp.Detector.load()
    region = rotate_box_counterclockwise(around_feet, scene.image.shape, degrees)
    stored = np.rot90(scene.image, degrees // 90)
    actual = View(detector, region, rotate=degrees)(stored)
    assert actual.scores.tolist() == View(detector, around_feet)(scene.image).scores.tolist() != []
    (foot_point,) = compute_foot_points(actual.xyxy, stored.shape[1::-1], degrees)
    assert (region[:2] < foot_point).all() and (foot_point < region[2:]).all()


def test_non_square_pixels_are_stretched_along_the_stored_axis():
    shapes = []
    view = View(lambda image: shapes.append(image.shape[:2]) or Boxes([[0, 0, 10, 40]], [1]), rotate=90)
    boxes = view(Frame(0, None, np.zeros((30, 50, 3), np.uint8), pixel_aspect=2))
    assert shapes == [(100, 30)] and boxes.xyxy.tolist() == [[0, 20, 20, 30]]


def test_other_angles_are_rejected(bingped, scene_photo):
    assert "90, 180 or 270" in bingped("detect", scene_photo, "--rotate", 45, status=2).stderr
    with pytest.raises(BingpedError, match="rotate must be"):
        View(print, rotate=-90)
