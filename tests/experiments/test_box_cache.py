import numpy as np
import pytest

from bingped import Boxes
from bingped.experiments.box_cache import CachedPredictor

FRAME = np.zeros((4, 6, 3), np.uint8)


@pytest.fixture
def counting_predictor():
    """A method whose one score is the number of its calls."""
    calls = iter(range(1, 99))
    return lambda bgr: Boxes([[0.1, 2, 3, 4]], [next(calls)])


def test_only_the_same_pixels_and_method_hit_the_cache(counting_predictor):
    edited = FRAME.copy()
    edited[3, 5, 2] = 1
    calls = [("a", FRAME), ("a", FRAME.copy()), ("b", FRAME), ("a", edited), ("a", FRAME.reshape(6, 4, 3))]
    results = [CachedPredictor(counting_predictor, identity)(frame) for identity, frame in calls]
    assert [boxes.scores[0] for boxes in results] == [1, 1, 2, 3, 4]
    assert np.array_equal(results[0].xyxy, results[1].xyxy)


@pytest.mark.parametrize("length", [0, 20, 135])
def test_a_damaged_file_is_rewritten(counting_predictor, cache, length):
    cached_predictor = CachedPredictor(counting_predictor, "a")
    cached_predictor(FRAME)
    (file,) = cache.rglob("*.npy")
    file.write_bytes(file.read_bytes()[:length])
    assert [cached_predictor(FRAME).scores[0] for _ in range(2)] == [2, 2]


def test_a_cache_that_cannot_be_written_is_no_error(counting_predictor, cache):
    (cache / "bingped").touch()
    cached_predictor = CachedPredictor(counting_predictor, "a")
    assert (cached_predictor(FRAME).scores[0], cached_predictor.is_cached(FRAME)) == (1, False)
