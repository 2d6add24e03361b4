"""Converting a quantized ONNX graph to floats, for GPUs and other devices that lack its integer operators.

The weights keep their rounded values. Activations are no longer rounded, but are still clipped to their
quantized range, since that clipping is the graph's ReLU.
"""

from collections.abc import Sequence

import numpy as np

from bingped.runtime.extras import name_missing_extra

with name_missing_extra():
    import onnx
    from onnx import TensorProto, helper, numpy_helper

# These operators commute with dequantization, so they may stand between a quantizer and its dequantizer.
_ORDER_PRESERVING = ("Flatten", "MaxPool", "Reshape", "Transpose")


def dequantize_model(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of `model` with the same inputs and outputs that computes only in float32."""
    converter = _Converter(model.graph)
    for node in model.graph.node:
        converter.convert_node(node)
    used_names = {name for node in converter.nodes for name in node.input}
    initializers = [
        numpy_helper.from_array(array, name)
        for name, array in converter.constants.items()
        if name in used_names
    ]
    graph = helper.make_graph(
        converter.nodes, model.graph.name, model.graph.input, model.graph.output, initializers
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


class _Converter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self._output_names = {value.name for value in graph.output}
        self._aliases: dict[str, str] = {}
        # Tensors that were quantized integers, and now hold the real values that those stood for.
        self._real_names: set[str] = set()
        for value in graph.input:
            if value.type.tensor_type.elem_type == TensorProto.UINT8:
                self._aliases[value.name] = f"{value.name}.float"
                self._add_node("Cast", [value.name], f"{value.name}.float", to=TensorProto.FLOAT)

    def convert_node(self, node: onnx.NodeProto) -> None:
        inputs, output = [self._aliases.get(name, name) for name in node.input], node.output[0]
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        match node.op_type:
            case "QuantizeLinear":
                self._add_clip(*inputs, output=output)
            case "DequantizeLinear":
                self._convert_dequantizer(inputs, output, attributes.get("axis", 1))
            case "QLinearConv":
                self._convert_convolution(inputs, output, attributes)
            case "MatMulInteger" if len(inputs) == 2:
                weight = self._add_constant(f"{output}.weight", self.constants[inputs[1]])
                self._add_node("MatMul", [inputs[0], weight], output)
            case _:
                if self._real_names.intersection(node.input):
                    if node.op_type not in _ORDER_PRESERVING:
                        raise ValueError(f"the integer operator {node.op_type} has no float form")
                    self._real_names.add(output)
                self.nodes.append(helper.make_node(node.op_type, inputs, node.output, **attributes))

    def _convert_dequantizer(self, inputs: list[str], output: str, axis: int) -> None:
        source, scale, zero_point = inputs
        if source in self.constants:
            self._add_constant(output, self._dequantize_constant(inputs, axis))
        elif source not in self._real_names:
            offset = self._add_constant(f"{output}.offset", self.constants[zero_point])
            self._add_node("Sub", [source, offset], f"{output}.centered")
            self._add_node("Mul", [f"{output}.centered", scale], output)
        elif output in self._output_names:
            self._add_node("Identity", [source], output)
        else:
            self._aliases[output] = source

    def _convert_convolution(self, inputs: list[str], output: str, attributes: dict[str, object]) -> None:
        source, input_scale, _, *weight_inputs, output_scale, output_zero_point = inputs[:8]
        parameters = [
            self._add_constant(f"{output}.weight", self._dequantize_constant(weight_inputs, axis=0))
        ]
        if len(inputs) > 8:
            bias_scale = self.constants[input_scale] * self.constants[weight_inputs[1]]
            parameters.append(self._add_constant(f"{output}.bias", self.constants[inputs[8]] * bias_scale))
        self._add_node("Conv", [source, *parameters], f"{output}.unclipped", **attributes)
        self._add_clip(f"{output}.unclipped", output_scale, output_zero_point, output=output)

    def _dequantize_constant(self, inputs: Sequence[str], axis: int) -> np.ndarray:
        values, scale, zero_point = (self.constants[name].astype(np.float64) for name in inputs)
        shape = [-1 if index == axis else 1 for index in range(values.ndim)] if scale.ndim else []
        return (values - zero_point.reshape(shape)) * scale.reshape(shape)

    def _add_clip(self, source: str, scale: str, zero_point: str, *, output: str) -> None:
        limits = np.iinfo(self.constants[zero_point].dtype)
        low, high = (np.array([limits.min, limits.max]) - self.constants[zero_point]) * self.constants[scale]
        bounds = [self._add_constant(f"{output}.min", low), self._add_constant(f"{output}.max", high)]
        self._add_node("Clip", [source, *bounds], output)
        self._real_names.add(output)

    def _add_constant(self, name: str, values: np.ndarray) -> str:
        self.constants[name] = np.asarray(values, np.float32)
        return name

    def _add_node(self, operator: str, inputs: list[str], output: str, **attributes: object) -> None:
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))  # type: ignore[arg-type]
