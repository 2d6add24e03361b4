"""The detector's thresholds, score weights and default mode, chosen on validation frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bingped.boxes import Boxes
from bingped.evaluation import Curve, miss_rate_curve
from bingped.frames.pyramid import Pyramid
from bingped.runtime.network import sigmoid
from bingped.training.calibration import CalibrationData, fit_calibration, mark_true_positives
from bingped.training.comparison import build_dataset, drop_unverifiable
from bingped.training.samples import TrainingSample
from bingped.training.trainer import Trainer
from frp.candidates import SCORE_FEATURES, Candidates, compute_keep_indices
from frp.detector import CLASSIFIER_ONLY_WEIGHTS, MODES, Detector
from frp.filters import cfrp
from frp.inference_config import InferenceConfig

# The candidate thresholds of a filter drop these fractions of the true positives.
_RECALL_LOSSES = (0.002, 0.005, 0.01, 0.02, 0.03)
# A faster or simpler setting is selected if it adds at most this to the miss rate.
_MISS_RATE_TOLERANCE = 0.15
# A small, easy validation set would otherwise give thresholds that are too high for other frames.
_MAX_FILTER_THRESHOLD = 0.25
# The default minimum score is the lowest that keeps this precision, within these bounds.
_TARGET_PRECISION, _MIN_SCORE_RANGE = 0.88, (0.3, 0.6)
_PRIOR_WEIGHTS = np.array([{"roi": 1.0, "proposer": 0.3}.get(name, 0) for name in SCORE_FEATURES], np.float32)
_NMS_IOUS, _NMS_IOMINS = (0.4, 0.45, 0.5, 0.55), (0.8, 0.9, 1.0)


@dataclass(frozen=True, eq=False)
class _ValidationFrame:
    """A validation frame's labels, and the outputs of both RoI networks for all its proposals."""

    view: TrainingSample
    with_tfrp: Candidates
    without_tfrp: Candidates

    def select_candidates(self, detector: Detector) -> Candidates:
        """What `detector.candidates` gives for this frame."""
        candidates = self.without_tfrp if detector.mode == "baseline" else self.with_tfrp
        if detector.mode == "full":
            candidates = replace(
                candidates, classifier_logits=_stack_cfrp_features(candidates) @ detector.cfrp_weights
            )
            return candidates[cfrp(sigmoid(candidates.classifier_logits), detector.cfrp_threshold)]
        candidates = replace(candidates, classifier_logits=np.zeros_like(candidates.classifier_logits))
        return (
            candidates
            if detector.mode == "compact"
            else replace(candidates, half_logits=np.zeros_like(candidates.half_logits))
        )

    def build_data(self, xyxy: np.ndarray, features: np.ndarray, targets: np.ndarray) -> CalibrationData:
        is_known = self.view.match_boxes(xyxy).is_known
        return CalibrationData(features[is_known], targets[is_known])


def tune_thresholds(trainer: Trainer, detector: Detector) -> Detector:
    """`detector` with its score weights, thresholds and mode chosen on validation frames.

    It must come in `full` mode, with filter thresholds of 0 and the weights CLASSIFIER_ALONE.
    """
    baseline = detector.with_options(mode="baseline")

    def run_networks(view: TrainingSample) -> _ValidationFrame:
        proposals = detector.select_proposals(frame := Pyramid(view.image))
        outputs = (variant.run_roi_heads(frame, proposals) for variant in (detector, baseline))
        return _ValidationFrame(view.drop_image(), *outputs)

    frames = trainer.map_validation("Thresholds and scores", run_networks)
    labels = build_dataset([frame.view for frame in frames], trainer.min_height)

    def compute_curve(variant: Detector) -> Curve:
        results = [
            drop_unverifiable(f.view, variant.postprocess_detections(f.select_candidates(variant), 0))
            for f in frames
        ]
        return miss_rate_curve(labels, results, "All")

    def select_best(variants: Iterable[Detector], tolerance: float = 0) -> Detector:
        """The last of those within `tolerance` of the lowest miss rate."""
        scored_variants = [(compute_curve(variant).miss_rate, variant) for variant in variants]
        return [
            variant
            for miss_rate, variant in scored_variants
            if miss_rate <= min(miss_rate for miss_rate, _ in scored_variants) + tolerance
        ][-1]

    if detector.proposer.reranker:
        detector = replace(detector, cfrp_weights=_fit_cfrp_weights(frames))
    detector = replace(detector, weights={"full": _fit_score_weights(frames, detector)})
    detector = select_best(
        replace(detector, config=replace(detector.config, nms_iou=threshold)) for threshold in _NMS_IOUS
    )
    detector = select_best(
        replace(detector, config=replace(detector.config, nms_iomin=threshold)) for threshold in _NMS_IOMINS
    )
    true_positives = [
        _select_true_positives(frame.view, frame.select_candidates(detector), detector) for frame in frames
    ]
    cfrp_thresholds = _compute_thresholds(
        np.concatenate([candidates.classifier_logits for candidates in true_positives])
    )
    sfrp_thresholds = _compute_thresholds(
        np.concatenate([candidates.half_logits.min(axis=1) for candidates in true_positives])
    )
    detector = select_best(
        (replace(detector, cfrp_threshold=value) for value in cfrp_thresholds), _MISS_RATE_TOLERANCE
    )
    detector = select_best(
        (replace(detector, sfrp_threshold=value) for value in reversed(sfrp_thresholds)), _MISS_RATE_TOLERANCE
    )
    detector = replace(
        detector, weights={mode: _fit_score_weights(frames, replace(detector, mode=mode)) for mode in MODES}
    )
    detector = select_best(
        (replace(detector, mode=mode) for mode in ("full", "compact", "plain")), _MISS_RATE_TOLERANCE
    )

    # The standalone classifier's threshold drops the same fraction of true positives as CFRP's.
    recall_loss = np.mean(
        sigmoid(np.concatenate([[0], *(candidates.classifier_logits for candidates in true_positives)]))
        < detector.cfrp_threshold
    )
    classifier_logits = [
        _select_true_positives(frame.view, frame.with_tfrp, detector).classifier_logits for frame in frames
    ]
    [classifier_threshold] = _compute_thresholds(np.concatenate(classifier_logits), [float(recall_loss)])

    final_curve = compute_curve(detector)
    trainer.context.progress.log_message(f"Validation miss rate {final_curve.miss_rate:.1f}%")
    scores = np.arange(_MIN_SCORE_RANGE[0], _MIN_SCORE_RANGE[1], 0.01).round(2).tolist()
    min_score = next(
        (s for s in scores if final_curve.at_score(s).precision >= 100 * _TARGET_PRECISION),
        _MIN_SCORE_RANGE[1],
    )
    return replace(
        detector,
        min_score=min_score,
        classifier=replace(detector.classifier, cfrp_threshold=classifier_threshold),
    )


def interpolate_settings(trainer: Trainer, old: Detector, new: Detector) -> Detector:
    """Interpolate the thresholds and score weights of `old` and `new` by the number of training people."""
    names = "min_score", "cfrp_threshold", "sfrp_threshold"
    return replace(
        new,
        classifier=replace(new.classifier, cfrp_threshold=old.classifier.cfrp_threshold),
        config=old.config,
        weights={
            mode: trainer.interpolate_values(old.weights[mode], weights)
            for mode, weights in new.weights.items()
        },
        cfrp_weights=trainer.interpolate_values(old.cfrp_weights, new.cfrp_weights),
        mode=old.mode,
        **{
            name: round(trainer.interpolate_values(getattr(old, name), getattr(new, name)), 3)
            for name in names
        },
    )


def _compute_thresholds(
    positive_logits: np.ndarray, recall_losses: Sequence[float] = _RECALL_LOSSES
) -> list[float]:
    quantiles = sigmoid(np.quantile(positive_logits, recall_losses)) if len(positive_logits) else np.zeros(1)
    return [round(min(float(quantile), _MAX_FILTER_THRESHOLD), 3) for quantile in quantiles]


def _stack_cfrp_features(candidates: Candidates) -> np.ndarray:
    return np.stack(
        [np.ones_like(candidates.proposer_logits), candidates.classifier_logits, candidates.proposer_logits],
        axis=1,
    )


def _fit_cfrp_weights(frames: Sequence[_ValidationFrame]) -> np.ndarray:
    """Fit CFRP's score to the probability that a proposal becomes a true positive."""

    def collect_data(frame: _ValidationFrame) -> CalibrationData:
        candidates = frame.with_tfrp
        return frame.build_data(
            candidates.xyxy,
            _stack_cfrp_features(candidates),
            mark_true_positives(frame.view, candidates.xyxy, [0.5]),
        )

    return fit_calibration(map(collect_data, frames), CLASSIFIER_ONLY_WEIGHTS)


def _apply_nms(candidates: Candidates, weights: np.ndarray, procedure: InferenceConfig) -> Candidates:
    return candidates[
        compute_keep_indices(Boxes(candidates.xyxy, candidates.compute_features() @ weights), procedure)
    ]


def _select_true_positives(view: TrainingSample, candidates: Candidates, detector: Detector) -> Candidates:
    """The `candidates` that are true positives after NMS and score above 0.1."""
    weights = detector.weights["full"]
    detections = _apply_nms(candidates, weights, detector.config)
    return detections[
        mark_true_positives(view, detections.xyxy, [0.5])
        & (sigmoid(detections.compute_features() @ weights) > 0.1)
    ]


def _fit_score_weights(frames: Sequence[_ValidationFrame], detector: Detector) -> np.ndarray:
    """Fit the final score to the probability that a box which NMS keeps is a true positive."""

    def collect_data(frame: _ValidationFrame) -> CalibrationData:
        detections = _apply_nms(frame.select_candidates(detector), _PRIOR_WEIGHTS, detector.config)
        return frame.build_data(
            detections.xyxy,
            detections.compute_features(),
            mark_true_positives(frame.view, detections.xyxy, [0.5]),
        )

    return fit_calibration(map(collect_data, frames), _PRIOR_WEIGHTS)
