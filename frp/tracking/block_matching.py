"""Block matching: updating a track's position for a small fraction of the RoI network's cost."""

import numpy as np
from numba.extending import register_jitable

from bingped.frames.pyramid import CropShape, Pyramid
from bingped.runtime.kernel import kernel

# A patch holds a person and the search range around them, in pixels of the patch.
PATCH_SHAPE = CropShape(20, 34, 28, planar=False)
_PERSON_HEIGHT, _MAX_SHIFT_X, _MAX_SHIFT_Y = 28, 5, 3
_ROW_BYTES = 3 * PATCH_SHAPE.width
# Limbs deform, so a Gaussian weights the head and torso. Its parameters are in person heights.
_TORSO_STD_X, _TORSO_STD_Y, _TORSO_OFFSET_Y = 0.08, 0.17, 0.2


def _compute_torso_weights() -> np.ndarray:
    """A weight from 0 to 16 for each byte of a patch. It is 0 wherever a shift would leave the patch."""
    rows, columns = np.indices((PATCH_SHAPE.height, PATCH_SHAPE.width))
    x = (columns - (PATCH_SHAPE.width - 1) / 2) / _PERSON_HEIGHT / _TORSO_STD_X
    y = ((rows - (PATCH_SHAPE.height - 1) / 2) / _PERSON_HEIGHT + _TORSO_OFFSET_Y) / _TORSO_STD_Y
    inner = np.exp(-(x**2 + y**2) / 2)[_MAX_SHIFT_Y:-_MAX_SHIFT_Y, _MAX_SHIFT_X:-_MAX_SHIFT_X]
    return np.pad(np.rint(16 * inner).astype(np.uint8), [[_MAX_SHIFT_Y], [_MAX_SHIFT_X]]).repeat(3)


_WEIGHTS = _compute_torso_weights()


def extract_patches(frame: Pyramid, xyxy: np.ndarray) -> np.ndarray:
    """One flattened uint8 patch for each of the (N, 4) boxes."""
    return frame.extract_crops(xyxy, PATCH_SHAPE).reshape(len(xyxy), len(_WEIGHTS))


def match_blocks(frame: Pyramid, xyxy: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 4) boxes, translated to the best match of their `templates`, and the (N,) matching costs.

    A cost is the minimum weighted absolute difference over the mean of all shifts: from 0 (identical) to 1.
    """
    matches = _find_best_shifts(templates, extract_patches(frame, xyxy), _WEIGHTS)
    shifts = matches[:, [0, 1, 0, 1]] * (xyxy[:, 3:] - xyxy[:, 1:2]) / _PERSON_HEIGHT
    return xyxy + shifts, matches[:, 2]


@kernel
def _find_best_shifts(templates: np.ndarray, patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(N, 3): x shift, y shift and cost. Each patch is one contiguous row, so that the loop vectorizes."""
    matches = np.empty((len(patches), 3), np.float32)
    costs = np.empty((2 * _MAX_SHIFT_Y + 1, 2 * _MAX_SHIFT_X + 1), np.float32)
    margin = _MAX_SHIFT_Y * _ROW_BYTES + 3 * _MAX_SHIFT_X
    weights = weights[margin:-margin]
    for n in range(len(patches)):
        best, total = (0, 0), 0.0
        for y in range(costs.shape[0]):
            for x in range(costs.shape[1]):
                costs[y, x] = _compute_sad(
                    patches[n, y * _ROW_BYTES + 3 * x :], templates[n, margin:], weights
                )
                total += costs[y, x]
                if costs[y, x] < costs[best]:
                    best = y, x
        y, x = best
        if 0 < y < 2 * _MAX_SHIFT_Y and 0 < x < 2 * _MAX_SHIFT_X:
            matches[n, 0] = x - _MAX_SHIFT_X + _fit_subpixel(costs[y, x - 1], costs[y, x], costs[y, x + 1])
            matches[n, 1] = y - _MAX_SHIFT_Y + _fit_subpixel(costs[y - 1, x], costs[y, x], costs[y + 1, x])
            matches[n, 2] = (costs[y, x] + 1) / (total / costs.size + 1)
        else:  # The minimum may be outside the search range.
            matches[n, :2], matches[n, 2] = 0, 1
    return matches


@register_jitable
def _compute_sad(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.int32:
    """The weighted sum of absolute differences."""
    total = np.int32(0)
    for i in range(len(weights)):  # These casts make it three times as fast.
        difference = np.uint8(max(first[i], second[i]) - min(first[i], second[i]))
        total = np.int32(total + np.int32(np.int16(difference)) * np.int32(np.int16(weights[i])))
    return total


@register_jitable
def _fit_subpixel(before: float, minimum: float, after: float) -> float:
    """The offset of the minimum, from -0.5 to 0.5, by an equiangular line fit to three adjacent costs."""
    return (before - after) / (2 * (max(before, after) - minimum) + 1)
