import numpy as np
import pytest

from bingped.boxes import geometry
from bingped.svm import colors
from bingped.svm.hog import Pyramids, Window


def compute_reference(cell_colors, max_value):
    """The definition of the planes, in whole-array NumPy."""
    b, g, r = cell_colors.astype(float)
    luma, red, blue = opponent = np.array([(b + g + r) / 3, r - g, b - (g + r) / 2])
    luma_std, columns = luma.std() + 10, luma.shape[1]
    contrast = 0.28 * (luma - luma.mean()) / luma_std
    row_centers = opponent[..., [(columns - 1) // 2, columns // 2]].mean(axis=-1, keepdims=True)
    chroma = np.array([red, -red, blue, -blue, np.hypot(red - red.mean(), blue - blue.mean())])
    distance = np.abs(opponent - row_centers).sum(axis=0) / luma_std
    return np.clip([contrast, -contrast, *0.028 * chroma, 0.0024 * luma, 0.2 * distance], 0, max_value)


@pytest.mark.parametrize(("rows", "columns"), [(10, 6), (16, 8), (4, 5)])
@pytest.mark.parametrize(("low", "high"), [(0, 256), (100, 130), (255, 256)])
def test_kernel_matches_the_definition(rows, columns, low, high):
    cell_colors = np.random.default_rng(0).integers(low, high, (3, 3, rows, columns), np.uint8)
    expected = [compute_reference(window, 1.2).ravel() for window in cell_colors]
    np.testing.assert_allclose(colors.compute_color_features(cell_colors, 1.2), expected, atol=1e-5)


def test_mirrored_features_are_those_of_the_mirrored_frame(scene):
    window, xyxy = (
        Window(16, 8, 4, 52, extra_cell_sizes=(8,), color_features=True),
        scene.xyxy.astype(np.float32),
    )
    mirrored_xyxy = geometry.build_boxes(
        [640, 0] + geometry.compute_centers(xyxy) * [-1, 1], geometry.compute_sizes(xyxy)
    )
    expected = window.compute_features(
        Pyramids(scene.image[:, ::-1].copy()), mirrored_xyxy.astype(np.float32)
    )
    features = window.compute_features(Pyramids(scene.image), xyxy)
    assert features.shape == (len(xyxy), window.size)
    np.testing.assert_allclose(features[:, window.mirror], expected, atol=0.05)


def test_no_windows_give_no_features(scene):
    window = Window(10, 6, 3, 25, color_features=True)
    assert window.compute_features(Pyramids(scene.image), np.empty((0, 4), np.float32)).shape == (
        0,
        window.size,
    )
