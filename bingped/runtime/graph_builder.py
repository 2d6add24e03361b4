"""Writing an ONNX graph as array expressions. An operation on constants is evaluated at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from bingped.runtime.extras import name_missing_extra

with name_missing_extra():
    import onnx
    from onnx import TensorProto, helper, numpy_helper
    from onnx.reference import ReferenceEvaluator

OPSET, IR_VERSION = 18, 9
_MAX_INDEX = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in `graph`. `constant` is its array if that is known now. Python scalars count as float32."""

    graph: GraphBuilder
    name: str
    constant: np.ndarray | None = None
    __array_ufunc__ = None  # NumPy then leaves `array * tensor` to this class.

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """Apply the ONNX `operator` to this tensor and `operands`."""
        return self.graph.add_node(operator, self, *operands, **attributes)

    def _apply_binary(self, operator: str, other: Any, is_reflected: bool = False) -> Tensor:
        other = other if isinstance(other, Tensor) else np.asarray(other, np.float32)
        return self.graph.add_node(operator, *((other, self) if is_reflected else (self, other)))

    __add__ = __radd__ = partialmethod(_apply_binary, "Add")
    __mul__ = __rmul__ = partialmethod(_apply_binary, "Mul")
    __sub__, __rsub__ = (
        partialmethod(_apply_binary, "Sub"),
        partialmethod(_apply_binary, "Sub", is_reflected=True),
    )
    __truediv__ = partialmethod(_apply_binary, "Div")
    __rtruediv__ = partialmethod(_apply_binary, "Div", is_reflected=True)
    __pow__ = partialmethod(_apply_binary, "Pow")
    __lt__, __le__ = partialmethod(_apply_binary, "Less"), partialmethod(_apply_binary, "LessOrEqual")
    __gt__, __ge__ = partialmethod(_apply_binary, "Greater"), partialmethod(_apply_binary, "GreaterOrEqual")
    __and__, __or__ = partialmethod(_apply_binary, "And"), partialmethod(_apply_binary, "Or")
    at_least, at_most = partialmethod(_apply_binary, "Max"), partialmethod(_apply_binary, "Min")

    def __getitem__(self, index: Any) -> Tensor:
        """Index as NumPy does, with integers, slices, None, and tensors of int64 indices."""
        result, axis = self, 0
        for item in index if isinstance(index, tuple) else (index,):
            if item is None:
                result = result.apply("Unsqueeze", np.array([axis]))
            elif not isinstance(item, slice):
                indices = item if isinstance(item, Tensor) else np.array(item)
                result = result.apply("Gather", indices, axis=axis)
            elif item != slice(None):
                bounds = item.start or 0, _MAX_INDEX if item.stop is None else item.stop
                start, stop = (
                    b.to_indices().reshape(1) if isinstance(b, Tensor) else np.array([b]) for b in bounds
                )
                result = result.apply("Slice", start, stop, np.array([axis]))
            axis += not isinstance(item, int)
        return result

    def reshape(self, *shape: int) -> Tensor:
        """As in NumPy, except that 0 copies a dimension."""
        return self.apply("Reshape", np.array(shape, np.int64))

    def clip(self, low: Any, high: Any) -> Tensor:
        """Limit the values to the range from `low` to `high`, which broadcast."""
        return self.at_least(low).at_most(high)

    def reduce(self, operator: str, *axes: int, keepdims: bool = False) -> Tensor:
        """Apply ReduceMean, ReduceMax or the like over `axes`."""
        return self.apply(operator, np.array(axes), keepdims=int(keepdims))

    def select(self, if_true: Any, if_false: Any) -> Tensor:
        """`np.where` with this tensor as the condition."""
        return self.apply("Where", if_true, if_false)

    def to_floats(self) -> Tensor:
        """Cast to float32."""
        return self.apply("Cast", to=TensorProto.FLOAT)

    def to_indices(self) -> Tensor:
        """Cast to int64, rounding toward zero."""
        return self.apply("Cast", to=TensorProto.INT64)

    def count_rows(self) -> Tensor:
        """The length of the first axis, as a float scalar."""
        return self.apply("Shape")[0].to_floats()


def concatenate(tensors: list[Any], axis: int = 0) -> Tensor:
    """Join `tensors`, of which at least one must be a `Tensor`."""
    graph = next(tensor.graph for tensor in tensors if isinstance(tensor, Tensor))
    return graph.add_node("Concat", *tensors, axis=axis)


def make_range(stop: Tensor) -> Tensor:
    """The floats from 0 to before the scalar `stop`."""
    return stop.graph.add_node("Range", 0, stop, 1)


class GraphBuilder:
    """Collects nodes, and makes a model of those that the outputs depend on."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: dict[str, onnx.TensorProto] = {}

    def add_input(self, name: str, element_type: int, shape: list[int | str]) -> Tensor:
        """Declare an input. A string in `shape` is a dynamic dimension."""
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return Tensor(self, name)

    def add_constant(self, value: Any) -> Tensor:
        """Store `value`. A NumPy array keeps its type, and anything else becomes float32."""
        if isinstance(value, Tensor):
            return value
        array = value if isinstance(value, np.ndarray) else np.asarray(value, np.float32)
        name = f"constant_{len(self._initializers)}"
        self._initializers[name] = numpy_helper.from_array(array, name)
        return Tensor(self, name, array)

    def add_node(self, operator: str, *operands: Any, output_index: int = 0, **attributes: Any) -> Tensor:
        """Return the output `output_index` of `operator`. An operand of None is an omitted input."""
        inputs = [Tensor(self, "") if operand is None else self.add_constant(operand) for operand in operands]
        outputs = [f"{operator}_{len(self._nodes)}_{index}" for index in range(output_index + 1)]
        node = helper.make_node(operator, [tensor.name for tensor in inputs], outputs, **attributes)
        constants = {tensor.name: tensor.constant for tensor in inputs if tensor.name}
        if all(constant is not None for constant in constants.values()):
            evaluator = ReferenceEvaluator(node, opsets={"": OPSET})
            return self.add_constant(np.asarray(evaluator.run(None, constants)[output_index]))  # type: ignore[index]
        self._nodes.append(node)
        return Tensor(self, outputs[-1])

    def add_model(self, name: str, model: onnx.ModelProto, argument: Tensor) -> Tensor:
        """Inline `model`, which has one input and one output. Copies with one `name` share their weights."""
        graph = model.graph
        names = {"": "", graph.input[0].name: argument.name}
        for tensor in graph.initializer:
            names[tensor.name] = key = f"{name}/{tensor.name}"
            self._initializers[key] = numpy_helper.from_array(numpy_helper.to_array(tensor), key)
        prefix = f"{name}_{len(self._nodes)}"
        for node in graph.node:
            names |= {output: f"{prefix}/{output}" for output in node.output}
            inputs, outputs = [names[key] for key in node.input], [names[key] for key in node.output]
            copy = helper.make_node(node.op_type, inputs, outputs)
            copy.attribute.extend(node.attribute)
            self._nodes.append(copy)
        return Tensor(self, names[graph.output[0].name])

    def build_model(
        self, name: str, outputs: Mapping[str, tuple[Tensor, list[int | str]]]
    ) -> onnx.ModelProto:
        """Make the model. `outputs` gives the float tensor and the shape for each output's name."""
        nodes = [helper.make_node("Identity", [tensor.name], [key]) for key, (tensor, _) in outputs.items()]
        used_names = {tensor.name for tensor, _ in outputs.values()}
        for node in reversed(self._nodes):
            if used_names.intersection(node.output):
                used_names.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            name,
            self._inputs,
            [
                helper.make_tensor_value_info(key, TensorProto.FLOAT, shape)
                for key, (_, shape) in outputs.items()
            ],
            [tensor for key, tensor in self._initializers.items() if key in used_names],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
