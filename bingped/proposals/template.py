"""The 8x16 template: its score at every cell, and the local maxima of those scores.

A level is scored as one long row, so that loops stay long enough to vectorise on small levels too.
"""

import numpy as np
from numba.extending import register_jitable

from bingped.proposals.gradients import MAX_CELL_VALUE
from bingped.runtime.kernel import kernel

WIDTH, HEIGHT = 8, 16
MIN_SCORE = np.iinfo(np.int16).min
# Rows scored at a time, so that a large level's sums stay in the cache.
_BLOCK_ROWS = 48


def mirror_cells(cells: np.ndarray) -> np.ndarray:
    """The mirror image of (..., channels, rows, columns) cells. It swaps the two diagonal directions."""
    return cells[..., [_mirror_channel(channel) for channel in range(cells.shape[-3])], :, ::-1]


def quantize_template(template: np.ndarray) -> tuple[np.ndarray, float]:
    """int16 weights whose score cannot overflow 16 bits, and the scale from that score to the template's."""
    max_weight_sum = max(template.clip(min=0).sum(), -template.clip(max=0).sum())
    scale = float(max_weight_sum / (np.iinfo(np.int16).max // MAX_CELL_VALUE - template.size / 2)) or 1.0
    return np.rint(template / scale).astype(np.int16), scale


@register_jitable
def _mirror_channel(channel: int) -> int:
    return channel if channel < 2 else 5 - channel


@kernel
def correlate(planes: np.ndarray, start: int, stride: int, weights: np.ndarray, scores: np.ndarray) -> None:
    """scores[i] is the score of a symmetric template with its top-left corner on cell `start + i`.

    Each cell is added to its mirror image before it is weighted, which halves the multiplications.
    """
    block, below = _BLOCK_ROWS * stride, (HEIGHT - 1) * stride
    pairs, step = np.empty(min(block, len(scores)) + below, np.int16), np.uint64(stride)
    column = np.empty(HEIGHT, np.int16)
    scores[:] = 0
    for first in range(0, len(scores), block):
        sums = scores[first : first + block]
        for c in range(len(weights)):
            for x in range(WIDTH // 2):
                left = planes[c, start + first + x :]
                right = planes[_mirror_channel(c), start + first + WIDTH - 1 - x :]
                for i in range(len(sums) + below):
                    pairs[i] = np.uint8(left[i] + right[i])
                for y in range(HEIGHT):
                    column[y] = weights[c, y, x]
                for i in range(len(sums)):
                    total = sums[i]
                    for y in range(HEIGHT):
                        total = np.int16(total + column[y] * pairs[np.uint64(i) + np.uint64(y) * step])
                    sums[i] = total


@kernel
def find_peaks(scores: np.ndarray, stride: int, min_score: np.int16, indices: np.ndarray) -> int:
    """Write to `indices` the local maxima above `min_score` in a 3x3 neighborhood, and return their count.

    `scores` begins and ends with `stride + 1` padding values, which the indices exclude. Of equal scores, the
    first is the maximum.
    """
    count = len(scores) - 2 * stride - 2
    middle, below = scores[stride:], scores[2 * stride :]
    is_peak = np.empty(count, np.uint8)
    for i in range(count):
        max_before = max(scores[i], scores[i + 1], scores[i + 2], middle[i], min_score)
        max_after = max(middle[i + 2], below[i], below[i + 1], below[i + 2])
        is_peak[i] = (middle[i + 1] > max_before) & (middle[i + 1] >= max_after)
    total = 0
    for i in range(count):
        indices[total] = i  # Always written: a branch here would be mispredicted at every peak.
        total += is_peak[i]
    return total
