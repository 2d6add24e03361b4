import numpy as np
import pytest
from scipy import ndimage
from skimage import data, feature

from bingped.svm import hog


def compute_reference(crop, cell):
    """The definition in whole-array NumPy, with the exact arctangent."""
    gy, gx = (2 * gradient[:, 1:-1, 1:-1] for gradient in np.gradient(crop.astype(float), axis=(1, 2)))
    steepest = (gx**2 + gy**2).argmax(axis=0)
    gy, gx = np.choose(steepest, gy), np.choose(steepest, gx)
    turns = np.arctan2(gy, gx) / (2 * np.pi) * 12 - np.arange(12)[:, None, None]
    votes = np.hypot(gx, gy) * np.maximum(1 - np.abs((turns + 6) % 12 - 6), 0)
    y_weights, x_weights = (
        np.maximum(1 - np.abs((np.arange(n) + 0.5) / cell - 0.5 - np.arange(n // cell)[:, None]), 0)
        for n in gx.shape
    )
    signed = y_weights @ votes @ x_weights.T
    planes = np.concatenate([signed, signed[:6] + signed[6:]])
    energy = (planes[12:] ** 2).sum(axis=0)
    blocks = [
        ndimage.correlate(energy, np.ones((2, 2)), mode="nearest", origin=o)
        for o in [0, -1, (0, -1), (-1, 0)]
    ]
    floor = (hog.NOISE_FLOOR * cell**2) ** 2
    return sum(np.minimum(planes / np.sqrt(block + floor), hog.CLIP_VALUE) for block in blocks)


def make_texture(channels, seed):
    noise = np.random.default_rng(seed).uniform(0, 255, (channels, 50, 26))
    return ndimage.gaussian_filter(noise, (0, seed / 2, seed / 2)).astype(np.uint8)


@pytest.mark.parametrize("cells", [(3,), (4,), (6, 8, 12)])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_kernel_matches_the_definition(cells, channels, seed):
    crop = make_texture(channels, seed)
    expected = np.concatenate([compute_reference(crop, cell).ravel() for cell in cells])
    assert hog.compute_hog(crop[None], cells)[0] == pytest.approx(expected, abs=0.02)


def test_mirrored_features_are_those_of_the_mirror_image():
    crop, window = make_texture(3, 1)[None], hog.Window(8, 4, 6, 40, True, (8, 12))
    expected = hog.compute_hog(crop[..., ::-1].copy(), window.cell_sizes)
    assert hog.compute_hog(crop, window.cell_sizes)[:, window.mirror] == pytest.approx(expected, abs=1e-4)


def test_flat_crop_has_no_features():
    assert not hog.compute_hog(np.full((1, 1, 18, 10), 200, np.uint8), [4]).any()


@pytest.mark.parametrize("channel_count", [1, 3])
def test_unsigned_histograms_agree_with_scikit_image(channel_count):
    """scikit-image assigns each pixel to one cell and bin, so its output is interpolated as ours is."""
    cell, image = 8, data.astronaut()[30:160, 150:280, :channel_count]
    # One-pixel cells, one-degree bins and one block give the gradients in polar form, up to one factor.
    polar = feature.hog(image, 180, (1, 1), image.shape[:2], "L1", feature_vector=False, channel_axis=-1)
    distances = (np.arange(180)[:, None] + 0.5) / 180 * hog.UNSIGNED_BINS - np.arange(hog.UNSIGNED_BINS)
    distances = np.abs((distances + hog.UNSIGNED_BINS / 2) % hog.UNSIGNED_BINS - hog.UNSIGNED_BINS / 2)
    votes = (polar[0, 0, 1:-1, 1:-1] @ np.maximum(1 - distances, 0)).transpose(2, 0, 1)
    bilinear = np.maximum(1 - np.abs((np.arange(128) + 0.5) / cell - 0.5 - np.arange(16)[:, None]), 0)
    expected = bilinear @ votes @ bilinear.T

    crop = np.ascontiguousarray(image.transpose(2, 0, 1))
    gradients = (
        hog._compute_gray_gradients(crop[0]) if channel_count == 1 else hog._compute_color_gradients(crop)
    )
    actual = hog._accumulate_histograms(*gradients, 16, 16, cell)[hog.SIGNED_BINS :]
    assert actual / actual.mean() == pytest.approx(expected / expected.mean(), rel=0.05, abs=0.03)
