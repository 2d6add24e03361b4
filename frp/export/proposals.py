"""The frame network's proposals in a graph, ranked and selected as `InferenceConfig` does it."""

import math
from collections.abc import Callable

import numpy as np

from bingped.boxes.counts import REFERENCE_PIXELS
from bingped.proposals import anchors, frame_network, fusion, selection, soft_nms
from bingped.proposals.anchors import AnchorLayout
from bingped.proposals.frame_network import FrameNetwork
from bingped.proposals.levels import PyramidConfig
from bingped.proposals.proposer import Proposer
from bingped.runtime.graph_builder import Tensor, concatenate, make_range
from frp.export import boxes
from frp.export.pyramid import GraphPyramid
from frp.inference_config import AREA_EXPONENT, InferenceConfig

# With the shipped settings, three passes reach the tallest person in a frame of 150 megapixels.
_MAX_PASSES = 3
# TensorRT's TopK takes a k of at most 3840, and each candidate is compared with every other.
MAX_CANDIDATES = 1000
_EXCLUDED_LOGIT = -50
# BING finds the smallest people for `detect`. Here the frame network must, so its input is this much larger.
_SCALE_FACTOR = 1.5


def build_proposals(
    frame: GraphPyramid,
    run_network: Callable[[Tensor], Tensor],
    proposer: Proposer,
    procedure: InferenceConfig,
) -> tuple[Tensor, Tensor]:
    """At least one box for the RoI network, and the boxes' logits. `run_network` runs the frame network."""
    assert proposer.frame_network
    area = frame.size[0] * frame.size[1] / REFERENCE_PIXELS

    def scale_count(count: int) -> Tensor:
        return (count * area.at_least(1) ** AREA_EXPONENT).apply("Round").at_most(MAX_CANDIDATES)

    outputs, logits, anchor_boxes = _run_passes(
        frame, run_network, proposer.frame_network, proposer.search, area
    )
    order = boxes.argsort_scores(logits, scale_count(selection.FRAME_NETWORK_TOP_K))
    xyxy = _decode_anchors(outputs[order], anchor_boxes[order], frame.size)
    xyxy, logits = _rank_proposals(xyxy, logits[order], proposer)
    scores = logits.apply("Sigmoid")
    order = boxes.compute_nms_indices(xyxy, scores, procedure.proposal_nms_iou, MAX_CANDIDATES)
    passing_count = (scores[order] >= procedure.proposal_score_threshold).to_floats().reduce("ReduceSum", 0)
    order = order[
        : passing_count.clip(
            scale_count(max(procedure.min_proposals, 1)), scale_count(procedure.max_proposals)
        )
    ]
    return xyxy[order], logits[order]


def _run_passes(
    frame: GraphPyramid,
    run_network: Callable[[Tensor], Tensor],
    network: FrameNetwork,
    search: PyramidConfig,
    area: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """`FrameNetwork.__call__`: the (A, 5) outputs, (A,) logits and (A, 4) anchors of all passes."""
    reference_scale = _SCALE_FACTOR * network.compute_scale(640, 480, search.min_height)
    scale = reference_scale * area.at_least(0.25) ** -network.area_exponent
    max_height = frame.size[1].at_most(4 * frame.size[0]).at_most(search.max_height or math.inf)
    multiple, is_needed, passes = network.layout.size_multiple, None, []
    for _ in range(_MAX_PASSES):
        size = (frame.size * scale / multiple).apply("Round").at_least(1) * multiple
        # A graph without branches runs every pass, so one that is not needed gets the smallest input.
        size = size if is_needed is None else is_needed.select(size, multiple)
        pixels, pixel_size = frame.resize(size)
        outputs = run_network(pixels).reshape(-1, anchors.OUTPUT_COUNT)
        logits, anchor_boxes = (
            outputs[:, 0],
            _build_anchors(network.layout, size) * concatenate([pixel_size] * 2),
        )
        if is_needed is not None:
            is_tall = (
                anchor_boxes[:, 3] * scale * frame_network.COARSE_FACTOR > frame_network.MIN_COARSE_HEIGHT
            )
            logits = (is_needed & is_tall).select(logits, _EXCLUDED_LOGIT)
        passes.append((outputs, logits, anchor_boxes))
        is_needed = max_height * scale > frame_network.MAX_PASS_HEIGHT
        if is_needed.constant is not None and not is_needed.constant:
            break
        scale /= frame_network.COARSE_FACTOR
    outputs, logits, anchor_boxes = (concatenate(list(parts)) for parts in zip(*passes, strict=True))
    return outputs, logits, anchor_boxes


def _build_anchors(layout: AnchorLayout, size: Tensor) -> Tensor:
    """`AnchorLayout.build_grid`, with the height in two columns."""
    grids = []
    for stride, cell in layout.cells.items():
        x, y = (make_range((size[axis] / stride).apply("Ceil")) * stride for axis in range(2))
        corners = y.reshape(-1, 1, 1, 1) * [0, 1, 0, 0] + x.reshape(-1, 1, 1) * [1, 0, 0, 0]
        grids.append((corners + np.array(cell)[:, [0, 1, 2, 2]]).reshape(-1, 4))
    return concatenate(grids)


def _decode_anchors(outputs: Tensor, anchor_boxes: Tensor, image_size: Tensor) -> Tensor:
    units = anchor_boxes[:, 2:]
    centers = anchor_boxes[:, :2] + outputs[:, 1:3] * anchors.CENTER_STD * units
    log_sizes = (outputs[:, 3:] * anchors.SIZE_STD).clip(-anchors.MAX_LOG_SIZE, anchors.MAX_LOG_SIZE)
    return boxes.build_boxes(centers, units * [anchors.ASPECT, 1] * log_sizes.apply("Exp"), image_size)


def _rank_proposals(xyxy: Tensor, logits: Tensor, proposer: Proposer) -> tuple[Tensor, Tensor]:
    """Fusion and soft NMS, so that the logits are those that the detector expects."""
    # BING's logit for the same box is unknown here, and the frame network's own is the best estimate of it.
    support = logits.at_least(fusion.NO_SUPPORT_LOGIT)
    logits = sum_features([1, logits, support, boxes.compute_size_prior(xyxy)], proposer.fusion_weights[1])
    heights, tolerance = boxes.compute_heights(xyxy), selection.HEIGHT_TOLERANCE
    is_in_range = (heights >= tolerance * proposer.search.min_height) & (
        heights * tolerance <= (proposer.search.max_height or math.inf)
    )
    logits = is_in_range.select(logits, _EXCLUDED_LOGIT)
    order = boxes.compute_nms_indices(xyxy, logits.apply("Sigmoid"), soft_nms.DUPLICATE_IOU, MAX_CANDIDATES)
    xyxy, logits = xyxy[order], logits[order]
    ious = boxes.compute_prior_overlaps(xyxy).reduce("ReduceMax", 1)
    low_overlap = ious.clip(soft_nms.LOW_IOU, soft_nms.HIGH_IOU) - soft_nms.LOW_IOU
    high_overlap = ious.at_least(soft_nms.HIGH_IOU) - soft_nms.HIGH_IOU
    return xyxy, sum_features(
        [1, logits, low_overlap, high_overlap, logits * low_overlap], proposer.soft_nms_weights
    )


def sum_features(features: list[Tensor | float], weights: np.ndarray) -> Tensor:
    """The sum of `features` times `weights`, with no node for a weight of 0."""
    terms = [feature * float(weight) for feature, weight in zip(features, weights, strict=True) if weight]
    return sum(terms[1:], terms[0])  # type: ignore[return-value]
