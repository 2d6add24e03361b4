import cv2
import numpy as np
import pytest

from bingped.frames.pyramid import Pyramid
from frp.tracking.appearance import compute_appearance_evidence, compute_descriptors
from frp.tracking.block_matching import extract_patches, match_blocks
from frp.tracking.kalman import KalmanFilter


def test_a_shifted_person_is_found_to_a_fiftieth_of_their_height(scene):
    rng, xyxy = np.random.default_rng(0), scene.xyxy.astype(np.float32)
    templates, heights = extract_patches(Pyramid(scene.image), xyxy), xyxy[:, 3:] - xyxy[:, 1:2]
    for x, y in rng.uniform([-0.14, -0.07], [0.14, 0.07], (10, 2)) * heights.min():
        moved = cv2.warpAffine(scene.image, np.array([[1, 0, x], [0, 1, y]]), scene.image.shape[1::-1])
        matched, costs = match_blocks(Pyramid(moved), xyxy, templates)
        assert (np.abs(matched - xyxy - [x, y, x, y]) < heights / 50).all() and (costs < 0.4).all()


@pytest.mark.parametrize("kind", ["noise", "flat"])
def test_another_image_is_no_match(scene, kind):
    xyxy = scene.xyxy.astype(np.float32)
    other = np.random.default_rng(0).integers(0, 256 if kind == "noise" else 1, scene.image.shape, np.uint8)
    assert (match_blocks(Pyramid(other), xyxy, extract_patches(Pyramid(scene.image), xyxy))[1] > 0.7).all()


def test_descriptors_tolerate_shade_and_distinguish_colors_and_their_order():
    def describe_person(shirt, trousers):
        image = np.full((200, 100, 3), 255, np.uint8)
        image[40:100, 30:70], image[100:160, 30:70] = shirt, trousers
        return compute_descriptors(extract_patches(Pyramid(image), np.float32([[30, 40, 70, 160]])))

    red, blue, green = np.array([[40, 40, 160], [140, 60, 40], [40, 140, 40]])
    template = describe_person(red, blue)
    others = [describe_person(*colors) for colors in ((0.8 * red, 0.8 * blue), (blue, red), (green, blue))]
    assert np.linalg.norm(template) == pytest.approx(1)
    assert np.sign(compute_appearance_evidence(template, np.vstack(others))).tolist() == [[1, -1, -1]]


def test_gray_people_are_distinguished_by_smaller_differences():
    patches = np.full((3, 34, 20, 3), 100, np.uint8)
    patches[1], patches[2, 5:11] = 103, 160
    template, *others = compute_descriptors(patches.reshape(3, -1))
    assert np.sign(compute_appearance_evidence(template[None], np.array(others))).tolist() == [[1, -1]]


def test_the_kalman_filter_agrees_with_opencvs():
    rng, actual, reference = (
        np.random.default_rng(0),
        KalmanFilter.from_measurement([3.0], 0.2, 0.7, 0.3),
        cv2.KalmanFilter(2, 1),
    )
    reference.statePost, reference.errorCovPost = np.float32([[3], [0]]), np.diag(np.float32([0.2, 0.7]) ** 2)
    reference.measurementMatrix = np.float32([[1, 0]])
    for t, value, variance in rng.uniform([0.01, 0, 0.01], [1, 9, 1], (30, 3)):
        reference.transitionMatrix = np.float32([[1, t], [0, 1]])
        reference.processNoiseCov = 0.3**2 * np.float32([[t**3 / 3, t**2 / 2], [t**2 / 2, t]])
        reference.measurementNoiseCov = np.float32([[variance]])
        actual.predict(t)
        reference.predict()
        actual.update([value], variance)
        assert actual.positions + actual.velocities == pytest.approx(
            reference.correct(np.float32([value]))[:, 0], abs=1e-3
        )
