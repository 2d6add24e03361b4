"""A second source of proposals: a small single-stage detector on a downscaled copy of the whole frame.

BING's template is that of a whole, upright person. This network also detects sitting, riding, truncated and
occluded people.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bingped.boxes.counts import REFERENCE_PIXELS
from bingped.frames.exposure import adjust_gamma
from bingped.frames.pyramid import Pyramid
from bingped.proposals.anchors import OUTPUT_COUNT, AnchorLayout, AnchorOutputs, build_frame_anchors
from bingped.proposals.levels import PyramidConfig
from bingped.runtime.network import Network
from bingped.runtime.settings import Settings, read_setting

# The network detects heights up to 320 of its own pixels. If a frame can hold heights above MAX_PASS_HEIGHT,
# a further pass runs at 1 / COARSE_FACTOR of the scale, for those above MIN_COARSE_HEIGHT in the finer pass.
MAX_PASS_HEIGHT, MIN_COARSE_HEIGHT, COARSE_FACTOR = 352, 128, 3
_FINE_FACTOR, _MAX_SCALE = 1.8, 2


@dataclass(frozen=True, eq=False)
class FrameNetwork:
    """`scale` is the input's size relative to a 640x480 frame that is searched from 40 px up.

    For other frames, the scale falls with the area to the power of `area_exponent`, since the people in a
    larger frame tend to be larger too.
    """

    network: Network
    layout: AnchorLayout
    scale: float
    area_exponent: float

    def __post_init__(self) -> None:
        if not (0 < self.scale <= _MAX_SCALE and 0 <= self.area_exponent <= 1):
            raise ValueError(f"scale must be in (0, {_MAX_SCALE}] and area_exponent in [0, 1]")

    @classmethod
    def from_settings(cls, network: Network, settings: Settings) -> Self:
        """The inverse of `to_settings`."""
        anchors = read_setting(settings, "anchors", dict[str, tuple[tuple[float, float, float], ...]])
        cells = {int(stride): cell for stride, cell in anchors.items()}
        return cls(
            network,
            AnchorLayout(cells, read_setting(settings, "size_multiple", int)),
            scale=read_setting(settings, "scale", float),
            area_exponent=read_setting(settings, "area_exponent", float),
        )

    def to_settings(self) -> Settings:
        """Its part of a model file's header."""
        return {
            "anchors": {str(stride): anchors for stride, anchors in self.layout.cells.items()},
            "size_multiple": self.layout.size_multiple,
            "scale": self.scale,
            "area_exponent": self.area_exponent,
        }

    def __call__(self, frame: Pyramid, search: PyramidConfig) -> AnchorOutputs:
        """Run the network on a color frame, at as many scales as the heights to search for need."""
        scale = self.compute_scale(frame.width, frame.height, search.min_height)
        max_height = min(frame.height, search.max_height or math.inf, 4 * frame.width)
        passes = [self._run_pass(frame, scale)]
        while max_height * scale > MAX_PASS_HEIGHT:
            scale /= COARSE_FACTOR
            outputs, anchors = self._run_pass(frame, scale)
            is_tall = anchors[:, 3] * scale * COARSE_FACTOR > MIN_COARSE_HEIGHT
            passes.append((outputs[is_tall], anchors[is_tall]))
        outputs, anchors = passes[0] if len(passes) == 1 else map(np.concatenate, zip(*passes, strict=True))
        return AnchorOutputs(outputs, anchors, frame.width, frame.height)

    def compute_scale(self, width: int, height: int, min_height: float) -> float:
        """The scale of the first pass on a frame of this size."""
        relative = 40 / min_height
        # The square root limits the loss of resolution at a high `min_height`.
        scale = self.scale * max(relative, relative**0.5)
        return scale * max(width * height / REFERENCE_PIXELS, 0.25) ** -self.area_exponent

    def compute_input_size(self, width: int, height: int, scale: float) -> tuple[int, int]:
        """The width and height to which a frame is resized at `scale`."""
        multiple = self.layout.size_multiple
        input_width, input_height = (
            max(round(side * scale / multiple), 1) * multiple for side in (width, height)
        )
        return input_width, input_height

    def with_finer_scale(self) -> Self:
        """The same network on a larger copy of the frame. It finds smaller people, and takes longer."""
        return replace(self, scale=min(_FINE_FACTOR * self.scale, _MAX_SCALE))

    def _run_pass(self, frame: Pyramid, scale: float) -> tuple[np.ndarray, np.ndarray]:
        width, height = self.compute_input_size(frame.width, frame.height, scale)
        octave = max(min(frame.width // width, frame.height // height).bit_length() - 1, 0)
        outputs = self.network(adjust_gamma(frame.resize_octave(octave, width, height))[None])
        covered_width, covered_height = ((side >> octave << octave) for side in (frame.width, frame.height))
        anchors = build_frame_anchors(
            self.layout, width, height, covered_width / width, covered_height / height
        )
        return outputs.reshape(-1, OUTPUT_COUNT), anchors
