import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bingped import BingpedError, Proposer, load_dataset
from bingped.boxes import geometry
from bingped.datasets import scenes
from bingped.evaluation import miss_rate_curve
from bingped.runtime.model_file import open_model
from bingped.svm import SvmDetector
from bingped.svm.hog import PLANE_COUNT, Pyramids
from bingped.training.run import Run
from bingped.training.svm import train_svm


@pytest.fixture(scope="module")
def detector():
    return SvmDetector.load()


@pytest.fixture(scope="module")
def photo(data):
    return load_dataset(data / "street").samples[0].image()


@pytest.mark.parametrize(("name", "measured"), [("inria-test", 30.0), ("street", 23.7)])
def test_miss_rate_on_the_original_labels(detector, data, name, measured):
    dataset = load_dataset(data / name)
    detections = [detector(sample.image(), min_score=0) for sample in dataset.samples]
    assert miss_rate_curve(dataset, detections).miss_rate == pytest.approx(measured, abs=1)


def test_scores_are_ranked_probabilities_and_boxes_lie_inside(detector, photo):
    all_detections, confident = detector(photo, min_score=0), detector(photo)
    assert 0 <= all_detections.scores[-1] < 0.5 < all_detections.scores[0] <= 1
    assert (np.diff(all_detections.scores) <= 0).all()
    assert np.array_equal(confident.xyxy, all_detections.xyxy[all_detections.scores >= 0.5])
    assert np.array_equal(all_detections.xyxy, geometry.clip_boxes(all_detections.xyxy, *photo.shape[1::-1]))


def test_the_files_rescore_count_is_used(detector, photo, tmp_path):
    file = detector.to_file()
    settings = file.settings | {"rescore_count": 0}
    replace(file, settings=settings).save(tmp_path / "m.npz")
    scores = SvmDetector.load(tmp_path / "m.npz")(photo).scores
    assert np.array_equal(scores, replace(detector, rescore_count=0)(photo).scores)
    assert not np.array_equal(scores, detector(photo).scores)


def test_it_works_with_either_proposer(detector, photo):
    assert np.array_equal(detector.proposer.template, Proposer.load("paper").template)
    other = SvmDetector.load(proposer="default")
    assert np.array_equal(other.proposer.template, Proposer.load("default").template)
    assert geometry.compute_pairwise_iou(detector(photo).xyxy[:1], other(photo).xyxy).max() > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (39, 19), (40, 4000), (480, 640)])
def test_blank_frame_has_no_detections(detector, shape):
    assert len(detector(np.full((*shape, 3), 90, np.uint8))) == 0


def test_sizes_reach_the_whole_frame_unless_a_proposer_is_passed(detector):
    assert max(detector.proposer.search.compute_heights(1000)) >= 1000
    assert max(SvmDetector.load(proposer=Proposer.load("paper")).proposer.search.compute_heights(1000)) == 320


def test_pickled_copy_gives_the_same_boxes(detector, scene):
    copy = pickle.loads(pickle.dumps(detector))
    assert np.array_equal(copy(scene.image, min_score=0).xyxy, detector(scene.image, min_score=0).xyxy)


def test_score_beyond_one_is_rejected(detector, scene):
    with pytest.raises(BingpedError, match="between 0 and 1"):
        detector(scene.image, min_score=50)


def test_weights_that_do_not_fit_their_window_are_rejected(tmp_path):
    with open_model("svm", "svm") as file:
        arrays = {**file.arrays, "fine/weights": file.arrays["coarse/weights"]}
    replace(file, arrays=arrays).save(tmp_path / "bad.npz")
    with pytest.raises(BingpedError, match="damaged"):
        SvmDetector.load(tmp_path / "bad.npz")


def test_twenty_images_train_a_model_that_embeds_its_proposer(scene_dataset, tmp_path):
    proposer_path = tmp_path / "own.npz"
    Proposer.load("paper", min_height=80).to_file().save(proposer_path)
    train_svm(Run([load_dataset(scene_dataset)], tmp_path / "svm.npz"), proposer=proposer_path)
    proposer_path.unlink()
    trained = SvmDetector.load(tmp_path / "svm.npz")
    assert (trained.proposer.search.min_height, trained.rescore_count) == (80, 4)
    unseen = load_dataset(scenes.write_dataset(tmp_path / "unseen", count=5, seed=100))
    curve = miss_rate_curve(unseen, [trained(sample.image(), min_score=0) for sample in unseen.samples])
    assert curve.get_miss_rate(1) <= 20


def test_the_model_of_0_2_0_finds_what_it_found():
    detections = SvmDetector.load(Path(__file__).parents[1] / "stored/svm-0.2.0.npz")(
        scenes.draw_scene(seed=1000).image, min_score=0
    )
    expected = [
        [357.01, 199.07, 393.32, 311.17, 99.93],
        [80.12, 190.33, 118.25, 299.86, 99.86],
        [235.56, 179.82, 299.35, 368.69, 99.62],
        [545.43, 191.35, 617.90, 423.01, 98.91],
    ]
    # These come from the code of 0.2.0 without reassociation, which made its corners depend on the CPU.
    errors = np.abs(np.c_[detections.xyxy, 100 * detections.scores][: len(expected)] - expected)
    assert errors[:, :4].max() <= 0.2 and errors[:, 4].max() <= 0.1


def test_margins_have_the_bits_of_ieee_arithmetic_in_a_fixed_order(detector, scene):
    svm, frame, xyxy = detector.svms["fine"], Pyramids(scene.image), scene.xyxy.astype(np.float32)
    products = svm.window.compute_features(frame, xyxy)[:, None] * svm.weights
    # Unlike `sum`, `cumsum` adds strictly from left to right.
    lanes = products.reshape(len(xyxy), len(svm.weights), PLANE_COUNT, -1).cumsum(axis=2)[:, :, -1]
    expected = (lanes.cumsum(axis=2)[..., -1] + svm.biases)[:, :-4].max(axis=1)
    assert np.array_equal(svm(frame, xyxy).scores, expected)


def test_batch_of_tensors_gives_the_boxes_of_each_array(detector, scene):
    torch = pytest.importorskip("torch")
    images = [scene.image, scene.image[:, ::-1]]
    batch = torch.from_numpy(np.array(images)[..., ::-1].copy()).permute(0, 3, 1, 2)
    for detections, image in zip(detector(batch, jobs=2), images, strict=True):
        assert len(detections) and np.array_equal(detections.xyxy, detector(image).xyxy)
