"""The re-ranking networks of the `default` proposer, in torch."""

import math

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from bingped.proposals.bing import PATCH_HEIGHT, PATCH_WIDTH
from bingped.proposals.gradients import ORIENTATION_COUNT
from bingped.proposals.window_cnn import CROP, HYPOTHESIS_COUNT
from bingped.runtime.network import Network
from bingped.training.proposer.export import export_float_graph
from bingped.training.proposer.layers import OUTPUT_COUNT, Standardize, build_conv_block, build_dense_block

PATCH_SHAPE = (ORIENTATION_COUNT, PATCH_HEIGHT, PATCH_WIDTH)
_CELL_MEAN = 4.0


class Mlp(nn.Module):
    """Two hidden layers of these `widths` on a window's gradient cells."""

    def __init__(self, widths: tuple[int, int]) -> None:
        super().__init__()
        first_width, second_width = widths
        self.project = nn.Linear(math.prod(PATCH_SHAPE), first_width, bias=False)
        self.layers = nn.Sequential(
            nn.BatchNorm1d(first_width),
            nn.ReLU(),
            build_dense_block(first_width, second_width),
            nn.Linear(second_width, OUTPUT_COUNT),
        )

    def forward(self, patches: Tensor) -> Tensor:
        """From (N, 4, 20, 12) cells to (N, 5): a logit and four box deltas."""
        return self.layers(self.project(patches.flatten(1).float() - _CELL_MEAN))

    def export_network(self) -> Network:
        """The graph for inference. Its first layer, nearly all of the work, runs in integers.

        Products of 4-bit cells and 8-bit weights cannot saturate AVX2's 16-bit sums, so every CPU gives the
        same result.
        """
        weights = self.project.weight.detach().cpu().numpy().T
        scales = np.abs(weights).max(axis=0) / 127
        int8_weights = np.rint(weights / scales).astype(np.int8)
        offsets = -_CELL_MEAN * scales * int8_weights.sum(axis=0, dtype=np.float32)

        model = export_float_graph(self.layers, (len(scales),), torch.float32)
        graph = model.graph
        for node in graph.node:
            node.input[:] = ["projected" if name == "items" else name for name in node.input]
        constants = {"int8_weights": int8_weights, "scales": scales, "offsets": offsets}
        graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
        input_nodes = [
            helper.make_node("Flatten", ["items"], ["cells"]),
            helper.make_node("MatMulInteger", ["cells", "int8_weights"], ["sums"]),
            helper.make_node("Cast", ["sums"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Mul", ["floats", "scales"], ["scaled"]),
            helper.make_node("Add", ["scaled", "offsets"], ["projected"]),
        ]
        for node in reversed(input_nodes):
            graph.node.insert(0, node)
        graph.input[0].CopyFrom(
            helper.make_tensor_value_info("items", TensorProto.UINT8, ["batch", *PATCH_SHAPE])
        )
        return Network(model.SerializeToString())


def build_cnn(widths: tuple[int, ...]) -> nn.Sequential:
    """Three convolutions that each halve the grey crop, any further ones, and one hidden layer."""
    *channels, hidden_width = widths
    layers = [build_conv_block(1, channels[0], stride=2, size=4)]
    layers += [
        build_conv_block(channels[i - 1], channels[i], stride=2 if i < 3 else 1)
        for i in range(1, len(channels))
    ]
    feature_count = channels[-1] * (CROP.height // 8) * (CROP.width // 8)
    return nn.Sequential(
        Standardize(),
        *layers,
        nn.Flatten(),
        build_dense_block(feature_count, hidden_width),
        nn.Linear(hidden_width, HYPOTHESIS_COUNT * OUTPUT_COUNT),
    )
