"""A detector's inference settings: the RoI crop, proposal limits and NMS thresholds."""

from dataclasses import dataclass, replace
from typing import Self

from bingped.boxes import Boxes
from bingped.boxes.counts import check_top, scale_count_by_area
from bingped.boxes.nms import apply_nms
from bingped.frames.pyramid import CropShape, Pyramid
from bingped.proposals.proposer import Proposer
from bingped.runtime.settings import Settings, read_setting

# Proposal counts grow with the frame's area to this power.
AREA_EXPONENT = 0.6
# BING alone gives no probabilities to threshold, and needs far more boxes for the same recall.
_BING_TOP_K = 480
_VIDEO_SCORE_THRESHOLD = 0.03


@dataclass(frozen=True, kw_only=True)
class InferenceConfig:
    """The model file holds these, since the weights were fitted with them. Counts are for a 640x480 frame."""

    roi_crop: CropShape
    # Lower bounds on the proposer's `mlp_top_k` and `cnn_top_k`, and on its frame network's `scale`.
    min_mlp_top_k: int
    min_cnn_top_k: int
    min_frame_scale: float
    # Proposals go through NMS first, since the RoI network would regress duplicates to the same box.
    proposal_nms_iou: float
    # The proposals that reach this score are used, within these counts, so an empty frame is cheap.
    proposal_score_threshold: float
    min_proposals: int
    max_proposals: int
    # Test-time augmentation: a box with a logit in this range is scored again, regressed and mirrored.
    flip_tta_logit_range: tuple[float, float]
    # NMS by IoU, and then by intersection over the smaller box, which drops body parts and groups.
    nms_iou: float
    nms_iomin: float
    # Scores are multiplied by the sigmoid of these weights of 1 and the size prior, if there are any.
    size_penalty: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.size_penalty) not in (0, 2):
            raise ValueError(f"size_penalty is {self.size_penalty}, expected 0 or 2 values")

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """The inverse of `to_settings`."""
        return cls(
            roi_crop=CropShape.from_settings(read_setting(settings, "roi_crop", dict)),
            min_mlp_top_k=read_setting(settings, "min_mlp_top_k", int),
            min_cnn_top_k=read_setting(settings, "min_cnn_top_k", int),
            min_frame_scale=read_setting(settings, "min_frame_scale", float),
            proposal_nms_iou=read_setting(settings, "proposal_nms_iou", float),
            proposal_score_threshold=read_setting(settings, "proposal_score_threshold", float),
            min_proposals=read_setting(settings, "min_proposals", int),
            max_proposals=read_setting(settings, "max_proposals", int),
            flip_tta_logit_range=read_setting(settings, "flip_tta_logit_range", tuple[float, float]),
            nms_iou=read_setting(settings, "nms_iou", float),
            nms_iomin=read_setting(settings, "nms_iomin", float),
            size_penalty=read_setting(settings, "size_penalty", tuple[float, ...]),
        )

    def to_settings(self) -> Settings:
        """Its part of a model file's header."""
        return {
            "roi_crop": self.roi_crop.to_settings(),
            "min_mlp_top_k": self.min_mlp_top_k,
            "min_cnn_top_k": self.min_cnn_top_k,
            "min_frame_scale": self.min_frame_scale,
            "proposal_nms_iou": self.proposal_nms_iou,
            "proposal_score_threshold": self.proposal_score_threshold,
            "min_proposals": self.min_proposals,
            "max_proposals": self.max_proposals,
            "flip_tta_logit_range": self.flip_tta_logit_range,
            "nms_iou": self.nms_iou,
            "nms_iomin": self.nms_iomin,
            "size_penalty": self.size_penalty,
        }

    def adapt_to_video(self) -> Self:
        """Faster settings for a tracker, which can detect a missed person in the next frame."""
        return replace(
            self,
            min_mlp_top_k=0,
            min_cnn_top_k=0,
            min_frame_scale=0,
            proposal_score_threshold=max(self.proposal_score_threshold, _VIDEO_SCORE_THRESHOLD),
            min_proposals=0,
            flip_tta_logit_range=(0, 0),
        )

    def configure_proposer(self, proposer: Proposer) -> Proposer:
        """`proposer` with `min_mlp_top_k`, `min_cnn_top_k` and `min_frame_scale` applied."""
        if reranker := proposer.reranker:
            reranker = replace(
                reranker,
                mlp_top_k=max(reranker.mlp_top_k, self.min_mlp_top_k),
                cnn_top_k=max(reranker.cnn_top_k, self.min_cnn_top_k),
            )
        if frame_network := proposer.frame_network:
            frame_network = replace(frame_network, scale=max(frame_network.scale, self.min_frame_scale))
        return replace(proposer, reranker=reranker, frame_network=frame_network)

    def select_proposals(self, proposer: Proposer, frame: Pyramid, top: int | None = None) -> Boxes:
        """The `top` best proposals after NMS, or else those that reach `proposal_score_threshold`."""
        check_top(top)
        if top is not None or not proposer.reranker:
            top = _scale_count(_BING_TOP_K, frame) if top is None else top
            return apply_nms(proposer.propose_boxes(frame, 4 * top), self.proposal_nms_iou, top)
        max_count = _scale_count(self.max_proposals, frame)
        boxes = apply_nms(proposer.propose_boxes(frame)[: 4 * max_count], self.proposal_nms_iou, max_count)
        passing_count = int((boxes.scores >= self.proposal_score_threshold).sum())
        return boxes[: max(_scale_count(self.min_proposals, frame), passing_count)]


def _scale_count(count: int, frame: Pyramid) -> int:
    return scale_count_by_area(count, frame.width, frame.height, power=AREA_EXPONENT)
