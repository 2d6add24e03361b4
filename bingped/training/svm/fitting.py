"""Fitting a window's linear parts: an SVM with several components, and a ridge regression."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import solve

RIDGE = 100.0
_WEIGHT_DECAY, _LEARNING_RATE, _MOMENTUM = 5e-3, 1e-2, 0.9
_BATCH_POSITIVES, _BATCH_NEGATIVES = 64, 192
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 8, 300, 6000
_POSITIVES_PER_COMPONENT = 1000


def fit_components(
    features: np.ndarray,
    unit: float,
    positive_indices: np.ndarray,
    aspects: np.ndarray,
    negative_indices: np.ndarray,
    mirror: np.ndarray,
    components: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a latent SVM (Felzenszwalb et al. 2010) by stochastic gradient descent.

    `features` is (N, D) bytes, to be multiplied by `unit`. The two index arrays select its rows.
    `mirror` is the (D,) order of the columns in a mirror image. It returns (2K, D) weights and (2K,) biases:
    K components, at most `components`, each facing both ways. A window's margin is the highest of these.

    At first each component gets the people in one range of `aspects`, from narrow poses to wide ones. Later
    each person goes to the component that scores them best. All components share one symmetric template, so
    each has only its difference from that to learn.
    """
    count = min(components, len(positive_indices) // _POSITIVES_PER_COMPONENT + 1)
    groups = np.searchsorted(np.quantile(aspects, np.arange(1, count) / count), aspects)
    steps = int(np.clip(_EPOCHS * len(negative_indices) // _BATCH_NEGATIVES, _MIN_STEPS, _MAX_STEPS))
    mean = features.mean(axis=0, dtype=np.float32)
    mean = (mean + mean[mirror]) / 2  # Descent converges far sooner on centred rows.
    signs = np.repeat(np.array([1, -1], np.float32), [_BATCH_POSITIVES, _BATCH_NEGATIVES])
    batch = np.arange(len(signs))

    # Row 0 is the shared template. The last column is the bias, which has no penalty.
    # The components start from noise, which breaks the left-right symmetry.
    mirror = np.append(mirror, len(mirror))
    weights = rng.normal(0, 1e-3, (1 + count, len(mirror))).astype(np.float32)
    weights[0] = 0
    weight_decay = np.append(np.full(len(mean), _WEIGHT_DECAY, np.float32), np.float32(0))
    velocity, template_sum = np.zeros_like(weights), np.zeros((2 * count, len(mirror)))
    rows, averaging_steps = np.ones((len(signs), len(mirror)), np.float32), range(steps * 3 // 5, steps)
    for step in range(steps):
        sampled = rng.integers(len(positive_indices), size=_BATCH_POSITIVES)
        np.subtract(
            features[np.append(positive_indices[sampled], rng.choice(negative_indices, _BATCH_NEGATIVES))],
            mean,
            rows[:, :-1],
        )
        rows[:, :-1] *= unit
        templates = weights[0] + weights[1:]
        templates = np.vstack([templates, templates[:, mirror]])
        margins = rows @ templates.T
        if step < steps / 3:
            margins[:_BATCH_POSITIVES][np.arange(2 * count) % count != groups[sampled, None]] = -np.inf
        best, margin_gradients = margins.argmax(axis=1), np.zeros_like(margins)
        margin_gradients[batch, best] = signs * (signs * margins[batch, best] < 1) / len(signs)
        gradient = margin_gradients.T @ rows
        gradient = gradient[:count] + gradient[count:, mirror]
        shared = gradient.sum(axis=0)
        velocity = (
            _MOMENTUM * velocity
            + np.vstack([(shared + shared[mirror]) / 2, gradient])
            - weight_decay * weights
        )
        weights += _LEARNING_RATE * min(1, 2.2 - 2 * step / steps) * velocity
        if step in averaging_steps:
            template_sum += templates
    slopes, biases = template_sum[:, :-1] / len(averaging_steps), template_sum[:, -1] / len(averaging_steps)
    return slopes, biases - slopes @ mean * unit


def fit_ridge(batches: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Weighted ridge regression. It returns (T, D) slopes and (T,) offsets.

    Each batch has (N, D) rows, (N, T) targets, and the (N,) square roots of the rows' weights. scikit-learn's
    Ridge is not used because it needs all rows at once, in three copies.
    """
    gram = moments = np.zeros((1, 1), np.float32)
    for rows, targets, sqrt_weights in batches:
        weighted = np.c_[rows, np.ones(len(rows), np.float32)] * sqrt_weights[:, None].astype(np.float32)
        gram, moments = gram + weighted.T @ weighted, moments + weighted.T @ (targets * sqrt_weights[:, None])
    gram[np.diag_indices(len(gram) - 1)] += RIDGE  # The offset, which comes last, has no penalty.
    solution = solve(gram, moments.astype(np.float32), assume_a="pos")
    return solution[:-1].T, solution[-1]
