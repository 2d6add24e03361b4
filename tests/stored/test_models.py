"""Models that earlier releases saved still run and fine-tune.

`proposer-1.npz` and `detector-1.npz` are narrow models of format 1 with float graphs only. bingped 0.1.0
trained them on 20 drawn scenes, and gave the boxes below with them. `detector-2.npz` is the detector that
0.3.0 shipped, in format 2.
"""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.special import logit

from bingped import BingpedError, Proposer, load_dataset
from bingped.boxes import geometry
from bingped.datasets import scenes
from bingped.training.proposer import train_proposer
from bingped.training.run import Run
from frp import Detector
from frp.training.recipe import train_detector

PROPOSER, DETECTOR = (Path(__file__).with_name(f"{kind}-1.npz") for kind in ("proposer", "detector"))
FORMAT_2_DETECTOR = Path(__file__).with_name("detector-2.npz")


@pytest.fixture(scope="module")
def held_out_scene():
    return scenes.draw_scene(seed=1000)


def sort_by_x(boxes):
    return boxes[np.argsort(boxes.xyxy[:, 0])]


def test_a_proposer_of_format_1_gives_the_same_boxes(held_out_scene):
    expected = [[82, 197, 116, 303], [244, 194, 298, 367], [357, 198, 391, 308], [544, 188, 617, 425]]
    np.testing.assert_allclose(
        sort_by_x(Proposer.load(PROPOSER)(held_out_scene.image, 4)).xyxy, expected, atol=1.5
    )


def test_a_detector_of_format_1_gives_the_same_boxes(held_out_scene):
    expected = [[83, 196, 117, 299], [240, 193, 297, 364], [358, 195, 391, 310], [545, 188, 618, 431]]
    detections = sort_by_x(Detector.load(DETECTOR, proposer=PROPOSER)(held_out_scene.image))
    np.testing.assert_allclose(detections.xyxy, expected, atol=1.5)
    np.testing.assert_allclose(detections.scores, [0.955, 0.983, 0.964, 0.992], atol=0.005)


@pytest.mark.parametrize(
    ("mode", "expected_logits"), [("plain", [7.38, 10.19, 8.16, 10.32]), ("full", [7.01, 9.01, 7.0, 9.95])]
)
def test_a_detector_of_format_2_gives_the_same_boxes(held_out_scene, mode, expected_logits):
    # At full size, the scores are too close to 1 for float32 to resolve their logits.
    image = cv2.resize(held_out_scene.image, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    detections = sort_by_x(Detector.load(FORMAT_2_DETECTOR, mode=mode)(image))
    expected = [
        [24.4, 58.2, 35.4, 89.4],
        [71.5, 57.7, 90.3, 109.4],
        [106.7, 58.3, 117.5, 92.6],
        [162.3, 54.7, 185.5, 128.4],
    ]
    np.testing.assert_allclose(detections.xyxy, expected, atol=0.5)
    np.testing.assert_allclose(logit(detections.scores), expected_logits, atol=0.2)


@pytest.mark.parametrize("path", [DETECTOR, FORMAT_2_DETECTOR])
def test_a_migrated_detector_survives_saving_in_the_current_format(held_out_scene, path, tmp_path):
    old = Detector.load(path, mode="full")
    old.to_file(old.proposer.to_file()).save(tmp_path / "m.npz")
    new = Detector.load(tmp_path / "m.npz")
    assert (new.config, new.classifier.crop) == (old.config, old.classifier.crop)
    assert (new.cfrp_threshold, repr(new.classifier)) == (old.cfrp_threshold, repr(old.classifier))
    np.testing.assert_equal(*(vars(model(held_out_scene.image, min_score=0)) for model in (old, new)))


def test_a_detector_of_format_1_runs_on_upright(held_out_scene):
    expected = Detector.load(DETECTOR, proposer="upright")(held_out_scene.image, min_score=0)
    np.testing.assert_equal(vars(Detector.load(DETECTOR)(held_out_scene.image, min_score=0)), vars(expected))


def test_fine_tuning_a_detector_of_format_1_is_refused_with_advice(scene_dataset, tmp_path):
    with pytest.raises(BingpedError, match="--from detector"):
        train_detector(Run([load_dataset(scene_dataset)], tmp_path / "m.npz", start=DETECTOR))


def test_a_model_of_other_widths_fine_tunes(scene_dataset, held_out_scene, tmp_path):
    # The model learned these very scenes, so 20 more steps may leave it worse and saved under another name.
    with suppress(BingpedError):
        train_proposer(Run([load_dataset(scene_dataset)], tmp_path / "m.npz", start=PROPOSER, effort=0.01))
    (path,) = tmp_path.glob("m*.npz")
    boxes = Proposer.load(path)(held_out_scene.image, 10)
    assert geometry.compute_pairwise_iou(held_out_scene.xyxy, boxes.xyxy).max(axis=1).min() > 0.5
