"""A sliding window of one person's boxes, and its smoothing and interpolation. Times are in seconds."""

import math
from bisect import bisect_left

import numpy as np

# The longest gap to interpolate, and the range of samples on each side that affects a smoothed box.
MAX_GAP, SMOOTHING_RADIUS = 3.0, 1.5
# Standard deviations of the smoothing kernels.
_CENTER_BANDWIDTH, _SIZE_BANDWIDTH = 0.25, 0.6
# One id continues another if it follows within this time, and this many person heights plus one a second.
_MAX_HANDOVER_DELAY, _MAX_HANDOVER_DISTANCE = 0.5, 0.1

# The columns of a sample.
_TIME, _CENTER, _SIZE, _HEIGHT, _SCORE, _SHOT = 0, slice(1, 3), slice(3, 5), 4, 5, 6


class Tracklet:
    """Samples in order of time. `id` is the output id, or 0 while there is none."""

    def __init__(self) -> None:
        self.id, self.start_time = 0, math.inf
        self._samples: list[tuple[float, ...]] = []

    @property
    def end_time(self) -> float:
        """The time of the last sample."""
        return self._samples[-1][_TIME]

    def append_sample(self, time: float, xyxy: list[float], score: float, shot_index: int) -> None:
        """Add a box that is later than all others."""
        x1, y1, x2, y2 = xyxy
        self._samples.append((time, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, score, shot_index))
        self.start_time = min(self.start_time, time)

    def is_resumed_from(self, fragment: Tracklet) -> bool:
        """Whether `fragment` lies in a gap of this tracklet, and ends where this one resumes.

        A tracker gives that pattern when it re-identifies a person after reporting them under a new id.
        """
        index = bisect_left(self._samples, (fragment.start_time,))
        if not 0 < index < len(self._samples):
            return False
        last, following = fragment._samples[-1], self._samples[index]
        delay, distance = following[_TIME] - last[_TIME], math.dist(following[_CENTER], last[_CENTER])
        is_adjacent = 0 < delay <= _MAX_HANDOVER_DELAY and following[_SHOT] == last[_SHOT]
        return is_adjacent and distance < (_MAX_HANDOVER_DISTANCE + delay) * last[_HEIGHT]

    def merge_samples(self, fragment: Tracklet) -> None:
        """Move the samples of `fragment`, which lies in a gap, to this tracklet."""
        self._samples = sorted(self._samples + fragment._samples)

    def discard_samples(self, time: float) -> None:
        """Delete the samples that cannot affect a frame after `time`. At least one remains."""
        del self._samples[: max(bisect_left(self._samples, (time - SMOOTHING_RADIUS,)) - 1, 0)]

    def compute_mean_score(self) -> float:
        """The mean score of the samples in the window."""
        return sum(sample[_SCORE] for sample in self._samples) / len(self._samples)

    def interpolate_samples(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the `times` that have a box, and an (N, 7) row for each.

        A row is the smoothed box, its score, and the residual of its center, which is NaN in a gap.
        """
        end_index = bisect_left(self._samples, (times[-1],))
        end_time = self._samples[min(end_index, len(self._samples) - 1)][_TIME] + SMOOTHING_RADIUS
        samples = np.array(self._samples[: bisect_left(self._samples, (end_time,))])
        sample_times = samples[:, _TIME]
        before = np.searchsorted(sample_times, times, "right") - 1
        after = np.searchsorted(sample_times, times, "left")
        indices = np.flatnonzero((before >= 0) & (after < len(samples)))
        before, after = before[indices], after[indices]
        gaps = sample_times[after] - sample_times[before]
        is_filled = (gaps <= MAX_GAP) & (samples[before, _SHOT] == samples[after, _SHOT])
        indices, before, after, gaps = (array[is_filled] for array in (indices, before, after, gaps))
        fractions = ((times[indices] - sample_times[before]) / np.maximum(gaps, 1e-9))[:, None]
        needed, inverse = np.unique(np.concatenate([before, after]), return_inverse=True)
        start, end = _smooth_samples(samples, needed)[inverse].reshape(2, -1, 7)
        rows = start + fractions * (end - start)
        rows[gaps > 0, 5:] = np.nan
        return indices, rows


def _smooth_samples(samples: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """(N, 7): the smoothed box, the score and the center's residual at the samples of `indices`."""
    offsets = samples[:, _TIME] - samples[indices, _TIME, None]
    centers = _regress_locally(samples[:, _CENTER], offsets, _CENTER_BANDWIDTH)
    sizes = _regress_locally(samples[:, _SIZE], offsets, _SIZE_BANDWIDTH)
    residuals = samples[indices, _CENTER] - centers
    return np.column_stack([centers - sizes / 2, centers + sizes / 2, samples[indices, _SCORE], residuals])


def _regress_locally(values: np.ndarray, offsets: np.ndarray, bandwidth: float) -> np.ndarray:
    """(N, K) intercepts of (M, K) `values` against (N, M) time `offsets`, with Gaussian weights.

    Unlike a moving average, it has no bias at the ends of a track. Each row of `offsets` must contain 0.
    """
    weights = np.exp(-np.minimum((offsets / bandwidth) ** 2, 100) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    mean_offsets = (weights * offsets).sum(axis=1, keepdims=True)
    deviations = offsets - mean_offsets
    slopes = (weights * deviations) @ values / ((weights * deviations**2).sum(axis=1, keepdims=True) + 1e-6)
    return weights @ values - slopes * mean_offsets
