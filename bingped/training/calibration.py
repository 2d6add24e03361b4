"""Logistic regression from network outputs to probabilities, fitted on validation frames."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from bingped.boxes import geometry
from bingped.training.samples import TrainingSample


def mark_true_positives(
    view: TrainingSample, xyxy: np.ndarray, iou_thresholds: Sequence[float]
) -> np.ndarray:
    """(N,) bool: the sorted boxes `xyxy` that first match a person at any of `iou_thresholds`."""
    is_true_positive = np.zeros(len(xyxy), bool)
    for ious in geometry.compute_pairwise_iou(view.gt_boxes, xyxy):
        for threshold in iou_thresholds:
            is_true_positive[np.flatnonzero(ious >= threshold)[:1]] = True
    return is_true_positive


class CalibrationData(NamedTuple):
    """The (N, K) `features` and (N,) `targets` of one validation frame."""

    features: np.ndarray
    targets: np.ndarray


def fit_calibration(frames: Iterable[CalibrationData], prior: Sequence[float] | np.ndarray) -> np.ndarray:
    """The K weights of a logistic regression on the rows of all `frames`."""
    features, targets = map(np.concatenate, zip(*frames, strict=True))
    return fit_logistic_regression(features, targets, prior)


def fit_logistic_regression(
    features: np.ndarray, targets: np.ndarray, prior: Sequence[float] | np.ndarray
) -> np.ndarray:
    """Logistic regression on `targets` in 0..1, with an L2 penalty on the distance from `prior`.

    The penalty makes a few frames sufficient. scikit-learn supports neither soft targets nor a prior.
    """
    prior_weights, features = np.asarray(prior, float), features.astype(float)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, deviation = features @ weights, weights - prior_weights
        loss = np.logaddexp(0, logits).sum() - targets @ logits + deviation @ deviation / 2
        return loss, features.T @ (expit(logits) - targets) + deviation

    return minimize(compute_loss, prior_weights, jac=True, method="L-BFGS-B").x.astype(np.float32)
