"""BING's two SVM levels: the template, and one calibrating SVM per window size."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.svm import LinearSVC

from bingped.boxes import geometry
from bingped.errors import BingpedError
from bingped.frames.pyramid import Pyramid
from bingped.proposals.bing import Bing, Features, compute_features
from bingped.proposals.levels import COLUMNS, CONTEXT, FIRST, MARGIN, OVERHANG, ROWS, STRIDE, PyramidConfig
from bingped.proposals.template import HEIGHT, WIDTH, mirror_cells
from bingped.training.samples import TrainingSample
from bingped.training.trainer import Trainer

_VIEW_COUNT = 3000
# Mostly random negatives and strong regularisation give a smooth template. Its fewer, broader peaks put
# more people among the first thousand windows than those of a sharper one do.
_RANDOM_PER_VIEW, _HARD_PER_VIEW = 10, 2
_TOTAL_C = 0.3
# Hard negatives come from this top fraction of a frame's windows.
_HARD_FRACTION = 0.3
_UNCALIBRATED = np.array([[1.0, 1.0, 0.0]])


def train_bing(trainer: Trainer, search: PyramidConfig, start: Bing | None) -> Bing:
    """Three passes over the views: random negatives, hard negatives too, and the second level.

    With `start`, both levels are blends of old and new.
    """
    count, bing = min(trainer.scale_sample_count(_VIEW_COUNT), _VIEW_COUNT), start
    examples: list[tuple[np.ndarray, np.ndarray]] = []
    for name in ("Template", "Template with hard negatives"):
        examples += trainer.map_training(name, count, partial(_sample_examples, search, bing))
        bing = _fit_template(*map(np.concatenate, zip(*examples, strict=True)))
    assert bing is not None
    if start:
        template, bias = (
            trainer.interpolate_values(start.template, bing.template),
            trainer.interpolate_values(start.bias, bing.bias),
        )
        bing = replace(bing, template=template, bias=bias)
    scanned = trainer.map_training("Calibration per size", count, partial(_scan_view, search, bing))
    bing = _fit_calibration(bing, *map(np.concatenate, zip(*scanned, strict=True)))
    if not start:
        return bing
    sizes = start.calibration[:, 0]
    return replace(
        bing,
        calibration=trainer.interpolate_values(
            start.calibration, np.c_[sizes, *bing.interpolate_calibration(sizes)]
        ),
    )


def _sample_examples(
    search: PyramidConfig, bing: Bing | None, view: TrainingSample, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of some windows, and whether each is a person."""
    features = compute_features(search, Pyramid(view.image))
    positives = _find_nearest_windows(features, view.gt_boxes)
    patches = features.extract_patches(
        np.concatenate([positives, _sample_negatives(features, view, bing, rng)])
    )
    return patches[..., CONTEXT:-CONTEXT, CONTEXT:-CONTEXT].copy(), np.arange(len(patches)) < len(positives)


def _find_nearest_windows(features: Features, gt_boxes: np.ndarray) -> np.ndarray:
    """For each person, the centred window of the nearest height, if there is one near it."""
    levels = features.levels
    if not len(levels.grid):
        return np.empty(0, np.int64)
    error = np.abs(np.log(geometry.compute_heights(gt_boxes)[:, None] / levels.heights))
    level = error.argmin(axis=1)
    corner = np.rint(geometry.compute_centers(gt_boxes) / levels.cell_sizes[level] - [WIDTH / 2, HEIGHT / 2])
    return _get_cell_indices(features, level, corner.astype(int))[error.min(axis=1) < 0.25]


def _get_cell_indices(features: Features, level: np.ndarray, corner: np.ndarray) -> np.ndarray:
    grid = features.levels.grid[level]
    x, y = (np.clip(corner, -OVERHANG, grid[:, [COLUMNS, ROWS]] + OVERHANG - [WIDTH, HEIGHT]) + MARGIN).T
    return grid[:, FIRST] + y * grid[:, STRIDE] + x


def _sample_negatives(
    features: Features, view: TrainingSample, bing: Bing | None, rng: np.random.Generator
) -> np.ndarray:
    def select_background(cells: np.ndarray, count: int) -> np.ndarray:
        ious, _, known = view.match_boxes(features.compute_boxes(cells))
        return cells[known & (ious < 0.3)][:count]

    grid, candidate_count = features.levels.grid, 4 * _RANDOM_PER_VIEW
    level = rng.permutation(np.arange(len(grid)).repeat(candidate_count))[:candidate_count]
    corners = rng.integers(grid[level][:, [COLUMNS, ROWS]]) - [WIDTH // 2, HEIGHT // 2]
    negatives = [select_background(_get_cell_indices(features, level, corners), _RANDOM_PER_VIEW)]
    if bing:
        cells = bing.scan(features).cells
        hard = rng.permutation(cells[: math.ceil(_HARD_FRACTION * len(cells))])[:candidate_count]
        negatives.append(select_background(hard, _HARD_PER_VIEW))
    return np.concatenate(negatives)


def _fit_template(windows: np.ndarray, labels: np.ndarray) -> Bing:
    if labels.all() or not labels.any():
        raise BingpedError("training needs positive and negative windows, but only one class was sampled")
    # People face either way, so the template is made symmetric.
    rows = (windows + mirror_cells(windows)).reshape(len(windows), -1) / 2
    mean = rows.mean(axis=0)
    rows -= mean  # liblinear penalises the bias too, and converges faster on centred rows.
    svm = LinearSVC(C=_TOTAL_C / len(rows), class_weight="balanced", dual=False, tol=1e-3)
    svm.fit(rows, labels)
    template = svm.coef_.reshape(windows.shape[1:]).astype(np.float32)
    return Bing(template, float(svm.intercept_[0] - svm.coef_[0] @ mean), _UNCALIBRATED, -math.inf)


def _scan_view(
    search: PyramidConfig, bing: Bing, view: TrainingSample, _: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The size, score and gain of a sample of the view's windows, and each found person's best score."""
    features = compute_features(search, Pyramid(view.image))
    windows = bing.scan(features)
    xyxy = geometry.clip_boxes(
        features.compute_boxes(windows.cells), features.pyramid.width, features.pyramid.height
    )
    is_match = geometry.compute_pairwise_iou(view.gt_boxes, xyxy) >= 0.5
    best_scores = np.array([windows.raw_scores[hits].max() for hits in is_match if hits.any()])
    # The windows that find a person share the credit. Otherwise the large sizes, where many windows
    # find the same person, crowd out the small ones.
    gain = (is_match / np.maximum(is_match.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    # One in ten of the misses is enough, as they outnumber the hits by hundreds.
    is_sampled = (gain > 0) | (view.match_boxes(xyxy).is_known & (np.arange(len(gain)) % 10 == 5))
    level = np.searchsorted(features.levels.grid[1:, FIRST], windows.cells[is_sampled], side="right")
    return features.levels.heights[level], windows.raw_scores[is_sampled], gain[is_sampled], best_scores


def _fit_calibration(
    bing: Bing, height: np.ndarray, score: np.ndarray, gain: np.ndarray, best_scores: np.ndarray
) -> Bing:
    """Fit the second level, and a threshold that keeps all but one in 500 of the people found."""
    # Hits and misses are balanced over all sizes at once, so that a size that hits more often ranks higher.
    hit = gain > 0
    weight = np.where(hit, gain * (~hit).sum() / max(gain.sum(), 1), 1)
    rows = []
    for size in np.unique(height):
        is_size = height == size
        if min(hit[is_size].sum(), (~hit[is_size]).sum()) >= 20:
            svm = LinearSVC(dual=False).fit(score[is_size, None], hit[is_size], weight[is_size])
            rows.append((size, svm.coef_[0, 0], svm.intercept_[0]))
    calibration = np.array([row for row in rows if row[1] > 0] or _UNCALIBRATED)
    # A few easy frames would put it far above the SVM's own boundary, and lose every harder person.
    threshold = min(float(np.quantile(best_scores if len(best_scores) else -1, 0.002)), 0.0)
    return replace(bing, calibration=calibration, threshold=threshold)
