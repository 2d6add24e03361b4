"""What makes a training step fast on a CUDA device: compilation, bfloat16 and replay of a captured graph."""

from collections.abc import Callable
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from bingped.training.context import Arrays

type Step = Callable[[dict[str, Tensor]], Tensor]

# Steps that run before the capture, so that compilation and cuDNN's autotuning are over.
_WARMUP_STEP_COUNT = 3


def compile_on_gpu[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` through torch.compile if a tensor argument is on a CUDA device and Triton is installed.

    On a CPU, compilation would need a C++ compiler and take longer than fine-tuning does.
    """

    @cache
    def get_compiled() -> Callable[P, R]:
        return torch.compile(function) if find_spec("triton") else function

    @wraps(function)
    def dispatch(*arguments: P.args, **keywords: P.kwargs) -> R:
        is_cuda = any(isinstance(argument, Tensor) and argument.is_cuda for argument in arguments)
        return (get_compiled() if is_cuda else function)(*arguments, **keywords)

    return dispatch


def autocast_on_gpu(tensor: Tensor) -> Any:
    """A context that computes in bfloat16 if `tensor` is on a CUDA device."""
    return torch.autocast("cuda", torch.bfloat16, enabled=tensor.is_cuda, cache_enabled=False)


def move_to_device(batch: Arrays, device: str) -> dict[str, Tensor]:
    """The arrays of `batch` as tensors on `device`."""
    return {name: torch.as_tensor(array, device=device) for name, array in batch.items()}


class GraphedStep:
    """Runs `step` as one CUDA graph, since launching its thousand kernels from Python would idle the GPU.

    Every batch must have the same shapes, and `step` must not synchronize with the host.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._call_count = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._copy_event = torch.cuda.Event()

    def __call__(self, batch: Arrays) -> Tensor:
        """The result of `step`. The next call overwrites it."""
        self._call_count += 1
        if self._call_count <= _WARMUP_STEP_COUNT:
            self._inputs = move_to_device(batch, "cuda")
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                output = self._step(self._inputs)
            torch.cuda.synchronize()
            return output
        self._copy_event.synchronize()  # The host stays at most one step ahead.
        for name, array in batch.items():
            self._inputs[name].copy_(torch.as_tensor(array).contiguous().pin_memory(), non_blocking=True)
        self._copy_event.record()
        if self._call_count == _WARMUP_STEP_COUNT + 1:
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._output = self._step(self._inputs)
        self._graph.replay()
        return self._output
