"""The frame network's part of a training step, and fine-tuning it alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bingped.proposals.anchors import AnchorLayout
from bingped.proposals.frame_network import FrameNetwork
from bingped.runtime.network import Network
from bingped.training.acceleration import autocast_on_gpu, compile_on_gpu, move_to_device
from bingped.training.context import Arrays
from bingped.training.fitting import Objective, Schedule, fit_network, initialize_network, interpolate_weights
from bingped.training.mosaics.rendering import MosaicRenderer, downsample_canvas
from bingped.training.mosaics.sampling import MosaicConfig
from bingped.training.mosaics.store import ImageStore
from bingped.training.networks import losses
from bingped.training.networks.frame import FrameModule
from bingped.training.networks.mobilenet import MobileFrameModule, is_mobilenet
from bingped.training.networks.quantization import quantize_network, read_weights
from bingped.training.trainer import Trainer

type Losses = dict[str, Tensor]
type AnyFrameModule = FrameModule | MobileFrameModule

# Canvases are small enough for a CPU. One camera's people span few sizes, and without strong zoom the
# networks would forget large ones.
FINE_TUNING_MOSAICS = MosaicConfig(
    4, 448, (0.3, 0.7, 0), native_probability=0.55, color_strength=0.4, max_zoom=5
)
FINE_TUNING_RATE = 0.0006
# The old weights' fraction in a fine-tuned frame network. It causes most of a detector's forgetting.
OLD_FRAME_FRACTION = 0.2
_VALIDATION_BATCH_COUNT = 4
CALIBRATION_MOSAICS = MosaicConfig(24, 640)

assign_anchors = compile_on_gpu(losses.assign_anchors)
compute_frame_losses = compile_on_gpu(losses.compute_frame_losses)


def build_frame_module(weights: Arrays) -> AnyFrameModule:
    """An untrained network of the architecture that `weights` belong to. Empty ones give the residual one."""
    return MobileFrameModule() if is_mobilenet(weights) else FrameModule()


@cache
def get_canvas_anchors(layout: AnchorLayout, canvas_size: int, device: torch.device) -> Tensor:
    """(A, 3) anchors in canvas pixels, which are half as large as the frame network's."""
    return torch.tensor(2 * layout.build_grid(canvas_size // 2, canvas_size // 2), device=device)


@compile_on_gpu
def run_frame_module(module: AnyFrameModule, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs, and the backbone's last two stages joined at stride 16 for distillation."""
    with autocast_on_gpu(pixels):
        outputs, features16, features32 = module.predict_with_features(pixels)
    return outputs, torch.cat([features16, functional.interpolate(features32, scale_factor=2.0)], 1)


def build_validation(
    draw_batch: Callable[[np.random.Generator], Arrays],
    compute_losses: Callable[[Losses], Losses],
    device: str,
) -> Callable[[], dict[str, float]]:
    """A function that gives the mean losses on the same few batches of `draw_batch` at each call."""
    batches = [draw_batch(np.random.default_rng(seed)) for seed in range(_VALIDATION_BATCH_COUNT)]

    def validate() -> dict[str, float]:
        results = [compute_losses(move_to_device(batch, device)) for batch in batches]
        return {name: float(np.mean([result[name].item() for result in results])) for name in results[0]}

    return validate


def quantize_frame_module(module: nn.Module, canvas: Tensor) -> Network:
    """The frame network as an 8-bit graph. The mosaics in `canvas` calibrate its activations."""
    return quantize_network(module, downsample_canvas(canvas).byte().numpy())


def fine_tune_frame_network(trainer: Trainer, old: FrameNetwork, step_count: int) -> FrameNetwork:
    """`old`, trained for `step_count` more steps on the trainer's frames."""
    context, store, weights = trainer.context, ImageStore(trainer.training), read_weights(old.network)
    module = initialize_network(context, lambda: build_frame_module(weights), weights)
    renderer = MosaicRenderer(store, FINE_TUNING_MOSAICS, context.device)

    def compute_losses(source: MosaicRenderer, batch: Losses) -> Losses:
        canvas, targets = source.render_batch(batch)
        anchors = get_canvas_anchors(old.layout, canvas.shape[-1], canvas.device)
        outputs, _ = run_frame_module(module, downsample_canvas(canvas))
        return compute_frame_losses(outputs, anchors, *assign_anchors(outputs.detach(), anchors, targets))

    validation = MosaicRenderer(ImageStore(trainer.validation), FINE_TUNING_MOSAICS, context.device)
    validate = build_validation(validation.draw_batch, partial(compute_losses, validation), context.device)
    objective = Objective(renderer.draw_batch, partial(compute_losses, renderer), validate=validate)
    fit_network(context, "Frame network", module, objective, Schedule(step_count, FINE_TUNING_RATE))
    interpolate_weights(module, weights, OLD_FRAME_FRACTION)
    calibration = MosaicRenderer(store, CALIBRATION_MOSAICS, "cpu")
    canvas, _ = calibration.render_batch(
        move_to_device(calibration.draw_batch(context.create_rng("Activation ranges")), "cpu")
    )
    return replace(old, network=quantize_frame_module(module, canvas))
