"""An image pyramid in a graph, and the networks' inputs that are sampled from it."""

import math

import numpy as np

from bingped.frames import exposure, pyramid
from bingped.frames.pyramid import CropShape
from bingped.runtime.graph_builder import Tensor, concatenate
from frp.export.boxes import compute_centers, compute_units

# The last octave is 1/32 of the image, which samples a box of 3,000 px without aliasing.
_OCTAVE_COUNT = 6


class GraphPyramid:
    """`Pyramid` for `planes`, a (1, 3, H, W) float BGR image of `size`. Its methods return (N, H, W, 3).

    The octaves lie side by side in one atlas, so that one operator samples boxes of every size.
    """

    def __init__(self, planes: Tensor, size: Tensor) -> None:
        self.size = size
        octaves, sizes = [planes], [size]
        for _ in range(_OCTAVE_COUNT - 1):
            # At exactly half the size, bilinear interpolation is the mean of 2x2 pixels.
            factors = (sizes[-1] >= 2).select(0.5, 1)
            octaves.append(
                octaves[-1].apply("Resize", None, concatenate([[1, 1], _swap_axes(factors)]), mode="linear")
            )
            sizes.append((sizes[-1] * factors).apply("Floor"))
        self._sizes = concatenate([octave_size[None] for octave_size in sizes])
        self._lefts = self._sizes[:, 0].apply("CumSum", np.array(0), exclusive=1)
        self._atlas_size = concatenate([self._sizes[:, :1].reduce("ReduceSum", 0), size[1:]])
        padded = [
            octave.apply("Pad", concatenate([[0] * 6, (size - octave_size)[1:], [0]]).to_indices())
            for octave, octave_size in zip(octaves[1:], sizes[1:], strict=True)
        ]
        self._atlas = concatenate([planes, *padded], axis=3)
        mean = octaves[-1].reduce("ReduceMean", 0, 1, 2, 3).clip(1, exposure.DARK_MEAN)
        self._gamma = (math.log(exposure.DARK_MEAN / 255) / (mean / 255).apply("Log")).at_least(
            exposure.MIN_GAMMA
        )

    def resize(self, size: Tensor) -> tuple[Tensor, Tensor]:
        """The brightened image at `size`, and the (2,) image pixels that one of its pixels spans."""
        octave = self._select_octaves((self.size / size).reduce("ReduceMin", 0))
        octave_size, left = self._sizes[octave.to_indices()], self._lefts[octave.to_indices()]
        corner = left * [1, 0]
        start, stop = corner.to_indices(), (corner + octave_size).to_indices()
        planes = self._atlas.apply("Slice", start, stop, np.array([3, 2]))
        shape = concatenate([[1, 3], _swap_axes(size)]).to_indices()
        pixels = self._brighten(planes.apply("Resize", None, None, shape, mode="linear"))
        covered_size = (octave_size * (octave * math.log(2)).apply("Exp")).at_most(self.size)
        return pixels.apply("Transpose", perm=(0, 2, 3, 1)), covered_size / size

    def sample_crops(self, xyxy: Tensor, shape: CropShape, is_mirrored: bool = False) -> Tensor:
        """`Pyramid.extract_crops`, as floats from 0 to 255."""
        steps = compute_units(xyxy, shape, shape.aspect) / shape.box_height
        octaves = self._select_octaves(steps[:, 1] / pyramid.MIN_SAMPLING_STEP)
        scales = (octaves * -math.log(2)).apply("Exp")[:, None]
        centers, steps = compute_centers(xyxy) * scales, steps * scales * [-1 if is_mirrored else 1, 1]
        sizes, offsets = self._sizes[octaves.to_indices()], (self._lefts[octaves.to_indices()][:, None], 0)
        coordinates = []
        for axis, length in enumerate((shape.width, shape.height)):
            column = slice(axis, axis + 1)
            positions = centers[:, column] + steps[:, column] * (np.arange(length) - (length - 1) / 2)
            positions = positions.clip(0.5, sizes[:, column] - 0.5) + offsets[axis]
            coordinates.append(positions * (2 / self._atlas_size[axis]) - 1)
        # One row of the grid holds a whole crop, so that the atlas needs no copy for each box.
        x, y = (
            coordinates[0][:, None] + np.zeros((shape.height, 1)),
            coordinates[1][:, :, None] + np.zeros(shape.width),
        )
        grid = concatenate(
            [values.reshape(1, -1, shape.height * shape.width, 1) for values in (x, y)], axis=3
        )
        crops = self._atlas.apply("GridSample", grid, padding_mode="border")
        crops = self._brighten(crops) if shape.adjust_gamma else crops
        crops = _standardize(crops) if shape.standardize else crops
        crops = crops.apply("Transpose", perm=(0, 2, 3, 1)).reshape(-1, shape.height, shape.width, 3)
        if shape.repeat > 1:
            crops = crops.apply("Gather", np.arange(shape.width).repeat(shape.repeat), axis=2)
        return crops.apply("Transpose", perm=(0, 3, 1, 2)) if shape.planar else crops

    def _select_octaves(self, reductions: Tensor) -> Tensor:
        """For each factor in `reductions`, the last octave that shrinks the image by no more."""
        return (
            (reductions.at_least(1).apply("Log") / math.log(2) + 1e-5)
            .apply("Floor")
            .at_most(_OCTAVE_COUNT - 1)
        )

    def _brighten(self, pixels: Tensor) -> Tensor:
        """`exposure.adjust_gamma`. Runtimes vectorize Log and Exp, but not Pow."""
        return ((pixels * (1 / 255) + 1e-6).apply("Log") * self._gamma).apply("Exp") * 255


def _standardize(crops: Tensor) -> Tensor:
    """Give each crop in (1, 3, N, pixels) a mean of 128 and a nearly fixed mean absolute deviation."""

    def compute_means(values: Tensor) -> Tensor:
        return values.reduce("ReduceMean", 3, keepdims=True).reduce("ReduceMean", 1, keepdims=True)

    centered = crops - compute_means(crops).apply("Floor")
    gains = pyramid.TARGET_DEVIATION / (compute_means(centered.apply("Abs")) + pyramid.NOISE_FLOOR)
    return (centered * gains + 128).apply("Clip", 0, 255)


def _swap_axes(pair: Tensor) -> Tensor:
    return pair.apply("Gather", np.array([1, 0]))
