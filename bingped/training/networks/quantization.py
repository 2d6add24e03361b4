"""Exporting a network of `layers` as an int8 ONNX graph, and reading its weights back from that.

ONNX Runtime's own quantizer leaves the first layer and the layout changes in floats, which doubles the time.
The graph is in the standard quantize-dequantize form, so a provider without integers runs it too.
"""

import operator
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn

from bingped.runtime.migration import migrate_weight_name
from bingped.runtime.network import Network
from bingped.training.networks.layers import PIXEL_MEAN, PIXEL_STD, Convolution, Head, Stem

# This fraction of the activations is clipped at each end, so that the rest get a smaller scale.
_CLIPPED_FRACTION = 1e-5


def quantize_network(network: nn.Module, pixels: np.ndarray) -> Network:
    """Export `network` for any image size. The (N, H, W, 3) uint8 `pixels` calibrate its activations."""
    network = network.cpu().eval()
    writer = _GraphWriter(fx.GraphModule(network, _Tracer().trace(network)))
    with torch.no_grad():
        outputs = writer.run(torch.from_numpy(pixels))
    graph = helper.make_graph(
        writer.nodes,
        type(network).__name__,
        [helper.make_tensor_value_info("items", TensorProto.UINT8, ["batch", "height", "width", 3])],
        [helper.make_tensor_value_info(writer.nodes[-1].output[0], TensorProto.FLOAT, ["batch", None])],
        writer.constants,
    )
    assert outputs.ndim == 2
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return Network(model.SerializeToString())


def read_weights(network: Network) -> dict[str, np.ndarray]:
    """The torch weights of a network from `quantize_network`, to within their rounding."""
    constants = {
        t.name: numpy_helper.to_array(t) for t in onnx.load_from_string(network.graph).graph.initializer
    }
    return {
        migrate_weight_name(name): (array.T * constants.get(f"{name}.step", np.float32(1))).T.astype(
            np.float32
        )
        for name, array in constants.items()
        if name.endswith((".weight", ".bias"))
    }


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, _: str) -> bool:
        return isinstance(module, Convolution | Head | nn.MaxPool2d | nn.Upsample)


class _GraphWriter(fx.Interpreter):
    """Runs the network and records each operation as ONNX nodes, which are named after torch's."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        # The scale and the zero point of each quantized value.
        self.quantization_parameters: dict[str, tuple[np.float32, np.uint8]] = {}

    def run_node(self, node: fx.Node) -> Any:
        value, inputs = super().run_node(node), [source.name for source in node.all_input_nodes]
        if node.op == "call_module":
            layer = self.module.get_submodule(str(node.target))
            if isinstance(layer, Head):
                self._add_head(layer, str(node.target), inputs[0], node.name)
            elif isinstance(layer, nn.MaxPool2d):
                size = [layer.kernel_size] * 2
                self._add_quantization(
                    self._add_node("MaxPool", inputs, kernel_shape=size, strides=size), inputs[0], node.name
                )
            elif isinstance(layer, nn.Upsample):
                scales = self._add_constant(
                    np.array([1, 1, layer.scale_factor, layer.scale_factor], np.float32)
                )
                mode = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                self._add_quantization(
                    self._add_node("Resize", [inputs[0], "", scales], **mode), inputs[0], node.name
                )
            else:
                assert isinstance(layer, Convolution)
                self._add_calibrated_quantization(
                    self._add_convolution(layer, str(node.target), inputs[0]), value, node.name
                )
        elif node.target is operator.add:
            self._add_calibrated_quantization(self._add_node("Add", inputs), value, node.name)
        elif node.target is torch.cat:
            self._add_node("Concat", inputs, node.name, axis=1)
        elif node.op not in ("placeholder", "output"):
            raise TypeError(f"{node.target} has no integer form")
        return value

    def _add_convolution(self, layer: Convolution, name: str, source: str) -> str:
        pads = [*layer.padding] * 2
        if isinstance(layer, Stem):
            source, pads = self._add_input(layer.in_channels), [*layer.pads]
        assert layer.bias is not None
        weight, bias = _to_numpy(layer.weight), _to_numpy(layer.bias)
        # Sums of two products must fit AVX2's 16 bits. Depthwise convolutions are summed in 32.
        max_weight = 127 if layer.groups > 1 else 63
        # The second bound keeps the bias of a dead channel within 32 bits.
        step = np.maximum(np.abs(weight).max(axis=(1, 2, 3)) / max_weight, (np.abs(bias) + 1) * 1e-6)
        operands = [
            self._add_quantized_constant(f"{name}.weight", weight, step, np.int8),
            self._add_quantized_constant(
                f"{name}.bias", bias, step * self.quantization_parameters[source][0], np.int32
            ),
        ]
        return self._add_node(
            "Conv", [source, *operands], strides=layer.stride, pads=pads, group=layer.groups
        )

    def _add_head(self, layer: Head, name: str, source: str, result: str) -> None:
        weight = self._add_node("Transpose", [self._add_constant(_to_numpy(layer.weight), f"{name}.weight")])
        cells = self._add_node("Transpose", [source], perm=(0, 2, 3, 1))
        rows = self._add_node("Reshape", [cells, self._add_constant(np.array([0, -1, layer.in_features]))])
        product = self._add_node("MatMul", [rows, weight])
        total = self._add_node("Add", [product, self._add_constant(_to_numpy(layer.bias), f"{name}.bias")])
        self._add_node("Flatten", [total], result)

    def _add_input(self, channels: int) -> str:
        grouped = self._add_node("Reshape", ["items", self._add_constant(np.array([0, 0, -1, channels]))])
        planes = self._add_node("Transpose", [grouped], perm=(0, 3, 1, 2))
        self.quantization_parameters["grouped"] = np.float32(1 / PIXEL_STD), np.uint8(PIXEL_MEAN)
        return self._add_node(
            "DequantizeLinear",
            [planes, *map(self._add_constant, self.quantization_parameters["grouped"])],
            "grouped",
        )

    def _add_calibrated_quantization(self, source: str, values: Tensor, result: str) -> None:
        """Quantize `source` to the range of `values`. After a ReLU that starts at 0, which fuses the ReLU."""
        low, high = np.quantile(_to_numpy(values), [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION])
        low, high = min(low, 0), max(high, 1e-3)
        step = np.float32((high - low) / 255)
        self.quantization_parameters[result] = step, np.uint8(round(-low / step))
        self._add_quantization(source, result, result)

    def _add_quantization(self, source: str, reference: str, result: str) -> None:
        self.quantization_parameters[result] = self.quantization_parameters[reference]
        scale = [self._add_constant(parameter) for parameter in self.quantization_parameters[result]]
        self._add_node(
            "DequantizeLinear", [self._add_node("QuantizeLinear", [source, *scale]), *scale], result
        )

    def _add_quantized_constant(self, name: str, values: np.ndarray, step: np.ndarray, dtype: type) -> str:
        operands = [
            self._add_constant(np.rint(values.T / step).T.astype(dtype), name),
            self._add_constant(step.astype(np.float32), f"{name}.step"),
            self._add_constant(np.zeros(len(step), dtype)),
        ]
        return self._add_node("DequantizeLinear", operands, axis=0)

    def _add_constant(self, value: Any, name: str = "") -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name or f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _add_node(self, operation: str, inputs: list[str], name: str = "", **attributes: Any) -> str:
        name = name or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [name], **attributes))
        return name


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
