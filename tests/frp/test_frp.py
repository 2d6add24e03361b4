import pickle

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import frp
from bingped import BingpedError, Proposer
from bingped.boxes import geometry
from bingped.evaluation import miss_rate_curve
from bingped.runtime.model_file import locate_model, open_model
from bingped.runtime.parallel import map_in_threads
from bingped.training.run import describe_model
from frp import Detector
from frp.training import networks


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_the_filters_follow_the_papers_equations(array):
    scores = array([0.25, 0.5, 0.75, 0.75])
    assert frp.tfrp(array([False, False, False, True]), scores, 0.5).tolist() == [True, False, False, True]
    assert frp.cfrp(scores, 0.5).tolist() == [False, True, True, True]
    left, right = array([0.9, 0.25, 0.2, 0.9]), array([0.9, 0.25, 0.9, 0.2])
    assert frp.sfrp(scores, left, right, 0.5, 0.25).tolist() == [False, True, False, False]
    box = array([[10, 20, 15, 60]])
    assert [half.tolist() for half in frp.halves(box)] == [[[10, 20, 12.5, 60]], [[12.5, 20, 15, 60]]]
    assert box.tolist() == [[10, 20, 15, 60]]


def test_the_papers_classifier_has_nine_layers_and_its_parameter_count():
    network = networks.build_classifier()
    assert sum(isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.Linear) for layer in network) == 9
    assert networks.count_parameters(network) == pytest.approx(0.71e6, rel=0.03)
    assert network(torch.zeros(2, 64, 64, 3, dtype=torch.uint8)).shape == (2, 1)


def test_the_classifier_scores_only_the_pixels_inside_a_box(detector, scene):
    person = scene.xyxy[geometry.compute_heights(scene.xyxy).argmax()]
    fitting_score, *other_scores = detector.classifier(
        scene.image, [geometry.apply_aspect_ratio(person[None], a)[0] for a in (0.4, 0.005, 2.5)]
    )
    assert fitting_score > 0.5 > max(other_scores)


def test_a_small_person_can_score_as_high_as_a_large_one(detector, scene):
    small = cv2.resize(scene.image, None, fx=0.36, fy=0.36, interpolation=cv2.INTER_AREA)
    detections = detector(np.pad(small, ((130, 130), (170, 170), (0, 0)), mode="edge"), min_score=0.85)
    assert geometry.compute_heights(detections.xyxy).min() < 60


def test_a_detector_embeds_its_proposer(detector, scene):
    expected = Proposer.load(locate_model("detector", "detector"))(scene.image).xyxy
    np.testing.assert_array_equal(detector.proposer(scene.image).xyxy, expected)
    with open_model("detector", "detector") as file:
        assert file.settings["training"]["recipe"]["proposer"] == describe_model("default", "proposer")
    np.testing.assert_array_equal(Proposer.load("default")(scene.image).xyxy, expected)
    assert not Detector.load(proposer="paper").proposer.reranker


def test_it_takes_the_range_of_heights(scene):
    detections = Detector.load(min_height=200)(scene.image)
    assert len(detections) and geometry.compute_heights(detections.xyxy).min() > 140


@pytest.mark.parametrize(
    ("row", "cause"),
    [([0, 0, 9, np.nan], "NaN"), ([0, 0, 9, np.inf], "infinite"), ([0, 0, 9, 20, 1], "shape")],
)
def test_the_classifier_rejects_invalid_boxes(detector, scene, row, cause):
    with pytest.raises(BingpedError, match=cause):
        detector.classifier(scene.image, [row] * 4)


def test_repr_shows_the_settings_and_not_the_weights(detector):
    assert f"mode='{detector.mode}'" in repr(detector) and len(repr(detector)) < 2000


@pytest.mark.parametrize("mode", ["plain", "compact", "full"])
def test_each_mode_finds_the_drawn_people_once(mode, scene):
    detections = pickle.loads(pickle.dumps(Detector.load(mode=mode)))(scene.image)
    is_match = geometry.compute_pairwise_iou(scene.xyxy, detections.xyxy) >= 0.5
    assert (is_match.sum(axis=0) == 1).all() and is_match.sum(axis=1).max() == 1 and len(detections) >= 3
    assert (np.diff(detections.scores) <= 0).all() and detections.scores[0] <= 1


def test_each_threshold_acts_in_its_own_modes(detector, scene):
    def count_detections(mode, **thresholds):
        return len(detector.with_options(mode=mode, **thresholds)(scene.image, min_score=0))

    assert count_detections("full", cfrp_threshold=1) == count_detections("full", sfrp_threshold=1) == 0
    assert count_detections("compact", sfrp_threshold=1) == 0
    assert count_detections("compact") > 0
    assert Detector.load(cfrp_threshold=0.5).mode == "full"
    for initial_mode, expected_mode in {"plain": "compact", "compact": "compact", "full": "full"}.items():
        assert detector.with_options(mode=initial_mode).with_options(sfrp_threshold=0.5).mode == expected_mode
    for mode, option in (
        ("compact", "cfrp_threshold"),
        ("plain", "cfrp_threshold"),
        ("plain", "sfrp_threshold"),
    ):
        with pytest.raises(BingpedError, match=f"no effect in mode '{mode}'"):
            count_detections(mode, **{option: 0.5})


def test_min_score_only_truncates_the_list(detector, scene):
    all_detections = detector(scene.image, min_score=0)
    threshold = float(all_detections.scores[2])
    np.testing.assert_array_equal(detector(scene.image, min_score=threshold).xyxy, all_detections.xyxy[:3])


def test_frames_without_people_give_nothing(detector):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (39, 200), (480, 640), (40, 4000)]:
        assert not len(detector(np.full(shape, 90, np.uint8)))
        assert not len(detector(rng.integers(0, 256, shape, np.uint8)))


def test_it_works_on_the_papers_proposer(scene):
    detections = Detector.load(proposer="paper")(scene.image)
    assert (geometry.compute_pairwise_iou(scene.xyxy, detections.xyxy) >= 0.5).any(axis=1).sum() >= 3


def test_bad_options_are_refused(detector, scene):
    for options in ({"mode": "svm"}, {"cfrp_threshold": 2}, {"sfrp_threshold": np.nan}, {"device": "abacus"}):
        with pytest.raises(BingpedError):
            Detector.load(**options).warm_up()
    with pytest.raises(BingpedError, match="from 0 to 1"):
        detector(scene.image, min_score=50)
    for call in (detector, detector.proposer):
        with pytest.raises(BingpedError, match="whole number"):
            call(scene.image, 0.5)  # A score, passed as `top`.


@pytest.mark.parametrize(
    ("name", "expected"),
    [("inria-test", 2.8), ("street", 14.1), ("drive", 51.9), ("photos", 50.9), ("night", 52.0)],
)
def test_miss_rate_of_the_shipped_detector(test_set, detector, name, expected):
    dataset = test_set(name)
    results = map_in_threads(lambda sample: detector(sample.image(), min_score=0), dataset.samples)
    assert miss_rate_curve(dataset, list(results)).miss_rate <= expected + 1


def test_the_proposal_limit_admits_a_crowd(detector, scene):
    x1, y1, x2, y2 = scene.xyxy[geometry.compute_heights(scene.xyxy).argmax()].astype(int)
    person = np.pad(scene.image[y1:y2, x1:x2], [(20, 20), (20, 20), (0, 0)], mode="edge")
    crowd = np.tile(cv2.resize(person, (64, 120), interpolation=cv2.INTER_AREA), (4, 10, 1))
    assert len(detector(crowd)) >= 36
