from dataclasses import replace

import numpy as np

from bingped import Proposer
from bingped.boxes import geometry
from bingped.frames.pyramid import Pyramid


def test_only_the_boxes_of_the_first_size_are_enlarged(scene):
    original = Proposer.load("paper", min_height=20)
    scaled = replace(original, search=replace(original.search, smallest_box_scale=1.5))
    features = original.compute_features(Pyramid(scene.image))
    cells = original.bing.scan(features).cells
    before, after = (
        features.compute_boxes(cells),
        scaled.compute_features(Pyramid(scene.image)).compute_boxes(cells),
    )
    is_first_size = np.abs(geometry.compute_heights(before) - 40) < 1
    assert is_first_size.any() and geometry.compute_heights(before).min() < 30
    np.testing.assert_allclose(geometry.compute_centers(after), geometry.compute_centers(before), atol=1e-3)
    expected = geometry.compute_sizes(before) * np.where(is_first_size, 1.5, 1)[:, None]
    np.testing.assert_allclose(geometry.compute_sizes(after), expected, atol=1e-3)
