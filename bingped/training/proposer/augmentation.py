"""Online augmentation of the stored patches: affine jitter, exposure and occlusion."""

import math

import numpy as np

from bingped.frames.pyramid import CropShape
from bingped.runtime.kernel import kernel
from bingped.training.proposer.examples import Examples

# Patches are stored at this multiple of the crop's resolution, since they are interpolated twice.
_OVERSAMPLING = 1.15
# The shift is in box heights, along x and y. These match the variation between windows on one person.
_SHIFT_STD, _LOG_SCALE_STD, _LOG_ASPECT_STD = (0.025, 0.03), 0.05, 0.07
_SHEAR_STD, _LOG_GAIN_STD = 0.04, 0.21
# The training sets have few occluded people, so occlusion is synthesized.
_OCCLUSION_PROBABILITY = 0.2
_BATCH_SIZE, _POSITIVE_FRACTION = 256, 0.45


def compute_patch_shape(crop: CropShape) -> CropShape:
    """The shape of a stored patch: `crop` with a margin for shifting and scaling."""
    margin = 0.2 * crop.box_height
    width, height = (math.ceil((side + margin) * _OVERSAMPLING) for side in (crop.width, crop.height))
    return CropShape(width, height, crop.box_height * _OVERSAMPLING)


def augment_patches(
    patches: np.ndarray, gt_boxes: np.ndarray, crop: CropShape, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Augmented (N, H, W, 1) crops of (N, 1, H, W) `patches`, and `gt_boxes` relative to the new windows."""
    count = len(patches)
    shift = rng.normal(0, _SHIFT_STD, (count, 2))
    scale = np.exp(
        rng.normal(0, _LOG_SCALE_STD, (count, 1)) + rng.normal(0, [_LOG_ASPECT_STD, 0], (count, 2))
    )
    scale[:, 0] *= rng.choice([-1, 1], count)
    shears = _SHEAR_STD * rng.standard_normal(size=(count,))
    box_height = compute_patch_shape(crop).box_height
    steps = scale * box_height / crop.box_height

    gains = np.exp(rng.normal(0, _LOG_GAIN_STD, count)).astype(np.float32)
    crops = np.empty((count, crop.height, crop.width, 1), np.float32)
    _warp_patches(patches, shift * box_height, steps, shears, gains, crops)
    _occlude_crops(crops, crop, rng)

    corners = (gt_boxes.reshape(-1, 2, 2) - shift[:, None]) / scale[:, None]
    transformed_boxes = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
    return crops, transformed_boxes.astype(np.float32)


def sample_augmented_batch(
    examples: Examples, crop: CropShape, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample a batch of `examples` and apply `augment_patches`."""
    indices = examples.sample_indices(_BATCH_SIZE, _POSITIVE_FRACTION, rng)
    return augment_patches(examples.patches[indices], examples.gt_boxes[indices], crop, rng)


def sample_calibration_crops(examples: Examples, crop: CropShape) -> np.ndarray:
    """A fixed batch of (N, 1, H, W) uint8 crops, for calibrating the quantization."""
    crops, _ = sample_augmented_batch(examples, crop, np.random.default_rng(0))
    return np.ascontiguousarray(crops.transpose(0, 3, 1, 2), np.uint8)


def _occlude_crops(crops: np.ndarray, crop: CropShape, rng: np.random.Generator) -> None:
    """Paste part of another crop over the bottom or one side of some `crops`, in place."""
    for index in np.flatnonzero(rng.random(len(crops)) < _OCCLUSION_PROBABILITY):
        occluder, kind, amount = crops[rng.integers(len(crops))].copy(), rng.integers(3), rng.random()
        if kind == 0:  # Up to a third of the height, so that the person would still count as visible.
            rows = int((crop.height - crop.box_height) / 2 + (0.1 + 0.25 * amount) * crop.box_height)
            crops[index, -rows:] = occluder[:rows]
        else:
            columns = int(crop.width / 2 - (0.04 + 0.12 * amount) * crop.box_height)
            first, top = (crop.width - columns) // 2, rng.integers(crop.height // 3)
            crops[index, top:, :: 1 if kind == 1 else -1][:, :columns] = occluder[
                top:, first : first + columns
            ]


@kernel
def _warp_patches(
    patches: np.ndarray,
    shifts: np.ndarray,
    steps: np.ndarray,
    shears: np.ndarray,
    gains: np.ndarray,
    crops: np.ndarray,
) -> None:
    _, _, rows, columns = patches.shape
    _, height, width, _ = crops.shape
    blended_row = np.empty(columns, np.float32)
    for n in range(len(crops)):
        for y in range(height):
            offset = (y - (height - 1) / 2) * steps[n, 1]
            v = min(max((rows - 1) / 2 + shifts[n, 1] + offset, 0.0), rows - 1.001)
            row, fraction = int(v), np.float32(v - int(v))
            upper, lower = patches[n, 0, row], patches[n, 0, row + 1]
            for x in range(columns):
                blended_row[x] = gains[n] * (upper[x] * (np.float32(1) - fraction) + lower[x] * fraction)
            center_x = (columns - 1) / 2 + shifts[n, 0] + shears[n] * offset
            for x in range(width):
                u = min(max(center_x + (x - (width - 1) / 2) * steps[n, 0], 0.0), columns - 1.001)
                column, fraction = int(u), np.float32(u - int(u))
                value = blended_row[column] + (blended_row[column + 1] - blended_row[column]) * fraction
                crops[n, y, x, 0] = min(value, np.float32(255))
