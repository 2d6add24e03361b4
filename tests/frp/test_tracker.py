"""Synthetic videos of sprites on a rendered street, with ground-truth boxes and identities."""

import pickle

import cv2
import numpy as np
import pytest

from bingped import BingpedError, Boxes
from bingped.boxes import geometry
from bingped.datasets import scenes
from frp import Detector, Tracker
from frp.tracking.motion import MotionDetector, create_thumbnail


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


@pytest.fixture(scope="module")
def street():
    return scenes.draw_scene(3, 640, 360, 0).image


@pytest.fixture(scope="module")
def sprites():
    """Three people of 130 px, as pixels and a mask. The first two wear similar colors."""
    cutouts = []
    for seed in (0, 5, 1):
        scene, empty = scenes.draw_scene(seed, 640, 480, 1), scenes.draw_scene(seed, 640, 480, 0)
        x1, y1, x2, y2 = scene.xyxy[0].astype(int)
        mask = (cv2.absdiff(scene.image, empty.image).max(axis=2) > 20).astype(np.uint8)
        size = round(130 * (x2 - x1) / (y2 - y1)), 130
        cutouts.append([cv2.resize(part[y1:y2, x1:x2], size) for part in (scene.image, mask)])
    return cutouts


def render_frame(street, sprites, left_edges):
    frame, boxes = np.pad(street, ((0, 0), (200, 200), (0, 0))), []
    for (pixels, mask), left, top in zip(sprites, left_edges, (190, 200), strict=False):
        x = round(left) + 200
        np.copyto(frame[top : top + 130, x : x + mask.shape[1]], pixels, where=mask[..., None] > 0)
        boxes.append([left, top, left + mask.shape[1], top + 130])
    return frame[:, 200:-200].copy(), np.float32(boxes)


def get_ids(people, boxes):
    """The id on each true box, or 0."""
    overlaps = np.c_[np.full(len(boxes), 0.5), geometry.compute_pairwise_iou(boxes, people.xyxy)]
    return np.r_[0, people.ids][overlaps.argmax(axis=1)].tolist()


@pytest.mark.parametrize("fps", [5, 25, 60])
def test_two_who_pass_each_other_keep_their_ids(detector, street, sprites, fps):
    tracker, ids = Tracker(detector, fps), []
    for time in np.arange(0, 3, 1 / fps):
        frame, boxes = render_frame(street, sprites, [150 + 100 * time, 450 - 100 * time])
        ids.append(get_ids(tracker(frame), boxes))
    assert sorted(ids[0]) == [1, 2] and ids[-1] == ids[0]
    assert np.mean(np.array(ids) == ids[0]) > 0.85


def test_an_id_survives_an_occlusion(detector, street, sprites):
    tracker, ids = Tracker(detector, 10), []
    for time in np.arange(0, 3.5, 0.1):
        frame, boxes = render_frame(street, sprites, [120 + 100 * time])
        frame[:, 260:360] = 90
        ids += get_ids(tracker(frame), boxes)
    assert ids[0] == ids[-1] == 1 and set(ids) == {0, 1}


@pytest.mark.parametrize("fps", [7, 30])
def test_a_person_who_appears_has_a_box_within_a_third_of_a_second(detector, street, sprites, fps):
    for first in range(3, 3 + fps // 3 + 1, 2):
        tracker = Tracker(detector, fps)
        assert not any(len(tracker(street)) for _ in range(first))
        frame, boxes = render_frame(street, sprites, [300])
        assert [get_ids(tracker(frame), boxes) for _ in range(fps // 3 + 1)][-1] == [1]


def test_a_panning_camera_is_followed_and_a_cut_gives_new_ids(detector, scene):
    tracker = Tracker(detector, 25)
    shifts = [0, 2, 8, 20, 40, 60, 80, 90, 92]
    ids = [get_ids(tracker(np.roll(scene.image, -x, 1)), scene.xyxy - [x, 0, x, 0]) for x in shifts]
    visible_ids = [row for row, box in zip(np.transpose(ids), scene.xyxy, strict=True) if box[0] > 92]
    assert len(visible_ids) >= 2 and all(row[0] > 0 and (row == row[0]).all() for row in visible_ids)
    people = tracker(255 - scene.image[:, ::-1])
    assert len(people) and people.ids.min() > max(ids[0])


def test_an_unchanged_scene_is_not_searched_again(detector, street, monkeypatch):
    tracker, searches, rng = Tracker(detector, 30), [], np.random.default_rng(0)
    monkeypatch.setattr(Detector, "select_proposals", lambda *_: searches.append(1) or Boxes.empty())
    for _ in range(90):
        tracker(cv2.add(street, rng.integers(0, 8, street.shape, np.uint8)))
    assert len(searches) == 1


def test_a_pickled_tracker_continues_as_the_original_does(detector, street, sprites):
    frames = [render_frame(street, sprites, [100 + 10 * n, 500 - 8 * n])[0] for n in range(12)]
    tracker = Tracker(detector, 10)
    for frame in frames[:5]:
        tracker(frame)
    copy = pickle.loads(pickle.dumps(tracker))
    for frame in frames[5:]:
        np.testing.assert_equal(vars(copy(frame)), vars(tracker(frame)))


def test_degenerate_frames_and_times_give_boxes_inside_the_frame(detector, scene):
    tracker, rng = Tracker(detector, min_score=0), np.random.default_rng(0)
    shapes = [(1, 1), (1, 1), (5, 300), (5, 300), (60, 40), (60, 40), (480, 640)]
    noise = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes]
    for frame, time in zip(
        [*noise, *[scene.image] * 4], [0, 0, 1, 0.5, None, 9, 9.1, 9.2, 1e6, 3, 3.1], strict=True
    ):
        people = tracker(frame, time)
        assert (geometry.compute_sizes(people.xyxy) > 0).all() and len(set(people.ids)) == len(people)
        assert (people.xyxy >= 0).all() and (people.xyxy <= frame.shape[1::-1] * 2).all()
    assert all(get_ids(people, scene.xyxy))
    for invalid_call in (
        lambda: Tracker(detector, 0),
        lambda: Tracker(detector, "25"),
        lambda: Tracker(25),
        lambda: Tracker.load(top=-1),
        lambda: Tracker(detector, min_score=2),
        lambda: tracker(frame, np.nan),
    ):
        with pytest.raises(BingpedError):
            invalid_call()


def test_the_cameras_shift_is_measured(scene):
    motion = MotionDetector(create_thumbnail(scene.image[40:440, 40:600], 40), (560, 400))
    shift, correlation = motion.register_frame(create_thumbnail(scene.image[20:420, 73:633], 40))
    assert shift == pytest.approx((-33, 20), abs=4) and correlation > 0.75


CORRUPTIONS = {
    "black": lambda frame: np.zeros_like(frame),
    "gray": lambda frame: np.full_like(frame, 128),
    "repeated row": lambda frame: frame[np.minimum(np.arange(len(frame)), 60)],
    "noise": lambda frame: np.random.default_rng(int(frame.sum())).integers(0, 256, frame.shape, np.uint8),
}


@pytest.mark.parametrize("corrupt_count", [1, 8])
@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_ids_survive_corrupt_frames(detector, street, sprites, kind, corrupt_count):
    tracker, ids = Tracker(detector, 10), []
    for n in range(13 + corrupt_count):
        frame, boxes = render_frame(street, sprites, [100 + 6 * n, 500 - 6 * n])
        ids.append(
            get_ids(tracker(CORRUPTIONS[kind](frame) if 10 <= n < 10 + corrupt_count else frame), boxes)
        )
    assert sorted(ids[9]) == [1, 2] and ids[-1] == ids[9]


@pytest.mark.parametrize("scale", [(0.5, 0.5), (1.5, 1.5), (1.1, 1)])
def test_ids_survive_a_change_of_frame_size(detector, street, sprites, scale):
    tracker, ids = Tracker(detector, 10), []
    for n in range(10):
        frame, boxes = render_frame(street, sprites, [100 + 6 * n, 500 - 6 * n])
        if n >= 5:
            frame, boxes = cv2.resize(frame, None, fx=scale[0], fy=scale[1]), boxes * np.float32(scale * 2)
        ids.append(get_ids(tracker(frame), boxes))
    assert sorted(ids[0]) == [1, 2] and ids == [ids[0]] * 10


@pytest.mark.parametrize("bars", [((0, 0), (700, 700)), ((140, 140), (0, 0))])
def test_black_bars_do_not_hide_a_cut(detector, street, sprites, bars):
    tracker, ids = Tracker(detector, 10), []
    for background in (street, street, street[::-1], street[::-1]):
        frame, boxes = render_frame(background, sprites, [300])
        offset = np.float32([bars[1][0], bars[0][0]] * 2)
        ids += get_ids(tracker(np.pad(frame, (*bars, (0, 0)), constant_values=16)), boxes + offset)
    assert ids[:2] == [1, 1] and ids[3] > 1


def test_only_a_long_track_is_reported_during_an_occlusion(detector, street, sprites):
    def count_after_occlusion(frames):
        tracker = Tracker(detector, 10)
        for n in range(frames):
            tracker(render_frame(street, sprites, [100 + 8 * n])[0])
        return [len(tracker(street)) for _ in range(15)]

    long_track = count_after_occlusion(30)
    assert sum(long_track) > sum(count_after_occlusion(1)) and long_track[-1] == 0


def test_a_person_whose_pixels_match_is_rarely_verified(detector, street, sprites, monkeypatch):
    tracker, verifications, verify = Tracker(detector, 10), [], Detector.rescore_boxes
    monkeypatch.setattr(
        Detector, "rescore_boxes", lambda *arguments: verifications.append(1) or verify(*arguments)
    )
    for n in range(40):
        frame, boxes = render_frame(street, sprites, [100 + 8 * n])
        assert get_ids(tracker(frame), boxes) == [1]
    assert 4 <= len(verifications) <= 9


def test_the_box_of_a_person_who_comes_nearer_grows_with_them(detector, street, sprites):
    tracker, (frame, _) = Tracker(detector, 10), render_frame(street, sprites, [300])
    for zoom in 1.025 ** np.arange(30):
        nearer = cv2.warpAffine(frame, cv2.getRotationMatrix2D((320, 300), 0, zoom), (640, 360))
        people = tracker(nearer)
    assert geometry.compute_heights(people.xyxy)[0] == pytest.approx(
        geometry.compute_heights(detector(nearer).xyxy)[0], 0.05
    )


def test_an_id_takes_a_higher_score_than_keeping_it_does(detector, street, sprites, monkeypatch):
    frame, boxes = render_frame(street, sprites, [300])
    monkeypatch.setattr(Detector, "select_proposals", lambda *_: Boxes(boxes, np.float32([0.5])))
    tracker = Tracker(detector, 1, min_score=0.5)

    def count_reported(probability):
        scores = np.float32([probability])
        monkeypatch.setattr(Detector, "postprocess_detections", lambda *_: Boxes(boxes, scores))
        monkeypatch.setattr(Detector, "rescore_boxes", lambda *_: Boxes(boxes, np.log(scores / (1 - scores))))
        return [len(tracker(frame)) for _ in range(5)][-1]

    assert [count_reported(probability) for probability in (0.6, 0.7, 0.6, 0.4)] == [0, 1, 1, 0]


@pytest.mark.parametrize("fps", [0.4, 1, 2, 30])
def test_a_person_who_stands_still_has_one_id_in_every_frame(detector, street, sprites, fps):
    tracker, (frame, boxes) = Tracker(detector, fps), render_frame(street, sprites, [300])
    assert [get_ids(tracker(frame), boxes) for _ in range(8)] == [[1]] * 8


def test_frames_too_far_apart_to_match_are_each_searched_in_full(detector, street, sprites):
    tracker, (frame, boxes) = Tracker(detector), render_frame(street, sprites, [300])
    assert [get_ids(tracker(frame, 3.5 * n), boxes) for n in range(3)] == [[1], [2], [3]]


def test_a_single_detection_next_to_a_track_gets_no_id(detector, street, sprites, monkeypatch):
    tracker, (frame, boxes) = Tracker(detector, 1), render_frame(street, sprites, [300])
    assert tracker(frame).ids.tolist() == [1]
    three = boxes + np.float32([[0], [30], [200]]) * np.float32([1, 0, 1, 0])
    monkeypatch.setattr(
        Detector, "postprocess_detections", lambda *_: Boxes(three, np.float32([0.99, 0.9, 0.9]))
    )
    assert get_ids(tracker(frame), three) == [1, 0, 2]
    assert get_ids(tracker(frame), three) == [1, 3, 2]


@pytest.mark.parametrize(("sprite_index", "keeps_id"), [(0, True), (2, False)])
def test_appearance_decides_who_emerges_from_a_long_occlusion(
    detector, street, sprites, sprite_index, keeps_id
):
    tracker = Tracker(detector, 5)
    for _ in range(10):
        tracker(render_frame(street, sprites, [300])[0])
    assert not [tracker(street) for _ in range(40)][-1]
    for n in range(8):
        frame, boxes = render_frame(street, sprites[sprite_index:], [330 + 5 * n])
        (id,) = get_ids(tracker(frame), boxes)
    assert id > 0 and (id == 1) == keeps_id


def test_a_person_who_enters_where_another_left_gets_a_new_id(detector, street, sprites):
    tracker = Tracker(detector, 10)
    for x in range(500, 660, 8):
        tracker(render_frame(street, sprites, [x])[0])
    for x in range(640, 500, -8):
        frame, boxes = render_frame(street, sprites[2:], [x])
        (id,) = get_ids(tracker(frame), boxes)
    assert id > 1
