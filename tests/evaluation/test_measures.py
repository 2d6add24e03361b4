from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from bingped import BingpedError, Boxes
from bingped.boxes.geometry import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from bingped.datasets import Dataset
from bingped.datasets.samples import make_sample
from bingped.evaluation import (
    find_subset,
    miss_rate_curve,
    miss_rate_interval,
    proposal_overlaps,
)
from bingped.evaluation.miss_rate import FALSE_POSITIVE, HIT, IGNORED, match_detections

PERSON, ELSEWHERE = [100, 100, 141, 200], [300, 100, 341, 200]


def make_dataset(*images, **fields):
    return Dataset("test", [make_sample("test", i, Path(), item, **fields) for i, item in enumerate(images)])


def make_boxes(*rows):
    table = np.reshape(rows, (-1, 5))
    return Boxes(table[:, :4], table[:, 4])


def make_crowd(seed, images=30):
    """Overlapping people and regions, and detections scattered about them."""
    rng, samples, results = np.random.default_rng(seed), [], []
    for id in range(images):
        xywh = rng.uniform([0, 0, 30, 60], [90, 40, 50, 110], (rng.integers(7), 4))
        samples.append(
            make_sample("test", id, Path(), convert_xywh_to_xyxy(xywh), rng.random(len(xywh)) < 0.2)
        )
        detections = np.abs(xywh.repeat(2, axis=0) + rng.normal(0, 7, (2 * len(xywh), 4)))
        results.append(Boxes(convert_xywh_to_xyxy(detections), rng.random(len(detections))))
    return Dataset("test", samples), results


@pytest.mark.parametrize("seed", range(3))
def test_matching_and_ap_agree_with_pycocotools(seed):
    dataset, results = make_crowd(seed)
    truth = COCO()
    rows = [
        (s.id, box, int(i))
        for s in dataset.samples
        for box, i in zip(convert_xyxy_to_xywh(s.xyxy), s.ignore, strict=True)
    ]
    truth.dataset = {
        "images": [{"id": sample.id} for sample in dataset.samples],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": n, "image_id": id, "category_id": 1, "bbox": box.tolist(), "area": 1, "iscrowd": ignore}
            for n, (id, box, ignore) in enumerate(rows, 1)
        ],
    }
    truth.createIndex()
    table = [
        np.c_[[id] * len(b), convert_xyxy_to_xywh(b.xyxy), b.scores, np.ones(len(b))]
        for id, b in enumerate(results)
    ]
    reference = COCOeval(truth, truth.loadRes(np.vstack(table)), "bbox")
    reference.params.iouThrs, reference.params.recThrs = np.array([0.5]), np.linspace(0, 1, 20001)
    reference.evaluate()
    reference.accumulate()
    curve = miss_rate_curve(dataset, results, "Labelled", "citypersons")
    assert curve.recall[-1] == pytest.approx(100 * reference.eval["recall"][0, 0, 0, -1])
    assert curve.average_precision == pytest.approx(
        100 * reference.eval["precision"][0, :, 0, 0, -1].mean(), abs=0.01
    )


@pytest.mark.parametrize("budget", [1, 3, 100])
def test_proposal_measures_agree_with_pycocotools_overlaps(budget):
    dataset, results = make_crowd(0)
    best = np.concatenate(
        [
            mask.iou(
                convert_xyxy_to_xywh(s.people),
                convert_xyxy_to_xywh(b.xyxy[np.argsort(-b.scores)[:budget]]),
                [0] * min(len(b), budget),
            ).max(1)
            for s, b in zip(dataset.samples, results, strict=True)
            if len(s.people)
        ]
    )
    overlaps = proposal_overlaps(dataset, results)
    recalls = [100 * np.mean(best >= iou) for iou in np.linspace(0.5, 0.95, 10)]
    assert overlaps.recall(budget, 0.7) == pytest.approx(recalls[4])
    assert overlaps.average_recall(budget) == pytest.approx(np.mean(recalls))
    assert overlaps.mabo(budget) == pytest.approx(100 * best.mean())


def test_recall_by_height():
    overlaps = proposal_overlaps(
        make_dataset([PERSON, ELSEWHERE, [0, 0, 30, 60]]), [make_boxes([*PERSON, 1])]
    )
    assert overlaps.by_height() == {"50-80": (1, 0), "80-160": (2, 50)}


def test_people_match_once_and_regions_many_times():
    detections = np.array([PERSON, PERSON, ELSEWHERE, ELSEWHERE], float)
    outcome = match_detections(detections, np.array([PERSON], float), np.array([[250, 0, 600, 400]], float))
    assert outcome.tolist() == [HIT, FALSE_POSITIVE, IGNORED, IGNORED]


def test_a_tie_goes_to_the_later_person():
    people = np.array([[0, 0, 30, 90], [10, 0, 40, 90]], float)
    detections = np.array([[5, 0, 35, 90], [-5, 0, 25, 90]], float)
    assert match_detections(detections, people, people[:0]).tolist() == [HIT, HIT]


@pytest.mark.parametrize("protocol", ["caltech", "citypersons"])
def test_miss_rate_worked_by_hand(protocol):
    # The best box is false, so nobody is found below 0.25 FPPI; half are from there on.
    results = [
        make_boxes([*ELSEWHERE, 9], [*PERSON, 2]),
        make_boxes([*PERSON, 1]),
        make_boxes(),
        make_boxes(),
    ]
    curve = miss_rate_curve(make_dataset(*[[PERSON]] * 4), results, protocol=protocol)
    assert curve.miss_rate == pytest.approx(100 * 0.5 ** (3 / 9))
    assert curve.at_score(2) == (75, 25, 50, 0.25)
    assert (curve.get_fppi(50), curve.ends_early) == (0.25, True)
    assert np.isnan(curve.get_fppi(51))


def test_no_boxes_and_perfect_boxes():
    empty, perfect = (
        miss_rate_curve(make_dataset([PERSON]), [item]) for item in (make_boxes(), make_boxes([*PERSON, 1]))
    )
    assert (empty.miss_rate, empty.average_precision) == (100, 0)
    assert (perfect.miss_rate, perfect.average_precision, perfect.ends_early) == (0, 100, False)


def test_citypersons_neither_reshapes_nor_looks_past_1000_boxes():
    dataset = make_dataset([PERSON])
    for boxes in (make_boxes([20, 100, 221, 200, 1]), make_boxes(*[[0, 0, 4, 9, 2]] * 1000, [*PERSON, 1])):
        rates = [
            miss_rate_curve(dataset, [boxes], protocol=name).miss_rate for name in ("caltech", "citypersons")
        ]
        assert rates == [0, 100]


def test_ends_of_the_height_ranges():
    dataset = make_dataset(
        convert_xywh_to_xyxy(np.array([[9, 14.1, 20, height] for height in (49.9, 50, 75, 80)]))
    )
    [sample] = dataset.samples
    assert find_subset(dataset, "small", "citypersons").get_counted_mask(sample).tolist() == [
        False,
        True,
        True,
        False,
    ]
    assert find_subset(dataset, "scale=MEDIUM").get_counted_mask(sample).tolist() == [True, True, True, False]


def test_border_rule_belongs_to_the_labels():
    dataset = make_dataset([[4, 9, 45, 109], PERSON])
    counts = [
        miss_rate_curve(item, [make_boxes()]).people.sum()
        for item in (dataset, replace(dataset, border=(5, 5, 635, 475)))
    ]
    assert counts == [2, 1]


def test_subset_with_no_person_is_an_error():
    with pytest.raises(BingpedError, match="no person counts in the subset Reasonable"):
        miss_rate_curve(make_dataset([[0, 0, 9, 20]]), [make_boxes()])


def test_resampled_curve_is_that_of_the_resampled_images():
    dataset, results = make_crowd(1)
    indices = np.sort(np.random.default_rng(0).integers(30, size=30))
    expected_curve = miss_rate_curve(
        replace(dataset, samples=[dataset.samples[i] for i in indices]), [results[i] for i in indices]
    )
    resampled = miss_rate_curve(dataset, results).resample_images(np.bincount(indices, minlength=30))
    assert resampled.miss_rate == pytest.approx(expected_curve.miss_rate)


def test_intervals_match_the_binomial():
    dataset, results = make_dataset(*[[PERSON]] * 400), [make_boxes([*PERSON, 1]), make_boxes()] * 200
    curve, expected = miss_rate_curve(dataset, results), pytest.approx((45.1, 54.9), abs=0.6)
    assert miss_rate_interval(curve) == expected
    assert miss_rate_interval(curve, baseline=curve, rounds=20) == (0, 0)
