"""FRP's stages in one detector on one benchmark: the trained networks, thresholds and miss-rate curves."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mean

import torch
from torch import Tensor

from bingped import Boxes
from bingped.boxes.nms import apply_nms
from bingped.evaluation import Curve, miss_rate_curve
from frp import cfrp, sfrp
from frp_experiment.classifier import PedestrianClassifier
from frp_experiment.detectors import Detector, FasterRcnn, RoiNetwork
from frp_experiment.proposals import POSITIVE_IOU, Proposals
from frp_experiment.roi_networks import MIN_SCORE, TrainingConfig, predict_split, train_roi_network

SEEDS = (0, 1, 2)
NMS_IOU = 0.4
TFRP_THRESHOLDS = (0.5, 0.9)
# No threshold is 0, so that validation cannot switch a stage off.
FILTER_THRESHOLDS = (0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Variant:
    """A filter with a threshold of 0 is off. `averages_logits` uses the classifier as a second score."""

    training: TrainingConfig
    cfrp_threshold: float = 0
    sfrp_threshold: float = 0
    averages_logits: bool = False


class Experiment:
    """Every method computes what it needs on first use, through the benchmark's cache."""

    def __init__(self, detector: Detector, classifier: PedestrianClassifier) -> None:
        self.detector, self.classifier = detector, classifier
        self.proposals = {split: Proposals(detector, split) for split in detector.benchmark.splits}

    def load_stage(self, name, compute):
        return self.detector.benchmark.load_stage(f"{self.detector.name}/{name}", compute)

    def load_network(self, config: TrainingConfig, seed: int) -> RoiNetwork:
        scores = self.load_classifier_scores("train")
        state = self.load_stage(
            config.get_name(seed), lambda: train_roi_network(self.proposals["train"], scores, config, seed)
        )
        network = self.detector.build_network()
        network.load_state_dict(state)
        return network.eval()

    def load_predictions(self, config: TrainingConfig, seed: int, split: str) -> dict[str, Tensor]:
        return self.load_stage(
            f"{config.get_name(seed)}-{split}",
            lambda: predict_split(self.load_network(config, seed), self.proposals[split]),
        )

    def load_classifier_scores(self, split: str) -> Tensor:
        """(N,) scores. Proposals whose score can affect no result are skipped, and get 0."""
        proposals = self.proposals[split]

        def compute_scores() -> Tensor:
            if split == "train":
                mask = proposals.matches[0] < POSITIVE_IOU
            else:
                predictions = [
                    self.load_predictions(config, seed, split)
                    for config in self.training_configs
                    for seed in SEEDS
                ]
                mask = torch.stack([p["scores"][:, 0] >= MIN_SCORE for p in predictions]).any(dim=0)
            return self.classifier.score_proposals(proposals, mask)

        return self.load_stage(f"{split}-classifier-scores", compute_scores)

    @cached_property
    def training_configs(self) -> tuple[TrainingConfig, ...]:
        """Plain, with TFRP, and for Faster R-CNN as `add_frp` trains. One seed chooses TFRP's threshold."""
        tfrp_config = min(
            map(TrainingConfig, TFRP_THRESHOLDS),
            key=lambda config: self.compute_curve(Variant(config), SEEDS[0], "validation").miss_rate,
        )
        with_halves = (
            [replace(tfrp_config, trains_halves=True)] if isinstance(self.detector, FasterRcnn) else []
        )
        return TrainingConfig(), tfrp_config, *with_halves

    def compute_curve(self, variant: Variant, seed: int, split: str) -> Curve:
        return miss_rate_curve(self.proposals[split].dataset, self.compute_detections(variant, seed, split))

    def compute_detections(self, variant: Variant, seed: int, split: str) -> list[Boxes]:
        """Each frame's detections in original pixels. Their `ids` are indices of the split's proposals."""
        predictions, proposals = self.load_predictions(variant.training, seed, split), self.proposals[split]
        scores, left_scores, right_scores = predictions["scores"].T
        keep = sfrp(scores, left_scores, right_scores, MIN_SCORE, variant.sfrp_threshold)
        if variant.cfrp_threshold:
            keep &= cfrp(self.load_classifier_scores(split), variant.cfrp_threshold)
        if variant.averages_logits:
            scores = ((scores.logit(1e-7) + self.load_classifier_scores(split).logit(1e-7)) / 2).sigmoid()
        boxes = predictions["boxes"] / self.detector.benchmark.config.scale
        fields = boxes, scores, torch.arange(len(keep)), keep
        return [
            select_detections(Boxes(*(values[mask] for values in frame_fields)))
            for *frame_fields, mask in zip(*map(proposals.split_by_frame, fields), strict=True)
        ]

    def tune_threshold(self, variant: Variant, field_name: str) -> Variant:
        """`variant` with the value of `field_name` that has the lowest mean validation miss rate."""
        return min(
            (replace(variant, **{field_name: threshold}) for threshold in FILTER_THRESHOLDS),
            key=lambda candidate: mean(
                self.compute_curve(candidate, seed, "validation").miss_rate for seed in SEEDS
            ),
        )

    @cached_property
    def variants(self) -> dict[str, Variant]:
        """The rows of the results, by name. The first is the baseline."""
        plain, with_tfrp, *with_halves = map(Variant, self.training_configs)
        compact = self.tune_threshold(with_tfrp, "sfrp_threshold")
        variants = {
            "plain": plain,
            "compact": compact,
            "full": self.tune_threshold(compact, "cfrp_threshold"),
            "TFRP alone": with_tfrp,
            "CFRP alone": self.tune_threshold(plain, "cfrp_threshold"),
            "SFRP alone": self.tune_threshold(plain, "sfrp_threshold"),
            "plain, averaged with the classifier": replace(plain, averages_logits=True),
        }
        if with_halves:
            variants["compact, trained on halves"] = self.tune_threshold(with_halves[0], "sfrp_threshold")
        return variants


def select_detections(boxes: Boxes) -> Boxes:
    return apply_nms(boxes.sort_by_score(), NMS_IOU)
