"""Videos with ground-truth identities, and transformed versions of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from bingped import Boxes
from bingped.boxes import geometry
from bingped.frames.images import read_image
from bingped.jobs.inputs import find_sources
from bingped.jobs.sequences import group_sequences

# The columns of MOT16's gt.txt. Frames and pixels count from 1.
FRAME, ID, X, Y, WIDTH, HEIGHT, CONSIDERED, CLASS, VISIBILITY = range(9)
SHOT_DURATION, PAN_FRACTION, PAN_PERIOD, SHAKE_FRACTION, SHAKE_PERIOD = 3.2, 0.2, 4, 0.03, 0.55


@dataclass(frozen=True)
class Clip:
    """`loaders` return its frames. `labels` are rows of a gt.txt; only MOT16's have distractor classes."""

    name: str
    fps: float
    size: tuple[int, int]
    loaders: Sequence[Callable[[], np.ndarray]]
    labels: np.ndarray
    benchmark: str = "MOT15"

    @property
    def frame_indices(self) -> np.ndarray:
        return self.labels[:, FRAME].astype(int) - 1

    @property
    def xyxy(self) -> np.ndarray:
        return geometry.convert_xywh_to_xyxy(self.labels[:, X : HEIGHT + 1]) - 1

    @property
    def is_person(self) -> np.ndarray:
        return (self.labels[:, CONSIDERED] > 0) & (self.labels[:, CLASS] == 1)

    def compute_inside_fractions(self) -> np.ndarray:
        """The fraction of each label's box that is in the frame."""
        return geometry.compute_pairwise_ioa(self.xyxy, np.array([[0, 0, *self.size]]))[:, 0]

    def get_gt_tracks(self) -> list[Boxes]:
        """Each frame's ground-truth people."""
        boxes = Boxes(self.xyxy, np.ones(len(self.labels)), self.labels[:, ID])
        frame_indices = np.where(self.is_person, self.frame_indices, -1)
        return [boxes[frame_indices == index] for index in range(len(self.loaders))]


def load_clip(directory: Path) -> Clip:
    (video,) = group_sequences(find_sources([directory], datasets=False))
    table = np.loadtxt(directory / "gt" / "gt.txt", delimiter=",")
    is_mot16 = table.shape[1] == 9
    labels = table if is_mot16 else np.column_stack([table[:, :CLASS], np.ones((len(table), 2))])
    loaders = [partial(read_image, file) for file in video.files]
    return Clip(directory.name, video.fps, loaders[0]().shape[1::-1], loaders, labels, f"MOT{15 + is_mot16}")


def subsample_clip(clip: Clip, every: int, end: int | None = None) -> Clip:
    """The frames that `--every` and `--end` select."""
    labels = clip.labels[(clip.frame_indices % every == 0) & (clip.frame_indices < (end or np.inf))]
    labels[:, FRAME] = (labels[:, FRAME] - 1) // every + 1
    return replace(clip, fps=clip.fps / every, loaders=clip.loaders[:end:every], labels=labels)


def reverse_clip(clip: Clip) -> Clip:
    labels = clip.labels.copy()
    labels[:, FRAME] = len(clip.loaders) + 1 - labels[:, FRAME]
    return replace(clip, loaders=clip.loaders[::-1], labels=labels)


def mirror_clip(clip: Clip, is_mirrored: np.ndarray | bool = True) -> Clip:
    """Flip all frames horizontally, or those of the mask `is_mirrored`."""
    mask, labels = np.broadcast_to(is_mirrored, len(clip.loaders)), clip.labels.copy()
    mirrored_x = clip.size[0] + 2 - labels[:, X] - labels[:, WIDTH]
    labels[:, X] = np.where(mask[clip.frame_indices], mirrored_x, labels[:, X])

    def load_frame(index: int) -> np.ndarray:
        return cv2.flip(clip.loaders[index](), 1) if mask[index] else clip.loaders[index]()

    return replace(clip, loaders=[partial(load_frame, n) for n in range(len(mask))], labels=labels)


def remove_color(clip: Clip) -> Clip:
    def load_frame(index: int) -> np.ndarray:
        return cv2.cvtColor(cv2.cvtColor(clip.loaders[index](), cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)

    return replace(clip, loaders=[partial(load_frame, n) for n in range(len(clip.loaders))])


def add_cuts(clip: Clip) -> Clip:
    """Mirror every other shot, and give each shot's people new ids."""
    shot_indices = np.arange(len(clip.loaders)) // round(SHOT_DURATION * clip.fps)
    labels = clip.labels.copy()
    labels[:, ID] += shot_indices[clip.frame_indices] * (labels[:, ID].max() + 1)
    return mirror_clip(replace(clip, labels=labels), shot_indices % 2 == 1)


def add_corruption(clip: Clip) -> Clip:
    """Once a second, alternately make a frame gray, or repeat one row down its lower two thirds."""
    period = round(clip.fps)

    def load_frame(index: int) -> np.ndarray:
        image = clip.loaders[index]()
        if index % period != period // 2:
            return image
        rows = np.minimum(np.arange(len(image)), len(image) // 3)
        return image[rows] if index // period % 2 else np.full_like(image, 128)

    return replace(clip, loaders=[partial(load_frame, n) for n in range(len(clip.loaders))])


def add_camera_motion(clip: Clip, fraction: float, period: float) -> Clip:
    """A crop that oscillates over `fraction` of the frame: with `period` in x, and twice that in y.

    Labels that are mostly outside the crop are removed.
    """
    amplitudes = (fraction * np.array(clip.size)).astype(int)
    width, height = (clip.size - amplitudes).tolist()
    phases = 2 * np.pi * np.arange(len(clip.loaders))[:, None] / clip.fps / period / [1, 2]
    offsets = (amplitudes * (1 + np.sin(phases)) / 2).round().astype(int)

    def load_frame(index: int) -> np.ndarray:
        x, y = offsets[index]
        return clip.loaders[index]()[y : y + height, x : x + width].copy()

    labels = clip.labels.copy()
    labels[:, [X, Y]] -= offsets[clip.frame_indices]
    loaders = [partial(load_frame, n) for n in range(len(offsets))]
    cropped = replace(clip, size=(width, height), loaders=loaders, labels=labels)
    return replace(cropped, labels=labels[cropped.compute_inside_fractions() >= 0.5])


def create_empty_clip(clip: Clip, size: tuple[int, int], frame_count: int) -> Clip:
    """The median of a static camera's frames, which removes the people, with sensor noise."""
    median = np.median([load() for load in clip.loaders[:: len(clip.loaders) // 15]], axis=0)
    scene, random = cv2.resize(median.astype(np.float32), size), np.random.default_rng(0)
    noisy = [
        cv2.convertScaleAbs(scene + 2 * random.standard_normal(scene.shape, np.float32)) for _ in range(7)
    ]
    return Clip("empty", 30, size, [noisy[n % len(noisy)].copy for n in range(frame_count)], clip.labels[:0])
