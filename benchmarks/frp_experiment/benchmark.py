"""The splits of one benchmark, and the cache that makes every stage resumable."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from bingped import BingpedError
from bingped.boxes.geometry import compute_heights
from bingped.datasets import Dataset, Sample
from bingped.runtime.files import write_atomically

# In original pixels. Reasonable counts people from 50, and ignores detections under 40.
MIN_HEIGHT = 40


@dataclass(frozen=True)
class BenchmarkConfig:
    """Both detectors see the frames resized by `scale`, and test `proposal_count` proposals in each.

    Training frames whose file name starts with one of `validation_prefixes` are held out.
    """

    title: str
    scale: float
    proposal_count: int
    validation_prefixes: tuple[str, ...]


CONFIGS = {
    "citypersons": BenchmarkConfig("CityPersons", 0.5, 100, ("strasbourg",)),
    # set05 alone has only 37 people of 50 px or more.
    "caltech": BenchmarkConfig("Caltech", 1, 30, ("set02", "set04", "set05")),
}


@dataclass(frozen=True)
class Benchmark:
    """`splits` maps "train", "validation" and "test" to their frames."""

    config: BenchmarkConfig
    splits: dict[str, Dataset]
    cache_directory: Path

    def load_image(self, sample: Sample) -> np.ndarray:
        """(H, W, 3) BGR bytes at the working scale. Resized frames are cached: large PNGs are slow."""
        scale = self.config.scale
        if scale == 1:
            return sample.image()
        return self.load_array(
            f"images/{sample.path.stem}",
            lambda: cv2.resize(sample.image(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA),
        )

    def get_gt_boxes(self, sample: Sample, min_height: float = 0) -> np.ndarray:
        """(N, 4) corners, at the working scale, of the people of at least `min_height` original pixels."""
        return np.float32(sample.people[compute_heights(sample.people) >= min_height] * self.config.scale)

    def load_array(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The cached array `name`. If it is absent, `compute` is called and its result is stored."""
        path = self.cache_directory / f"{name}.npy"
        if not path.exists():
            with write_atomically(path) as temporary_path:
                np.save(temporary_path, compute())
        return np.load(path)

    def load_stage(self, name: str, compute: Callable[[], Any]) -> Any:
        """As `load_array`, for containers of tensors. It prints the CPU time of a stage that it computes."""
        path = self.cache_directory / f"{name}.pt"
        if not path.exists():
            start = time.process_time()
            with write_atomically(path) as temporary_path:
                torch.save(compute(), temporary_path)
            print(f"{self.config.title}, {name}: {time.process_time() - start:.0f} CPU seconds", flush=True)
        return torch.load(path, weights_only=True, mmap=True)


def build_benchmark(config: BenchmarkConfig, train: Dataset, test: Dataset, cache_root: Path) -> Benchmark:
    """Split the frames of `train` whose images exist, and keep the frames of `test` whose images exist.

    As usual for Faster R-CNN, frames without a person are not trained on. Validation keeps every fourth.
    The cache directory is named by a digest of the splits, so other labels never reuse its files.
    """
    samples: dict[str, list[Sample]] = {"train": [], "validation": []}
    for index, sample in enumerate(train):
        is_validation = sample.path.name.startswith(config.validation_prefixes)
        has_people = (compute_heights(sample.people) >= MIN_HEIGHT).any()
        if sample.path.is_file() and (has_people or (is_validation and index % 4 == 0)):
            samples["validation" if is_validation else "train"].append(sample)
    splits = {name: train.select_samples(split_samples) for name, split_samples in samples.items()}
    splits["test"] = test.select_samples(sample for sample in test if sample.path.is_file())

    digest = hashlib.sha256(repr(config).encode())
    for name, split in splits.items():
        if not len(split):
            raise BingpedError(
                f"{config.title}: found no image of the {name} split; check the image directories"
            )
        for sample in split:
            digest.update(f"{name} {sample.path.name}".encode() + sample.people.tobytes())
    return Benchmark(config, splits, cache_root / f"{config.title.lower()}-{digest.hexdigest()[:8]}")
