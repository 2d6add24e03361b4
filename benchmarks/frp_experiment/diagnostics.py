"""Which boxes each of FRP's stages removes. These figures choose nothing."""

import numpy as np

from bingped.evaluation import miss_rate_curve
from bingped.evaluation.miss_rate import FALSE_POSITIVE, HIT, match_image
from frp import tfrp
from frp_experiment.classifier import BACKGROUND_IOU
from frp_experiment.experiment import SEEDS, Experiment, Variant
from frp_experiment.proposals import POSITIVE_IOU

THRESHOLD = 0.5


def describe_tfrp(experiment: Experiment) -> str:
    ious, _ = experiment.proposals["train"].matches
    is_positive, threshold = ious >= POSITIVE_IOU, experiment.training_configs[1].tfrp_threshold
    is_dropped = ~tfrp(is_positive, experiment.load_classifier_scores("train"), threshold)
    return (
        f"TFRP drops {is_dropped.sum() / (~is_positive).sum():.0%} of the training negatives. Of those, "
        f"{(ious[is_dropped] >= BACKGROUND_IOU).float().mean():.0%} overlap a labelled person by IoU "
        f"{BACKGROUND_IOU} or more."
    )


def compute_removal_rows(experiment: Experiment) -> list[dict]:
    """The percentages of the plain detector's hits and false positives that score under `THRESHOLD`."""
    config, dataset = experiment.training_configs[0], experiment.proposals["test"].dataset
    detections = experiment.compute_detections(Variant(config), SEEDS[0], "test")
    curve = miss_rate_curve(dataset, detections)
    min_score = curve.scores[curve.fppi <= 1][-1]
    frame_indices, frame_outcomes = [], []
    for sample, boxes in zip(dataset, detections, strict=True):
        matched_boxes, outcomes, _ = match_image(
            sample, boxes[boxes.scores >= min_score], curve.subset.get_counted_mask(sample), curve.subset
        )
        frame_indices.append(matched_boxes.ids)
        frame_outcomes.append(outcomes)
    indices, outcomes = np.concatenate(frame_indices), np.concatenate(frame_outcomes)
    filter_scores = {
        "CFRP": experiment.load_classifier_scores("test"),
        "SFRP": experiment.load_predictions(config, SEEDS[0], "test")["scores"][:, 1:].amin(dim=1),
    }
    return [
        {
            "filter": name,
            "hits": 100 * float(np.mean(scores.numpy()[indices[outcomes == HIT]] < THRESHOLD)),
            "false positives": 100
            * float(np.mean(scores.numpy()[indices[outcomes == FALSE_POSITIVE]] < THRESHOLD)),
        }
        for name, scores in filter_scores.items()
    ]
