"""The labels and decoded pixels from which mosaics are rendered."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bingped.boxes import geometry
from bingped.datasets.dataset import Dataset, Sample
from bingped.frames.pyramid import Pyramid
from bingped.runtime.parallel import map_in_threads
from bingped.training.samples import get_trainable_mask

OCTAVE_COUNT = 3
# Decoding takes longer than rendering, so decoded frames are cached in up to this fraction of the memory.
_CACHE_FRACTION = 0.4
# The loss weight of background in a frame whose labels may omit people.
_INCOMPLETE_WEIGHT = 0.12
_CGROUP_LIMIT_FILES = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class ImageStore:
    """The frames of some data sets. The boxes of frame `i` are rows `box_offsets[i : i + 2]` of `xyxy`."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.samples = [sample for dataset in datasets for sample in dataset.samples]
        self.sizes = np.array(list(map_in_threads(_get_size, self.samples)))
        self.xyxy = np.concatenate([sample.xyxy for sample in self.samples])
        self.is_person = np.concatenate([get_trainable_mask(sample) for sample in self.samples])
        box_counts = np.array([len(sample.xyxy) for sample in self.samples])
        self.box_offsets = np.append(0, np.cumsum(box_counts))
        is_exhaustive = np.array([sample.exhaustive for sample in self.samples])
        self.negative_weights = np.where(is_exhaustive, 1, _INCOMPLETE_WEIGHT)

        # Small data sets and crowded frames are drawn more often than their frame count alone would give.
        frame_indices = np.arange(len(self.samples)).repeat(box_counts)
        self.person_counts = np.bincount(frame_indices, self.is_person, len(self.samples))
        weights = np.array([len(dataset.samples) ** -0.25 for dataset in datasets for _ in dataset.samples])
        weights *= np.where(self.person_counts, np.minimum(self.person_counts, 9) ** 0.4, 0.5)
        self.frame_cdf = np.cumsum(weights * np.where(is_exhaustive | (self.person_counts > 2), 1, 0.6))
        # Most people in the training images are close-ups, and most in front of a camera are upright.
        widths, heights = geometry.compute_sizes(self.xyxy).T
        self.person_cdf = np.append(0, np.cumsum(self.is_person * np.where(widths < 0.55 * heights, 2.5, 1)))
        self._cache: dict[int, Pyramid] = {}
        self._free_bytes = _CACHE_FRACTION * get_memory_limit()

    def load_pyramid(self, index: int) -> Pyramid:
        """The decoded frame `index`, from the cache if it is there."""
        if (pyramid := self._cache.get(index)) is None:
            pyramid = Pyramid(self.samples[index].image())
            if self._free_bytes > 0:
                self._cache[index] = pyramid
                self._free_bytes -= pyramid.get_octave(0).nbytes * 4 / 3
        return pyramid


def _get_size(sample: Sample) -> tuple[int, ...]:
    return sample.size or sample.image().shape[1::-1]


def get_memory_limit() -> int:
    """The bytes of memory that this process may use: the machine's, or its container's limit if lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30]
    for path in _CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):  # Without a limit, cgroup v2 writes "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)
