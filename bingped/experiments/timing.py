"""Timing for all tables: medians over decoded frames of one size, with the methods interleaved."""

import platform
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import cv2
import numpy as np

from bingped.datasets import Dataset
from bingped.runtime.progress import SILENT, Progress

FRAME_SIZE, LARGE_FRAME_SIZE = (640, 480), (1920, 1080)
# A method gets a few consecutive frames, so that the median call finds its code and weights in the cache.
_FRAMES_PER_ROUND = 5


def sample_evenly[T](items: Sequence[T], count: int) -> list[T]:
    """At most `count` items: the middle one of each of that many equal ranges."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def load_timing_frames(dataset: Dataset, count: int, large: bool = False) -> list[np.ndarray]:
    """Evenly spread frames, stretched to 640x480, or if `large` to 1920x1080."""
    samples, size = sample_evenly(dataset.samples, count), LARGE_FRAME_SIZE if large else FRAME_SIZE
    return [cv2.resize(sample.image(), size, interpolation=cv2.INTER_AREA) for sample in samples]


def measure_median_times[K](
    methods: Mapping[K, Callable[[Any], object]],
    frames: Sequence[Any],
    limits: Mapping[K, int] | None = None,
    progress: Progress = SILENT,
) -> dict[K, float]:
    """Each method's median milliseconds for a frame.

    Methods are interleaved, so that load on the machine affects all equally. A method named in `limits`
    gets only that many of the frames, and no warm-up call.
    """
    limits, indices = limits or {}, range(len(frames))
    selected_indices = {name: set(sample_evenly(indices, limits.get(name, len(frames)))) for name in methods}
    for name in methods.keys() - limits.keys():
        methods[name](frames[0])
    times = defaultdict(list)
    for round_start in progress.track(indices[::_FRAMES_PER_ROUND], "Timing"):
        for name, method in methods.items():
            for index in sorted(
                selected_indices[name].intersection(indices[round_start : round_start + _FRAMES_PER_ROUND])
            ):
                start = perf_counter()
                method(frames[index])
                times[name].append(perf_counter() - start)
    return {name: 1000 * float(np.median(times[name])) for name in methods}


def measure_stage_times(
    stages: Callable[[np.ndarray], Iterable[tuple[str, Any]]], frames: Sequence[np.ndarray]
) -> dict[str, float]:
    """Median milliseconds of each step of a generator such as `Proposer.iter_stages`."""
    times = defaultdict(list)
    for frame in frames:
        start = perf_counter()
        for name, _ in stages(frame):
            times[name].append(perf_counter() - start)
            start = perf_counter()
    return {name: 1000 * float(np.median(seconds)) for name, seconds in times.items()}


def describe_machine() -> str:
    """The CPU's name, and the family that Numba compiles for, which a cloud machine's name rarely tells."""
    from llvmlite.binding import get_host_cpu_name

    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", info.read_text()) if info.is_file() else None
    return f"{match[1] if match else platform.processor() or platform.machine()} ({get_host_cpu_name()})"


def describe_timing(frames: int, sizes: str = "stretched to 640x480") -> str:
    """A sentence on how the times were taken, and on what machine."""
    return (
        f"Times are medians over {frames} decoded frames {sizes}, with the methods interleaved "
        f"on one thread of {describe_machine()}, OpenCV {cv2.__version__}."
    )
