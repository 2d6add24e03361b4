"""The training loop of every network in the experiment."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def train_module(
    module: nn.Module, compute_loss: Callable[[int], Tensor], step_count: int, learning_rate: float
) -> dict[str, Tensor]:
    """Minimize `compute_loss(step)` with AdamW and a one-cycle schedule, and return the state dict."""
    optimizer = torch.optim.AdamW(module.train().parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, step_count, pct_start=0.1)
    for step in range(step_count):
        optimizer.zero_grad()
        compute_loss(step).backward()
        optimizer.step()
        schedule.step()
    return module.eval().state_dict()


def sample_indices(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Random indices at which `mask` is True. None repeats before all have been drawn."""
    indices, count = mask.nonzero()[:, 0], torch.Size(shape).numel()
    epochs = [indices[torch.randperm(len(indices))] for _ in range(-(-count // len(indices)))]
    return torch.cat(epochs)[:count].view(shape)


def normalize_crops(crops: Tensor) -> Tensor:
    """(N, 3, H, W) floats in channels-last layout, from (N, H, W, 3) bytes."""
    return crops.permute(0, 3, 1, 2).float().sub_(128).div_(64)
