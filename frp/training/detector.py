"""A detector's training from end to end: fit the networks, quantize them, and choose the thresholds."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from bingped.proposals.anchors import AnchorLayout
from bingped.proposals.frame_network import FrameNetwork
from bingped.proposals.proposer import Proposer
from bingped.runtime.model_file import ModelFile
from bingped.training.acceleration import move_to_device
from bingped.training.context import Arrays
from bingped.training.mosaics.rendering import MosaicRenderer
from bingped.training.networks.frame import ANCHOR_LAYOUT
from bingped.training.networks.frame_training import CALIBRATION_MOSAICS, quantize_frame_module
from bingped.training.networks.quantization import quantize_network, read_weights
from bingped.training.proposer.recipe import replace_frame_network
from bingped.training.trainer import Trainer
from frp.classifier import Classifier
from frp.detector import CLASSIFIER_ONLY_WEIGHTS, Detector
from frp.inference_config import InferenceConfig
from frp.training import networks, tuning
from frp.training.fitting import DetectorFit
from frp.training.objective import DetectorObjective
from frp.training.settings import Recipe

# The counts and scales are the largest that keep `extract` and `detect` within their time limits.
INFERENCE_CONFIG = InferenceConfig(
    roi_crop=replace(networks.ROI_CROP, adjust_gamma=True),
    min_mlp_top_k=300,
    min_cnn_top_k=12,
    min_frame_scale=0.5,
    proposal_nms_iou=0.5,
    proposal_score_threshold=0.03,
    min_proposals=2,
    max_proposals=40,
    flip_tta_logit_range=(0, 0),
    nms_iou=0.5,
    nms_iomin=0.9,
    size_penalty=(),
)
_PROPOSER_SCALE, _AREA_EXPONENT = 0.36, 0.22


@dataclass(frozen=True)
class DetectorTraining:
    """Trains a detector on `proposer_file`, whose frame network it replaces if `trains_frame`.

    The networks start from `old`, the model to fine-tune; or `from_scratch`; or else from the shipped ones.
    """

    trainer: Trainer
    recipe: Recipe
    proposer_file: ModelFile
    old: Detector | None
    trains_frame: bool
    from_scratch: bool
    teacher_directory: Path | None = None

    def run(self) -> ModelFile:
        """The new detector's file."""
        trainer, old, proposer_file = self.trainer, self.old, self.proposer_file
        old_threshold = old.classifier.tfrp_threshold if old else None
        weights, layout = self._read_start_weights()
        fit = DetectorFit(
            trainer, self.recipe, weights, layout, self.trains_frame, old_threshold, self.teacher_directory
        )
        modules, baseline_roi, tfrp_threshold = fit.run()

        # These mosaics and crops calibrate the quantization of the activations.
        renderer = MosaicRenderer(fit.store, CALIBRATION_MOSAICS, "cpu")
        objective = DetectorObjective(modules.eval(), layout, renderer, 0, 0, trains_frame=False)
        with torch.no_grad():
            batch = objective.draw_batch(trainer.context.create_rng("Activation ranges"))
            examples = objective.propose_rois(move_to_device(batch, "cpu"))
        if self.trains_frame:
            network = quantize_frame_module(modules.frame, examples.canvas)
            if old and (old_frame_network := old.proposer.frame_network):
                frame_network = replace(old_frame_network, network=network)
            else:
                frame_network = FrameNetwork(network, ANCHOR_LAYOUT, _PROPOSER_SCALE, _AREA_EXPONENT)
            proposer_file = replace_frame_network(trainer, proposer_file, frame_network)

        classifier_network = quantize_network(modules.classifier, examples.classifier_crops.numpy())
        parameter_counts = map(networks.count_parameters, (modules.classifier, modules.roi))
        untuned = Detector(
            Proposer.from_file(proposer_file),
            Classifier(classifier_network, tfrp_threshold, 0, networks.CLASSIFIER_CROP),
            quantize_network(modules.roi, examples.roi_crops.numpy()),
            quantize_network(baseline_roi, examples.roi_crops.numpy()),
            INFERENCE_CONFIG if self.from_scratch else (old or Detector.load()).config,
            weights={},
            cfrp_weights=CLASSIFIER_ONLY_WEIGHTS,
            parameter_counts=dict(zip(("classifier", "roi"), parameter_counts, strict=True)),
            mode="full",
            min_score=0,
            cfrp_threshold=0,
            sfrp_threshold=0,
        )
        detector = tuning.tune_thresholds(trainer, untuned)
        return (tuning.interpolate_settings(trainer, old, detector) if old else detector).to_file(
            proposer_file
        )

    def _read_start_weights(self) -> tuple[dict[str, Arrays], AnchorLayout]:
        if self.from_scratch:
            return {}, ANCHOR_LAYOUT
        start = self.old or Detector.load()
        # A proposer that stays unchanged may have no frame network. The shipped one then mines the RoIs.
        frame_network = (start.proposer if self.trains_frame else Proposer.load()).frame_network
        assert frame_network
        weights = {"frame": read_weights(frame_network.network), "roi": read_weights(start.roi)}
        default, recipe = Recipe(), self.recipe
        shapes = ((config.classifier_widths, config.classifier_stride) for config in (default, recipe))
        if self.old or len(set(shapes)) == 1:
            weights["classifier"] = read_weights(start.classifier.network)
        return weights, frame_network.layout
