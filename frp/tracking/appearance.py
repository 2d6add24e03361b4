"""Appearance descriptors for re-identification, and the evidence in the distance between two."""

import numpy as np
from numba.extending import register_jitable

from bingped.runtime.kernel import kernel
from frp.tracking.block_matching import PATCH_SHAPE

# The rows and columns of a patch that hold the person and little background.
_FIRST_ROW, _ROW_COUNT, _FIRST_COLUMN, _COLUMN_COUNT = 5, 24, 7, 6
_STRIPE_COUNT, _LUMA_BINS, _CHROMA_BINS = 4, 6, 5
# Chroma is divided by luma plus this offset, so that shade changes it little and dark noise stays small.
_LUMA_OFFSET, _CHROMA_GAIN = 20, 3
# The log-likelihood ratio of one person against two is linear in the distance, within limits.
_EVIDENCE_SLOPE, _MIN_EVIDENCE, _MAX_EVIDENCE = 16, -6, 3
# The distance at which it is 0: in gray video, and with that fraction of a histogram outside the gray bins.
_GRAY_NEUTRAL_DISTANCE, _NEUTRAL_DISTANCE, _COLOR_FRACTION = 0.38, 0.68, 0.3


def compute_descriptors(patches: np.ndarray) -> np.ndarray:
    """(N, D) unit vectors: square roots of each patch's color histograms, in stripes from head to feet."""
    histograms = np.zeros((len(patches), _STRIPE_COUNT, _LUMA_BINS, _CHROMA_BINS, _CHROMA_BINS), np.float32)
    _accumulate_histograms(patches.reshape(-1, PATCH_SHAPE.height, PATCH_SHAPE.width, 3), histograms)
    return np.sqrt(histograms / (_ROW_COUNT * _COLUMN_COUNT)).reshape(
        len(patches), np.prod(histograms.shape[1:])
    )


def compute_appearance_evidence(templates: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    """(len(templates), len(descriptors)) log-likelihood ratios that a pair is the same person."""
    distances = np.linalg.norm(templates[:, None] - descriptors, axis=2)
    energies = templates.reshape(len(templates), -1, _CHROMA_BINS**2) ** 2
    color_fractions = 1 - energies[..., _CHROMA_BINS**2 // 2].sum(axis=1) / energies.sum(axis=(1, 2))
    neutral = np.interp(color_fractions, [0, _COLOR_FRACTION], [_GRAY_NEUTRAL_DISTANCE, _NEUTRAL_DISTANCE])
    return np.clip(_EVIDENCE_SLOPE * (neutral[:, None] - distances), _MIN_EVIDENCE, _MAX_EVIDENCE)


@kernel
def _accumulate_histograms(patches: np.ndarray, histograms: np.ndarray) -> None:
    """Add each body pixel to its stripe's histogram of luma and two opponent colors, trilinearly."""
    for n in range(len(patches)):
        for row in range(_ROW_COUNT):
            histogram = histograms[n, row * _STRIPE_COUNT // _ROW_COUNT]
            for column in range(_COLUMN_COUNT):
                pixel = patches[n, _FIRST_ROW + row, _FIRST_COLUMN + column]
                blue, green, red = float(pixel[0]), float(pixel[1]), float(pixel[2])
                luma = (blue + 2 * green + red) / 4
                gain = _CHROMA_GAIN / (luma + _LUMA_OFFSET) / 2
                y, y_weights = _locate_bin(np.sqrt(luma / 255), _LUMA_BINS)
                u, u_weights = _locate_bin(0.5 + gain * (red - green), _CHROMA_BINS)
                v, v_weights = _locate_bin(0.5 + gain * (blue - (red + green) / 2), _CHROMA_BINS)
                for i in range(2):
                    for j in range(2):
                        for k in range(2):
                            histogram[y + i, u + j, v + k] += y_weights[i] * u_weights[j] * v_weights[k]


@register_jitable
def _locate_bin(value: float, bin_count: int) -> tuple[int, tuple[float, float]]:
    """For a `value` that is clipped to 0..1, the index of the lower bin and the weights of both."""
    position = min(max(value, 0.0), 1.0) * (bin_count - 1)
    index = min(int(position), bin_count - 2)
    return index, (1 - (position - index), position - index)
