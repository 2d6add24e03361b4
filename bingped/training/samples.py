"""Training samples, their geometric and photometric augmentation, and matching boxes to their labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from bingped.boxes import geometry
from bingped.datasets.dataset import Dataset, Sample
from bingped.errors import BingpedError
from bingped.proposals.proposer import MIN_SEARCH_HEIGHT
from bingped.runtime.parallel import chain_in_threads, get_cpu_count

# A wider box is a sitting or lying person, or a close-up. It is neither a positive nor a negative.
MAX_ASPECT = 0.62
MIN_HEIGHT = 24
MIN_VISIBILITY = 0.65
_DEFAULT_MIN_HEIGHT = 40
_MIN_TRAINABLE_SIZE, _MIN_TRAINABLE_VISIBILITY = 14, 0.45
# Augmented frames are cropped to this size, so that their cost does not grow with the image's.
_MAX_SIDE = 960
# The fraction of frames that are sampled by their number of ground-truth boxes.
_POSITIVE_FRAME_FRACTION = 0.6
# The training images are nearly all sharp and in daylight, and a camera's frames often are not.
_NIGHT_PROBABILITY, _TONE_PROBABILITY = 0.08, 0.47
_BLUR_PROBABILITY, _JPEG_PROBABILITY = 0.2, 0.15
# The probability of cropping at the edge of a ground-truth box, which imitates truncation by the frame.
_TRUNCATION_PROBABILITY = 0.2


class Match(NamedTuple):
    """For N boxes: the highest `iou` with a ground-truth box, and those (N, 4) `gt_boxes` (zeros for none).

    `is_known` is False for an unmatched box inside an ignore region, or where people may be unlabelled.
    """

    iou: np.ndarray
    gt_boxes: np.ndarray
    is_known: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """A BGR `image` with its (N, 4) `gt_boxes` and (M, 4) `ignore_boxes`.

    Unless it is `exhaustive`, people may be unlabelled anywhere.
    """

    image: np.ndarray
    gt_boxes: np.ndarray
    ignore_boxes: np.ndarray
    exhaustive: bool

    @classmethod
    def from_sample(cls, sample: Sample) -> TrainingSample:
        """The unaugmented `sample`, with the boxes of `get_upright_mask` as ground truth."""
        is_upright = get_upright_mask(sample)
        xyxy = sample.xyxy.astype(np.float32)
        return cls(sample.image(), xyxy[is_upright], xyxy[~is_upright], sample.exhaustive)

    def drop_image(self) -> TrainingSample:
        """A copy without the pixels, so that thousands fit in memory."""
        return replace(self, image=np.empty(0))

    def match_boxes(self, xyxy: np.ndarray) -> Match:
        """Match the (N, 4) boxes `xyxy` to the labels."""
        gt_boxes = np.concatenate([np.zeros((1, 4), np.float32), self.gt_boxes])
        iou_matrix = geometry.compute_pairwise_iou(xyxy, gt_boxes)
        ious = iou_matrix.max(axis=1)
        is_known = geometry.compute_pairwise_ioa(xyxy, self.ignore_boxes).max(axis=1, initial=0) < 0.4
        if not self.exhaustive:
            is_known &= (ious > 0.15) | (geometry.compute_pairwise_ioa(xyxy, gt_boxes).max(axis=1) > 0.75)
        return Match(ious, gt_boxes[iou_matrix.argmax(axis=1)], is_known | (ious >= 0.5))


type ViewFunction[T] = Callable[[TrainingSample, np.random.Generator], T]


def sample_positives(
    is_candidate: np.ndarray, ious: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` distinct indices at which `is_candidate` is True, weighted by IoU cubed."""
    indices = np.flatnonzero(is_candidate)
    return indices[np.argsort(rng.exponential(size=len(indices)) / ious[indices] ** 3)[:count]]


def get_upright_mask(sample: Sample) -> np.ndarray:
    """(N,) bool: which of a frame's boxes are upright, mostly visible people."""
    width, height = geometry.compute_sizes(sample.xyxy).T
    is_upright = (width > 0) & (width <= MAX_ASPECT * height) & (height >= MIN_HEIGHT)
    return is_upright & ~sample.ignore & (sample.visibility >= MIN_VISIBILITY)


def get_trainable_mask(sample: Sample) -> np.ndarray:
    """(N,) bool: which of a frame's boxes the frame network and the detector learn from, in any pose."""
    sizes = geometry.compute_sizes(sample.xyxy)
    is_large = (sizes.min(axis=1) > 0) & (sizes.max(axis=1) >= _MIN_TRAINABLE_SIZE)
    return is_large & ~sample.ignore & (sample.visibility >= _MIN_TRAINABLE_VISIBILITY)


def collect_trainable_heights(datasets: Sequence[Dataset]) -> np.ndarray:
    """The heights of the boxes that `get_trainable_mask` selects."""
    heights = (
        geometry.compute_heights(s.xyxy)[get_trainable_mask(s)]
        for dataset in datasets
        for s in dataset.samples
    )
    return np.concatenate([[], *heights])


def count_trainable_people(datasets: Sequence[Dataset], min_height: float = 0) -> int:
    """The number of boxes that `get_trainable_mask` selects and that are at least `min_height` tall."""
    return int((collect_trainable_heights(datasets) >= min_height).sum())


def select_min_height(datasets: Sequence[Dataset]) -> float:
    """The height from which a model is run and scored: the default, unless most people are shorter."""
    is_mostly_small = 2 * count_trainable_people(datasets, _DEFAULT_MIN_HEIGHT) < count_trainable_people(
        datasets
    )
    return MIN_SEARCH_HEIGHT if is_mostly_small else _DEFAULT_MIN_HEIGHT


def load_unaugmented_sample(sample: Sample, min_height: float = 0) -> TrainingSample:
    """The unaugmented `sample`, with the trainable boxes of `min_height` pixels or more as ground truth."""
    xyxy = sample.xyxy.astype(np.float32)
    is_counted = get_trainable_mask(sample) & (geometry.compute_heights(xyxy) >= min_height)
    return TrainingSample(sample.image(), xyxy[is_counted], xyxy[~is_counted], sample.exhaustive)


def darken_view(view: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """Imitate night with a gamma curve, a lower gain and sensor noise."""
    tone_curve = np.linspace(0, 1, 256) ** rng.uniform(1.6, 2.6) * rng.uniform(0.4, 0.9) + 0.03
    noise = rng.uniform(1, 4) * rng.standard_normal((*view.image.shape[:2], 1), np.float32)
    return replace(
        view, image=cv2.convertScaleAbs(cv2.LUT(view.image, (255 * tone_curve).astype(np.float32)) + noise)
    )


class AugmentedSampler:
    """Samples augmented frames from `datasets`. Small data sets are oversampled."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.samples = [sample for dataset in datasets for sample in dataset.samples]
        counts = np.array([get_upright_mask(sample).sum() for sample in self.samples])
        self.person_count = int(counts.sum())
        if not self.person_count:
            names = ", ".join(dataset.name for dataset in datasets)
            raise BingpedError(f"{names}: no upright person of {MIN_HEIGHT} px or more is labelled")
        weights = np.array([len(dataset.samples) ** -0.5 for dataset in datasets for _ in dataset.samples])
        positive_weights = weights * np.sqrt(counts)
        negative_weights = weights * [1.0 if sample.exhaustive else 0.01 for sample in self.samples]
        self._probabilities = (
            _POSITIVE_FRAME_FRACTION * positive_weights / positive_weights.sum()
            + (1 - _POSITIVE_FRAME_FRACTION) * negative_weights / negative_weights.sum()
        )

    def map[T](self, process_view: ViewFunction[T], count: int, rng: np.random.Generator) -> Iterator[T]:
        """Map `process_view` over `count` augmented frames, on all cores.

        Each frame has its own generator, so the result does not depend on the number of cores.
        """
        repeats, seed = rng.multinomial(count, self._probabilities), int(rng.integers(1 << 62))

        def process_frame(index: int) -> Iterator[T]:
            original, frame_rng = (
                TrainingSample.from_sample(self.samples[index]),
                np.random.default_rng([seed, index]),
            )
            for _ in range(repeats[index]):
                yield process_view(
                    _augment_photometry(_augment_geometry(original, frame_rng), frame_rng), frame_rng
                )

        return chain_in_threads(process_frame, np.flatnonzero(repeats).tolist(), get_cpu_count())


def _augment_geometry(view: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """Scale so that one person is 40 to 320 px tall, and mirror and truncate at random."""
    height, width = view.image.shape[:2]
    low, high = np.zeros(2), np.array([width, height], float)
    scale, focus = rng.uniform(0.5, 1.1) * min(1, _MAX_SIDE / min(width, height)), rng.uniform(low, high)
    if len(view.gt_boxes):
        gt_box = view.gt_boxes[rng.integers(len(view.gt_boxes))]
        size, focus = gt_box[2:] - gt_box[:2], np.clip((gt_box[:2] + gt_box[2:]) / 2, 0, high - 1)
        scale = min(40 * 8 ** (rng.random() ** 1.3) / size[1], max(rng.uniform(1, 1.4), 45 / size[1]))
        if rng.random() < _TRUNCATION_PROBABILITY:
            axis, margin = rng.integers(2), rng.uniform(-0.2, 0.15)
            if axis == 0 and rng.random() < 0.5:
                low[0] = np.clip(gt_box[0] - margin * size[0], 0, focus[0])
            else:
                high[axis] = np.clip(gt_box[2 + axis] + margin * size[axis], focus[axis] + 1, high[axis])
    max_extent = _MAX_SIDE / scale
    low = np.maximum(low, np.minimum(focus - max_extent / 2, high - max_extent)).astype(int)
    high = np.minimum(high, low + max_extent).astype(int)

    shape = np.maximum(np.rint((high - low) * scale * [np.exp(rng.normal(0, 0.07)), 1]), 8).astype(int)
    image = view.image[low[1] : high[1], low[0] : high[0]]
    while image.shape[0] > 2 * shape[1] and image.shape[1] > 2 * shape[0]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    image = cv2.resize(image, tuple(shape))
    xyxy = (np.concatenate([view.gt_boxes, view.ignore_boxes]) - np.tile(low, 2)) * np.tile(
        shape / (high - low), 2
    )
    if rng.random() < 0.5:
        image, xyxy = cv2.flip(image, 1), xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [shape[0], 0, shape[0], 0]

    clipped = geometry.clip_boxes(xyxy, *shape).astype(np.float32)
    is_gt = (np.arange(len(xyxy)) < len(view.gt_boxes)) & (geometry.compute_heights(xyxy) >= 32)
    is_gt &= geometry.compute_areas(clipped) >= 0.75 * geometry.compute_areas(xyxy)
    return TrainingSample(image, clipped[is_gt], clipped[~is_gt], view.exhaustive)


def _augment_photometry(view: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """Apply night, a tone curve, blur and JPEG compression at random."""
    image, lighting_draw = view.image, rng.random()
    if lighting_draw < _NIGHT_PROBABILITY:
        image = darken_view(view, rng).image
    elif lighting_draw < _NIGHT_PROBABILITY + _TONE_PROBABILITY:
        tone_curve = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3))
        contrast = rng.uniform(0.3, 1)
        tone_curve = tone_curve * contrast + rng.random() ** 2 * (1 - contrast)
        image = cv2.LUT(image, np.rint(255 * tone_curve).astype(np.uint8))
    if rng.random() < _BLUR_PROBABILITY:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.3))
    if rng.random() < _JPEG_PROBABILITY:
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(12, 60))])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return replace(view, image=image)
