"""Training the MLP and the CNN. Each learns from the windows that the earlier stages select."""

from collections.abc import Callable

import numpy as np
import torch

from bingped.frames.pyramid import Pyramid
from bingped.proposals.bing import Features
from bingped.proposals.proposer import Proposer
from bingped.proposals.reranker import Reranker
from bingped.proposals.window_cnn import CROP, RANKING_PRIOR
from bingped.proposals.window_mlp import run_mlp
from bingped.runtime.model_file import ModelFile
from bingped.training.context import Arrays
from bingped.training.fitting import Objective, Schedule, export_weights, fit_network, initialize_network
from bingped.training.proposer import window_networks
from bingped.training.proposer.augmentation import (
    compute_patch_shape,
    sample_augmented_batch,
    sample_calibration_crops,
)
from bingped.training.proposer.examples import MinedExamples, mine_examples, sample_windows
from bingped.training.proposer.export import quantize_convolutions
from bingped.training.proposer.layers import compute_window_loss
from bingped.training.proposer.settings import RerankerRecipe
from bingped.training.samples import TrainingSample
from bingped.training.trainer import Trainer

_LEARNING_RATE = 0.005


def train_reranker(
    trainer: Trainer, first_stage: Proposer, recipe: RerankerRecipe, start: ModelFile | None
) -> tuple[Reranker, Arrays]:
    """Train or fine-tune the MLP and the CNN after `first_stage`.

    Returns the uncalibrated reranker and its float weights. `start` is the model to fine-tune, if any.
    """
    context = trainer.context

    def scan_windows(view: TrainingSample) -> tuple[Features, np.ndarray]:
        features = first_stage.compute_features(Pyramid(view.image))
        return features, first_stage.bing.scan(features, features.scale_count(recipe.mining_mlp_top_k)).cells

    def extract_patches(view: TrainingSample, rng: np.random.Generator) -> MinedExamples:
        features, cells = scan_windows(view)
        xyxy = features.compute_boxes(cells)
        indices, gt_boxes = sample_windows(
            view, xyxy, rng, positives_per_box=5, hard_negative_count=0, random_negative_count=20
        )
        return features.extract_patches(cells[indices]), xyxy[indices], gt_boxes

    mlp = initialize_network(
        context, lambda: window_networks.Mlp(recipe.mlp_widths), start.select_arrays("mlp") if start else None
    )
    cells = mine_examples(trainer, "Windows for the MLP", recipe.mlp_view_count, extract_patches)

    def draw_mlp_batch(rng: np.random.Generator) -> Arrays:
        indices = cells.sample_indices(512, 0.35, rng)
        return {"inputs": cells.patches[indices], "gt_boxes": cells.gt_boxes[indices]}

    _fit_window_network(trainer, "MLP", mlp, draw_mlp_batch, recipe.mlp_steps)
    quantized_mlp = mlp.export_network()

    def extract_crops(view: TrainingSample, rng: np.random.Generator) -> MinedExamples:
        features, cells = scan_windows(view)
        xyxy = run_mlp(quantized_mlp, features, cells).xyxy[: features.scale_count(recipe.mining_cnn_top_k)]
        indices, gt_boxes = sample_windows(
            view, xyxy, rng, positives_per_box=3, hard_negative_count=8, random_negative_count=8
        )
        return (
            features.pyramid.extract_crops(xyxy[indices], compute_patch_shape(CROP)),
            xyxy[indices],
            gt_boxes,
        )

    cnn = initialize_network(
        context,
        lambda: window_networks.build_cnn(recipe.cnn_widths),
        start.select_arrays("cnn") if start else None,
    )
    crops = mine_examples(trainer, "Windows for the CNN", recipe.cnn_view_count, extract_crops)

    def draw_cnn_batch(rng: np.random.Generator) -> Arrays:
        pixels, gt_boxes = sample_augmented_batch(crops, CROP, rng)
        return {"inputs": pixels.transpose(0, 3, 1, 2), "gt_boxes": gt_boxes}

    _fit_window_network(trainer, "CNN", cnn, draw_cnn_batch, recipe.cnn_steps)
    quantized_cnn = quantize_convolutions(cnn, sample_calibration_crops(crops, CROP))
    reranker = Reranker(quantized_mlp, quantized_cnn, recipe.mlp_top_k, recipe.cnn_top_k, RANKING_PRIOR)
    return reranker, export_weights({"mlp": mlp, "cnn": cnn})


def _fit_window_network(
    trainer: Trainer,
    name: str,
    network: torch.nn.Module,
    draw_batch: Callable[[np.random.Generator], Arrays],
    step_count: int,
) -> None:
    def compute_losses(batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {"loss": compute_window_loss(network(batch["inputs"]), batch["gt_boxes"].float()).mean()}

    learning_rate = _LEARNING_RATE / 10 if trainer.fine_tuning else _LEARNING_RATE
    schedule = Schedule(trainer.scale_count(step_count, trainer.views.person_count), learning_rate)
    fit_network(trainer.context, name, network, Objective(draw_batch, compute_losses), schedule)
