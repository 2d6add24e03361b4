"""Counting lines and zones, and the state of one track relative to each. The geometry is OpenCV's."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from bingped.errors import BingpedError
from bingped.frames.regions import Region, RegionError
from bingped.jobs.rotation import Size

Point = tuple[float, float]

IN, OUT = 1, -1
_MAX_COORDINATE = 1e6


def check_names(names: Sequence[str]) -> None:
    """Raise BingpedError unless `names` are distinct, and safe as spreadsheet cells."""
    for index, name in enumerate(names):
        if not (isinstance(name, str) and re.match(r"\w", name) and name.isprintable()):
            raise BingpedError(f"the name of a line or zone must start with a letter or digit, got {name!r}")
        if name in names[:index]:
            raise BingpedError(f"two lines or zones are named '{name}'")


@dataclass(frozen=True, eq=False)
class Line:
    """A directed segment. `points` is (2, 2) float32: its start and its end."""

    name: str
    points: np.ndarray

    @classmethod
    def parse(cls, name: str, value: Any) -> Self:
        """`value` is x1, y1, x2, y2 as numbers or text, or two points. A `Line` is returned as it is."""
        if isinstance(value, cls):
            return value
        try:
            numbers = re.findall(r"[^,;\s()\[\]]+", value) if isinstance(value, str) else value
            points = np.array(numbers, float).reshape(2, 2)
        except (TypeError, ValueError) as error:
            raise BingpedError(f"line '{name}' must be four numbers x1,y1,x2,y2, got {value!r}") from error
        if not (np.abs(points) <= _MAX_COORDINATE).all() or (points[0] == points[1]).all():
            raise BingpedError(f"line '{name}' needs two different, finite points, got {value!r}")
        if np.abs(points).max() <= 1:
            raise BingpedError(f"line '{name}' must be in pixels, not in fractions of the frame")
        return cls(name, points.astype(np.float32))

    def check_frame_size(self, size: Size) -> None:
        """Raise RegionError if the segment is outside a frame of `size`."""
        start, end = self.points.round().astype(int).tolist()
        if not cv2.clipLine((0, 0, size[0] + 1, size[1] + 1), start, end)[0]:
            raise RegionError(f"line '{self.name}' is outside the {size[0]}x{size[1]} frame")

    def compute_distance(self, point: Point) -> float:
        """The distance from `point` to the segment."""
        return abs(cv2.pointPolygonTest(self.points, point, True))

    def find_crossing(self, old: Point, new: Point) -> int:
        """`IN` or `OUT` if the step from `old` to `new` intersects the segment, and otherwise 0."""
        start, end = self.points.tolist()
        old_side, new_side = _compute_cross_product(start, end, old), _compute_cross_product(start, end, new)
        if (old_side < 0) == (new_side < 0):
            return 0
        if _compute_cross_product(old, new, start) * _compute_cross_product(old, new, end) > 0:
            return 0
        return IN if new_side < 0 else OUT


class LineState:
    """Hysteresis for one track at one line: intersections count, as a net sum, once it has moved away."""

    def __init__(self, line: Line, point: Point) -> None:
        self._line, self._point = line, point
        self._net_crossings, self._has_been_away = 0, False
        self.crossing_time = math.nan

    def move_to(self, point: Point, margin: float, time: float) -> int:
        """`IN` or `OUT` if `point` completes a crossing, by being `margin` pixels from the line. Else 0."""
        if direction := self._line.find_crossing(self._point, point):
            self._net_crossings, self.crossing_time = self._net_crossings + direction, time
        self._point = point
        if self._line.compute_distance(point) < margin:
            return 0
        direction, self._net_crossings, self._has_been_away = int(np.sign(self._net_crossings)), 0, True
        return direction

    def get_final_crossing(self) -> int:
        """The crossing of a track that ends within the margin, as at a door. Jitter alone gives none."""
        return int(np.sign(self._net_crossings)) * self._has_been_away


class Zone:
    """A named `Region`."""

    def __init__(self, name: str, region: Region) -> None:
        self.name, self.region = name, region
        self._distances = np.empty((0, 0), np.float32)

    @classmethod
    def parse(cls, name: str, value: Any) -> Self:
        """`value` is one or more shapes, as `Region` takes them. A `Zone` is returned as it is."""
        if isinstance(value, cls):
            return value
        if not (region := Region(value)):
            raise BingpedError(f"zone '{name}' has no shape")
        return cls(name, region)

    def check_frame_size(self, size: Size) -> None:
        """Raise RegionError if the zone does not fit a frame of `size`."""
        self._get_distances(size)

    def compute_distance(self, point: Point, size: Size) -> float:
        """The distance from `point` to the zone: 0 inside, by the same pixel rule as `--region`."""
        column = min(max(int(point[0]), 0), size[0] - 1)
        row = min(max(math.ceil(point[1]) - 1, 0), size[1] - 1)
        return float(self._get_distances(size)[row, column])

    def _get_distances(self, size: Size) -> np.ndarray:
        distances = self._distances
        if distances.shape[::-1] != tuple(size):
            try:
                mask = self.region.rasterize(*size).mask
            except RegionError as error:
                raise RegionError(f"zone '{self.name}' does not fit the {size[0]}x{size[1]} frame") from error
            distances = self._distances = cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_5)
        return distances


class ZoneState:
    """Hysteresis for one track at one zone: it enters at the border, and exits at a margin outside it."""

    def __init__(self, zone: Zone) -> None:
        self._zone, self._has_entered, self.is_inside = zone, False, False

    def move_to(self, point: Point, margin: float, size: Size) -> int:
        """`IN` if `point` is an entry, `OUT` if it is an exit, and otherwise 0."""
        distance, had_entered = self._zone.compute_distance(point, size), self._has_entered
        self.is_inside = distance == 0
        self._has_entered = self.is_inside or (had_entered and distance < margin)
        return self._has_entered - had_entered


def _compute_cross_product(origin: Sequence[float], a: Sequence[float], b: Sequence[float]) -> float:
    """Negative if `b` is on the left of the ray from `origin` to `a`, with y pointing down."""
    return (a[0] - origin[0]) * (b[1] - origin[1]) - (a[1] - origin[1]) * (b[0] - origin[0])
