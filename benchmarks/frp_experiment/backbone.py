"""The frozen ImageNet backbone of the Faster R-CNN, run once for each frame."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet18

from bingped.datasets import Sample
from bingped.experiments.timing import sample_evenly
from bingped.runtime.network import Network
from frp_experiment.benchmark import Benchmark

CHANNEL_COUNT, STRIDE = 128, 8
# Features are stored as bytes, with this many levels for each channel's standard deviation.
LEVELS_PER_STD = 16


class TruncatedResNet(nn.Module):
    """ResNet-18 up to stride 8, from (N, H, W, 3) BGR bytes to (N, 128, H / 8, W / 8) features."""

    def __init__(self, weights_path: Path) -> None:
        super().__init__()
        resnet = resnet18()
        resnet.load_state_dict(load_file(weights_path))
        self.layers = nn.Sequential(*list(resnet.children())[:6]).eval()
        self.mean = 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.std = 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((images.permute(0, 3, 1, 2).flip(1).float() - self.mean) / self.std)


class Backbone:
    """The backbone in ONNX Runtime, which is faster than torch. Training frames set its output scale."""

    def __init__(self, benchmark: Benchmark, weights_path: Path) -> None:
        self.benchmark = benchmark
        self.stage = benchmark.load_stage("backbone", lambda: self._export_graph(weights_path))

    @cached_property
    def network(self) -> Network:
        return Network(self.stage["graph"].numpy().tobytes())

    def compute_features(self, image: np.ndarray) -> np.ndarray:
        """(128, H / 8, W / 8) bytes for (H, W, 3) BGR bytes."""
        features = torch.from_numpy(self.network(image[None])[0])
        return features.mul_(self.stage["gains"]).round_().clamp_(max=255).byte().numpy()

    def load_features(self, sample: Sample) -> np.ndarray:
        """`compute_features` of a frame, cached."""
        return self.benchmark.load_array(
            f"features/{sample.path.stem}", lambda: self.compute_features(self.benchmark.load_image(sample))
        )

    @torch.no_grad()
    def _export_graph(self, weights_path: Path) -> dict:
        samples = sample_evenly(self.benchmark.splits["train"].samples, 8)
        images = np.stack([self.benchmark.load_image(sample) for sample in samples])
        resnet = TruncatedResNet(weights_path).eval()
        stds = resnet(torch.from_numpy(images)).std(dim=(0, 2, 3))
        program = torch.onnx.export(
            resnet, (torch.from_numpy(images[:1]),), input_names=["items"], verbose=False
        )
        return {
            "graph": torch.frombuffer(bytearray(program.model_proto.SerializeToString()), dtype=torch.uint8),
            "gains": LEVELS_PER_STD / stds.clamp(min=1e-3).view(-1, 1, 1),
            "parameter_count": sum(parameter.numel() for parameter in resnet.parameters()),
        }


def normalize_features(features: Tensor) -> Tensor:
    """Floats of about zero mean and unit variance, from stored features."""
    return features / LEVELS_PER_STD - 1
