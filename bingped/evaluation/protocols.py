"""The ground-truth and detection filters of each subset of each benchmark."""

import re
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.geometry import apply_aspect_ratio, clip_boxes, compute_heights, compute_sizes
from bingped.datasets import Dataset, Sample
from bingped.errors import BingpedError

ASPECT = 0.41
_UNOCCLUDED = (inf, inf)


@dataclass(frozen=True)
class Subset:
    """The rules of one subset of a benchmark. The defaults are Caltech's Reasonable.

    Which people count:

    - `height`: their range in pixels. The upper end is omitted unless `top_height_counts`.
    - `visibility`: the range of their visible fraction. It is infinite for a person with no marked occlusion.
    - `typical`: if set, whether their width over height must, or must not, be within 0.1 of 0.41.
    - `truncation`: the largest fraction of them that may be outside the frame.
    - `border`: corners that they must be inside.

    How detections are matched:

    - `top`: only so many of each image's best are used.
    - `expand`: only those within this factor of the height range are used.
    - `clip`: all boxes are clipped to the frame.
    - `reshape`: people get a width of 0.41 of their height, and with `reshape_detections` so do detections.
    - `overlap`: the IoU that makes a hit.
    - `references`: the FPPIs at which the miss rate is averaged.
    """

    name: str
    height: tuple[float, float] = (50, inf)
    visibility: tuple[float, float] = (0.65, inf)
    overlap: float = 0.5
    expand: float = 1.25
    typical: bool | None = None
    protocol: str = "caltech"
    top_height_counts: bool = False
    reshape: bool = True
    top: int | None = None
    references: tuple[float, ...] = tuple(10 ** (step / 4) for step in range(-8, 1))
    border: tuple[float, float, float, float] | None = None
    truncation: float = inf
    clip: bool = False
    reshape_detections: bool = True

    def get_counted_mask(self, sample: Sample) -> np.ndarray:
        """(N,) True for the sample's boxes that are people to find. The others are ignore regions."""
        if not len(sample.xyxy):
            return np.zeros(0, bool)
        # Corners were summed from x, y, w, h; rounding keeps a height of exactly 50 from becoming 49.999...
        width, height = compute_sizes(sample.xyxy).round(9).T
        occluded = sample.visibility < 1 if sample.occluded is None else sample.occluded
        visibility = np.where(occluded, sample.visibility, inf)
        counted = ~sample.ignore & (visibility >= self.visibility[0]) & (visibility <= self.visibility[1])
        counted &= height >= self.height[0]
        counted &= height <= self.height[1] if self.top_height_counts else height < self.height[1]
        if self.typical is not None:
            counted &= (np.abs(width - ASPECT * height) < 0.1 * height) == self.typical
        if sample.truncation is not None:
            counted &= sample.truncation <= self.truncation
        if self.border:
            counted &= (sample.xyxy[:, :2] >= self.border[:2]).all(axis=1)
            counted &= (sample.xyxy[:, 2:] <= self.border[2:]).all(axis=1)
        return counted

    def filter_detections(self, boxes: Boxes) -> Boxes:
        """The detections that take part in matching, best first."""
        boxes = boxes.sort_by_score()[: self.top]
        height = compute_heights(boxes.xyxy.astype(np.float64)).round(3)  # As above, for float32 corners.
        return boxes[(height >= self.height[0] / self.expand) & (height < self.height[1] * self.expand)]

    def clip_boxes(self, xyxy: np.ndarray, sample: Sample) -> np.ndarray:
        """The (N, 4) boxes, clipped to the sample's frame if the subset says so and the size is known."""
        return clip_boxes(xyxy, *sample.size) if self.clip and sample.size else xyxy

    def reshape_boxes(self, xyxy: np.ndarray) -> np.ndarray:
        """The (N, 4) boxes as float64, at the standard width if the subset says so."""
        xyxy = xyxy.astype(np.float64)
        return apply_aspect_ratio(xyxy, ASPECT) if self.reshape else xyxy


# Not part of any benchmark. It is for a user's own labels, where small or occluded people should count too.
_LABELLED = Subset("Labelled", (0, inf), (-inf, inf))
_ALL = Subset("All", (20, inf), (0.2, inf))
_CITYPERSONS = Subset(
    "Reasonable",
    protocol="citypersons",
    top_height_counts=True,
    reshape=False,
    top=1000,
    references=(0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1),
)
# KAIST and KITTI grade occlusion, which their readers turn into a visibility of 1, 0.75 or 0.25.
_UP_TO_PARTIAL, _UP_TO_HEAVY = (0.5, inf), (0.2, inf)
_KAIST = replace(
    _CITYPERSONS,
    protocol="kaist",
    height=(55, inf),
    visibility=_UP_TO_PARTIAL,
    expand=inf,
    border=(5, 5, 635, 507),
)
_CROWDHUMAN = replace(_CITYPERSONS, protocol="crowdhuman", top=None, clip=True)
_KITTI = Subset("Moderate", (25, inf), _UP_TO_PARTIAL, protocol="kitti", reshape=False, truncation=0.3)


def _make_labelled_subset(subset: Subset) -> Subset:
    return replace(
        subset, name="Labelled", height=_LABELLED.height, visibility=_LABELLED.visibility, truncation=inf
    )


# The first subset of each is the one that the benchmark's tables lead with.
PROTOCOLS = {
    "caltech": [
        Subset("Reasonable"),
        _ALL,
        Subset("Scale=large", (100, inf), _UNOCCLUDED),
        Subset("Scale=near", (80, inf), _UNOCCLUDED),
        Subset("Scale=medium", (30, 80), _UNOCCLUDED),
        Subset("Scale=far", (20, 30), _UNOCCLUDED),
        Subset("Occ=none", visibility=_UNOCCLUDED),
        Subset("Occ=partial", visibility=(0.65, 1)),
        Subset("Occ=heavy", visibility=(0.2, 0.65)),
        Subset("Ar=all", visibility=_UNOCCLUDED),
        Subset("Ar=typical", visibility=_UNOCCLUDED, typical=True),
        Subset("Ar=atypical", visibility=_UNOCCLUDED, typical=False),
        *(Subset(f"Overlap={percent}", overlap=percent / 100) for percent in (25, 50, 75)),
        *(Subset(f"Expand={percent}", expand=percent / 100) for percent in (100, 125, 150)),
        _LABELLED,
    ],
    "citypersons": [
        _CITYPERSONS,
        replace(_CITYPERSONS, name="Reasonable_small", height=(50, 75)),
        replace(_CITYPERSONS, name="Reasonable_occ=heavy", visibility=(0.2, 0.65)),
        replace(_CITYPERSONS, name="All", height=_ALL.height, visibility=_ALL.visibility),
        _make_labelled_subset(_CITYPERSONS),
    ],
    "kaist": [
        _KAIST,
        replace(_KAIST, name="Reasonable_small", height=(50, 75)),
        replace(_KAIST, name="Reasonable_occ=heavy", height=(50, inf), visibility=(0.2, 0.5)),
        replace(_KAIST, name="All", height=(20, inf), visibility=_UP_TO_HEAVY),
        _make_labelled_subset(_KAIST),
    ],
    "crowdhuman": [_make_labelled_subset(_CROWDHUMAN), _CROWDHUMAN],
    "kitti": [
        _KITTI,
        replace(_KITTI, name="Easy", height=(40, inf), visibility=_UNOCCLUDED, truncation=0.15),
        replace(_KITTI, name="Hard", visibility=_UP_TO_HEAVY, truncation=0.5),
        replace(_KITTI, name="Reasonable", height=(50, inf), truncation=0.35),
        _make_labelled_subset(_KITTI),
    ],
}
# For converted labels of Caltech's frames, whose figures are not comparable with the benchmark's.
PROTOCOLS["custom"] = [replace(subset, protocol="custom") for subset in PROTOCOLS["caltech"]]
PROTOCOLS["caltech-new"] = [
    replace(subset, protocol="caltech-new", top_height_counts=True, reshape_detections=False)
    for subset in (*PROTOCOLS["caltech"], Subset("Small", (50, 75)))
]


def get_subsets(dataset: Dataset, protocol: str | None = None) -> list[Subset]:
    """Every subset of the protocol, which is the data set's own unless named."""
    name = (protocol or dataset.protocol).lower()
    if name not in PROTOCOLS:
        raise BingpedError(f"no protocol is called {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    return [
        replace(subset, border=dataset.border) if "caltech" in name else subset for subset in PROTOCOLS[name]
    ]


def find_subset(dataset: Dataset, subset: str | Subset | None = None, protocol: str | None = None) -> Subset:
    """The subset of that name, in any letter case. A last word such as "heavy" suffices if it is unique.

    None gives the protocol's default subset. The protocol is the data set's own unless it is named.
    """
    if isinstance(subset, Subset):
        return subset
    subsets = get_subsets(dataset, protocol)
    if subset is None:
        return subsets[0]
    requested = _split_words(subset)
    matches = [s for s in subsets if _split_words(s.name) == requested] or [
        s for s in subsets if _split_words(s.name)[-len(requested) :] == requested
    ]
    if len(matches) != 1:
        names = ", ".join(s.name for s in subsets)
        raise BingpedError(
            f"the {subsets[0].protocol} protocol has no subset {subset!r}; choose from {names}"
        )
    return matches[0]


def choose_subsets(dataset: Dataset, names: str | None, protocol: str | None = None) -> list[Subset]:
    """The subsets in a comma-separated list, or for "every" all those that have a counted person."""
    if not names:
        return [find_subset(dataset, None, protocol)]
    if names.lower() != "every":
        return [find_subset(dataset, name, protocol) for name in names.split(",")]
    subsets = get_subsets(dataset, protocol)
    return [
        s for s in subsets if any(s.get_counted_mask(sample).any() for sample in dataset.samples)
    ] or subsets


def check_inputs(dataset: Dataset, result_count: int, people: int, subset: Subset) -> None:
    """Reject results that are not one for each sample, and a subset without a counted person."""
    if result_count != len(dataset.samples):
        raise BingpedError(
            f"{dataset.name} has {len(dataset.samples)} images, but got {result_count} results"
        )
    if not people and (count := sum(len(s.xyxy) for s in dataset)) and all(s.ignore.all() for s in dataset):
        raise BingpedError(
            f"{dataset.name}: all {count} boxes are ignore regions, so there is nothing to find; "
            "check their flags, such as iscrowd, ignore or difficult"
        )
    if not people:
        raise BingpedError(
            f"{dataset.name}: no person counts in the subset {subset.name}, so there is nothing to find; "
            "the subset Labelled counts people of every height and visibility"
        )


def _split_words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())
