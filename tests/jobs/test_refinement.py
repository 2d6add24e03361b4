"""`TrackRefiner` on synthetic tracks at 10 frames/s, of people who are 100 px tall."""

import tracemalloc

import numpy as np
import pytest

from bingped import Boxes
from frp import TrackRefiner

SIZE = 2000, 480


def create_frame(*rows):
    """Each row is an id, the x of the box's left edge, and a score."""
    ids, x, scores = np.reshape(rows, (-1, 3)).T
    return Boxes(np.column_stack([x, 0 * x + 200, x + 40, 0 * x + 300]), scores, ids)


def refine_frames(frames, min_score=0.4):
    refiner = TrackRefiner(10, min_score)
    refined = [boxes for frame in frames for boxes in refiner.update(frame, SIZE)] + refiner.finish()
    assert len(refined) == len(frames)
    return refined


def create_occlusion(start, length, get_second_row):
    """Id 5 walks at 80 px/s until frame `start`, and `get_second_row` applies from `length` frames later."""
    rows = [
        [(5, 300 + 8 * n, 0.9)] if n < start else [get_second_row(n)] if n >= start + length else []
        for n in range(start + length + 30)
    ]
    return [create_frame((1, 1900, 0.95), *row) for row in rows]


@pytest.mark.parametrize("start", [20, 57, 103])
@pytest.mark.parametrize("provisional_count", [0, 8])
def test_an_occlusion_is_interpolated_and_a_reidentification_backdated(start, provisional_count):
    def get_second_row(n):
        return 9 if n < start + 25 + provisional_count else 5, 300 + 8 * n, 0.9

    refined = refine_frames(create_occlusion(start, 25, get_second_row))
    assert all(boxes.ids.tolist() == [1, 2] for boxes in refined)
    left_edges = [boxes.xyxy[1, 0] for boxes in refined]
    np.testing.assert_allclose(left_edges, 300 + 8 * np.arange(len(refined)), atol=0.1)


def test_a_fragment_elsewhere_in_the_frame_keeps_its_own_id():
    refined = refine_frames(
        create_occlusion(20, 10, lambda n: (9, 900, 0.9) if n < 38 else (5, 300 + 8 * n, 0.9))
    )
    assert [sorted(refined[n].ids) for n in (25, 33, 45)] == [[1, 2], [1, 2, 3], [1, 2]]


def test_no_box_is_interpolated_across_a_cut():
    shots = [[create_frame((id, x, 0.9))] * 15 for id, x in ((1, 300), (2, 310), (1, 300))]
    refined = refine_frames([frame for shot in shots for frame in shot])
    assert [boxes.ids.tolist() for boxes in refined] == [[1]] * 15 + [[2]] * 15 + [[1]] * 15


def test_short_and_low_scoring_tracks_are_removed_and_ids_are_renumbered():
    frames = [create_frame((3, 100, 0.45), (8, 900, 0.9), *[(4, 500, 0.99)] * (n == 5)) for n in range(30)]
    assert all(boxes.ids.tolist() == [1] and boxes.xyxy[0, 0] == 900 for boxes in refine_frames(frames))
    assert len(refine_frames(frames, min_score=0.1)[0]) == 2


def test_a_video_of_one_frame_keeps_its_boxes():
    assert refine_frames([frame := create_frame((1, 100, 0.9))])[0].xyxy.tolist() == frame.xyxy.tolist()


@pytest.mark.parametrize("shake_std", [0, 20])
def test_smoothing_reduces_noise_and_preserves_camera_shake(shake_std):
    random = np.random.default_rng(0)
    expected = np.add.outer(8 * np.arange(100) + random.normal(0, shake_std, 100), 100 * np.arange(1, 10))
    noise = random.normal(0, 3, expected.shape)
    frames = [create_frame(*((id, x, 0.9) for id, x in enumerate(row))) for row in expected + noise]
    actual = [np.sort(boxes.xyxy[:, 0]) for boxes in refine_frames(frames)]
    assert np.std(actual - expected) < 0.8 * noise.std()


def test_memory_does_not_grow_with_the_video():
    refiner, sizes = TrackRefiner(2), []
    tracemalloc.start()
    for n in range(1200):
        refiner.update(create_frame((0, 1900, 0.9), (1 + n // 10, 100 * (n % 10), 0.9)), SIZE)
        sizes.append(tracemalloc.get_traced_memory()[0] if n % 400 == 399 else None)
    tracemalloc.stop()
    assert sizes[1199] - sizes[399] < 50_000
