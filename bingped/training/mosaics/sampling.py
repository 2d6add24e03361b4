"""The random layout, labels and colors of a batch of mosaics. No pixel is read here.

A mosaic is a square canvas at twice the frame network's resolution, split into up to 3x3 tiles. The tiles'
edges truncate people, which imitates occlusion.
"""

from dataclasses import dataclass

import numpy as np

from bingped.boxes import geometry
from bingped.training.context import Arrays
from bingped.training.mosaics.store import OCTAVE_COUNT, ImageStore

GRID_SIZE, MAX_BOX_COUNT = 3, 64
# The states of a row of labels. 0 is padding.
PERSON, IGNORE = 1, 2
_MIN_PERSON_SIZE, _MIN_VISIBLE_FRACTION = 26, 0.3


@dataclass(frozen=True)
class MosaicConfig:
    """`grid_probabilities` are those of 1x1, 2x2 and 3x3 tiles.

    A tile keeps about the scale at which inference would see its frame with `native_probability`. Otherwise
    it scales one person to a random height, by at most `max_zoom` unless they are tiny.
    `color_strength` scales the probability of night, grey and haze.
    """

    batch_size: int
    canvas_size: int
    grid_probabilities: tuple[float, float, float] = (0.3, 0.4, 0.3)
    native_probability: float = 0.15
    color_strength: float = 1
    max_zoom: float = 1.7


def sample_mosaics(store: ImageStore, config: MosaicConfig, rng: np.random.Generator) -> Arrays:
    """Everything that defines B mosaics of T tiles each.

    - `splits`: (B, 2, GRID_SIZE + 1) edges of the tiles in x and y. Unused tiles are empty.
    - `frame_indices`, `octaves`: (B, T) source of each tile.
    - `matrices`: (B, T, 2, 3) from a point of the canvas to one of that octave.
    - `boxes`, `states`, `negative_weights`: the labels, as in `rendering.Targets`.
    - `colors`, `noise`: the input of `rendering.augment_colors`.
    """
    batch_size, canvas_size = config.batch_size, config.canvas_size
    grid_sizes = rng.choice([1, 2, 3], (batch_size, 1, 1), p=config.grid_probabilities)
    steps = np.arange(GRID_SIZE + 1)
    jitter = rng.uniform(-0.35, 0.35, (batch_size, 2, GRID_SIZE + 1)) * (steps > 0)
    splits = np.rint(np.where(steps < grid_sizes, (steps + jitter) / grid_sizes, 1) * canvas_size)
    rows, columns = np.divmod(np.arange(GRID_SIZE**2), GRID_SIZE)
    tiles = np.stack([splits[:, axis % 2, (columns, rows)[axis % 2] + axis // 2] for axis in range(4)], -1)
    tiles = tiles.reshape(-1, 4)

    frame_indices = np.searchsorted(store.frame_cdf, rng.random(len(tiles)) * store.frame_cdf[-1])
    is_single = (grid_sizes.ravel() == 1).repeat(GRID_SIZE**2)
    is_native = rng.random(len(tiles)) < np.maximum(config.native_probability, 0.65 * is_single)
    scales, centers = _sample_views(store, frame_indices, tiles, is_native, config.max_zoom, rng)
    # A raised camera makes people lean.
    angles = rng.normal(0, 0.09, len(tiles)) * (rng.random(len(tiles)) < 0.5)
    rotations = np.stack([np.cos(angles), -np.sin(angles), np.sin(angles), np.cos(angles)], 1).reshape(
        -1, 2, 2
    )
    linear = rotations * scales[:, None]
    linear[:, :, 0] *= rng.choice([-1, 1], (len(tiles), 1))
    shifts = geometry.compute_centers(tiles) - np.einsum("tij,tj->ti", linear, centers)

    colors, is_night = _sample_colors(len(tiles), config.color_strength, rng)
    # Bilinear sampling from an octave that is too coarse blurs the tile, as night and defocus do.
    is_blurred = rng.random(len(tiles)) < np.where(is_night, 0.4, 0.12)
    octaves = np.floor(np.log2(1.24 / scales[:, 1]) + is_blurred).clip(0, OCTAVE_COUNT - 1).astype(np.int64)
    inverse = np.linalg.inv(linear) / 2.0 ** octaves[:, None, None]
    per_tile = {
        "frame_indices": frame_indices,
        "octaves": octaves,
        "matrices": np.concatenate([inverse, -inverse @ shifts[..., None]], 2),
        "colors": colors,
    }
    arrays = {name: array.reshape(batch_size, -1, *array.shape[1:]) for name, array in per_tile.items()}
    arrays |= _transform_labels(store, frame_indices, tiles, linear, shifts)
    arrays |= {"splits": splits, "noise": rng.random((canvas_size, canvas_size), np.float32)}
    return {
        name: a.astype(np.float32, copy=False) if a.dtype.kind == "f" else a for name, a in arrays.items()
    }


def _sample_views(
    store: ImageStore,
    frame_indices: np.ndarray,
    tiles: np.ndarray,
    is_native: np.ndarray,
    max_zoom: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's (T, 2) scale in x and y, and the (T, 2) point of its frame that is at its center."""
    count, frame_sizes, tile_sizes = len(tiles), store.sizes[frame_indices], geometry.compute_sizes(tiles)
    low, high = (store.person_cdf[store.box_offsets[frame_indices + offset]] for offset in (0, 1))
    person_indices = np.searchsorted(store.person_cdf, rng.uniform(low, high), side="right") - 1
    gt_boxes = store.xyxy[person_indices.clip(0, len(store.xyxy) - 1)]
    has_person, person_heights = high > low, np.maximum(geometry.compute_heights(gt_boxes), 1)

    fit_scales = 640 / frame_sizes.max(axis=1)
    native_scales = np.maximum(fit_scales, fit_scales**0.4) * np.exp(rng.uniform(-0.35, 0.3, count))
    max_heights = np.clip(1.3 * tile_sizes[:, 1], 80, 480)
    target_heights = 38 * (max_heights / 38) ** rng.random(count) ** 1.4
    max_scales = np.maximum(np.minimum(45 / person_heights, 3), max_zoom)
    scales = np.clip(target_heights / person_heights, 0.15, max_scales)
    scales = np.where(has_person, scales, native_scales * np.exp(rng.uniform(-0.7, 0, count)))
    scales = np.where(is_native, native_scales, scales)
    # A frame that fills little of its tile wastes computation.
    scales = np.maximum(scales, (tile_sizes / frame_sizes).min(axis=1) * rng.uniform(0.6, 1, count))
    scales = scales[:, None] * np.exp(rng.normal(0, 0.07, (count, 1)) * [1, -1])

    offsets, max_offsets = rng.uniform(-1, 1, (count, 2)), np.abs(frame_sizes - tile_sizes / scales) / 2
    near_person = geometry.compute_centers(gt_boxes) + 0.42 * offsets * tile_sizes / scales
    is_focused = (has_person & (rng.random(count) < 0.85))[:, None]
    centers = np.where(is_focused, near_person, frame_sizes / 2 + offsets * max_offsets)
    return scales, centers.clip(frame_sizes / 2 - max_offsets, frame_sizes / 2 + max_offsets)


def _transform_labels(
    store: ImageStore, frame_indices: np.ndarray, tiles: np.ndarray, linear: np.ndarray, shifts: np.ndarray
) -> Arrays:
    batch_size, box_counts = len(tiles) // GRID_SIZE**2, np.diff(store.box_offsets)[frame_indices]
    tile_indices = np.arange(len(tiles)).repeat(box_counts)
    first_rows = store.box_offsets[frame_indices] - (np.cumsum(box_counts) - box_counts)
    rows = first_rows[tile_indices] + np.arange(len(tile_indices))
    xyxy, box_linear, box_tiles = store.xyxy[rows], linear[tile_indices], tiles[tile_indices]
    centers = np.einsum("nij,nj->ni", box_linear, geometry.compute_centers(xyxy)) + shifts[tile_indices]
    # The bounds of a rotated box would be too wide for a person, who fills it as an ellipse does.
    xyxy = geometry.build_boxes(
        centers, np.sqrt(np.einsum("nij,nj->ni", box_linear**2, geometry.compute_sizes(xyxy) ** 2))
    )
    clipped = xyxy.clip(np.tile(box_tiles[:, :2], 2), np.tile(box_tiles[:, 2:], 2))
    sizes = geometry.compute_sizes(clipped)
    visible_fractions = sizes.prod(axis=1) / np.maximum(geometry.compute_areas(xyxy), 1)
    is_person = store.is_person[rows] & (visible_fractions >= _MIN_VISIBLE_FRACTION)
    is_person &= (sizes.max(axis=1) >= _MIN_PERSON_SIZE) & (sizes.min(axis=1) >= 6)

    # Each mosaic keeps its tallest boxes.
    mosaic_indices = tile_indices // GRID_SIZE**2
    order = np.lexsort([-sizes[:, 1], mosaic_indices])
    order = order[visible_fractions[order] > 0.02]
    ranks = np.arange(len(order)) - np.searchsorted(mosaic_indices[order], mosaic_indices[order])
    negative_weights = store.negative_weights[frame_indices]
    negative_weights[tile_indices[order[ranks >= MAX_BOX_COUNT]]] = 0
    order, ranks = order[ranks < MAX_BOX_COUNT], ranks[ranks < MAX_BOX_COUNT]
    boxes, states = np.zeros((batch_size, MAX_BOX_COUNT, 4)), np.zeros((batch_size, MAX_BOX_COUNT), np.int64)
    boxes[mosaic_indices[order], ranks] = clipped[order]
    states[mosaic_indices[order], ranks] = np.where(is_person[order], PERSON, IGNORE)
    return {"boxes": boxes, "states": states, "negative_weights": negative_weights.reshape(batch_size, -1)}


def _sample_colors(count: int, strength: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The (count, 11) columns of `rendering.augment_colors`, and which tiles imitate night."""
    is_night, is_gray, is_hazy, is_swapped = rng.random((4, count)) < strength * np.c_[[0.2, 0.14, 0.1, 0.05]]
    # Thermal video shows bright people on a dark background.
    is_inverted = is_gray & ~is_night & (rng.random(count) < 0.4)
    saturation = rng.uniform(0.4, 1.5, count) * np.where(is_night, 0.7, 1) * ~is_gray
    gamma = np.where(is_night, rng.uniform(0.9, 2.1, count), np.exp(rng.normal(0, 0.25, count)))
    gain = np.where(is_night, np.exp(rng.uniform(-1.8, -0.1, count)), np.exp(rng.normal(0, 0.2, count)))
    haze = rng.uniform(0, 0.55, count) * (is_hazy & ~is_night)
    gain *= 1 - haze
    tint = np.exp(rng.normal(0, 1, (3, count)) * np.where(is_night, 0.22, 0.07) * ~is_gray)
    brightness = haze * rng.uniform(0.3, 0.9, count) + is_inverted * gain
    brightness += is_night * rng.uniform(0, 0.35, count) ** 2
    noise = rng.random(count) ** 2 * np.where(is_night, 0.025, 0.02) * (rng.random(count) < 0.6)
    # Lamps light a night scene unevenly: a plane wave with this amplitude and these frequencies in x and y.
    amplitude = rng.random(count) * np.where(is_night, 0.7, 0.15) * ~is_inverted
    frequencies = rng.normal(0, 0.015, (2, count))
    gains = tint * np.where(is_inverted, -gain, gain)
    columns = [saturation, gamma, *gains, brightness, noise, amplitude, *frequencies, is_swapped]
    return np.stack(columns, 1), is_night
