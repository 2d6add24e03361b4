import numpy as np
from sklearn.linear_model import Ridge

from bingped.training.svm.fitting import RIDGE, fit_components, fit_ridge


def test_batched_ridge_equals_scikit_learn():
    rng = np.random.default_rng(0)
    rows, targets, roots = rng.normal(1, 3, (300, 9)), rng.normal(2, 1, (300, 4)), rng.random(300)
    batches = [(rows[part], targets[part], roots[part]) for part in np.array_split(np.arange(300), 4)]
    slopes, offsets = fit_ridge(batches)
    expected = Ridge(RIDGE).fit(rows, targets, roots**2)
    np.testing.assert_allclose(np.c_[slopes, offsets], np.c_[expected.coef_, expected.intercept_], atol=1e-4)


def test_components_learn_two_poses_that_no_one_template_could():
    """Narrow and wide people lie on opposite sides of the background."""
    rng = np.random.default_rng(0)
    poses = np.repeat([-1, 1, 0], [1000, 1000, 4000])
    features = (128 + 60 * poses[:, None] + rng.normal(0, 10, (6000, 6))).astype(np.uint8)
    positive_indices, negative_indices, mirror = np.arange(2000), np.arange(2000, 6000), np.arange(6)[::-1]

    def compute_accuracy(components):
        weights, biases = fit_components(
            features,
            0.02,
            positive_indices,
            poses[positive_indices],
            negative_indices,
            mirror,
            components,
            rng,
        )
        margins = (0.02 * features @ weights.T + biases).max(axis=1)
        np.testing.assert_allclose(
            (0.02 * features[:, mirror] @ weights.T + biases).max(axis=1), margins, atol=1e-3
        )
        return np.mean((margins > 0) == (poses != 0))

    assert compute_accuracy(2) > 0.99 and compute_accuracy(1) < 0.85
