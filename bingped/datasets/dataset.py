"""A data set and its samples, whatever format they came from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self, overload

import numpy as np

from bingped.datasets.parsing.sizes import check_size
from bingped.datasets.parsing.videos import VideoFrame
from bingped.errors import BingpedError
from bingped.frames.seq import open_seq


class TrackLabels(NamedTuple):
    """All M ground-truth objects of one video frame, of any class, for the tracking metrics.

    `xyxy` is (M, 4), and the other fields are (M,). A target is a person to track. A result that matches a
    distractor is discarded. Other objects, such as cars, only take part in that matching.
    """

    xyxy: np.ndarray
    ids: np.ndarray
    is_target: np.ndarray
    is_distractor: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """One labelled frame: the image file `path`, or frame number `frame` (from 0) of the video `path`.

    - `xyxy`: (N, 4) float64 corners in pixels.
    - `ignore`: (N,) True for a region that is neither a person to find nor background.
    - `visibility`: (N,) the visible fraction of each box, or 1 if the labels do not say.
    - `exhaustive`: False if the labels are known to omit people.
    - `occluded`: (N,) the labels' flag, if they have one. An occluded box may still have visibility 1.
    - `size`: the width and height, if known.
    - `video_frame`: which frame of which video this is, if known. An image that was cut from a video has it
        too.
    - `truncation`: (N,) the fraction of each person that is outside the frame, if the labels state it.
    - `tracks`: the objects with their track ids, if the labels have ids.
    """

    id: int | str
    path: Path
    frame: int | None
    xyxy: np.ndarray
    ignore: np.ndarray
    visibility: np.ndarray
    exhaustive: bool = True
    occluded: np.ndarray | None = None
    size: tuple[int, int] | None = None
    video_frame: VideoFrame | None = None
    truncation: np.ndarray | None = None
    tracks: TrackLabels | None = None

    def __repr__(self) -> str:
        counts = f"people={len(self.people)}, regions={len(self.regions)}"
        return f"Sample(id={self.id!r}, path={str(self.path)!r}, {counts})"

    @property
    def people(self) -> np.ndarray:
        """(P, 4) corners of the people."""
        return self.xyxy[~self.ignore]

    @property
    def regions(self) -> np.ndarray:
        """(R, 4) corners of the ignore regions."""
        return self.xyxy[self.ignore]

    def image(self) -> np.ndarray:
        """The upright (H, W, 3) BGR bytes. It is an error if the labels state another size."""
        from bingped.frames.images import read_image  # Here, so that `evaluate` need not load OpenCV.

        if not self.path.is_file():
            raise BingpedError(
                f"{self.path}: no such file; if the images are elsewhere, name their directory"
            )
        pixels = read_image(self.path) if self.frame is None else open_seq(self.path)[self.frame]
        check_size(self.path, self.size, (pixels.shape[1], pixels.shape[0]))
        return pixels


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A sequence of labelled frames, with the evaluation settings of their format.

    An index gives a `Sample`, and a slice a `Dataset`: `dataset[::10]` has every tenth frame.

    - `category_id`: the id that results for this data set should give a person.
    - `protocol`: the name of the evaluation rules that go with the labels.
    - `border`: the x1, y1, x2, y2 that a person must be inside to count, if the benchmark has that rule.
    - `classes`: class names by id, if the labels number their classes.
    - `person_ids`, `other_ids`: the ids of the classes that are people, and of those that are not.
    - `person_names`: the names that the user gave for the person's class.
    - `videos`: the number of frames of each video. It is infinite if not stated, or if the video was not
        read.
    - `split`: the split that was read, such as "test".
    - `unread_ids`: the images of the other splits, for which results may have boxes too.
    - `excluded_samples`: the frames that a slice omits. Results may have boxes for them too.
    - `keypoint_cells`: how many numbers follow the box in a row of YOLO pose labels.
    - `notes`: what the user should know about how the labels were read.
    """

    name: str
    samples: Sequence[Sample]
    category_id: int | str = 1
    format: str = "memory"
    protocol: str = "caltech"
    border: tuple[float, float, float, float] | None = None
    other_ids: frozenset[int | str] = frozenset()
    videos: Mapping[str, float] = field(default_factory=dict)
    split: str | None = None
    unread_ids: frozenset[int | str] = frozenset()
    classes: Mapping[int | str, str] = field(default_factory=dict)
    person_ids: frozenset[int | str] = frozenset()
    person_names: Sequence[str] = ()
    keypoint_cells: int = 0
    notes: Sequence[str] = ()
    excluded_samples: Sequence[Sample] = ()

    def __repr__(self) -> str:
        people_count = sum(int((~sample.ignore).sum()) for sample in self.samples)
        return f"Dataset({self.name!r}, format={self.format!r}, frames={len(self)}, people={people_count})"

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Sample | Self:
        return self.select_samples(self.samples[index]) if isinstance(index, slice) else self.samples[index]

    def select_samples(self, samples: Iterable[Sample]) -> Self:
        """Return a data set of only `samples`, which still accepts results for the other frames."""
        selected = dict.fromkeys(samples)
        excluded = [sample for sample in self.samples if sample not in selected]
        return replace(self, samples=list(selected), excluded_samples=[*self.excluded_samples, *excluded])
