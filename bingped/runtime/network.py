"""Running an exported network on ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np

from bingped.errors import BingpedError
from bingped.runtime.devices import Device, index_providers
from bingped.runtime.graphs import check_self_contained
from bingped.runtime.model_file import ModelFile

# Inputs go through in batches of about this size, so that memory stays small on large frames.
_BATCH_BYTES = 1 << 20


def import_onnxruntime(module: str = "onnxruntime") -> Any:
    """ONNX Runtime or one of its modules, with telemetry off. Nothing in bingped imports it otherwise."""
    # For Windows' own tracing, and for a host program that imported it before us.
    import_module("onnxruntime").disable_telemetry_events()
    return import_module(module)


@dataclass(frozen=True, eq=False)
class Network:
    """An ONNX graph from a batch of bytes to one row of floats per item. It uses one thread a call.

    `device` is "cpu", or a name that `Device.parse` takes. The CPU runs `integer_graph`, which some model
    files hold beside a float `graph`, or else `graph`. Any other device runs `graph` in floats.
    """

    graph: bytes = field(repr=False)
    device: str = "cpu"
    integer_graph: bytes = field(default=b"", repr=False)

    def __post_init__(self) -> None:
        check_self_contained(self.graph)
        check_self_contained(self.integer_graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.graph, self.device, self.integer_graph)

    @classmethod
    def from_file(cls, file: ModelFile, name: str) -> Self:
        """The network that `to_arrays` stored under `name`."""
        integers = file.arrays.get(f"{name}.int8.onnx", np.empty(0))
        return cls(file.arrays[f"{name}.onnx"].tobytes(), integer_graph=integers.tobytes())

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """The graphs as arrays of bytes, for a model file."""
        graphs = {f"{name}.onnx": self.graph, f"{name}.int8.onnx": self.integer_graph}
        return {key: np.frombuffer(graph, np.uint8) for key, graph in graphs.items() if graph}

    def build_float_graph(self) -> bytes:
        """The serialized graph with no integer operator. It needs the `export` extra."""
        from bingped.runtime.dequantization import dequantize_model, onnx

        return dequantize_model(onnx.load_from_string(self.graph)).SerializeToString()

    @property
    def _is_on_cpu(self) -> bool:
        return self.device == "cpu"

    @cached_property
    def session(self) -> Any:
        """ONNX Runtime's session, made on first use. It raises BingpedError for a device that fails."""
        onnxruntime = import_onnxruntime()  # Only now, since the `paper` model starts faster without it.
        device = Device.parse(self.device)
        provider = device.select_provider(onnxruntime.get_available_providers())
        providers = [provider if device.index is None else (provider, {"device_id": device.index})]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        # ONNX Runtime's own format would pass `check_self_contained` unread.
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Otherwise each node that the device lacks runs on the CPU, with a copy in each direction.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if self._is_on_cpu else "1")
        with self._translate_errors("cannot be loaded"):
            graph = (self.integer_graph or self.graph) if self._is_on_cpu else self.build_float_graph()
            # With `enable_fallback`, a session whose provider fails prints a warning and moves to the CPU.
            session = onnxruntime.InferenceSession(
                graph, options, providers, enable_fallback=False, read_config_from_model=False
            )
        if provider not in session.get_providers():
            raise BingpedError(f"device '{self.device}' could not be started")
        return session

    def __call__(self, items: np.ndarray) -> np.ndarray:
        """(N, outputs) float32 for a batch of N items of bytes."""
        session = self.session
        if not len(items):  # A graph that takes any size does not state the length of its rows.
            return self(np.zeros((1, *items.shape[1:]), items.dtype))[:0]
        size = max(1, _BATCH_BYTES // items[0].nbytes) if self._is_on_cpu else len(items)
        if len(items) > size:
            return np.concatenate([self(items[start : start + size]) for start in range(0, len(items), size)])
        with self._translate_errors("failed"):
            return session.run(None, {"items": items})[0]

    @contextmanager
    def _translate_errors(self, failure: str) -> Iterator[None]:
        try:
            yield
        except BingpedError, TypeError, MemoryError:  # Caused by neither the model nor the device.
            raise
        except Exception as error:  # ONNX Runtime's errors have no common base of their own.
            raise BingpedError(f"the model's network {failure} on device '{self.device}': {error}") from error


def move_to_device[Model](model: Model, device: Any) -> Model:
    """Copy the dataclass `model`, with every network at any depth on `device`. None changes nothing.

    A device that ONNX Runtime does not know is refused now. One that this machine lacks is refused on first
    use, since a cluster's workers may have it.
    """
    if device is None:
        return model
    device = Device.parse(device)
    if device.kind != "cpu":
        onnxruntime = import_onnxruntime()
        if device.kind not in index_providers(onnxruntime.get_all_providers()):
            device.select_provider(onnxruntime.get_available_providers())
    return _replace_device(model, str(device))


def _replace_device(value: Any, device: str) -> Any:
    if isinstance(value, Network):
        return value if value.device == device else replace(value, device=device)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    members = {member.name: getattr(value, member.name) for member in fields(value)}
    changes = {name: new for name, old in members.items() if (new := _replace_device(old, device)) is not old}
    return replace(value, **changes) if changes else value


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Probabilities from logits, without overflow."""
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))


def logit(probabilities: np.ndarray) -> np.ndarray:
    """The inverse of `sigmoid`, kept finite at 0 and 1."""
    probabilities = probabilities.clip(1e-6, 1 - 1e-6)
    return np.log(probabilities / (1 - probabilities))
