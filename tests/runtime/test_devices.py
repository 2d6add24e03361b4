"""Devices other than the CPU. No test needs one: the float graphs run on the CPU provider here."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from bingped import BingpedError
from bingped.runtime import devices
from bingped.runtime.network import Network, import_onnxruntime, move_to_device
from frp import Detector

# Each has a float32 kernel for opset 18 in the CUDA table of ONNX Runtime's docs/OperatorKernels.md.
CUDA_OPERATORS = set(
    "Abs Add AveragePool BatchNormalization Cast Clip Concat Conv Flatten Gemm MatMul MaxPool Mul Reciprocal "  # noqa: SIM905
    "ReduceMean Relu Reshape Resize Slice Split Squeeze Sub Transpose".split()
)


@pytest.mark.parametrize("path", ["detector", Path(__file__).parents[1] / "stored" / "detector-1.npz"])
def test_each_float_graph_gives_its_networks_outputs_with_operators_that_cuda_has(path, scene, monkeypatch):
    inputs_by_network, run_network = {}, Network.__call__

    def record_inputs(network, items):
        inputs_by_network.setdefault(network, items)
        return run_network(network, items)

    monkeypatch.setattr(Network, "__call__", record_inputs)
    Detector.load(path, mode="full").compute_candidates(scene.image)
    monkeypatch.undo()
    assert len(inputs_by_network) == (5 if path == "detector" else 4)
    for network, items in inputs_by_network.items():
        graph = network.build_float_graph()
        model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph), strict_mode=True)
        assert {node.op_type for node in model.graph.node} <= CUDA_OPERATORS
        assert {value.type.tensor_type.elem_type for value in model.graph.value_info} == {
            onnx.TensorProto.FLOAT
        }
        expected = network(items)
        assert np.abs(Network(graph)(items) - expected).mean() < 0.05 * expected.std()


def test_a_node_that_the_device_lacks_is_an_error(scene, monkeypatch):
    # The Azure provider is in every build and has no kernels, so it stands in for a device that lacks one.
    assert "AzureExecutionProvider" in import_onnxruntime().get_available_providers()
    monkeypatch.setattr(devices, "_REMOTE_PROVIDER", "")
    with pytest.raises(BingpedError, match="fallback to CPU EP has been explicitly disabled"):
        move_to_device(Detector.load(), "azure")(scene.image)
