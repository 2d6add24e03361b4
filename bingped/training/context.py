"""The directory in which a training run keeps its examples and checkpoints, so that it can resume."""

import hashlib
import json
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bingped.datasets.dataset import Dataset
from bingped.errors import BingpedError
from bingped.runtime.files import write_atomically
from bingped.runtime.progress import Progress

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class RunContext:
    """The state that every step shares: the checkpoint `directory`, the `seed`, and torch's `device`."""

    directory: Path
    seed: int
    progress: Progress
    device: str = "cpu"

    def create_rng(self, name: str, *counters: int) -> np.random.Generator:
        """The generator of the step `name`. Each step has its own, so that resuming is deterministic."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode()), *counters])

    def run_step(self, name: str, compute_arrays: Callable[[], Arrays]) -> Arrays:
        """The result of `compute_arrays`, or its checkpoint if an earlier attempt at this run wrote one."""
        path = self.directory / f"{name}.npz"
        if path.exists():
            self.progress.log_message(f"{name}: loaded from the checkpoint")
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        result: dict[str, Any] = compute_arrays()
        with write_atomically(path) as temporary_path:
            np.savez(temporary_path, **result)
        return result


@contextmanager
def open_checkpoint_directory(
    output: Path, settings: dict[str, Any], datasets: Sequence[Dataset]
) -> Iterator[Path]:
    """Yield the directory `OUTPUT.training`, and remove it on success. That of another run is refused."""
    directory = output.with_name(output.name + ".training")
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for sample in (sample for dataset in datasets for sample in dataset.samples):
        digest.update(f"{sample.path.resolve()} {sample.frame} {sample.path.stat().st_size}".encode())
        digest.update(sample.xyxy.tobytes() + sample.ignore.tobytes() + bytes([sample.exhaustive]))
    marker_path = directory / digest.hexdigest()
    if directory.exists() and not marker_path.exists():
        raise BingpedError(
            f"{directory}: holds a run with other data or options; delete it or choose another output"
        )
    directory.mkdir(exist_ok=True)
    marker_path.touch()
    try:
        yield directory
    except BaseException:
        if list(directory.iterdir()) == [marker_path]:
            shutil.rmtree(directory)
        raise
    shutil.rmtree(directory)
