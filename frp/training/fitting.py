"""Training the detector's networks: one main fit, and then a short one with and without TFRP."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from bingped.proposals.anchors import AnchorLayout
from bingped.training.acceleration import move_to_device
from bingped.training.context import Arrays
from bingped.training.fitting import Objective, Schedule, fit_network, initialize_network, interpolate_weights
from bingped.training.mosaics.rendering import MosaicRenderer
from bingped.training.mosaics.sampling import MosaicConfig
from bingped.training.mosaics.store import ImageStore
from bingped.training.networks.distillation import Teacher
from bingped.training.networks.frame_training import (
    FINE_TUNING_MOSAICS,
    FINE_TUNING_RATE,
    OLD_FRAME_FRACTION,
    build_frame_module,
    build_validation,
)
from bingped.training.networks.layers import add_batch_norm, fold_batch_norm
from bingped.training.networks.losses import compute_negative_weights, compute_person_iou
from bingped.training.trainer import Trainer
from frp.training.networks import AnyRoiModule, build_classifier, build_roi_module
from frp.training.objective import DetectorModules, DetectorObjective
from frp.training.rois import NEGATIVE_COUNT, PROPOSAL_COUNT
from frp.training.settings import Recipe

# No score reaches this threshold, so it turns TFRP off.
_NO_TFRP = 2.0
# The TFRP threshold gives the classifier this precision on the validation mosaics.
_TFRP_PRECISION, _MIN_TFRP_THRESHOLD, _TFRP_MOSAIC_COUNT = 0.95, 0.5, 512
_LAST_FIT_RATE_FACTOR = 0.05
# The old weights' fraction in a fine-tuned RoI network and classifier.
_OLD_FRACTION = 0.15


class TrainedModules(NamedTuple):
    """The networks on the CPU, without batch normalization. `baseline_roi` was trained without TFRP."""

    modules: DetectorModules
    baseline_roi: AnyRoiModule
    tfrp_threshold: float


@dataclass(frozen=True)
class DetectorFit:
    """`weights` has those of the `frame`, `roi` and `classifier` networks that do not start at random.

    `layout` is the frame network's. `tfrp_threshold` is that of the classifier in `weights`, if any.
    """

    trainer: Trainer
    recipe: Recipe
    weights: dict[str, Arrays]
    layout: AnchorLayout
    trains_frame: bool
    tfrp_threshold: float | None = None
    teacher_directory: Path | None = None

    @cached_property
    def store(self) -> ImageStore:
        """The training frames."""
        return ImageStore(self.trainer.training)

    def run(self) -> TrainedModules:
        """Train, resuming from the run's checkpoints."""
        context, recipe = self.trainer.context, self.recipe
        teacher = Teacher(self.teacher_directory, context.device) if self.teacher_directory else None
        modules = initialize_network(context, lambda: self._build_modules(teacher))
        renderer = MosaicRenderer(self.store, self._config, context.device)
        # A model that is fine-tuned has a classifier from the start, and labels that may omit people.
        threshold = self._choose_threshold(self.tfrp_threshold) if self.tfrp_threshold else _NO_TFRP
        objective = DetectorObjective(
            modules, self.layout, renderer, recipe.halves, threshold, self.trains_frame, teacher
        )
        self._fit("Networks", objective, modules, 1 - recipe.tfrp_share, 1)

        threshold = self._choose_threshold(self.tfrp_threshold or self._calibrate_tfrp(objective))
        rois = []
        for name, fit_threshold in (("with", threshold), ("without", _NO_TFRP)):
            final_modules = DetectorModules(
                modules.frame, copy.deepcopy(modules.roi), copy.deepcopy(modules.classifier).train()
            )
            final_objective = DetectorObjective(
                final_modules, self.layout, renderer, recipe.halves, fit_threshold, trains_frame=False
            )
            self._fit(
                f"RoI network {name} TFRP",
                final_objective,
                final_modules.roi,
                recipe.tfrp_share,
                _LAST_FIT_RATE_FACTOR,
            )
            rois.append(final_modules.roi)

        modules.roi, baseline_roi = rois
        named_modules = (
            ("frame", modules.frame),
            ("classifier", modules.classifier),
            *(("roi", roi) for roi in rois),
        )
        for name, module in named_modules:
            fold_batch_norm(module.cpu())
            if self.trainer.fine_tuning:
                interpolate_weights(
                    module, self.weights[name], OLD_FRAME_FRACTION if name == "frame" else _OLD_FRACTION
                )
        return TrainedModules(modules, baseline_roi, min(threshold, 1))

    @property
    def _from_scratch(self) -> bool:
        return "roi" not in self.weights

    @property
    def _config(self) -> MosaicConfig:
        return MosaicConfig(self.recipe.batch_size, 640) if self._from_scratch else FINE_TUNING_MOSAICS

    def _build_modules(self, teacher: Teacher | None) -> DetectorModules:
        builders = {
            "frame": lambda: build_frame_module(self.weights.get("frame", {})),
            "roi": lambda: build_roi_module(self.weights.get("roi", {})),
            "classifier": lambda: build_classifier(
                self.recipe.classifier_widths, self.recipe.classifier_stride
            ),
        }
        networks = [
            initialize_network(self.trainer.context, build, self.weights[name])
            if name in self.weights
            else add_batch_norm(build())
            for name, build in builders.items()
        ]
        networks[0].requires_grad_(self.trains_frame)
        return DetectorModules(*networks, teacher)  # type: ignore[call-arg, arg-type]

    def _choose_threshold(self, default: float) -> float:
        requested = self.recipe.tfrp_threshold
        return default if requested is None else requested if requested < 1 else _NO_TFRP

    def _build_validation_objective(self, objective: DetectorObjective) -> DetectorObjective:
        return replace(objective, renderer=self._validation_renderer, tfrp_threshold=_NO_TFRP)

    @cached_property
    def _validation_renderer(self) -> MosaicRenderer:
        return MosaicRenderer(ImageStore(self.trainer.validation), self._config, self.trainer.context.device)

    def _fit(
        self,
        name: str,
        objective: DetectorObjective,
        network: torch.nn.Module,
        step_fraction: float,
        rate_factor: float,
    ) -> None:
        trainer, recipe, validation = self.trainer, self.recipe, self._build_validation_objective(objective)
        if self._from_scratch:
            step_count, learning_rate = trainer.scale_count(recipe.steps, trainer.person_count), recipe.rate
        else:
            step_count, learning_rate = trainer.scale_tuning_steps(recipe.tuning_steps), FINE_TUNING_RATE
        schedule = Schedule(
            max(5, round(step_fraction * step_count)),
            rate_factor * learning_rate,
            recipe.weight_decay * self._from_scratch,
        )
        validate = build_validation(validation.draw_batch, validation.compute_losses, trainer.context.device)
        # The two last fits see the same batches.
        stream = name if rate_factor == 1 else "Last fit"
        fit_network(
            trainer.context,
            name,
            network,
            Objective(objective.draw_batch, objective.compute_losses, stream, validate),
            schedule,
        )

    @torch.no_grad()
    def _calibrate_tfrp(self, objective: DetectorObjective) -> float:
        """The lowest classifier score above which `_TFRP_PRECISION` of validation proposals are people."""
        context, validation = self.trainer.context, self._build_validation_objective(objective)
        columns, logits, hits = slice(NEGATIVE_COUNT, NEGATIVE_COUNT + PROPOSAL_COUNT), [], []
        mosaic_count = min(_TFRP_MOSAIC_COUNT, 2 * len(validation.renderer.store.samples))
        for index in range(-(-mosaic_count // self._config.batch_size)):
            batch = move_to_device(validation.draw_batch(context.create_rng("TFRP", index)), context.device)
            with torch.compiler.set_stance("force_eager"):
                proposals = validation.propose_rois(batch)
            rois = proposals.rois[:, columns]
            is_hit = compute_person_iou(rois, proposals.targets).amax(1) >= 0.5
            is_known = is_hit | (compute_negative_weights(rois, proposals.targets) == 1)
            logits.append(proposals.classifier_logits[:, columns][is_known])
            hits.append(is_hit[is_known])
        scores, order = torch.cat(logits).sigmoid().cpu().sort(descending=True)
        is_precise = np.cumsum(torch.cat(hits).cpu()[order].numpy()) >= _TFRP_PRECISION * np.arange(
            1, len(order) + 1
        )
        return max(round(float(scores.numpy()[is_precise].min(initial=1)), 3), _MIN_TFRP_THRESHOLD)
