"""Fitting the weights that rank a proposer's boxes and make its scores probabilities."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.nms import compute_nms_indices
from bingped.frames.pyramid import Pyramid
from bingped.proposals.fusion import FUSION_PRIOR, compute_fusion_features, fuse_proposals
from bingped.proposals.proposer import Proposer
from bingped.proposals.selection import select_anchor_boxes
from bingped.proposals.soft_nms import SOFT_NMS_PRIOR, compute_soft_nms_features
from bingped.proposals.window_cnn import RANKING_PRIOR, CnnOutputs, run_cnn
from bingped.proposals.window_mlp import run_mlp
from bingped.training.calibration import CalibrationData, fit_calibration, mark_true_positives
from bingped.training.samples import TrainingSample
from bingped.training.trainer import Trainer


class _ValidationFrame(NamedTuple):
    labels: TrainingSample
    cnn_outputs: CnnOutputs
    anchor_boxes: Boxes


def calibrate_proposer(trainer: Trainer, proposer: Proposer, old: Proposer | None) -> Proposer:
    """`proposer` with its ranking, fusion and soft NMS weights fitted, in that order.

    In fine-tuning they are interpolated with those of `old`.
    """
    reranker = proposer.reranker
    assert reranker

    def run_networks(view: TrainingSample) -> _ValidationFrame:
        frame, anchor_boxes = Pyramid(view.image), Boxes.empty()
        features = proposer.compute_features(frame)
        cells = proposer.bing.scan(features, features.scale_count(reranker.mlp_top_k)).cells
        boxes = run_mlp(reranker.mlp, features, cells)
        if proposer.frame_network:
            anchor_boxes = select_anchor_boxes(proposer.frame_network(frame, proposer.search), features)
        outputs = run_cnn(reranker.cnn, frame.gray, boxes, features.scale_count(reranker.cnn_top_k))
        return _ValidationFrame(view.drop_image(), outputs, anchor_boxes)

    frames = trainer.map_validation("Calibration", run_networks)
    labels = [frame.labels for frame in frames]
    ranking_weights = fit_calibration(map(_build_ranking_data, frames), RANKING_PRIOR)
    proposals, fusion_weights = (
        [frame.cnn_outputs.rank_boxes(ranking_weights) for frame in frames],
        FUSION_PRIOR,
    )
    if proposer.frame_network:
        sources = proposals, [frame.anchor_boxes for frame in frames]
        fusion_weights = np.stack(
            [
                fit_calibration(map(_build_fusion_data, labels, *pair, strict=True), prior)
                for pair, prior in zip((sources, sources[::-1]), FUSION_PRIOR, strict=True)
            ]
        )
        proposals = [
            fuse_proposals(first, second, fusion_weights) for first, second in zip(*sources, strict=True)
        ]
    soft_nms_weights = fit_calibration(
        map(_build_soft_nms_data, labels, proposals, strict=True), SOFT_NMS_PRIOR
    )
    if old and old.reranker and trainer.fine_tuning:
        ranking_weights = trainer.interpolate_values(old.reranker.ranking_weights, ranking_weights)
        fusion_weights = trainer.interpolate_values(old.fusion_weights, fusion_weights)
        soft_nms_weights = trainer.interpolate_values(old.soft_nms_weights, soft_nms_weights)
    return replace(
        proposer,
        reranker=replace(reranker, ranking_weights=ranking_weights),
        fusion_weights=fusion_weights,
        soft_nms_weights=soft_nms_weights,
    )


def _build_ranking_data(frame: _ValidationFrame) -> CalibrationData:
    ious, _, is_known = frame.labels.match_boxes(frame.cnn_outputs.xyxy)
    return CalibrationData(frame.cnn_outputs.features[is_known], np.clip((ious[is_known] - 0.4) / 0.3, 0, 1))


def _build_fusion_data(labels: TrainingSample, boxes: Boxes, other_boxes: Boxes) -> CalibrationData:
    """NMS comes first, since the frame network's many duplicates would raise its scores."""
    boxes = boxes[compute_nms_indices(boxes.xyxy, 0.5)[0]]
    is_known, targets = (
        labels.match_boxes(boxes.xyxy).is_known,
        mark_true_positives(labels, boxes.xyxy, [0.5]),
    )
    return CalibrationData(compute_fusion_features(boxes, other_boxes)[is_known], targets[is_known])


def _build_soft_nms_data(labels: TrainingSample, proposals: Boxes) -> CalibrationData:
    boxes, features = compute_soft_nms_features(proposals)
    is_known, targets = (
        labels.match_boxes(boxes.xyxy).is_known,
        mark_true_positives(labels, boxes.xyxy, (0.5, 0.7)),
    )
    return CalibrationData(features[is_known], targets[is_known])
