"""The pixels of mosaics. A GPU warps the tiles if all frames fit in its memory; otherwise OpenCV does."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bingped.frames.pyramid import Pyramid
from bingped.runtime.parallel import map_in_threads
from bingped.training.acceleration import compile_on_gpu
from bingped.training.context import Arrays
from bingped.training.mosaics.sampling import GRID_SIZE, MosaicConfig, sample_mosaics
from bingped.training.mosaics.store import OCTAVE_COUNT, ImageStore

_PADDING_VALUE = 128
_GPU_MEMORY_FRACTION = 0.6


class Targets(NamedTuple):
    """The labels of B mosaics: (B, M, 4) `boxes` with (B, M) `states`, and the tiles' layout and weights."""

    boxes: Tensor
    states: Tensor
    splits: Tensor
    negative_weights: Tensor


class MosaicRenderer:
    """`draw_batch` runs on any thread, and `render_batch` on the training device."""

    def __init__(self, store: ImageStore, config: MosaicConfig, device: str) -> None:
        self.store, self.config = store, config
        self.pixels: Tensor | None = None
        # (frames, octaves, 2) widths and heights, and the (frames, octaves) first byte of each in `pixels`.
        self._sizes = store.sizes[:, None] >> np.arange(OCTAVE_COUNT)[:, None]
        byte_counts = 3 * self._sizes.prod(axis=2)
        self._offsets = np.cumsum(byte_counts).reshape(byte_counts.shape) - byte_counts
        if device == "cuda" and byte_counts.sum() < _GPU_MEMORY_FRACTION * torch.cuda.mem_get_info()[0]:
            self.upload_frames(device)

    def upload_frames(self, device: str) -> None:
        """Decode every frame into one buffer on `device`, from which `render_batch` then warps the tiles."""

        def decode_octaves(index: int) -> np.ndarray:
            pyramid = Pyramid(self.store.samples[index].image())
            return np.concatenate([pyramid.get_octave(octave).ravel() for octave in range(OCTAVE_COUNT)])

        self.pixels = torch.empty(int(3 * self._sizes.prod(axis=2).sum()), dtype=torch.uint8, device=device)
        decoded = map_in_threads(decode_octaves, range(len(self._offsets)))
        for offset, octaves in zip(self._offsets[:, 0], decoded, strict=True):
            self.pixels[offset : offset + len(octaves)] = torch.from_numpy(octaves)
        torch._dynamo.maybe_mark_dynamic(self.pixels, 0)

    def draw_batch(self, rng: np.random.Generator) -> Arrays:
        """The arrays of `sample_mosaics`, and either the warped `canvas` or each tile's `sources`."""
        batch = sample_mosaics(self.store, self.config, rng)
        if self.pixels is None:
            return batch | {"canvas": self._warp_on_cpu(batch)}
        indices = batch["frame_indices"], batch["octaves"]
        return batch | {"sources": np.dstack([self._offsets[indices], self._sizes[indices]])}

    def render_batch(self, batch: dict[str, Tensor]) -> tuple[Tensor, Targets]:
        """The (B, 3, S, S) canvases in bytes, and their labels."""
        splits = batch["splits"]
        if self.pixels is None:
            canvas = batch["canvas"].permute(0, 3, 1, 2).contiguous()
        else:
            canvas = warp_tiles(
                self.pixels, batch["sources"], batch["matrices"], splits, self.config.canvas_size
            )
        targets = Targets(batch["boxes"], batch["states"], splits, batch["negative_weights"])
        return augment_colors(canvas, batch["colors"], splits, batch["noise"]), targets

    def _warp_on_cpu(self, batch: Arrays) -> np.ndarray:
        size, splits = self.config.canvas_size, batch["splits"].astype(int)
        canvas = np.empty((len(splits), size, size, 3), np.uint8)
        for mosaic, row, column in product(range(len(splits)), range(GRID_SIZE), range(GRID_SIZE)):
            (x1, x2), (y1, y2) = splits[mosaic, 0, column : column + 2], splits[mosaic, 1, row : row + 2]
            if x1 < x2 and y1 < y2:
                tile = mosaic, row * GRID_SIZE + column
                source = self.store.load_pyramid(batch["frame_indices"][tile]).get_octave(
                    batch["octaves"][tile]
                )
                # OpenCV puts the center of the first pixel at 0, and boxes put it at 0.5.
                matrix = batch["matrices"][tile].astype(float)
                matrix[:, 2] += matrix[:, :2] @ [x1 + 0.5, y1 + 0.5] - 0.5
                flags, padding = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, [_PADDING_VALUE] * 3
                canvas[mosaic, y1:y2, x1:x2] = cv2.warpAffine(
                    source, matrix, (x2 - x1, y2 - y1), flags=flags, borderValue=padding
                )
        return canvas


def _expand_to_pixels(values: Tensor, splits: Tensor, size: int) -> list[Tensor]:
    """From (B, tiles, C) values to C maps of (B, size, size)."""
    positions = torch.arange(size, device=splits.device)
    columns, rows = (positions[:, None] >= splits[:, :, None, 1:-1]).sum(-1).unbind(1)
    tile_indices = (GRID_SIZE * rows[:, :, None] + columns[:, None]).flatten(1)
    return [column.gather(1, tile_indices).unflatten(1, (size, size)) for column in values.unbind(-1)]


@compile_on_gpu
def warp_tiles(pixels: Tensor, sources: Tensor, matrices: Tensor, splits: Tensor, size: int) -> Tensor:
    """(B, 3, size, size) bilinear samples. `sources` has each tile's byte offset, width and height."""
    offsets, widths, heights = _expand_to_pixels(sources, splits, size)
    xx, xy, x0, yx, yy, y0 = _expand_to_pixels(matrices.flatten(2), splits, size)
    x = torch.arange(size, device=pixels.device) + 0.5
    u, v = xx * x + xy * x[:, None] + x0, yx * x + yy * x[:, None] + y0
    is_inside = (u >= 0) & (u <= widths) & (v >= 0) & (v <= heights)
    u, v = (
        torch.minimum(u - 0.5, widths - 1.001).clamp(min=0),
        torch.minimum(v - 0.5, heights - 1.001).clamp(min=0),
    )
    fraction_x, fraction_y = u - u.floor(), v - v.floor()
    upper = offsets + 3 * (v.long() * widths + u.long())

    def sample_row(indices: Tensor) -> Tensor:
        return pixels[indices] * (1 - fraction_x) + pixels[indices + 3] * fraction_x

    channels = [sample_row(upper + c).lerp(sample_row(upper + 3 * widths + c), fraction_y) for c in range(3)]
    return torch.stack([torch.where(is_inside, c + 0.5, _PADDING_VALUE).to(torch.uint8) for c in channels], 1)


@compile_on_gpu
def augment_colors(canvas: Tensor, colors: Tensor, splits: Tensor, noise: Tensor) -> Tensor:
    """Apply each tile's saturation, gamma, gains, brightness, noise, illumination and channel order."""
    size = canvas.shape[-1]
    saturation, gamma, *gains, brightness, noise_std, amplitude, frequency_x, frequency_y, is_swapped = (
        _expand_to_pixels(colors, splits, size)
    )
    blue, green, red = (canvas / 255).unbind(1)
    luma = 0.114 * blue + 0.587 * green + 0.299 * red
    x = torch.arange(size, device=canvas.device)
    log_illumination = amplitude * torch.sin(frequency_x * x + frequency_y * x[:, None])
    offset = brightness + (noise - 0.5) * 12**0.5 * noise_std
    channels = [
        (luma.lerp(channel, saturation).clamp(1e-4, 1).log() * gamma + log_illumination).exp() * gain + offset
        for channel, gain in zip(
            (blue.lerp(red, is_swapped), green, red.lerp(blue, is_swapped)), gains, strict=True
        )
    ]
    return torch.stack([(channel * 255 + 0.5).clamp(0, 255).to(torch.uint8) for channel in channels], 1)


@compile_on_gpu
def downsample_canvas(canvas: Tensor) -> Tensor:
    """The frame network's (B, S / 2, S / 2, 3) input."""
    return functional.avg_pool2d(canvas.float(), 2).round().permute(0, 2, 3, 1).contiguous()
