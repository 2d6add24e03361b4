"""Feature distillation from DINOv2, which regularizes networks that start from random weights."""

from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional


class Teacher(nn.Module):
    """A DINOv2 model in Hugging Face's layout, such as a download of facebook/dinov2-small."""

    def __init__(self, directory: Path, device: str) -> None:
        super().__init__()
        from transformers import Dinov2Model

        self.dtype = torch.bfloat16 if device == "cuda" else torch.float32
        self.model = Dinov2Model.from_pretrained(
            directory, local_files_only=True, use_safetensors=True, dtype=self.dtype
        )
        self.model.requires_grad_(False).to(device)  # type: ignore[arg-type]
        self.channels = self.model.config.hidden_size
        self.patch_size = cast(int, self.model.config.patch_size)
        # ImageNet's RGB statistics.
        statistics = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=device)
        self.mean, self.std = statistics[..., None, None]

    def forward(self, bgr: Tensor, grid_size: tuple[int, int]) -> Tensor:
        """(N, channels, *grid_size) patch features of (N, 3, H, W) pixels, centered over the batch."""
        size = [self.patch_size * side for side in grid_size]
        rgb = (functional.interpolate(bgr.flip(1), size, mode="bilinear") - self.mean) / self.std
        features = self.model(rgb.to(self.dtype)).last_hidden_state[:, 1:].float()
        return (features - features.mean((0, 1))).transpose(1, 2).unflatten(2, grid_size)


def build_projection(in_channels: int, teacher: Teacher) -> nn.Sequential:
    """The layers from a student's features to the teacher's. They are discarded after training."""
    return nn.Sequential(nn.Conv2d(in_channels, 512, 1), nn.ReLU(), nn.Conv2d(512, teacher.channels, 1))


def compute_distillation_loss(projected: Tensor, teacher_features: Tensor) -> Tensor:
    """The mean cosine distance between (N, C, H, W) feature maps, at the size of `projected`."""
    targets = functional.interpolate(teacher_features, projected.shape[2:], mode="bilinear")
    return 1 - functional.cosine_similarity(projected.float(), targets, 1).mean()
