"""ONNX graphs of the window networks, by torch's exporter and ONNX Runtime's quantizer.

These networks have batch normalization and float layers, which `networks.quantization` cannot export.
"""

import copy
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from bingped.runtime.network import Network, import_onnxruntime

quantization = import_onnxruntime("onnxruntime.quantization")


def export_float_graph(
    network: nn.Module, input_shape: tuple[int, ...], dtype: torch.dtype = torch.uint8
) -> onnx.ModelProto:
    """The float graph of `network`, for any batch size. `input_shape` excludes the batch axis."""
    cpu_network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    with _suppress_output():
        program = torch.onnx.export(
            cpu_network,
            (torch.zeros(2, *input_shape, dtype=dtype),),
            input_names=["items"],
            dynamic_shapes=[{0: torch.export.Dim("batch")}],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for element in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del element.metadata_props[:]  # Stack traces, with the paths of the machine that trained it.
    return model


def quantize_convolutions(network: nn.Module, crops: np.ndarray) -> Network:
    """Export `network` with 8-bit convolutions, which is twice as fast on AVX2.

    The (N, C, H, W) uint8 `crops` calibrate the activation ranges. The first convolution stays in floats,
    since integers are slower on so few channels. So do the linear layers, since 8-bit scores would tie.
    Weights have 7 bits, so that AVX2's 16-bit sums cannot saturate.
    """
    model = export_float_graph(network, crops.shape[1:])
    nodes = list(model.graph.node)
    first, *_, last = (index for index, node in enumerate(nodes) if node.op_type == "Conv")
    quantized_nodes = nodes[first + 2 : last + 2]  # Each convolution goes with the node after it.
    with tempfile.TemporaryDirectory() as directory, _suppress_output():
        float_path, int8_path = Path(directory, "floats.onnx"), Path(directory, "integers.onnx")
        onnx.save(model, float_path)
        quantization.quantize_static(
            float_path,
            int8_path,
            _CalibrationReader(crops),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_quantize=[node.name for node in quantized_nodes],
            # Clipping outliers reduces the quantization error by a fifth.
            calibrate_method=quantization.CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": 99.99},
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        return Network(int8_path.read_bytes())


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[name-defined]
    def __init__(self, crops: np.ndarray) -> None:
        self._inputs = ({"items": crops[start : start + 64]} for start in range(0, len(crops), 64))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


@contextmanager
def _suppress_output() -> Iterator[None]:
    """Discard the exporters' logs and warnings about their steps, optional packages and deprecations."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)
